package cluster

import (
	"cmp"
	"slices"

	"github.com/cubbymq/cubby/internal/store"
)

// isolate picks nodes to leave out, until all the rest can reach each other. The one
// with the most broken links goes first, and of equals the newest.
func isolate(nodes []store.Node) map[string]bool {
	isolated := map[string]bool{}
	for {
		worst, most := "", 1
		for _, a := range nodes {
			broken := 0
			for _, b := range nodes {
				if !isolated[a.ID] && !isolated[b.ID] && (slices.Contains(a.Unreachable, b.ID) || slices.Contains(b.Unreachable, a.ID)) {
					broken++
				}
			}
			if broken >= most {
				worst, most = a.ID, broken
			}
		}
		if worst == "" {
			return isolated
		}
		isolated[worst] = true
	}
}

// staying returns the ids of the nodes that take shards, oldest first.
func (v *View) staying() (ids []string) {
	for _, node := range v.Nodes {
		if !node.Leaving && !v.Isolated[node.ID] {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// shares returns the node that each shard should be with, or "". Shares differ by one at
// most, and as few shards as possible move. They are worked out for at least so many
// nodes, which leaves room for those that are expected back.
func (v *View) shares(atLeast int) []string {
	takers, has := v.staying(), map[string]int{}
	shares := make([]string, len(v.Tenures))
	for id, t := range v.Tenures {
		shares[id] = t.Node
		has[t.Node]++
	}
	if len(takers) == 0 { // whoever has a shard may as well serve it to the end
		return shares
	}
	slices.SortStableFunc(takers, func(a, b string) int { return cmp.Compare(has[b], has[a]) })
	room, among := map[string]int{}, max(len(takers), atLeast)
	for i, id := range takers {
		room[id] = (len(shares) + among - 1 - i) / among
		if among > len(takers) { // nothing is given up for a node that is not there yet
			room[id] = max(room[id], min(has[id], (len(shares)+len(takers)-1)/len(takers)))
		}
	}
	for id, owner := range shares {
		if room[owner] > 0 {
			room[owner]--
		} else {
			shares[id] = ""
		}
	}
	for id := range shares {
		if i := slices.IndexFunc(takers, func(taker string) bool { return room[taker] > 0 }); shares[id] == "" && i >= 0 {
			shares[id] = takers[i]
			room[takers[i]]--
		}
	}
	return shares
}
