package broker

import (
	"context"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
)

// A desk is a group's consumers, and the plan that follows from who they are. There is
// one for each group: on the one machine, or at the group's [home]. Whichever node a
// consumer calls, the part of the call that concerns them is done there.
type desk struct {
	*group
	pool     *credit.Pool
	planning planning
	home     *home // nil on one machine
}

func newDesk(g *group, pool *credit.Pool, h *home) *desk {
	return &desk{group: g, pool: pool, planning: planning{gate: make(chan struct{}, 1)}, home: h}
}

// desks returns those that are here.
func (b *Broker) desks() (desks []*desk) {
	for _, g := range b.catalog.allGroups() {
		if b.node == nil {
			desks = append(desks, g.desk.Load())
		} else if h := b.node.homeOf(uint64(g.id())); h != nil && h.isReady() {
			desks = append(desks, h.desk(g))
		}
	}
	return desks
}

// closed returns why the desk takes no more polls, unless that is its group's deletion.
func (b *Broker) closed(d *desk) error {
	switch {
	case d.home != nil && d.home.tenure.Err() != nil:
		return errHomeMoving
	case d.home == nil && b.serving.Err() != nil:
		return errDraining
	default:
		return nil
	}
}

// hasAllWork returns why the desk may not know of all the group's work, or nil.
func (b *Broker) hasAllWork(d *desk) error {
	if d.home != nil {
		return d.home.coverage()
	}
	return b.shardsReady()
}

// sync returns once the pool knows all that the shards had told theirs when it was called.
func (d *desk) sync(ctx context.Context) error {
	if d.home == nil {
		return nil
	}
	return d.home.sync(ctx)
}

// A deskJob is a plain value that asks a desk for an A. It is listed in [node.serve].
type deskJob[A any] interface {
	do(ctx context.Context, b *Broker, d *desk) (A, error)
}

// forDesk is a job on its way to another node.
type forDesk[J any] struct {
	Group          mailbox.GroupID
	CatalogVersion uint64
	Job            J
}

// atDesk has a group's desk do a job.
func atDesk[J deskJob[A], A any](ctx context.Context, b *Broker, g *group, job J) (answer A, err error) {
	if b.node == nil {
		return job.do(ctx, b, g.desk.Load())
	}
	err = b.node.atHome(ctx, uint64(g.id()), func(p *peer.Peer) (err error) {
		answer, err = peer.Call[forDesk[J], A](ctx, p, forDesk[J]{g.id(), b.catalog.begun.Load(), job})
		return err
	})
	return answer, err
}

func serveDeskJob[J deskJob[A], A any](n *node, _ J) {
	peer.Answer(n.Server(), func(ctx context.Context, call forDesk[J]) (answer A, err error) {
		d, err := n.findDesk(ctx, call.Group, call.CatalogVersion)
		if err != nil {
			return answer, err
		}
		return call.Job.do(ctx, n.broker, d)
	})
}
