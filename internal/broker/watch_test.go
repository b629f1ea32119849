package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

type watch struct {
	r *rig
	*broker.SupersedeWatch
}

func (r *rig) watch(name string) watch {
	r.t.Helper()
	w, err := r.WatchSupersedes(r.ctx, topic, name)
	r.ok(err)
	return watch{r, w}
}

// heard returns the distinct notices that come before a second of silence, in order of text.
func (w watch) heard() (all []string) {
	w.r.t.Helper()
	for {
		ctx, cancel := context.WithTimeout(w.r.ctx, time.Second)
		notices, err := w.Next(ctx)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			slices.Sort(all)
			return slices.Compact(all)
		}
		w.r.ok(err)
		for _, n := range notices {
			all = append(all, fmt.Sprintf("%s %s@%d", n.Mailbox, n.ID, n.Boundary))
		}
	}
}

func (w watch) want(notices ...string) {
	w.r.t.Helper()
	w.r.equal("the notices", w.heard(), notices)
}

// stopEach supersedes for every group, in mailboxes that are new.
func (r *rig) stopEach(names ...string) (notices []string) {
	r.t.Helper()
	for batch := range slices.Chunk(names, broker.MaxBatch) {
		r.sendAll(collect(batch, func(name string) broker.Outgoing {
			return withProperties(text(name, "stop"), broker.PropertySupersede, broker.Wildcard)
		})...)
	}
	return collect(names, func(name string) string { return name + " stop@0" })
}

func TestWatchIsWokenByASupersedeOnceThatIsDurable(t *testing.T) {
	for _, name := range []string{"m", broker.Wildcard} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.agents.worker("w", "m")
				w := r.watch(name)
				next := start(r, func() ([]broker.SupersedeNotice, error) { return w.Next(r.ctx) })
				r.send("m", "A", "B")
				next.wantWaiting()

				resume := r.blockSyncs()
				start(r, func() (broker.Sent, error) { return r.Supersede(r.ctx, topic, "agents", text("m", "stop")) })
				next.wantWaiting()
				resume()
				r.equal("the notices", next.wantResult(), []broker.SupersedeNotice{{Mailbox: "m", ID: "stop", Offset: 2, Boundary: 2}})
				w.want()
			}, shards(4))
		})
	}
}

func TestWatchHearsOfEachSupersedeOfItsOwnEvenIfSettled(t *testing.T) {
	run(t, func(r *rig) {
		worker := r.agents.worker("w", "m")
		one, all := r.watch("m"), r.watch(broker.Wildcard)
		r.agents.supersede("m", "first")
		r.agents.supersede("m", "second")
		r.agents.supersede("m", "second") // a repeat
		worker.consume("second")
		r.stopEach("n")
		r.ok(errOf(r.Supersede(r.ctx, "elsewhere", broker.Wildcard, text("m", "other"))))
		one.want("m first@0", "m second@1")
		all.want("m first@0", "m second@1", "n stop@0")
	}, shards(4))
}

func TestNewWatchIsRemindedOfWhatIsUnsettled(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		audit := r.group("audit")
		agent, auditor := r.agents.worker("a", "m"), audit.worker("b", "m")
		r.agents.supersede("m", "replaced")
		r.agents.supersede("m", "stop")
		audit.supersede("m", "halt")
		r.stopEach("unclaimed")
		r.send("plain", "A")
		interrupt()
		r.watch("m").want("m halt@2", "m stop@1")
		r.watch("plain").want()
		r.watch("missing").want()

		auditor.consume("halt")
		held := agent.take("stop")
		interrupt()
		r.watch(broker.Wildcard).want("m stop@1", "unclaimed stop@0")

		held.ack()
		r.ok(r.DeleteMailbox(r.ctx, topic, "unclaimed"))
		interrupt()
		r.watch(broker.Wildcard).want()
	}, shards(4))
}

func TestSupersedeIsUnsettledAgainForAGroupThatComesLater(t *testing.T) {
	run(t, func(r *rig) {
		r.stopEach("m")
		r.agents.worker("a", "m").consume("stop")
		r.watch(broker.Wildcard).want()
		r.group("audit").worker("b", "m")
		r.watch(broker.Wildcard).want("m stop@0")
	})
}

func TestWatchThatFallsFarBehindStillHearsOfAllThatIsUnsettled(t *testing.T) {
	run(t, func(r *rig) {
		r.setPolicy(mailbox.Overrides{})
		w := r.watch(broker.Wildcard)
		w.want()
		w.want(r.stopEach(numbered("m", 3000)...)...)
	})
}

func TestWatchGoesOnWhenShardsMove(t *testing.T) {
	run(t, func(r *rig) {
		r.setPolicy(mailbox.Overrides{})
		w := r.watch(broker.Wildcard)
		w.want()
		notices := r.stopEach(numbered("m", 40)...)
		r.moveOthers()
		w.want(notices...)
	}, nodes(3), shards(6))
}

func TestWatchEndsWithItsTopicOrItsBroker(t *testing.T) {
	run(t, func(r *rig) {
		waiting := func() *call[[]broker.SupersedeNotice] {
			r.setPolicy(mailbox.Overrides{})
			w := r.watch(broker.Wildcard)
			return start(r, func() ([]broker.SupersedeNotice, error) { return w.Next(r.ctx) })
		}
		r.refused(errOf(r.WatchSupersedes(r.ctx, topic, "m")), fault.TopicNotFound)
		r.refused(errOf(r.WatchSupersedes(r.ctx, topic, "no good")), fault.InvalidMailbox)
		next := waiting()
		r.ok(r.DeleteTopic(r.ctx, topic, false))
		r.refused(next.wantError(), fault.TopicNotFound)
		next = waiting()
		r.Drain()
		r.refused(next.wantError(), fault.Unavailable)
	}, shards(4))
}
