package broker_test

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestWithdrawnMessageIsSkippedForEveryGroupForGood(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(5)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C")
		r.withdraw("m", 1)
		interrupt()
		r.withdraw("m", 1)
		r.equal("the backlog", r.agents.stats().Backlog, 2)
		r.ackAll(w.takeAll("A", "C"))
		r.agents.rewind("m", oldest)
		interrupt()
		r.ackAll(w.takeAll("A", "C"))
		r.group("later").worker("l", "m").consume("A", "C")
		r.group("later").wantStatuses("m", "acked", "withdrawn", "acked")
		r.wantStored("m", "A", "B", "C")
		r.equal("withdrawn", r.topicStats().Withdrawn, 1)
	})
}

func TestWithdrawIsForAllGroupsOrNone(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w, a := r.agents.worker("w", "m"), r.group("audit").worker("a", "m")
		r.sendAll(text("m", "A"), text("m", "B"), lasting(text("m", "old"), time.Second))
		w.take("A").ack()
		w.take("B")
		r.group("third").supersede("m", "stop")
		r.sleep(2 * time.Second)
		interrupt()
		for offset, why := range []string{"settled", "in flight", "ttl", "supersede"} {
			r.mentions(r.refused(r.Withdraw(r.ctx, topic, "m", uint64(offset)), fault.TooLate), why)
		}
		r.refused(r.Withdraw(r.ctx, topic, "m", 4), fault.MessageNotFound)
		r.refused(r.Withdraw(r.ctx, topic, "missing", 0), fault.MailboxNotFound)
		a.consume("A", "B")
		r.wantMailboxes("m")
	})
}

func TestRetryAndWaitingSteerCanBeWithdrawn(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		a := w.take("A")
		a.nack(time.Hour)
		r.everyone().steer("m", "hint")
		interrupt()
		r.withdraw("m", 2)
		waiting := w.poll(1)
		r.withdraw("m", 0)
		waiting.take("B").ack()
		interrupt()
		a.wantStale()
		r.group("later").worker("l", "m").consume("B")
		r.agents.wantStatuses("m", "withdrawn", "acked", "withdrawn")
	})
}

func TestWithdrawnStretchesAreLimited(t *testing.T) {
	run(t, func(r *rig) {
		const limit = mailbox.MaxWithdrawnRuns
		r.agents.worker("w", "m")
		r.sendMany(text("m", ""), 2*limit+1)
		for i := range uint64(limit) {
			r.withdraw("m", 2*i)
		}
		r.restart()
		r.mentions(r.refused(r.Withdraw(r.ctx, topic, "m", 2*limit), fault.MailboxFull), "1024")
		r.withdraw("m", 0, 1, 2*limit) // a repeat, one that joins two stretches, and one in their place
		r.crash()
		r.equal("the backlog", r.agents.stats().Backlog, limit-1)
		r.equal("skipped", r.agents.supersede("m", "stop").Supersede.Skipped, limit-1)
	})
}
