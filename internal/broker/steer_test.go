package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestSteersGoToTheHolderInOrderAndCancelNothing(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w, other := r.agents.worker("w", "m"), r.agents.worker("other", "m")
		r.send("m", "A", "B")
		a := w.take("A")
		r.agents.steer("m", "first", "second")
		r.send("m", "C")
		interrupt()
		other.wantNothing()
		first := w.take("first")
		r.equal("its control and boundary", []any{first.Control, first.Boundary}, []any{"steer", 0})
		w.wantNothing()
		first.nack(3 * time.Second)
		interrupt()
		w.wantNothing()
		r.sleep(4 * time.Second)
		w.take("first").wantAttempt(2).ack()
		second := w.take("second")
		r.equal("A is superseded", a.ack().Superseded, false)

		interrupt()
		other.wantNothing()
		w.consume("B") // was sent before the steer, unlike C
		second.ack()
		other.consume("C")
		r.equal("steers", r.topicStats().Steers, 2)
	})
}

func TestSteerTravelsAloneAndTakesNoRoomInTheWindow(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(3)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C", "D")
		r.agents.steer("m", "hint")
		r.send("m", "E")
		hint := w.take("hint")
		flying := w.takeAll("A", "B", "C")
		interrupt()
		flying[0].nack(0) // takes back its window, and not the steer
		r.ackAll(w.takeAll("A", "B", "C"))
		d := w.take("D")
		hint.nack(0) // takes back nothing
		w.take("hint").ack()
		w.take("E")
		d.ack()
	})
}

func TestSteerWaitsBehindASupersedeWhichSkipsEarlierOnes(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		a := w.take("A")
		r.agents.steer("m", "taken", "waiting")
		taken := w.take("taken")
		r.equal("the result", r.agents.through("m", "stop", 0), &broker.Superseded{Boundary: 1, Skipped: 1, InFlight: []string{"A", "taken"}})
		r.agents.steer("m", "later")
		interrupt()
		w.consume("stop")
		a.ack()
		w.wantNothing()
		r.equal("the steer is superseded", taken.extend(0).Superseded, true)
		taken.nack(0)
		w.consume("later")
		r.agents.wantStatuses("m", "acked", "superseded", "superseded", "acked", "acked")
	})
}

func TestSteerReachesPushAndUnnamedHolders(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{MaxInFlight: patch.Set(1), Window: patch.Set(5)})
		push, unnamed := r.agents.pushWorker("push", "m"), r.group("audit").unnamed("m")
		unnamed.wantNothing()
		r.send("m", "A", "B")
		a := push.take("A")
		unnamed.take("A")
		r.everyone().steer("m", "hint")
		interrupt()
		hint := push.take("hint")
		a.ack()
		push.take("B")
		hint.ack()
		r.group("audit").unnamed("m").consume("hint")
	})
}

func TestSteerIgnoresFiltersAndFollowsItsHolderAcrossLanes(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{})
		r.agents.setRule("canary", matching("model = 'new'"))
		canary, stable := r.agents.join("c", "canary", sql("model = 'new'")), r.agents.join("s", "", sql("model = 'old'"))
		r.sendAll(withProperties(text("m", "A"), "model", "new"), withProperties(text("m", "B"), "model", "old"))
		a := canary.take("A")
		r.sendAll(withProperties(r.agents.steering("m", "hint"), "model", "old"))
		interrupt()
		stable.wantNothing()
		hint := canary.take("hint")
		a.ack()
		canary.wantNothing()
		stable.wantNothing() // the mailbox changes lane only when nothing is in flight
		hint.ack()
		stable.consume("B")

		r.agents.steer("m", "idle hint")
		interrupt()
		canary.wantNothing()
		stable.consume("idle hint")
	})
}

func TestSixtyFourSteersMayWait(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.group("audit").worker("a", "m")
		r.sendMany(r.agents.steering("m", ""), 63)
		r.sendAll(lasting(r.agents.steering("m", "brief"), time.Second))
		interrupt()
		r.mentions(r.wantRefused(r.agents.steering("m", "over"), fault.TooManySteers), "64")
		r.wantRefused(r.everyone().steering("m", "over"), fault.TooManySteers)
		r.group("audit").steer("m", "its own")

		r.sleep(2 * time.Second)
		r.agents.steer("m", "after an expiry")
		w.receive(broker.Receive{})
		r.agents.steer("m", "after a delivery")
		r.wantRefused(r.agents.steering("m", "over"), fault.TooManySteers)
		r.equal("skipped", r.agents.supersede("m", "stop").Supersede.Skipped, 64)
		r.agents.steer("m", "after a supersede")
	})
}

func TestLaterGroupIsOwedTheLatestSteersForEveryGroup(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w, hints := r.agents.worker("w", "m"), numbered("hint", 66)
		r.everyone().supersede("m", "stop")
		w.consume("stop")
		for _, id := range hints {
			r.everyone().steer("m", id)
			w.consume(id)
		}
		r.agents.steer("m", "private")
		interrupt()
		later, fromEnd := r.group("later"), r.group("from-end")
		fromEnd.configure(broker.GroupPatch{Start: patch.Set(broker.StartEnd)})
		later.worker("l", "m").consume(slices.Concat([]string{"stop"}, hints[2:])...)
		later.wantStatuses("m", slices.Concat([]string{"acked", "skipped", "skipped"}, slices.Repeat([]string{"acked"}, 64), []string{"-"})...)
		fromEnd.steer("m", "welcome")
		fromEnd.worker("e", "m").consume("welcome")
	})
}

func TestRewindKeepsUnsettledSteersAndReplaysNoSettledOne(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A")
		r.agents.steer("m", "settled", "taken", "waiting")
		w.take("settled").ack()
		taken := w.take("taken")
		r.agents.rewind("m", theEnd)
		interrupt()
		taken.wantStale()
		w.consume("taken", "waiting")
		r.agents.rewind(broker.Wildcard, oldest)
		interrupt()
		w.consume("A")
	})
}

func TestSteerCountsAgainstQuotas(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](2)})
		r.agents.steer("m", "first", "second")
		interrupt()
		r.wantRefused(r.agents.steering("m", "third"), fault.MailboxFull)
		w.take("first").ack()
		r.agents.steer("m", "third")
		w.consume("second", "third")
	})
}

// A head lists only the latest 128 stretches of control messages.
func TestOldControlMessagesAreNeitherRepeatedNorLost(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		audit := r.group("audit")
		w, a, turns := r.agents.worker("w", "m"), audit.worker("a", "m"), numbered("turn", 135)
		audit.steer("m", "unsettled")
		for i, id := range turns {
			r.sendAll(text("m", id), r.agents.steering("m", fmt.Sprint("hint", i)))
			r.ackAll(w.receive(broker.Receive{}))
		}
		interrupt()
		r.agents.wantStatuses("m", slices.Concat([]string{"-"}, slices.Repeat([]string{"queued", "acked"}, len(turns)))...)
		r.refused(r.Withdraw(r.ctx, topic, "m", 2), fault.TooLate)
		r.wantRefused(r.everyone().stopThrough("m", "stop", 2), fault.TooLate)

		w.consume(turns...)
		a.consume(slices.Concat([]string{"unsettled"}, turns)...)
		r.agents.rewind("m", atOffset(uint64(2*len(turns)-1)))
		interrupt()
		w.consume(turns[len(turns)-1])
		r.equal("the backlogs", []int64{r.agents.stats().Backlog, audit.stats().Backlog}, []int64{0, 0})
	})
}
