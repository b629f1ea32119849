package broker_test

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
)

// create makes the rig's topic with a type.
func (r *rig) create(kind broker.TopicType) {
	r.t.Helper()
	r.configure(broker.TopicPatch{Type: patch.Set(kind)})
}

// enqueue sends messages that name no mailbox, one after the other.
func (r *rig) enqueue(ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		r.sendAll(text("", id))
		r.sleep(time.Microsecond)
	}
}

// enqueueMany sends n messages with these properties, in batches.
func (r *rig) enqueueMany(prefix string, n int, keysAndValues ...string) []string {
	r.t.Helper()
	ids := numbered(prefix, n)
	for batch := range slices.Chunk(ids, broker.MaxBatch) {
		r.sendAll(collect(batch, func(id string) broker.Outgoing { return withProperties(text("", id), keysAndValues...) })...)
	}
	return ids
}

// join adds a wildcard consumer to a lane. It asks for no ordinary message yet.
func (g team) join(name, lane string, wants broker.Wants) *worker {
	g.r.t.Helper()
	w := g.unnamed("*")
	w.Consumer, w.Lane, w.wants = name, lane, wants
	g.r.equal("the first messages of "+name, len(w.receive(broker.Receive{})), 0)
	return w
}

func (g team) setRule(lane string, rule broker.RulePatch) {
	g.r.t.Helper()
	g.r.ok(errOf(g.r.PutLane(g.r.ctx, topic, g.name, lane, rule)))
}

func (g team) lanes() []broker.Lane {
	g.r.t.Helper()
	g.r.sleep(0)
	lanes, err := g.r.Lanes(g.r.ctx, topic, g.name)
	g.r.ok(err)
	return lanes
}

func (g team) lane(name string) broker.Lane {
	g.r.t.Helper()
	g.r.sleep(0)
	lane, err := g.r.Lane(g.r.ctx, topic, g.name, name)
	g.r.ok(err)
	return lane
}

func matching(condition string) broker.RulePatch {
	return broker.RulePatch{Match: patch.Set(condition)}
}
func percent(share float64) broker.RulePatch { return broker.RulePatch{Percent: patch.Set(share)} }

func withFallback(rule broker.RulePatch, fallback broker.Fallback, grace time.Duration) broker.RulePatch {
	rule.Fallback, rule.Grace = patch.Set(fallback), patch.Set(grace)
	return rule
}

// drain takes and acks all that there is, and returns the ids in order of arrival.
func (w *worker) drain() (ids []string) {
	w.r.t.Helper()
	for {
		got := w.receive(broker.Receive{Max: broker.MaxBatch})
		if len(got) == 0 {
			return ids
		}
		w.r.ackAll(got)
		ids = append(ids, idsOf(got)...)
	}
}

// wantAll drains, and demands exactly these ids, in any order.
func (w *worker) wantAll(ids ...string) {
	w.r.t.Helper()
	w.r.equal(w.Consumer+" received", slices.Sorted(slices.Values(w.drain())), slices.Sorted(slices.Values(ids)))
}
