package storetest

// Memory returns the bytes of heap that the files take, for a test that measures the rest.
func (d *Disk) Memory() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.root.memory(map[*node]bool{})
}

func (n *node) memory(seen map[*node]bool) int64 {
	if n == nil || seen[n] {
		return 0
	}
	seen[n] = true
	bytes := int64(cap(n.data) + cap(n.syncedData) + 8*(cap(n.dirty)+cap(n.abandoned)))
	for _, entries := range []map[string]*node{n.entries, n.syncedEntries} {
		for _, child := range entries {
			bytes += child.memory(seen)
		}
	}
	for _, c := range n.changes {
		bytes += c.node.memory(seen)
	}
	return bytes
}
