package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

const dlq = "%DLQ%agents"

// readDLQ takes and acks all that a group has yet to see of the DLQ.
func (r *rig) readDLQ(group string) (all []broker.Delivery) {
	r.t.Helper()
	for {
		got, err := r.Receive(r.ctx, broker.Receive{Member: broker.Member{Topic: dlq, Group: group, Consumer: "x"}, Max: 100, Wait: time.Second})
		r.ok(err)
		if len(got.Deliveries) == 0 {
			return all
		}
		receipts := collect(got.Deliveries, func(d broker.Delivery) string { return d.Receipt })
		r.ok(errOf(r.Settle(r.ctx, broker.Settle{Topic: dlq, Group: group, Receipts: receipts})))
		all = append(all, got.Deliveries...)
	}
}

func bodies(deliveries []broker.Delivery) []string {
	return slices.Sorted(slices.Values(collect(deliveries, func(d broker.Delivery) string { return string(d.Body) })))
}

func TestADeadLetterTopicIsAView(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.send("m", "A", "B", "C")
		r.send("n", "D")
		w := r.agents.worker("x", "m")
		w.take("A").reject("no good")
		interrupt()
		first := r.readDLQ("alerts")
		r.equal("what died before the first read", bodies(first), []string{"A"})
		origin := *first[0].Origin
		r.equal("its origin", []any{origin.Topic, origin.Mailbox, origin.Reason, origin.Attempts}, []any{topic, "m", "no good", 1})

		w.take("B").reject("")
		w.take("C").reject("")
		r.agents.worker("y", "n").take("D").reject("")
		r.ok(errOf(r.Purge(r.ctx, topic, "agents", broker.DeadFilter{Mailbox: "m", Offset: new(uint64(1))})))
		r.ok(r.DeleteMailbox(r.ctx, topic, "n"))
		interrupt()
		r.equal("what died since, and is still there", bodies(r.readDLQ("alerts")), []string{"C"})
		r.equal("another group's view", bodies(r.readDLQ("archive")), []string{"A", "C"})
		r.equal("the letters", deadIDs(r.agents), []string{"A", "C"})
	}, shards(2))
}

func TestADeadLetterTopicShowsEveryLetterOnce(t *testing.T) {
	run(t, func(r *rig) {
		ids := r.enqueueMany("m", 700)
		r.agents.setRule("gone", withFallback(percent(100), "dead_letter", 0))
		r.sleep(time.Second)
		r.equal("the view", bodies(r.readDLQ("alerts")), slices.Sorted(slices.Values(ids)))
	})
}

func TestADeadLetterTopicIsFilteredByTheLettersProperties(t *testing.T) {
	run(t, func(r *rig) {
		r.sendAll(withProperties(text("", "A"), "k", "1"), text("", "B"))
		for _, d := range r.agents.worker("x", "*").receive(broker.Receive{Max: 2}) {
			d.reject("")
		}
		got, err := r.Receive(r.ctx, broker.Receive{Member: broker.Member{Topic: dlq, Group: "alerts"}, Wants: sql("k = 1"), Max: 5, Wait: time.Second})
		r.ok(err)
		r.equal("received", bodies(got.Deliveries), []string{"A"})
	})
}

func TestADeadLetterTopicCanOnlyBeConsumed(t *testing.T) {
	run(t, func(r *rig) {
		r.refused(errOf(r.PutGroup(r.ctx, dlq, "alerts", broker.GroupPatch{Window: patch.Set(0)})), fault.InvalidSetting)
		r.equal("topics", r.topicNames(0), []string(nil))
		for range 2 { // before it exists, and after
			r.refused(errOf(r.Send(r.ctx, dlq, []broker.Outgoing{text("", "A")})), fault.InvalidTopic)
			r.refused(errOf(r.PutTopic(r.ctx, dlq, broker.TopicPatch{})), fault.InvalidTopic)
			r.refused(errOf(r.Read(r.ctx, dlq, "q0", oldest, 1)), fault.InvalidTopic)
			r.readDLQ("alerts")
		}
	})
}
