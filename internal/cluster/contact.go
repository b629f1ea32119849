package cluster

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/store"
)

// A contact is a node of the roster, and whether it answers.
type contact struct {
	*peer.Peer
	link  link
	poked chan struct{}
	// busy counts the calls to it that are under way, apart from those in the link.
	busy atomic.Int64
	// heardAt is when it last answered, or was excused, by the lease's clock.
	heardAt             atomic.Int64
	hasAnswered, silent atomic.Bool
}

// A ping asks for a sign of life. With Poke it also says that the roster has changed.
type ping struct{ Poke bool }

func (n *Node) answerPing(_ context.Context, p ping) (struct{}, error) {
	if p.Poke {
		n.poke()
	}
	return struct{}{}, nil
}

// A farewell is answered once nothing is under way that a node would cut by stopping.
type farewell struct{ Node string }

func (n *Node) answerFarewell(ctx context.Context, f farewell) (struct{}, error) {
	n.poke()
	for since := time.Now(); n.View().reliesOn(f.Node); {
		if !n.Outwait(ctx, since) {
			break
		}
	}
	return struct{}{}, nil
}

func (v *View) reliesOn(id string) bool {
	return slices.ContainsFunc(v.contacts, func(c *contact) bool {
		return c.ID == id && (slices.Contains(v.owners, c) || c.busy.Load() > 0 || c.link.isBusy())
	})
}

// meet makes the contacts those of a roster.
func (n *Node) meet(nodes []store.Node) {
	for id, c := range n.contacts {
		if !c.IsSelf() && !slices.ContainsFunc(nodes, func(node store.Node) bool { return node.ID == id }) {
			n.log.Info("a node has gone", "node", id)
			c.Close()
			delete(n.contacts, id)
		}
	}
	for _, node := range nodes {
		if n.contacts[node.ID] != nil {
			continue
		}
		n.log.Info("found a node", "node", node.ID, "address", node.Address)
		c := &contact{Peer: n.server.Dial(node.ID, node.Address, node.Key, n.config.Dial), poked: make(chan struct{}, 1)}
		c.link.init(n, c.Peer)
		c.heardAt.Store(int64(n.lease.now()))
		n.contacts[node.ID] = c
		n.workers.Go(func() { n.watch(c) })
		n.workers.Go(c.link.run)
	}
}

// watch pings a node until it leaves the roster. It allows it longer than a lease, so
// that one which has died is gone before it could count against those that miss it.
func (n *Node) watch(c *contact) {
	beat := n.config.Lease / beatsPerLease
	for poke := true; ; {
		ctx, cancel := context.WithTimeout(c.Context(), n.config.Lease/2)
		_, err := peer.Call[ping, struct{}](ctx, c.Peer, ping{poke})
		cancel()
		pause := beat
		switch {
		case err == nil:
			c.heardAt.Store(int64(n.lease.now()))
			if isFirst, wasSilent := !c.hasAnswered.Swap(true), c.silent.Swap(false); isFirst || wasSilent {
				n.poke()
			}
			poke = false
		case n.lease.now()-time.Duration(c.heardAt.Load()) < n.config.Lease+beat:
			pause = min(beat, 10*retryPause)
		case c.Context().Err() == nil:
			// A node whose own lease has lapsed may be the silent one.
			if c.Cut(); n.lease.holds() && !c.silent.Swap(true) {
				n.log.Error("a node does not answer", "node", c.ID, "error", err)
				n.poke()
			}
		}
		select {
		case <-c.Context().Done():
			return
		case <-c.poked:
			poke = true
		case <-time.After(pause):
		}
	}
}

func (n *Node) pokeAll() {
	for _, c := range n.contacts {
		select {
		case c.poked <- struct{}{}:
		default:
		}
	}
}

// excuseContacts is for a node that may itself have been the silent one.
func (n *Node) excuseContacts() {
	for _, c := range n.contacts {
		c.heardAt.Store(int64(n.lease.now()))
		c.silent.Store(false)
	}
}

func (n *Node) unreachable() (ids []string) {
	for id, c := range n.contacts {
		if c.silent.Load() && n.lease.holds() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
