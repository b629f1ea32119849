package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestNackFollowsBackoffAndLaterMessagesWait(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		a := w.take("A").wantAttempt(1)
		for i, seconds := range []time.Duration{1, 5, 10, 30, 30} {
			a.must(broker.Settle{Action: broker.Nack})
			waiting := w.poll(10)
			r.sleep(seconds*time.Second - time.Millisecond)
			waiting.wantWaiting()
			r.sleep(time.Millisecond)
			a = waiting.take("A").wantAttempt(i + 2)
		}
		a.nack(0)
		w.consume("A", "B")
	})
}

func TestRetryDelaySurvivesRestart(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		w.take("A").nack(10 * time.Minute)
		r.sleep(5 * time.Minute)
		interrupt()
		r.sleep(5*time.Minute - time.Second)
		w.wantNothing()
		r.sleep(time.Second)
		w.take("A").wantAttempt(2)
	}, memory(4<<10))
}

func TestSuspendCostsNoAttempt(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{MaxAttempts: patch.Set(1)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		for range 3 {
			w.take("A").wantAttempt(1).must(broker.Settle{Action: broker.Suspend, Delay: new(time.Minute)})
			r.sleep(59 * time.Second)
			w.wantNothing()
			r.sleep(time.Second)
		}
	})
}

func TestPollingLeaseLapsesUnlessExtended(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		a := w.receive(broker.Receive{Max: 1, Lease: 10 * time.Second})[0]
		r.equal("asked for", time.Until(a.LeaseUntil), 10*time.Second)
		r.sleep(9 * time.Second)
		r.equal("by default", time.Until(a.extend(0).LeaseUntil), time.Minute)
		r.equal("given", time.Until(a.extend(2*time.Minute).LeaseUntil), 2*time.Minute)

		waiting := w.poll(1)
		w.liveFor(2*time.Minute - time.Millisecond)
		waiting.wantWaiting()
		r.sleep(time.Millisecond)
		waiting.take("A").wantAttempt(2)
	})
}

func TestMaxHoldDoesNotLimitExtend(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{MaxHold: patch.Set(2 * time.Minute)})
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		a := w.take("A")
		for range 10 {
			r.sleep(50 * time.Second)
			w.wantNothing()
			a.extend(0)
		}
	})
}

func TestWindowLimitsMessagesInFlight(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(3)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C", "D", "E", "F", "G")
		r.equal("up to max", idsOf(w.receive(broker.Receive{Max: 2})), []string{"A", "B"})
		w.take("C").ack()
		w.take("D")
		w.wantNothing()

		waiting := w.poll(10)
		r.agents.configure(broker.GroupPatch{Window: patch.Set(4)})
		waiting.take("E")
	})
}

func TestWindowIsFilledPastOtherGroupsControlMessages(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(10)})
		w := r.agents.worker("w", "*")
		r.send("m", "A")
		r.group("audit").supersede("m", "stop")
		r.sendAll(padded("m", "B", 300<<10), padded("m", "C", 300<<10))
		interrupt()
		r.send("m", "D")
		w.takeAll("A", "B", "C", "D")
	})
}

func TestFailureTakesBackTheLaterMessagesOfItsWindow(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(4)})
		w := r.agents.worker("w", "m")
		attempts := func(held []delivery) []int { return collect(held, func(d delivery) int { return d.Attempt }) }
		r.send("m", "A", "B", "C", "D")
		held := w.takeAll("A", "B", "C", "D")
		held[2].ack()
		held[1].nack(5 * time.Second)
		interrupt()
		w.wantNothing()
		r.sleep(5 * time.Second)
		r.equal("after a nack", attempts(w.takeAll("B", "D")), []int{2, 1})
		r.sleep(55 * time.Second)
		interrupt()
		r.equal("after a lapse", attempts(w.takeAll("A", "B", "D")), []int{2, 2, 1})
	})
}

func TestReceiptWorksUntilItsMessageIsLeasedAgain(t *testing.T) {
	lapsed := func(t *testing.T, name string, story func(*rig, *worker, delivery)) {
		t.Run(name, func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				w := r.agents.worker("w", "m")
				r.send("m", "A", "B")
				a := w.take("A")
				r.sleep(2 * time.Minute)
				interrupt()
				story(r, w, a)
			})
		})
	}
	lapsed(t, "ack settles", func(_ *rig, w *worker, a delivery) {
		a.ack()
		w.consume("B")
	})
	lapsed(t, "extend takes the lease back", func(r *rig, w *worker, a delivery) {
		a.extend(0)
		r.agents.worker("other", "m").wantNothing()
		a.ack()
		w.consume("B")
	})
	lapsed(t, "nack does not pay twice", func(_ *rig, w *worker, a delivery) {
		a.nack(0)
		a.nack(0)
		w.take("A").wantAttempt(2)
	})
	lapsed(t, "then it is stale", func(r *rig, w *worker, a delivery) {
		again := w.take("A")
		before := r.agents.cursor("m")
		a.wantStale()
		r.equal("cursor", r.agents.cursor("m"), before)
		again.ack()
		a.wantStale()
	})
}

func TestExtendDoesNotTakeBackWhatWasGivenUp(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		for _, giveUp := range []func(delivery){
			func(a delivery) { a.nack(0) },
			func(a delivery) { a.must(broker.Settle{Action: broker.Suspend, Delay: new(time.Duration(0))}) },
			func(delivery) { w.leave() },
		} {
			a := w.take("A")
			giveUp(a)
			r.equal("extend is stale", a.try(broker.Settle{Action: broker.Extend}).Stale, true)
		}
	})
}

func TestWildcardHolderGetsTheRestOfItsWindowsAfterRestart(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(2)})
		w, names := r.agents.worker("w", "*"), numbered("m", 16)
		r.sendToEach(names, "A")
		w.takeAll(slices.Repeat([]string{"A"}, len(names))...)
		r.sendToEach(names, "B")
		interrupt()
		w.takeAll(slices.Repeat([]string{"B"}, len(names))...)
	}, shards(8))
}

func TestRepeatedAckAnswersOK(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C")
		a := w.take("A")
		a.ack()
		w.take("B").ack()
		interrupt()
		a.ack()
		r.equal("a nack is stale", a.try(broker.Settle{Action: broker.Nack}).Stale, true)
		r.equal("acked", r.agents.stats().Acked, 2)
		w.consume("C")
	})
}

func TestLeaseSurvivesRestartWithAFreshPeriod(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "*")
		r.send("acked", "A")
		a := w.take("A")
		r.send("abandoned", "B")
		w.take("B")
		for _, interrupt := range []func(){r.crash, r.restart, r.crash} {
			interrupt()
			r.sleep(59 * time.Second)
			w.wantNothing()
		}
		a.ack()
		r.sleep(time.Second)
		w.take("B").wantAttempt(2)
	})
}

func TestLeaseSurvivesAnOutageLongerThanItself(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.pushWorker("w", "m")
		r.send("m", "A", "B")
		a := w.take("A")
		r.shutDown()
		r.sleep(10 * time.Minute)
		r.open()

		w.liveFor(5 * time.Minute)
		w.wantNothing()
		a.ack()
		w.consume("B")
	})
}

func TestUnknownReceiptRefusesTheWholeRequest(t *testing.T) {
	run(t, func(r *rig) {
		elsewhere := newRig(r.t)
		elsewhere.send("m", "A")
		foreign := elsewhere.agents.worker("w", "m").take("A").Receipt
		r.send("m", "A")
		a := r.agents.worker("w", "m").take("A")

		for _, bad := range []string{"", "nonsense", a.Receipt[:len(a.Receipt)-2], a.Receipt + "AA", foreign} {
			req := broker.Settle{Topic: topic, Group: "agents", Receipts: []string{a.Receipt, bad}}
			r.refused(errOf(r.Settle(r.ctx, req)), fault.InvalidReceipt)
		}
		r.equal("in flight", r.agents.stats().InFlight, 1)
	})
}

func TestBadSettleIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		a := r.agents.worker("w", "m").take("A")
		settle := func(req broker.Settle) error {
			req.Topic, req.Group, req.Receipts = topic, "agents", append(req.Receipts, a.Receipt)
			return errOf(r.Settle(r.ctx, req))
		}
		r.refused(settle(broker.Settle{Action: broker.Nack, Delay: new(-time.Second)}), fault.InvalidArgument)
		r.refused(settle(broker.Settle{Action: broker.Extend, Lease: 13 * time.Hour}), fault.InvalidLease)
		r.refused(settle(broker.Settle{Receipts: make([]string, broker.MaxBatch)}), fault.RequestTooLarge)
		r.equal("in flight", r.agents.stats().InFlight, 1)
	})
}

func TestRevocationSaysWhetherTheLeaseRanOut(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*rig, delivery)
		lapsed bool
	}{
		"superseded": {func(r *rig, _ delivery) {
			r.agents.supersede("m", "stop")
			(&worker{r: r, Member: broker.Member{Group: "agents", Consumer: "s"}}).liveFor(2 * time.Minute)
		}, true},
		"rejected": {func(_ *rig, d delivery) { d.reject("no") }, false},
		"rewound":  {func(r *rig, _ delivery) { r.agents.rewind("m", theEnd) }, false},
		"released": {func(r *rig, _ delivery) { r.agents.release("m", broker.ReleaseRetry) }, false},
		"deleted":  {func(r *rig, _ delivery) { r.ok(r.DeleteMailbox(r.ctx, topic, "m")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.send("m", "A")
				s, err := r.Consume(r.ctx, broker.Consume{Topic: topic, Group: "agents", Consumer: "s", Credit: 1, Mailboxes: []string{"m"}})
				r.ok(err)
				defer s.Close()
				pushed, err := s.Next(r.ctx)
				r.ok(err)
				a := delivery{pushed.Deliveries[0], r.agents}
				for c.end(r, a); len(pushed.Revoked) == 0; r.ok(err) {
					pushed, err = s.Next(r.ctx)
				}
				r.equal("what is revoked", pushed.Revoked, []broker.Revoked{{Mailbox: "m", Receipt: a.Receipt, Lapsed: c.lapsed}})
			})
		})
	}
}
