package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestIfIdleIsRefusedWhileItsGroupHasAnythingUnsettled(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.group("audit").worker("a", "m")
		wantBusy := func() {
			interrupt()
			r.wantRefused(r.agents.ifIdle("m", "B"), fault.Busy)
		}
		r.sendAll(r.agents.ifIdle("m", "A"))
		wantBusy()
		r.equal("a repeat is a duplicate", r.trySend(r.agents.ifIdle("m", "A")).Duplicate, true)
		a := w.take("A")
		wantBusy()
		a.nack(time.Hour)
		wantBusy()
		r.agents.supersede("m", "stop")
		wantBusy()
		w.consume("stop")

		r.sendAll(lasting(text("m", "old"), 10*time.Second), text("m", "gone"), r.group("audit").steering("m", "not its own"))
		r.withdraw("m", 3)
		r.sleep(11 * time.Second)
		interrupt()
		results := r.sendBatch(r.agents.ifIdle("m", "B"), r.agents.ifIdle("m", "C"), text("m", "D"))
		r.equal("the refusals", collect(results, func(s broker.Sent) bool { return s.Err != nil }), []bool{false, true, true})
		w.consume("B")
	})
}

func TestIfIdleForAGroupWithNoCursorGoesByWhereItWouldStart(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		stranger, fromEnd := r.group("stranger"), r.group("from-end")
		r.sendAll(lasting(stranger.ifIdle("m", "A"), 10*time.Second))
		fromEnd.configure(broker.GroupPatch{Start: patch.Set(broker.StartEnd)})
		interrupt()
		r.wantRefused(stranger.ifIdle("m", "B"), fault.Busy)
		r.sendAll(lasting(fromEnd.ifIdle("m", "B"), 10*time.Second))
		r.wantRefused(fromEnd.ifIdle("m", "C"), fault.Busy)
		r.sleep(11 * time.Second)
		interrupt()
		r.sendAll(stranger.ifIdle("m", "C"))
		r.equal("the groups", r.groupNames(0), []string{"from-end"})
		r.equal("the cursors", len(r.mailbox("m").Cursors), 0)
	})
}

func TestWorkerThatLostItsLeaseCannotReply(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Lease: patch.Set(5 * time.Second)})
		first, second := r.agents.worker("first", "*"), r.agents.worker("second", "*")
		r.send("m", "A")
		lost := first.take("A")
		r.ok(r.reply(lost.fenced("m", "one")))
		r.sleep(6 * time.Second)
		interrupt()
		r.ok(r.reply(lost.fenced("m", "two"))) // it has lapsed, but nobody has taken it

		taken := second.take("A")
		interrupt()
		r.refused(r.reply(lost.fenced("m", "three")), fault.Fenced)
		r.ok(r.reply(lost.fenced("m", "two"))) // a duplicate
		r.ok(r.reply(taken.fenced("m", "three")))
		taken.ack()
		interrupt()
		r.refused(r.reply(taken.fenced("m", "four")), fault.Fenced)
		stored, err := r.Read(r.ctx, replies, "m", oldest, 0)
		r.ok(err)
		r.equal("the replies", messageIDs(stored.Messages), []string{"one", "two", "three"})
	}, shards(3))
}

func TestStoppedSupervisorCannotDispatchMoreTasks(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.send("job", "request")
		request := r.agents.worker("supervisor", "job").take("request")
		r.sendAll(request.fenced("job~1", "task"), request.fenced("job~2~a", "task"))
		r.everyone().supersede("job", "stop")
		interrupt()
		for _, late := range r.sendBatch(request.fenced("job~3", "task"), request.fenced("job~4", "task")) {
			r.mentions(r.refused(late.Err, fault.Fenced), "superseded")
		}
		r.wantMailboxes("job", "job~1", "job~2~a")
	}, shards(3))
}

func TestFenceFailsOnceItsDeliveryIsGone(t *testing.T) {
	run(t, func(r *rig) {
		for i, end := range []func(name string){
			func(name string) { r.agents.rewind(name, oldest) },
			func(string) { r.agents.rewind(broker.Wildcard, oldest) },
			func(name string) { r.agents.release(name, broker.ReleaseRetry) },
			func(name string) { r.ok(r.DeleteMailbox(r.ctx, topic, name)) },
			func(string) { r.ok(r.DeleteGroup(r.ctx, topic, r.agents.name)) },
		} {
			name := fmt.Sprint("m", i)
			r.send(name, "A")
			a := r.agents.worker(name, name).take("A")
			r.ok(r.reply(a.fenced(name, "before")))
			end(name)
			r.refused(r.reply(a.fenced(name, "after")), fault.Fenced)
		}
	})
}

func TestFenceInAPipelineLeavesNoHoleAndAnswersResends(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.send("m", "A")
		a, c := r.agents.worker("w", "m").take("A"), r.connect(1)
		stream := []broker.Outgoing{a.fenced("m~out", ""), a.fenced("m~out", ""), a.fenced("m~out", ""), text("m~out", "")}
		c.send(stream[:2]...)
		r.agents.supersede("m", "stop")
		interrupt()
		results := c.reconnect().start(stream...).results()
		r.equal("the resends are duplicates", []bool{results[0].Duplicate, results[1].Duplicate}, []bool{true, true})
		r.refused(results[2].Err, fault.Fenced)
		r.refused(results[3].Err, fault.EarlierRefused)
		r.equal("stored", len(r.readAll("m~out")), 2)
	})
}

// A lapsed lease does not keep its mailbox in memory, so each send finds both of its mailboxes cold.
func TestMutualFencesAcrossTopicsDoNotWaitForEachOther(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		names, topics := numbered("m", 100), []string{topic, replies}
		var fenced [2][]broker.Outgoing
		for i, from := range topics {
			r.ok(errOf(r.Send(r.ctx, from, collect(names, func(name string) broker.Outgoing { return text(name, "A") }))))
			got, err := r.Receive(r.ctx, broker.Receive{
				Member: broker.Member{Topic: from, Group: "agents", Consumer: "w"}, Mailboxes: []string{"*"}, Max: len(names), Lease: time.Second,
			})
			r.ok(err)
			r.equal("deliveries", len(got.Deliveries), len(names))
			fenced[1-i] = collect(got.Deliveries, func(d broker.Delivery) broker.Outgoing { return delivery{Delivery: d}.fenced(d.Mailbox, "B") })
		}
		r.sleep(20 * time.Second)
		interrupt()
		var sendings []*broker.Sending
		for i, to := range topics {
			line, err := r.NewPipeline(r.ctx, uint64(i+1), 1, 0)
			r.ok(err)
			batch := broker.Batch{Topic: to, Messages: fenced[i]}
			for n := range uint64(len(names)) {
				batch.Numbers = append(batch.Numbers, n)
			}
			sending, err := line.Start(r.ctx, batch)
			r.ok(err)
			sendings = append(sendings, sending)
		}
		for _, result := range (flight{r, sendings}).results() {
			r.ok(result.Err)
		}
		r.equal("sent", r.topicStats().Sent, 2*len(names))
	}, memory(4<<10))
}
