package broker_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

// With -nodes, every story runs on a cluster. These are the ones that only a cluster has.

// moveEverything replaces every node, one at a time, as an upgrade does.
func (r *rig) moveEverything() {
	r.t.Helper()
	for _, old := range slices.Clone(r.fleet.brokers) {
		r.Broker = r.addNode()
		r.removeNode(old)
	}
}

// moveOthers is moveEverything for all but the node that the rig calls.
func (r *rig) moveOthers() {
	r.t.Helper()
	for _, old := range slices.Clone(r.fleet.brokers) {
		if old != r.Broker {
			r.removeNode(old)
			r.addNode()
		}
	}
}

func (r *rig) shares() []int {
	r.t.Helper()
	c, err := r.Cluster(r.ctx)
	r.ok(err)
	return slices.Sorted(slices.Values(collect(c.Nodes, func(n broker.Node) int { return len(n.Shards) })))
}

func TestShardsAreSharedEvenly(t *testing.T) {
	run(t, func(r *rig) {
		r.equal("the shares of three", r.shares(), []int{5, 5, 6})
		r.addNode()
		r.equal("the shares of four", r.shares(), []int{4, 4, 4, 4})
		r.removeNode(r.fleet.brokers[0])
		r.removeNode(r.fleet.brokers[0])
		r.equal("the shares of two", r.shares(), []int{8, 8})
	}, nodes(3), shards(16))
}

func TestSupersedeAndLeasesOutlastEveryNode(t *testing.T) {
	run(t, func(r *rig) {
		w, other := r.agents.pushWorker("w", "*"), r.agents.pushWorker("other", "*")
		r.send("m", "A", "B", "C")
		a := w.take("A")
		r.moveEverything()
		r.agents.supersede("m", "stop")
		r.send("m", "D")
		r.moveEverything()
		other.wantNothing()
		stop := w.take("stop")
		r.moveEverything()
		r.equal("A's ack", a.ack(), broker.Outcome{Superseded: true})
		stop.ack()
		w.take("D").wantAttempt(1)
	}, nodes(3), shards(6))
}

func TestAQuietWorkersLongLeaseOutlastsAMove(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{Lease: patch.Set(time.Hour)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		a := w.take("A")
		for range 3 {
			r.sleep(time.Minute)
			r.moveEverything()
		}
		r.sleep(time.Minute)
		r.agents.worker("other", "*").wantNothing()
		a.ack()
		r.equal("lapses", r.agents.stats().Lapsed, 0)
	}, nodes(3), shards(6))
}

func TestAMoveLeavesAFullPushConsumerFull(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{MaxInFlight: patch.Set(12)})
		w := r.agents.pushWorker("w", "*")
		for _, name := range numbered("m", 60) {
			r.send(name, "A")
			if r.agents.stats().InFlight < 12 {
				w.take("A")
			}
		}
		polling := w.poll(16)
		for range 3 {
			r.moveOthers()
		}
		polling.wantWaiting()
		r.equal("in flight", r.agents.stats().InFlight, 12)
	}, nodes(3), shards(9))
}

func TestWaitingCallsFollowTheirShards(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		w := r.agents.worker("w", "m")
		w.take("A").ack()
		polling, reading := w.poll(1), r.await(r.follow(mailbox.Position{Kind: mailbox.AtEnd}))
		for range 3 {
			r.moveOthers()
			r.sleep(3 * time.Second)
		}
		polling.wantWaiting()
		r.send("m", "B")
		polling.take("B")
		r.equal("read", messageIDs(reading.wantResult().Messages), []string{"B"})
	}, nodes(3), shards(2))
}

func TestWaitingCallsHavePatienceForEachMove(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		w := r.agents.worker("w", "m")
		w.take("A").ack()
		polling, reading := w.poll(1), r.await(r.follow(mailbox.Position{Kind: mailbox.AtEnd}))
		for range 4 {
			r.removeNode(r.fleet.brokers[0]) // the oldest has the shard
			r.sleep(700 * time.Millisecond)
		}
		r.send("m", "B")
		polling.take("B")
		r.equal("read", messageIDs(reading.wantResult().Messages), []string{"B"})
	}, nodes(5))
}

func TestADrainEndsAPollThatWaitsOutAMove(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		polling := r.agents.worker("w", "other").poll(1)
		resume := r.blockSyncs()
		r.fleet.brokers[0].Drain()
		polling.wantWaiting()
		r.Drain()
		r.equal("received", len(polling.wantResult().Deliveries), 0)
		resume()
	}, nodes(3))
}

func TestAConsumerMayCallAnyNode(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.configure(broker.GroupPatch{MaxInFlight: patch.Set(2)})
		w, calls := r.agents.pushWorker("w", "*"), 0
		elsewhere := func() {
			calls++
			r.Broker = r.fleet.brokers[calls%3]
		}
		r.sendToEach(numbered("m", 9), "A")
		elsewhere()
		held := w.takeAll("A", "A")
		elsewhere()
		w.wantNothing()
		elsewhere()
		held[0].ack()
		elsewhere()
		w.take("A")
		elsewhere()
		r.equal("the consumers", r.agents.consumerNames(), []string{"w"})
		w.leave()
		elsewhere()
		r.equal("in flight", r.agents.stats().InFlight, 0)
	}, nodes(3), shards(6))
}

func TestNodesThatEditTheCatalogAtOnceAgree(t *testing.T) {
	run(t, func(r *rig) {
		var editing sync.WaitGroup
		var created atomic.Int64
		names := numbered("topic", 10)
		for _, b := range r.fleet.brokers {
			editing.Go(func() {
				for _, name := range names {
					_, isNew, err := b.PutTopic(r.ctx, name, broker.TopicPatch{})
					if err != nil {
						r.t.Errorf("create %s: %v", name, err)
					} else if isNew {
						created.Add(1)
					}
				}
			})
		}
		editing.Wait()
		r.equal("topics created", created.Load(), len(names))
		r.ok(r.fleet.brokers[0].DeleteTopic(r.ctx, names[0], false))
		for _, r.Broker = range r.fleet.brokers {
			r.equal("topics", r.topicNames(100), names[1:])
		}
	}, nodes(3), shards(3))
}

func TestMaxMailboxesIsExactAcrossNodes(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(broker.TopicPatch{MaxMailboxes: patch.Set[int64](100)})
		var sending sync.WaitGroup
		var accepted atomic.Int64
		for i, b := range r.fleet.brokers {
			sending.Go(func() {
				batch := collect(numbered(string(rune('a'+i)), 70), func(name string) broker.Outgoing { return text(name, "A") })
				results, err := b.Send(r.ctx, topic, batch)
				for _, sent := range append(results, broker.Sent{Err: err}) {
					if sent.ID != "" {
						accepted.Add(1)
					} else if sent.Err != nil && fault.CodeOf(sent.Err) != fault.TooManyMailboxes {
						r.t.Errorf("send: %v", sent.Err)
					}
				}
			})
		}
		sending.Wait()
		r.equal("accepted", accepted.Load(), 100)
		r.moveEverything()
		r.refused(r.trySend(text("more", "A")).Err, fault.TooManyMailboxes)
		r.ok(r.DeleteMailbox(r.ctx, topic, r.mailboxNames("", 100)[0]))
		r.send("more", "A")
	}, nodes(3), shards(8))
}

func TestAStreamThatItsNodeLosesHasTimeToFindOut(t *testing.T) {
	run(t, func(r *rig) {
		s := r.agents.stream("s", 1, "*")
		r.send("m", "A")
		s.take("A")
		r.fleet.cut()
		r.sleep(30 * time.Second)
		other := r.agents.worker("other", "*")
		other.wantNothing()
		r.sleep(10 * time.Second)
		other.take("A")
	}, nodes(2))
}
