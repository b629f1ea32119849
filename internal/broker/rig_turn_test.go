package broker_test

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// everyone is the audience of a control message for every group.
func (r *rig) everyone() team { return r.group(broker.Wildcard) }

func withOrders(out broker.Outgoing, orders broker.Orders) broker.Outgoing {
	out.Orders = orders
	return out
}

func lasting(out broker.Outgoing, ttl time.Duration) broker.Outgoing {
	out.TTL = &ttl
	return out
}

func (g team) steering(name, id string) broker.Outgoing {
	return withOrders(text(name, id), broker.Orders{Steer: g.name})
}

func (g team) stopThrough(name, id string, offset uint64) broker.Outgoing {
	return withOrders(text(name, id), broker.Orders{Supersede: g.name, Through: &offset})
}

func (g team) ifIdle(name, id string) broker.Outgoing {
	return withOrders(text(name, id), broker.Orders{IfIdle: g.name})
}

func (d delivery) fenced(name, id string) broker.Outgoing {
	return withOrders(text(name, id), broker.Orders{Fence: d.Receipt})
}

func (g team) steer(name string, ids ...string) {
	g.r.t.Helper()
	for _, id := range ids {
		g.r.ok(errOf(g.r.Steer(g.r.ctx, topic, g.name, text(name, id))))
	}
}

func (g team) through(name, id string, offset uint64) *broker.Superseded {
	g.r.t.Helper()
	return g.r.sendAll(g.stopThrough(name, id, offset))[0].Supersede
}

func (r *rig) withdraw(name string, offsets ...uint64) {
	r.t.Helper()
	for _, offset := range offsets {
		r.ok(r.Withdraw(r.ctx, topic, name, offset))
	}
}

// reply sends to the second topic.
func (r *rig) reply(out broker.Outgoing) error {
	r.t.Helper()
	results, err := r.Send(r.ctx, replies, []broker.Outgoing{out})
	r.ok(err)
	return results[0].Err
}

// wantRefused returns the text of the refusal.
func (r *rig) wantRefused(out broker.Outgoing, code fault.Code) string {
	r.t.Helper()
	return r.refused(r.trySend(out).Err, code)
}

// sendMany sends n of a message that has no id.
func (r *rig) sendMany(out broker.Outgoing, n int) {
	r.t.Helper()
	for batch := range slices.Chunk(slices.Repeat([]broker.Outgoing{out}, n), broker.MaxBatch) {
		r.sendAll(batch...)
	}
}
