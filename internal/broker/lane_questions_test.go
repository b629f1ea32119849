package broker_test

// These tests back the answers in docs/lanes.md, the unwelcome parts included.

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/store"
)

// storedBytes restarts the broker, and adds up the rows of its first shard meanwhile.
func (r *rig) storedBytes() (size int64) {
	r.t.Helper()
	r.ok(r.closeBrokers())
	shard, err := r.store.OpenShard(r.ctx, 0)
	r.ok(err)
	r.ok(shard.Scan(store.Span{Start: []byte{0}, End: bytes.Repeat([]byte{0xff}, 8)}, func(key, value []byte) bool {
		size += int64(len(key) + len(value))
		return true
	}))
	r.ok(shard.Close())
	r.ok(r.store.Close())
	r.open()
	return size
}

func TestLanesAndFiltersShareOneCopyOfAMessage(t *testing.T) {
	const lanes, each, size = 8, 20, 16 << 10
	const bodies = lanes * each * size
	for _, kind := range []broker.TopicType{broker.Lite, broker.Normal} {
		t.Run(string(kind), func(t *testing.T) {
			run(t, func(r *rig) {
				r.create(kind)
				wanted := map[*worker][]string{}
				for _, lane := range numbered("lane", lanes) {
					r.agents.setRule(lane, matching(fmt.Sprintf("team = '%s'", lane)))
					wanted[r.agents.join(lane, lane, sql(fmt.Sprintf("kind = '%s'", lane)))] = numbered(lane+"-", each)
				}
				send := func(round string) {
					for w, ids := range wanted {
						for _, id := range ids {
							out := withProperties(padded("", round+id, size), "team", w.Lane, "kind", w.Lane)
							if kind.IsOrdered() {
								out.Mailbox = round + id
							}
							r.sendAll(out)
						}
					}
				}
				consume := func(round string) {
					for w, ids := range wanted {
						w.wantAll(collect(ids, func(id string) string { return round + id })...)
					}
				}

				send("warm")
				consume("warm")
				r.between("bytes journalled", r.store.journalled.Load(), bodies, bodies*11/10)
				r.between("bytes read for consumers that keep up", r.store.read.Load(), 0, bodies/10)

				send("cold")
				r.between("bytes stored", r.storedBytes(), 2*bodies, 2*bodies*11/10)
				consume("cold")
				r.between("bytes read for a backlog", r.store.read.Load(), bodies, bodies*5/2)
			}, memory(64<<20))
		})
	}
}

func TestAFailingCanaryKeepsItsRetriesUntilItIsDrained(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.agents.configure(broker.GroupPatch{MaxAttempts: patch.Set(2)})
		r.agents.setRule("canary", percent(100))
		canary, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		send("A")
		canary.take("A").nack(0)
		rest.wantNothing()
		canary.take("A").nack(0)
		r.equal("dead letters", deadIDs(r.agents), []string{"A"})

		send("B")
		canary.take("B").nack(10 * time.Second)
		r.agents.setRule("canary", percent(0))
		interrupt()
		r.sleep(10 * time.Second)
		canary.wantNothing()
		rest.take("B").wantAttempt(2).ack()
	})
}

func TestAStuckConsumerThatKeepsCallingKeepsItsLane(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.agents.setRule("canary", percent(100))
		stuck, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		send("A")
		stuck.liveFor(10*time.Minute, rest)
		rest.wantNothing()
		r.agents.setRule("canary", percent(0))
		interrupt()
		rest.wantAll("A")
	})
}

func TestALaneThatNeverAcksCannotTakeEveryLease(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		r.agents.setRule("canary", matching("v = 2"))
		greedy, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		r.enqueueMany("stuck", 5000, "v", "2")
		for range 5000 {
			if len(greedy.receive(broker.Receive{Max: broker.MaxBatch})) == 0 {
				break
			}
		}
		r.between("its share of 4,096 leases", r.agents.lane("canary").InFlight, 1000, 2048)
		rest.wantAll(r.enqueueMany("free", 100)...)
	}, memory(1<<20))
}

func TestWhatALaneHoldsIsBoundedByKeepUnsettled(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(time.Minute), Retention: patch.Set(time.Minute), KeepUnsettled: patch.Set(3 * time.Minute)})
		r.agents.setRule("canary", withFallback(percent(100), "hold", 0))
		r.agents.join("d", "", anything).leave()
		send("A")
		r.sleep(2 * time.Minute)
		interrupt()
		r.equal("stored and waiting", []int64{r.topicStats().Messages, r.agents.lane("canary").Waiting}, []int64{1, 1})
		r.sleep(2 * time.Minute)
		stats := r.topicStats()
		r.equal("stored, waiting and lost",
			[]int64{stats.Messages, r.agents.lane("canary").Waiting, stats.LostToExpiry + stats.LostToRetention}, []int64{0, 0, 1})
	})
}

func TestAStuckLaneCanFillAQuotaForEveryLane(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](3)})
		r.agents.setRule("canary", withFallback(matching("v = 2"), "hold", 0))
		rest := r.agents.join("d", "", anything)
		r.sendAll(withProperties(text("", "stuck"), "v", "2"))
		r.enqueue("A", "B")
		rest.wantAll("A", "B")
		r.refused(r.trySend(text("", "C")).Err, fault.MailboxFull)

		r.agents.setRule("canary", percent(0))
		rest.wantAll("stuck")
		r.enqueue("C")
		rest.wantAll("C")
	})
}

func TestTheDeadLettersOfALaneStayUntilTheyArePurged(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.agents.setRule("canary", withFallback(percent(100), "dead_letter", 0))
		r.agents.join("d", "", anything).leave()
		send("A")
		r.sleep(100 * day)
		interrupt()
		r.equal("stored messages", r.topicStats().Messages, int64(0))
		r.equal("dead letters", deadIDs(r.agents), []string{"A"})
	})
}

// The same release twice: a mailbox has a message for the canary and then one for the
// stable workers, and the canary is withdrawn before it has finished with the first.
func TestALaneKeepsWhatASecondGroupLoses(t *testing.T) {
	send := func(r *rig) {
		r.sendAll(withProperties(text("m", "A"), "v", "2"), withProperties(text("m", "B"), "v", "1"))
	}

	t.Run("a second group breaks the order and strands a message", func(t *testing.T) {
		run(t, func(r *rig) {
			r.create(broker.Lite)
			canary, stable := r.group("canary").join("c", "", sql("v = 2")), r.agents.join("d", "", sql("v <> 2"))
			send(r)
			canary.take("A")
			stable.consume("B")
			canary.leave()
			stable.leave()
			r.agents.join("d2", "", anything).wantNothing()
		})
	})
	t.Run("a lane does neither", func(t *testing.T) {
		run(t, func(r *rig) {
			r.create(broker.Lite)
			r.agents.setRule("canary", matching("v = 2"))
			canary, stable := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
			send(r)
			canary.take("A")
			stable.wantNothing()
			r.agents.setRule("canary", percent(0))
			canary.leave()
			stable.consume("A", "B")
		})
	})
}
