package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestANormalTopicServesManyConsumersAtOnce(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.enqueue("A", "B", "C", "D")
		r.equal("the type", r.configure(broker.TopicPatch{}).Type, broker.Normal)
		x, y := r.agents.worker("x", "*"), r.agents.worker("y", "*")
		a, b := x.receive(broker.Receive{Max: 1})[0], y.receive(broker.Receive{Max: 1})[0]
		r.equal("the first two", []string{a.ID, b.ID}, []string{"A", "B"})
		interrupt()
		b.nack(time.Minute)
		interrupt()
		y.wantAll("C", "D")
		a.ack()
		interrupt()
		a.ack()
		r.equal("a nack after the ack is stale", a.try(broker.Settle{Action: broker.Nack}).Stale, true)

		r.sleep(time.Minute)
		x.take("B").wantAttempt(2).ack()
		interrupt()
		b.wantStale()
		stats := r.agents.stats()
		r.equal("backlog, acked and in flight", []int64{stats.Backlog, stats.Acked, stats.InFlight}, []int64{0, 4, 0})
		r.group("audit").worker("z", "*").wantAll("A", "B", "C", "D")
	})
}

func TestANormalTopicHasAQueueOnEachShard(t *testing.T) {
	run(t, func(r *rig) {
		ids := r.enqueueMany("m", 3000)
		r.equal("mailboxes", len(r.mailboxNames("", 0)), 4)
		sent := r.sendAll(text("", "last"))[0]
		r.equal("a retry", r.sendAll(text("", "last"))[0], broker.Sent{ID: "last", Mailbox: sent.Mailbox, Offset: sent.Offset, Duplicate: true})
		stored, err := r.Message(r.ctx, topic, sent.Mailbox, sent.Offset)
		r.ok(err)
		r.equal("the message there", stored.ID, "last")
		r.refused(r.DeleteMailbox(r.ctx, topic, sent.Mailbox), fault.WrongType)

		w := r.agents.worker("x", "*")
		r.equal("ready", r.agents.stats().ReadyMailboxes, int64(3001))
		r.restart()
		w.wantAll(append(ids, "last")...)
	}, shards(4))
}

func TestARequestIDFindsItsQueueAgain(t *testing.T) {
	run(t, func(r *rig) {
		out := broker.Outgoing{RequestID: "once", Content: mailbox.Content{Body: []byte("A")}}
		first := r.sendAll(out)[0]
		for range 10 {
			again := r.sendAll(out)[0]
			r.equal("the repeat", []any{again.ID, again.Duplicate}, []any{first.ID, true})
		}
	}, shards(8))
}

func TestALateAckOfAnUnorderedMessageStillCounts(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.enqueue("A")
		w := r.agents.worker("x", "*")
		a := w.take("A")
		r.sleep(2 * time.Minute)
		interrupt()
		a.ack()
		w.wantNothing()
	})
}

func TestAnUnorderedMessageDiesAndIsSentBack(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.enqueue("A", "B")
		r.equal("the longest backoff", slices.Max(r.agents.configure(broker.GroupPatch{MaxAttempts: patch.Set(2)}).Backoff), 2*time.Hour)
		other, w := r.group("audit").worker("z", "*"), r.agents.worker("x", "*")
		got := w.takeAll("A", "B")
		got[0].nack(0)
		got[1].ack()
		interrupt()
		w.take("A").nack(0)
		interrupt()
		r.equal("dead letters", deadIDs(r.agents), []string{"A"})
		r.ok(errOf(r.Redrive(r.ctx, topic, "agents", broker.DeadFilter{Mailbox: "*"})))
		interrupt()
		w.wantAll("A")
		other.wantAll("A", "B")
	})
}

func TestARewindOfAnUnorderedTopicVoidsItsTickets(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.enqueue("A", "B", "C")
		w := r.agents.worker("x", "*")
		got := w.receive(broker.Receive{Max: 2})
		got[0].ack()
		interrupt()
		r.agents.rewind("*", oldest)
		interrupt()
		got[1].wantStale()
		r.equal("the backlog", r.agents.stats().Backlog, int64(3))
		w.receive(broker.Receive{Max: 1})
		r.agents.rewind("*", theEnd)
		interrupt()
		w.wantNothing()
		stats := r.agents.stats()
		r.equal("backlog, in flight and skipped", []int64{stats.Backlog, stats.InFlight, stats.Skipped}, []int64{0, 0, 3})
	}, shards(2))
}

func TestAnOperatorReleasesOneUnorderedMessage(t *testing.T) {
	run(t, func(r *rig) {
		r.enqueue("A", "B")
		got := r.agents.worker("x", "*").takeAll("A", "B")
		stuck := r.agents.cursors(broker.InFlight, 0)
		r.equal("the stuck", collect(stuck, func(c broker.Cursor) uint64 { return c.Head }), []uint64{0, 1})
		r.refused(errOf(r.Release(r.ctx, topic, "agents", got[0].Mailbox, broker.ReleaseSkip)), fault.InvalidMailbox)
		r.agents.release(stuck[0].Mailbox, broker.ReleaseDeadLetter)
		got[0].wantStale()
		got[1].ack()
		r.equal("dead letters", deadIDs(r.agents), []string{"A"})
	})
}

func TestReleasingATicketThatIsYetToBeIssuedHarmsNothing(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		w := r.agents.worker("x", "*")
		r.refused(errOf(r.Release(r.ctx, topic, "agents", "q0~t1", broker.ReleaseSkip)), fault.MailboxNotFound)
		r.enqueue("A")
		r.equal("its ticket", w.take("A").Strand, "q0~t1")
		r.sleep(2 * time.Minute)
		w.take("A").wantAttempt(2)
	})
}

func TestRetentionSparesAnUnsettledMessageOfAQueueUntilKeepUnsettled(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.enqueue("A", "B", "C")
		queue := r.mailboxNames("", 0)[0]
		got := r.agents.worker("x", "*").takeAll("A", "B", "C")
		got[0].ack()
		got[1].nack(20 * day)
		got[2].ack()
		interrupt()
		r.sleep(4 * day)
		r.wantStored(queue, "B", "C")
		interrupt()
		r.sleep(4 * day)
		r.wantStored(queue)
		r.equal("lost and backlog", []int64{r.topicStats().LostToRetention, r.agents.stats().Backlog}, []int64{1, 0})
		r.wantMailboxes(queue)
	})
}

func TestAQueueThatWaitsForATicketIsStill(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.enqueue("A", "B")
		queue := r.mailboxNames("", 0)[0]
		r.agents.configure(broker.GroupPatch{})
		r.sleep(4 * day)
		interrupt()
		r.sleep(time.Minute)
		before := r.store.traffic()
		r.sleep(day)
		r.equal("storage traffic in a day", r.store.traffic()-before, int64(0))
		r.agents.worker("x", "*").wantAll("A", "B")
		interrupt()
		r.sleep(2 * time.Second)
		r.wantStored(queue)
	})
}

func TestAQuotaCountsWhatAGroupHasBeenDealt(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](2)})
		w := r.agents.worker("x", "*")
		r.enqueue("A", "B")
		got := w.takeAll("A", "B")
		got[1].ack()
		r.refused(r.trySend(text("", "C")).Err, fault.MailboxFull)
		got[0].ack()
		r.enqueue("C", "D")
		w.wantAll("C", "D")
	})
}

func TestDeletingAnUnorderedGroupLeavesNoRows(t *testing.T) {
	run(t, func(r *rig) {
		r.enqueueMany("m", 500)
		before := r.storedRows()
		r.open()
		r.agents.setRule("canary", withFallback(percent(50), "hold", 0))
		r.agents.worker("x", "*").receive(broker.Receive{Max: 1000})
		r.restart()
		r.ok(r.DeleteGroup(r.ctx, topic, "agents"))
		r.sleep(time.Minute)
		r.between("rows", r.storedRows(), 1, before+2)
	})
}

func TestTheHighestPriorityGoesFirst(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.create(broker.Priority)
		w := r.agents.worker("x", "*")
		send := func(level, n int) {
			r.sendAll(collect(numbered(string(rune('a'+level)), n), func(id string) broker.Outgoing {
				out := text("", id)
				out.Priority = level
				return out
			})...)
		}
		send(0, 700)
		send(9, 400)
		send(4, 600)
		interrupt()
		var levels []int
		for len(levels) < 1700 {
			got := w.receive(broker.Receive{Max: 100})
			r.ackAll(got)
			levels = append(levels, collect(got, func(d delivery) int { return -d.Priority })...)
		}
		r.equal("highest first", slices.IsSorted(levels), true)

		send(3, 1)
		r.sleep(time.Minute)
		r.equal("the oldest ready age", r.agents.stats().OldestReadyAge.Round(time.Second), time.Minute)
	}, shards(4))
}

func TestAFIFOTopicKeepsOrderInEachMessageGroup(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		const name = "order/17 für *"
		r.create(broker.FIFO)
		r.send(name, "A", "B", "C")
		r.send("*", "X")
		w := r.agents.unnamed()
		w.Consumer = "x"
		got := w.takeAll("A", "X")
		got[1].ack()
		interrupt()
		r.agents.supersede(name, "stop")
		w.take("stop").ack()
		got[0].ack()
		w.wantNothing()
		r.refused(r.Subscribe(r.ctx, w.Member, broker.Add, []string{"order"}, oldest), fault.WrongType)

		r.sleep(2 * day)
		r.wantStored(name, "A", "B", "C", "stop")
		interrupt()
		r.sleep(2 * day)
		r.wantMailboxes()
	})
}

func TestAMessageMustFitItsTopicsType(t *testing.T) {
	as := func(kind broker.TopicType, change func(*broker.Outgoing)) broker.Outgoing {
		out := text("", "A")
		out.Type = kind
		change(&out)
		return out
	}
	named := func(out *broker.Outgoing) { out.Mailbox = "m" }
	plain := func(*broker.Outgoing) {}
	fitting := map[broker.TopicType]broker.Outgoing{
		broker.Lite: as(broker.Lite, named), broker.FIFO: as(broker.FIFO, named), broker.Normal: as(broker.Normal, plain),
		broker.Priority:    as("", func(out *broker.Outgoing) { out.Priority = 3 }),
		broker.Delay:       as("", func(out *broker.Outgoing) { out.Delay = time.Second }),
		broker.Transaction: as(broker.Transaction, plain),
	}
	for _, kind := range broker.TopicTypes {
		t.Run(string(kind), func(t *testing.T) {
			run(t, func(r *rig) {
				r.sendAll(fitting[kind])
				r.equal("the type that first use fixed", r.configure(broker.TopicPatch{}).Type, kind)
				for other, out := range fitting {
					if out.ID = "B"; other == kind {
						continue
					}
					r.refused(errOf(r.PutTopic(r.ctx, topic, broker.TopicPatch{Type: patch.Set(other)})), fault.WrongType)
					if kind != broker.Priority || other != broker.Normal {
						r.refused(r.trySend(out).Err, fault.WrongType)
					}
				}
				if !kind.IsOrdered() {
					r.refused(r.trySend(withProperties(fitting[kind], broker.PropertySupersede, "*")).Err, fault.WrongType)
					r.refused(r.trySend(as(kind, named)).Err, fault.WrongType)
				}
			})
		})
	}
	t.Run("a refused first use creates nothing", func(t *testing.T) {
		run(t, func(r *rig) {
			r.refused(r.trySend(as("", func(out *broker.Outgoing) { out.Priority = 10 })).Err, fault.InvalidArgument)
			r.refused(r.trySend(as("", func(out *broker.Outgoing) { out.Delay = 31 * day })).Err, fault.InvalidDelay)
			r.refused(r.trySend(as(broker.FIFO, plain)).Err, fault.InvalidMailbox)
			r.equal("topics", r.topicNames(0), []string(nil))
		})
	})
}
