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

func delayed(id string, delay time.Duration) broker.Outgoing {
	out := text("", id)
	out.Type, out.Delay = broker.Delay, delay
	return out
}

func tentative(id string) broker.Outgoing {
	out := text("", id)
	out.Type = broker.Transaction
	return out
}

func (r *rig) heldIDs(limit int) []string {
	r.t.Helper()
	held := allPages(r, limit, func(page broker.Page) ([]broker.HeldMessage, string, error) { return r.Held(r.ctx, topic, page) })
	return collect(held, func(m broker.HeldMessage) string { return m.ID })
}

func TestADelayedMessageIsNeverEarlyAndAtMostASecondLate(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		began := time.Now()
		r.sendAll(delayed("month", 30*day), delayed("minute", time.Minute), delayed("now", 0))
		w := r.agents.worker("x", "*")
		interrupt()
		r.equal("held", r.heldIDs(1), []string{"now", "minute", "month"})
		for _, due := range []struct {
			id    string
			after time.Duration
		}{{"now", 0}, {"minute", time.Minute}, {"month", 30 * day}} {
			r.sleep(time.Until(began.Add(due.after - time.Nanosecond)))
			w.wantNothing()
			interrupt()
			r.sleep(time.Second)
			d := w.take(due.id)
			r.equal("its time", d.DeliverAt.Std(), began.Add(due.after).UTC())
			d.ack()
		}
		stats := r.topicStats()
		r.equal("held, stored and lost", []int64{stats.Held, stats.Messages, stats.LostToRetention}, []int64{0, 1, 0})
	}, shards(2))
}

func TestManyMessagesFallDueAtOnce(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		ids := numbered("m", 3000)
		for batch := range slices.Chunk(ids, broker.MaxBatch) {
			r.sendAll(collect(batch, func(id string) broker.Outgoing { return delayed(id, time.Hour) })...)
		}
		r.equal("listed", len(r.heldIDs(700)), len(ids))
		interrupt()
		r.sleep(time.Hour + time.Second)
		interrupt()
		r.agents.worker("x", "*").wantAll(ids...)
	}, shards(2))
}

func TestRecall(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		sent := r.sendAll(delayed("A", time.Minute), delayed("B", time.Minute))
		interrupt()
		r.sleep(time.Second)
		retry := r.sendAll(delayed("A", time.Minute))[0]
		r.equal("a retry", []any{retry.Duplicate, retry.Handle}, []any{true, sent[0].Handle})
		r.refused(r.trySend(delayed("A", time.Hour)).Err, fault.IDConflict)
		for range 2 {
			id, err := r.Recall(r.ctx, topic, sent[0].Handle)
			r.ok(err)
			r.equal("recalled", id, "A")
			interrupt()
		}
		r.sleep(time.Minute)
		r.refused(errOf(r.Recall(r.ctx, topic, sent[1].Handle)), fault.TooLate)
		r.refused(errOf(r.Recall(r.ctx, topic, sent[1].Handle+"x")), fault.InvalidHandle)
		r.refused(errOf(r.Commit(r.ctx, topic, sent[1].Handle)), fault.WrongType)
		r.agents.worker("x", "*").wantAll("B")
		r.equal("the count", r.topicStats().Recalled, int64(1))
	})
}

func TestAQuotaCountsHeldMessages(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Delay)
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](1)})
		first := r.sendAll(delayed("A", time.Hour))[0]
		r.refused(r.trySend(delayed("B", time.Hour)).Err, fault.MailboxFull)
		r.ok(errOf(r.Recall(r.ctx, topic, first.Handle)))
		r.sendAll(delayed("B", time.Hour))
	})
}

func TestATransactionIsDeliveredOnlyIfCommitted(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		sent := r.sendAll(tentative("kept"), tentative("dropped"), tentative("forgotten"))
		w := r.agents.worker("x", "*")
		interrupt()
		w.wantNothing()
		for range 2 {
			r.ok(errOf(r.Commit(r.ctx, topic, sent[0].Handle)))
			r.ok(errOf(r.Rollback(r.ctx, topic, sent[1].Handle)))
			interrupt()
		}
		r.mentions(r.refused(errOf(r.Rollback(r.ctx, topic, sent[0].Handle)), fault.TooLate), "committed")
		r.mentions(r.refused(errOf(r.Commit(r.ctx, topic, sent[1].Handle)), fault.TooLate), "rolled back")
		w.wantAll("kept")

		r.sleep(7*day + time.Second)
		r.refused(errOf(r.Commit(r.ctx, topic, sent[2].Handle)), fault.TooLate)
		w.wantNothing()
		stats := r.topicStats()
		r.equal("held, rolled back and given up", []int64{stats.Held, stats.RolledBack, stats.AbandonedTransactions}, []int64{0, 1, 1})
	}, shards(2))
}

func TestAnOpenTransactionIsCheckedBackUntilItEnds(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		began := time.Now()
		sent := r.sendAll(tentative("open"), tentative("ended"))
		r.ok(errOf(r.Commit(r.ctx, topic, sent[1].Handle)))
		interrupt()
		check := func() (broker.HeldMessage, error) {
			ctx, cancel := context.WithTimeout(r.ctx, 5*time.Minute)
			defer cancel()
			return r.AwaitCheck(ctx, []string{"missing", topic})
		}
		for _, within := range [][2]int64{{6, 8}, {36, 70}, {66, 100}} {
			held, err := check()
			r.ok(err)
			r.equal("the check", []string{held.Topic, held.ID, held.Handle}, []string{topic, "open", sent[0].Handle})
			r.between("its age in seconds", int64(time.Since(began).Seconds()), within[0], within[1])
		}
		r.ok(errOf(r.Commit(r.ctx, topic, sent[0].Handle)))
		r.equal("after the commit", errOf(check()), context.DeadlineExceeded)
	}, shards(2))
}
