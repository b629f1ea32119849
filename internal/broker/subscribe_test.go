package broker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestSubscriptionsAreAddedRemovedAndReplaced(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w, other := r.agents.pushWorker("w", "a", "b"), r.agents.pushWorker("other", "d")
		w.subscribe(broker.Add, "c")
		w.subscribe(broker.Remove, "a", "b", "never")
		interrupt()
		for _, name := range []string{"a", "b", "c", "d"} {
			r.send(name, name+"1")
		}
		w.consume("c1")
		other.consume("d1")

		w.subscribe(broker.Replace, "a")
		interrupt()
		r.send("c", "c2")
		w.consume("a1")
		r.equal("by a receive", idsOf(w.receive(broker.Receive{Max: 10, Mailboxes: []string{"b"}})), []string{"b1"})
		r.send("a", "a2")
		w.wantNothing()
	}, shards(4))
}

func TestWaitingReceiveFollowsChangesOfSubscription(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.pushWorker("w", "dropped")
		r.send("added", "A")
		waiting := w.poll(32)
		w.subscribe(broker.Remove, "dropped")
		r.send("dropped", "X")
		waiting.wantWaiting()
		w.subscribe(broker.Add, "added")
		waiting.take("A")
	}, shards(4))
}

func TestRoutineListSparesNamesJustAdded(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.pushWorker("w", "old")
		w.liveFor(30 * time.Second)
		w.subscribe(broker.Add, "new")
		w.subscribe(broker.Resync, "listed")
		for _, name := range []string{"old", "new", "listed"} {
			r.send(name, name)
		}
		r.equal("received", slices.Sorted(slices.Values(idsOf(w.receive(broker.Receive{Max: 32})))), []string{"listed", "new"})
	})
}

func TestUnchangedSubscriptionAndRenewalWriteNothing(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.pushWorker("w", "m", "n")
		r.send("m", "A")
		w.take("A")
		w.liveFor(10 * time.Second)
		before := r.store.journalled.Load()
		for range 10 {
			w.subscribe(broker.Resync, "m", "n")
			w.wantNothing()
			w.liveFor(30 * time.Second)
		}
		r.equal("bytes journalled", r.store.journalled.Load()-before, 0)
	})
}

func TestSubscriptionOutlastsExpiry(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(10 * time.Second)})
		w := r.agents.pushWorker("w", "m")
		w.liveFor(20 * time.Second)
		r.wantMailboxes()
		interrupt()
		r.send("m", "A")
		w.consume("A")
	}, memory(4<<10))
}

func TestNamedSubscriberGoesBeforeWildcardOne(t *testing.T) {
	for name, giveUp := range map[string]func(*rig, *worker){
		"unsubscribes": func(_ *rig, w *worker) { w.subscribe(broker.Remove, "m") },
		"leaves":       func(_ *rig, w *worker) { w.leave() },
		"falls silent": func(r *rig, _ *worker) { r.sleep(36 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				waiting := r.agents.worker("wild", "*").poll(1)
				named := r.agents.worker("named", "m")
				r.send("m", "A", "B")
				named.take("A").ack()
				waiting.wantWaiting()
				giveUp(r, named)
				waiting.take("B")
			})
		})
	}
}

func TestWildcardHolderGivesWayToNamedSubscriberMidWindow(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(2)})
		wild := r.agents.worker("wild", "*")
		r.send("m", "A")
		a := wild.take("A")
		named := r.agents.worker("named", "m")
		r.send("m", "B")
		wild.wantNothing()
		a.ack()
		named.take("B")
	})
}

func TestHolderThatTurnsWildcardGoesOnWithItsWindow(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(2)})
		names := numbered("m", 8)
		w := r.agents.worker("w", names...)
		r.sendToEach(names, "A")
		w.takeAll(slices.Repeat([]string{"A"}, 8)...)
		w.subscribe(broker.Remove, names...)
		r.sendToEach(names, "B")
		w.names = []string{"*"}
		w.takeAll(slices.Repeat([]string{"B"}, 8)...)
	}, shards(4))
}

func TestWildcardDealsLongestWaitingMailboxFirst(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "*")
		names := []string{"q", "c", "x", "a", "m", "z", "b", "k"}
		for _, name := range names {
			r.send(name, "1", "2")
			r.sleep(time.Second)
		}
		interrupt()
		var served []string
		for range 2 * len(names) {
			d := w.receive(broker.Receive{Max: 1})[0]
			served = append(served, d.Mailbox)
			d.ack()
			r.sleep(time.Second)
		}
		r.equal("order", served, slices.Repeat(names, 2))
	}, shards(4))
}

func TestMailboxStaysWithItsConsumer(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(2)})
		w, other := r.agents.worker("w", "*"), r.agents.worker("other", "*")
		r.send("m", "A")
		a := w.take("A")
		r.send("m", "B")
		other.wantNothing()
		r.ackAll([]delivery{a, w.take("B")})

		rival, preferred := other.poll(1), w.poll(1)
		r.send("m", "C")
		preferred.take("C").ack()
		r.send("m", "D") // now w is not asking
		rival.take("D")
	})
}

func TestPushConsumerIsHeldToMaxInFlight(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.pushWorker("w", "*")
		r.sendToEach(numbered("m", 20), "A")
		held := w.receive(broker.Receive{Max: 32})
		r.equal("received", len(held), 16)
		interrupt()
		waiting := w.poll(32)
		waiting.wantWaiting()
		held[0].ack()
		waiting.take("A")
		w.wantNothing()
		r.equal("a polling consumer received", len(r.agents.worker("poller", "*").receive(broker.Receive{Max: 32})), 3)
	}, shards(4))
}

func TestPollingConsumerIsPresentUntil35sAfterItsLastCall(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m", "n")
		r.sleep(30 * time.Second)
		w.wantNothing()
		r.sleep(34 * time.Second)
		got := r.agents.consumers()[0]
		r.equal("consumer", []any{got.Name, got.Push, got.Wildcard, got.Subscriptions, age(got.LastSeen)}, "[w false false 2 34s]")
		r.sleep(2 * time.Second)
		r.equal("consumers", r.agents.consumerNames(), []string{})

		r.crash()
		r.send("m", "A")
		w.names = nil // its subscriptions ended with it
		w.wantNothing()
	})
}

func TestPollingConsumerIsPresentWhileItWaitsOrHoldsALease(t *testing.T) {
	run(t, func(r *rig) {
		waiting := r.agents.worker("w", "m").poll(1)
		r.sleep(4 * time.Minute)
		r.send("m", "A")
		waiting.take("A").extend(10 * time.Minute)
		r.sleep(10*time.Minute - time.Second)
		r.equal("in flight", collect(r.agents.consumers(), func(c broker.Consumer) int { return c.InFlight }), []int{1})
		r.sleep(2 * time.Second)
		r.equal("consumers", r.agents.consumerNames(), []string{})
	})
}

func TestSilentPushConsumerLosesItsLeasesAndPays(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Lease: patch.Set(time.Hour)})
		r.send("m", "A")
		r.agents.pushWorker("silent", "m").take("A")
		interrupt()
		waiting := r.agents.worker("w", "*").poll(1)
		r.sleep(34 * time.Second)
		waiting.wantWaiting()
		r.sleep(2 * time.Second)
		waiting.take("A").wantAttempt(2)
		r.equal("consumers", r.agents.consumerNames(), []string{"w"})
	})
}

func TestLeavingReturnsLeasesAtNoCost(t *testing.T) {
	for _, from := range []string{topic, ""} {
		t.Run("topic="+from, func(t *testing.T) {
			run(t, func(r *rig) {
				r.send("m", "A")
				r.agents.pushWorker("leaver", "m").take("A")
				r.ok(r.Leave(r.ctx, from, "agents", "leaver"))
				r.crash()
				r.agents.worker("w", "*").take("A").wantAttempt(1)

				r.refused(r.Leave(r.ctx, topic, "agents", "leaver"), fault.ConsumerNotFound)
				r.ok(r.Leave(r.ctx, "", "agents", "leaver"))
				r.Heartbeat(r.ctx, "agents", "leaver")
				r.equal("consumers", r.agents.consumerNames(), []string{"w"})
			})
		})
	}
}

func TestReceiveWaitsNoLongerThanAsked(t *testing.T) {
	run(t, func(r *rig) {
		before := time.Now()
		r.equal("received", idsOf(r.agents.worker("w", "m").receive(broker.Receive{Max: 1, Wait: 20 * time.Second})), []string{})
		r.equal("waited", time.Since(before), 20*time.Second)
	})
}

func TestRepeatedReceiveReplacesTheOneThatWaits(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.pushWorker("w", "m")
		req := w.request(broker.Receive{Max: 1, Wait: time.Minute, RequestID: "try-1"})
		receive := func() poll {
			return poll{w, start(r, func() (broker.Received, error) { return r.Receive(r.ctx, req) })}
		}
		first, second := receive(), receive()
		r.equal("the first received", first.wantResult(), broker.Received{})
		r.send("m", "A")
		second.take("A")
	})
}

func TestBadReceiveIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		for _, req := range []broker.Receive{{Max: -1}, {Max: broker.MaxBatch + 1}, {Max: 1, Wait: -1}, {Max: 1, Wait: broker.MaxWait + 1}} {
			r.refused(errOf(r.Receive(r.ctx, w.request(req))), fault.InvalidArgument)
		}
		for _, lease := range []time.Duration{-1, time.Second - 1, 12*time.Hour + 1} {
			r.refused(errOf(r.Receive(r.ctx, w.request(broker.Receive{Max: 1, Lease: lease}))), fault.InvalidLease)
		}
		r.refused(r.Subscribe(r.ctx, r.agents.unnamed().Member, broker.Add, []string{"m"}, oldest), fault.InvalidConsumer)
		w.take("A").wantAttempt(1)
	})
}

func TestCancelledReceiveGivesBackWhatItLeased(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		ctx, cancel := context.WithCancel(r.ctx)
		resume := r.blockSyncs()
		receive := start(r, func() (broker.Received, error) { return r.Receive(ctx, w.request(broker.Receive{Max: 1})) })
		cancel()
		resume()
		r.equal("error", receive.wantError(), context.Canceled)
		w.take("A").wantAttempt(1)
	})
}

func TestDrainEndsWaitsAndLetsWorkFinish(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		a := w.take("A")
		waiting, reading := w.poll(1), r.await(r.follow(theEnd))
		r.ok(r.Ready())

		r.Drain()
		r.equal("received", waiting.wantResult().Deliveries, []broker.Delivery{})
		r.refused(reading.wantError(), fault.Unavailable)
		r.refused(w.poll(1).wantError(), fault.Unavailable)
		r.refused(r.Ready(), fault.Unavailable)
		a.ack()
		r.send("m", "B")
	})
}
