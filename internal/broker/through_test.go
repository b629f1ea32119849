package broker_test

import (
	"math"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestLateStopCancelsItsTurnAndNotTheNext(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		a := w.take("A")
		r.send("m", "D")
		want := &broker.Superseded{Boundary: 2, Skipped: 1, InFlight: []string{"A"}}
		r.equal("the result", r.agents.through("m", "stop", 1), want)
		interrupt()
		r.equal("the result of a repeat", r.agents.through("m", "stop", 1), want)
		r.wantRefused(r.agents.stopThrough("m", "stop", 2), fault.IDConflict)

		stop := w.take("stop")
		r.equal("its offset and boundary", []uint64{stop.Offset, stop.Boundary}, []uint64{3, 2})
		r.equal("A is superseded", a.extend(0).Superseded, true)
		stop.ack()
		w.wantNothing()
		a.nack(0)
		interrupt()
		w.consume("D")
		r.agents.wantStatuses("m", "superseded", "superseded", "acked", "acked")

		r.agents.rewind("m", oldest)
		w.consume("D")
	})
}

func TestThroughASettledMessageIsTooLate(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.sendAll(text("m", "A"), text("m", "D"), text("m", "gone"), lasting(text("m", "old"), time.Second))
		w.take("A").ack()
		d := w.take("D")
		r.withdraw("m", 2)
		r.sleep(10 * time.Second)
		interrupt()
		for _, offset := range []uint64{0, 2, 3} {
			r.wantRefused(r.agents.stopThrough("m", "stop", offset), fault.TooLate)
			r.wantRefused(r.everyone().stopThrough("m", "stop", offset), fault.TooLate)
		}
		r.wantRefused(r.agents.stopThrough("m", "stop", 4), fault.MessageNotFound)
		r.wantRefused(r.agents.stopThrough("m", "stop", math.MaxUint64), fault.MessageNotFound)
		r.equal("D is superseded", d.ack().Superseded, false)
		w.wantNothing()
	})
}

func TestThroughLeavesALaterMessageInFlight(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(3)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		flying := w.takeAll("A", "B")
		r.send("m", "C")
		r.equal("in flight", r.agents.through("m", "stop", 0).InFlight, []string{"A"})
		interrupt()
		w.take("stop").ack()
		w.wantNothing()
		r.equal("B is superseded", flying[1].extend(0).Superseded, false)
		r.sendAll(flying[1].fenced("m~reply", "from B"))

		flying[0].nack(time.Minute) // A is not retried, so B need not go back with it
		interrupt()
		w.take("C")
		r.agents.wantStatuses("m", "superseded", "in_flight", "in_flight", "acked")
	})
}

func TestThroughSparesAGroupThatHasSettledTheMessage(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		audit := r.group("audit")
		quick, slow := r.agents.worker("quick", "m"), audit.worker("slow", "m")
		r.send("m", "A", "D")
		quick.take("A").ack()
		r.everyone().through("m", "stop", 0)
		interrupt()
		quick.consume("D")
		slow.consume("stop", "D")
		r.group("later").worker("l", "m").consume("stop", "D")
		r.agents.wantStatuses("m", "acked", "acked", "skipped")
		audit.wantStatuses("m", "superseded", "acked", "acked")
	})
}

func TestBoundaryNeverFalls(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C")
		a := w.take("A")
		r.agents.through("m", "stop B", 1)
		r.equal("the second", r.agents.through("m", "stop A", 0), &broker.Superseded{Boundary: 1, Skipped: 1, InFlight: []string{"A"}})
		interrupt()
		stop := w.take("stop A")
		r.equal("its boundary", stop.Boundary, 2)
		r.ackAll([]delivery{stop})
		a.ack()
		r.agents.rewind("m", oldest)
		w.consume("C")
	})
}

func TestNoticeOfAThroughHasItsBoundary(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "D")
		live := r.watch("m")
		live.want()
		r.agents.through("m", "stop", 0)
		r.agents.steer("m", "hint")
		live.want("m stop@1")
		interrupt()
		r.watch("m").want("m stop@1")
		r.watch(broker.Wildcard).want("m stop@1")
		w.take("stop").ack()
		r.watch("m").want()
	})
}

func TestCostOfTurnControlDoesNotDependOnBacklog(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.worker("w", "*")
		cost := func(name string, n int) int64 {
			r.sendMany(lasting(text(name, ""), day), n)
			r.sleep(10 * time.Second)
			r.restart()
			before := r.store.traffic()
			r.agents.steer(name, "hint")
			r.withdraw(name, uint64(n-500))
			r.wantRefused(r.agents.ifIdle(name, "next"), fault.Busy)
			r.equal("skipped", r.agents.through(name, "stop", uint64(n-2)).Skipped, n-1)
			return r.store.traffic() - before
		}
		small, large := cost("small", 3000), cost("large", 30_000)
		r.between("bytes read and journalled", large, 1, 2*small)
	})
}
