package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	// patience is how long a request waits for a shard that is changing hands. It hides
	// a planned move, and still refuses quickly while a dead node's lease runs out.
	patience   = time.Second
	retryPause = 10 * time.Millisecond
)

var errLapsed = fault.New(fault.Unavailable, "this node cannot reach the database, and nothing was changed; retry shortly, or at another node")

// Lapsed returns a refusal if the node's lease has run out, so that its view may be old.
func (n *Node) Lapsed() error {
	if !n.lease.holds() {
		return errLapsed
	}
	return nil
}

// owner returns the node that has a shard. A node whose lease has lapsed gets none: what
// it is about to ask for may rest on a world that has moved on.
func (n *Node) owner(id int) (*contact, error) {
	v := n.View()
	switch err := n.Lapsed(); {
	case err != nil:
		return nil, err
	case v.owners[id] == nil:
		return nil, fault.Moving("shard %d is waiting for a new owner, and nothing was changed; retry shortly", id)
	case v.owners[id].silent.Load():
		return nil, fault.Moving("node %s, which has shard %d, does not answer, and nothing was changed; retry shortly", v.owners[id].ID, id)
	default:
		return v.owners[id], nil
	}
}

// engage is owner for a caller that is about to call, and then undoes the contact's busy.
// Once a view has moved every shard off a node, that count can only fall.
func (n *Node) engage(id int) (*contact, error) {
	for {
		owner, err := n.owner(id)
		if err != nil {
			return nil, err
		}
		if owner.busy.Add(1); n.View().owners[id] == owner {
			return owner, nil
		}
		owner.busy.Add(-1)
	}
}

// Outwait is for a request that has been refused with [fault.Moving]. It reports, after a
// moment, whether one that has been trying since then should try again.
func (n *Node) Outwait(ctx context.Context, since time.Time) bool {
	if time.Since(since) >= patience {
		return false
	}
	select {
	case <-n.View().changed:
	case <-time.After(retryPause + time.Since(since)/8):
	case <-ctx.Done():
	case <-n.running.Done():
	}
	return ctx.Err() == nil && n.running.Err() == nil
}

// AtOwner runs call with the node that has a shard, and again if that is changing hands.
func (n *Node) AtOwner(ctx context.Context, id int, call func(*peer.Peer) error) error {
	var since time.Time
	var term uint64
	for {
		tried, tenure := time.Now(), n.View().Tenures[id]
		owner, err := n.engage(id)
		if err == nil {
			err = call(owner.Peer)
			owner.busy.Add(-1)
		}
		if !fault.IsMoving(err) {
			return err
		}
		// A long poll may see several moves, and has patience for each.
		if took := time.Since(tried); since.IsZero() || took > 2*patience || took > patience/4 && tenure.Term != term {
			since, term = time.Now(), tenure.Term
		}
		if !n.Outwait(ctx, since) {
			return cmp.Or(ctx.Err(), err)
		}
	}
}

// Port returns the way to a shard, wherever it is.
func (n *Node) Port(id int) shard.Port { return route{n, id} }

type route struct {
	*Node
	id int
}

func (r route) Submit(errand shard.Errand) {
	owner, err := r.engage(r.id)
	if err != nil {
		errand.Answer(err)
		return
	}
	defer owner.busy.Add(-1)
	if owner.IsSelf() {
		r.shards[r.id].Submit(errand)
	} else {
		owner.link.submit(r.id, errand)
	}
}
