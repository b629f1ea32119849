package broker_test

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestGroupSettingsAreKeptSetAndReset(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		defaults := broker.GroupSettings{
			Start: broker.StartOldest, Window: 1, Lease: time.Minute, MaxHold: 3 * time.Hour, MaxInFlight: 16, MaxAttempts: 17,
			Backoff: []time.Duration{time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second},
		}
		r.equal("defaults", r.agents.configure(broker.GroupPatch{}).GroupSettings, defaults)

		r.agents.configure(broker.GroupPatch{Start: patch.Set(broker.StartEnd), Window: patch.Set(8), Exclusive: patch.Set(true)})
		r.agents.configure(broker.GroupPatch{
			Lease: patch.Set(12 * time.Hour), MaxHold: patch.Set(day), MaxInFlight: patch.Set(3), MaxAttempts: patch.Set(2),
			Backoff: patch.Set([]time.Duration{0, time.Hour}),
		})
		interrupt()
		got, err := r.Group(r.ctx, topic, "agents")
		r.ok(err)
		r.equal("set", got.GroupSettings, broker.GroupSettings{
			Start: broker.StartEnd, Window: 8, Exclusive: true, Lease: 12 * time.Hour, MaxHold: day, MaxInFlight: 3, MaxAttempts: 2,
			Backoff: []time.Duration{0, time.Hour},
		})

		count, duration := patch.Reset[int](), patch.Reset[time.Duration]()
		r.equal("reset", r.agents.configure(broker.GroupPatch{
			Start: patch.Reset[broker.Start](), Window: count, Exclusive: patch.Reset[bool](), Lease: duration, MaxHold: duration,
			MaxInFlight: count, MaxAttempts: count, Backoff: patch.Reset[[]time.Duration](),
		}).GroupSettings, defaults)
	})
}

func TestBadGroupSettingsAreRefusedByName(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(broker.TopicPatch{})
		for _, bad := range []struct {
			setting string
			change  broker.GroupPatch
		}{
			{"start", broker.GroupPatch{Start: patch.Set[broker.Start]("middle")}},
			{"window", broker.GroupPatch{Window: patch.Set(0)}},
			{"lease", broker.GroupPatch{Lease: patch.Set(time.Second - 1)}},
			{"lease", broker.GroupPatch{Lease: patch.Set(12*time.Hour + 1)}},
			{"max_hold", broker.GroupPatch{MaxHold: patch.Set(-time.Second)}},
			{"max_in_flight", broker.GroupPatch{MaxInFlight: patch.Set(0)}},
			{"max_attempts", broker.GroupPatch{MaxAttempts: patch.Set(0)}},
			{"backoff", broker.GroupPatch{Backoff: patch.Set([]time.Duration{})}},
			{"backoff", broker.GroupPatch{Backoff: patch.Set([]time.Duration{-time.Second})}},
		} {
			err := errOf(r.PutGroup(r.ctx, topic, "agents", bad.change))
			r.mentions(r.refused(err, fault.InvalidSetting, fault.InvalidLease), bad.setting)
		}
		r.refused(errOf(r.Group(r.ctx, topic, "agents")), fault.GroupNotFound)
	})
}

func TestGroupThatStartsAtEndSkipsWhatCameBeforeIt(t *testing.T) {
	for _, subscription := range []string{"m", "*"} {
		t.Run(subscription, func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				r.send("m", "A", "B")
				r.agents.configure(broker.GroupPatch{Start: patch.Set(broker.StartEnd)})
				r.send("m", "C")
				r.sleep(5 * time.Second)
				interrupt()
				w := r.agents.worker("w", subscription)
				r.equal("backlog", r.agents.stats().Backlog, 1)
				w.consume("C")
				r.agents.rewind("m", oldest)
				w.consume("A", "B", "C")
			})
		})
	}
}

func TestWildcardSettingSubscribesEveryConsumer(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		r.agents.configure(broker.GroupPatch{Wildcard: patch.Set(true)})
		r.equal("backlog with no consumer", r.agents.stats().Backlog, 1)
		r.agents.pushWorker("w").consume("A")
	})
}

func TestGroupNameUsedAgainStartsAfresh(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		w.take("A").reject("no")
		old := w.take("B")
		r.agents.supersede("m", "stop")
		r.ok(r.DeleteGroup(r.ctx, topic, "agents"))
		interrupt()
		r.refused(r.DeleteGroup(r.ctx, topic, "agents"), fault.GroupNotFound)
		r.equal("cursors", r.mailbox("m").Cursors, []broker.Cursor{})

		r.agents.configure(broker.GroupPatch{})
		r.equal("figures", r.agents.stats(), broker.GroupStats{})
		r.equal("dead letters", deadIDs(r.agents), []string{})
		w.take("A").ack()
		b := w.take("B")
		old.wantStale()
		b.ack()
		w.wantNothing()
	})
}

func TestDeletingGroupOrTopicEndsWaitingReceives(t *testing.T) {
	run(t, func(r *rig) {
		ofGroup, ofTopic := r.agents.worker("w", "m").poll(1), r.group("audit").worker("w", "*").poll(1)
		r.ok(r.DeleteGroup(r.ctx, topic, "agents"))
		r.equal("the group's has ended", ofGroup.finished(), true)
		ofTopic.wantWaiting()
		r.ok(r.DeleteTopic(r.ctx, topic, true))
		r.equal("the topic's has ended", ofTopic.finished(), true)
		r.sleep(time.Minute)
		r.equal("topics", r.topicNames(0), []string{})
	})
}

func TestGroupFigures(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "*")
		r.send("retrying", "A", "B", "C")
		w.take("A").ack()
		w.take("B").nack(time.Hour)
		r.send("running", "D", "E", "F")
		w.take("D").reject("no")
		w.receive(broker.Receive{Max: 1, Lease: time.Second})
		r.sleep(time.Second)
		w.take("E")
		r.send("ready", "G", "H")
		r.agents.supersede("ready", "stop")
		r.sleep(10 * time.Second)
		r.send("ready", "I")
		r.send("newer", "J", "K")
		r.agents.release("newer", broker.ReleaseSkip)
		interrupt()

		got := r.agents.stats()
		got.OldestReadyAge = got.OldestReadyAge.Round(time.Millisecond)
		got.WaitedMicroseconds = (got.WaitedMicroseconds + 500) / 1000 * 1000
		r.equal("figures", got, broker.GroupStats{
			Backlog: 7, ReadyMailboxes: 2, InFlight: 1, DeadLetters: 1, Consumers: 1, OldestReadyAge: 10 * time.Second,
			Delivered: 5, Acked: 1, Nacked: 1, Lapsed: 1, Superseded: 2, Skipped: 1, DeadLettered: 1, WaitedMicroseconds: 1_000_000,
		})
	}, shards(4))
}
