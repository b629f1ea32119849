package cluster

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/store"
)

// A View is the latest roster that a node has read. It never changes.
type View struct {
	store.Roster
	// Isolated holds the ids of the nodes that get no shards, because others cannot
	// reach them or they cannot reach others.
	Isolated map[string]bool

	contacts []*contact // by node
	owners   []*contact // by shard; nil if there is none
	changed  chan struct{}
}

// View returns the cluster as the node sees it.
func (n *Node) View() *View { return n.view.Load() }

// Changed is closed when there is a newer view.
func (v *View) Changed() <-chan struct{} { return v.changed }

// Peers returns the way to each node, this one included.
func (v *View) Peers() []*peer.Peer {
	peers := make([]*peer.Peer, len(v.contacts))
	for i, c := range v.contacts {
		peers[i] = c.Peer
	}
	return peers
}

// Tell runs call for all the other nodes that answer, at once, and waits.
func (v *View) Tell(ctx context.Context, call func(context.Context, *peer.Peer)) {
	var calls sync.WaitGroup
	for _, c := range v.contacts {
		if !c.IsSelf() && !c.silent.Load() {
			calls.Go(func() { call(ctx, c.Peer) })
		}
	}
	calls.Wait()
}

// publish makes a roster the node's view, if it is news.
func (n *Node) publish(roster store.Roster) *View {
	before := n.View()
	if reflect.DeepEqual(roster, before.Roster) {
		return before
	}
	n.meet(roster.Nodes)
	v := &View{Roster: roster, Isolated: isolate(roster.Nodes), changed: make(chan struct{})}
	for _, node := range roster.Nodes {
		v.contacts = append(v.contacts, n.contacts[node.ID])
	}
	for _, t := range roster.Tenures {
		v.owners = append(v.owners, n.contacts[t.Node])
	}
	switch id := n.ID(); {
	case v.Isolated[id] && !before.Isolated[id]:
		n.log.Error("this node and others cannot reach each other, so it gives up its shards until they can", "address", n.config.Address)
	case before.Isolated[id] && !v.Isolated[id]:
		n.log.Info("this node is no longer isolated")
	}
	n.view.Store(v)
	close(before.changed)
	return v
}

// trusts reports whether a key is that of a node, which may have joined a moment ago.
func (n *Node) trusts(key []byte) bool {
	timeout := time.After(patience)
	for {
		v := n.View()
		if slices.ContainsFunc(v.Nodes, func(node store.Node) bool { return bytes.Equal(node.Key, key) }) {
			return true
		}
		n.ring()
		select {
		case <-v.changed:
		case <-time.After(doorbellPause):
		case <-timeout:
			return false
		case <-n.running.Done():
			return false
		}
	}
}

// A stranger can cause a round once in a doorbellPause, after the first doorbellBurst.
const (
	doorbellPause = 100 * time.Millisecond
	doorbellBurst = 32
)

func (n *Node) ring() {
	now, booked := n.lease.now(), n.doorbell.Load()
	next := max(time.Duration(booked), now) + doorbellPause
	if next <= now+doorbellBurst*doorbellPause && n.doorbell.CompareAndSwap(booked, int64(next)) {
		n.poke()
	}
}
