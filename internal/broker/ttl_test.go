package broker_test

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestSilentDeviceDoesNotGetAStaleCommand(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		device := r.agents.worker("device", "m")
		r.sendAll(lasting(text("m", "open"), 2*time.Second), lasting(text("m", "report"), time.Minute))
		due := time.Now().Add(time.Minute)
		r.agents.wantStatuses("m", "queued", "queued")
		r.sleep(5 * time.Second)
		interrupt()
		r.agents.wantStatuses("m", "expired", "queued")
		r.equal("its expiry", device.take("report").ExpiresAt.Std(), due.UTC())
		interrupt()
		r.agents.wantStatuses("m", "expired", "in_flight")
		r.equal("expired", r.agents.stats().Expired, 1)
	})
}

// The device was waiting when it went silent, so the reply that had the command was lost.
func TestRepeatedReceiveLeavesOutWhatHasExpired(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(2)})
		device := r.agents.worker("device", "m")
		r.sendAll(lasting(text("m", "open"), 2*time.Second), lasting(text("m", "report"), time.Minute))
		call := broker.Receive{Max: 2, RequestID: "lost"}
		r.equal("the lost reply", len(device.receive(call)), 2)
		r.sleep(5 * time.Second)
		interrupt()
		again := device.receive(call)
		r.equal("the repeated reply", len(again), 1)
		again[0].ack()
		interrupt()
		r.agents.wantStatuses("m", "expired", "acked")
		r.equal("expired", r.agents.stats().Expired, 1)
	})
}

func TestMessageInFlightOutlivesItsTTLButIsNotRetried(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(2)})
		w := r.agents.worker("w", "m")
		r.sendAll(lasting(text("m", "A"), time.Second), lasting(text("m", "B"), time.Second), lasting(text("m", "C"), time.Second), text("m", "D"))
		flying := w.takeAll("A", "B")
		r.sleep(2 * time.Second)
		interrupt()
		flying[0].extend(0)
		flying[0].ack()
		flying[1].nack(time.Hour)
		w.consume("D")
		r.agents.wantStatuses("m", "acked", "expired", "expired", "acked")
	})
}

func TestTTLEndsTheWaitForARetry(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.sendAll(lasting(text("m", "A"), 20*time.Second), text("m", "B"))
		w.take("A").nack(time.Hour)
		interrupt()
		waiting := w.poll(1)
		r.sleep(19 * time.Second)
		waiting.wantWaiting()
		r.sleep(time.Second)
		waiting.take("B")
	})
}

func TestExpiredSupersedeStillCancels(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.sendAll(text("m", "A"), lasting(withOrders(text("m", "stop"), broker.Orders{Supersede: "*"}), time.Second), text("m", "D"))
		r.sleep(2 * time.Second)
		interrupt()
		w.consume("D")
		r.group("later").worker("l", "m").consume("D")
		r.group("later").wantStatuses("m", "superseded", "expired", "acked")
	})
}

func TestRedrivenLetterKeepsItsExpiry(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.sendAll(lasting(text("m", "A"), time.Second), lasting(text("m", "B"), time.Hour))
		w.take("A").reject("no")
		w.take("B").reject("no")
		r.sleep(2 * time.Second)
		r.ok(errOf(r.Redrive(r.ctx, topic, r.agents.name, broker.DeadFilter{Mailbox: "m"})))
		interrupt()
		w.consume("B")
		r.agents.wantStatuses("m", "dead", "dead", "expired", "acked")
	})
}

func TestTTLOnEveryOtherType(t *testing.T) {
	for _, kind := range []broker.TopicType{broker.FIFO, broker.Normal, broker.Priority, broker.Transaction} {
		t.Run(string(kind), func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				r.create(kind)
				w := r.agents.worker("w", "*")
				send := func(id string, ttl time.Duration) {
					out := lasting(text("", id), ttl)
					if out.Type = kind; kind.IsOrdered() {
						out.Mailbox = "m"
					}
					if handle := r.sendAll(out)[0].Handle; handle != "" {
						r.ok(errOf(r.Commit(r.ctx, topic, handle)))
					}
				}
				send("retried", 2*time.Second)
				w.take("retried").nack(4 * time.Second)
				send("stale", 2*time.Second)
				send("fresh", time.Hour)
				interrupt()
				r.sleep(5 * time.Second)
				w.wantAll("fresh")
				interrupt()
				r.equal("expired and backlog", []int64{r.agents.stats().Expired, r.agents.stats().Backlog}, []int64{2, 0})
			})
		})
	}
}

func TestTTLOfADelayedMessageRunsFromItsTime(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.sendAll(lasting(delayed("brief", time.Minute), 3*time.Second), lasting(delayed("longer", time.Minute), 10*time.Second))
		w := r.agents.worker("w", "*")
		interrupt()
		r.sleep(time.Minute + 5*time.Second)
		w.wantAll("longer")
		r.equal("expired", r.agents.stats().Expired, 1)
	})
}

func TestQuotaSeesThroughExpiredMessages(t *testing.T) {
	for kind, name := range map[broker.TopicType]string{broker.Lite: "m", broker.Normal: ""} {
		t.Run(string(kind), func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				r.create(kind)
				r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](3)})
				w := r.agents.worker("w", "*")
				r.sendMany(lasting(text(name, ""), 10*time.Second), 3)
				r.wantRefused(text(name, "early"), fault.MailboxFull)
				r.sleep(11 * time.Second)
				interrupt()
				r.send(name, "A", "B", "C")
				w.wantAll("A", "B", "C")
				r.equal("expired and lost", []int64{r.agents.stats().Expired, r.topicStats().LostToRetention}, []int64{3, 0})
			})
		})
	}
}

func TestQuotaSeesThroughAnExpiredMessageBehindASteer(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](2)})
		r.sendAll(lasting(text("m", "old"), 10*time.Second), r.agents.steering("m", "hint"))
		r.sleep(11 * time.Second)
		interrupt()
		r.send("m", "A")
		w.consume("hint", "A")
	})
}

func TestHugeExpiredBacklogIsPassedInOneCallAndCheaply(t *testing.T) {
	const n = 20_000
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.sendMany(lasting(text("m", ""), 10*time.Second), n)
		r.sendMany(lasting(text("no-group", ""), 10*time.Second), n)
		r.send("m", "fresh")
		r.sleep(11 * time.Second)
		r.restart()
		before := r.store.journalled.Load()
		r.sendAll(r.group("stranger").ifIdle("no-group", "fresh"))
		w.consume("fresh")
		r.between("bytes journalled", r.store.journalled.Load()-before, 1, n/2)
		r.crash()
		r.equal("expired and backlog", []int64{r.agents.stats().Expired, r.agents.stats().Backlog}, []int64{n, 0})
	}, memory(256<<10))
}
