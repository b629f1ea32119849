package mailbox

// Prefetch reads the memory outside m that a step is likely to, so that a caller
// can overlap the waits of many mailboxes. Its result means nothing.
func (m *Mailbox) Prefetch() (sum int) {
	if at := int((m.End - m.Base) % recentCount * recentWidth); len(m.recent) > 0 {
		sum += int(m.recent[min(at, len(m.recent)-1)])
	}
	if tail := m.Log.tail; len(tail) < cap(tail) {
		sum += len(tail[:len(tail)+1][len(tail)].Content)
	}
	if len(m.Cursors) > 0 {
		c := &m.Cursors[0]
		sum += int(c.Next) + int(c.Epoch) + int(c.Listed[OrdinaryWork])
	}
	return sum + int(m.Name[0])
}

// PrefetchNext does the same for what a group's ack reads, and its next delivery.
func (m *Mailbox) PrefetchNext(group GroupID) (sum int) {
	c := m.Cursor(group)
	if c == nil {
		return 0
	}
	if len(c.Open) > 0 {
		sum += int(c.Open[0].Offset) + int(c.Open[0].Serial) + c.Open[0].Failures
	}
	if next := m.Log.From(c.Next); next != nil && len(next[0].Content) > 0 {
		sum += int(next[0].Content[0])
	}
	return sum
}

// Prefetch does the same for the start of a message. The processor notices a longer copy by itself.
func (p Packed) Prefetch() (sum int) {
	const cacheLine, mostBytes = 64, 512
	for i := 0; i < min(len(p), mostBytes); i += cacheLine {
		sum += int(p[i])
	}
	return sum
}
