package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/lane"
)

// A scramble has sends, consumers and changes of rules overlap, which those of the
// simulation never do. Whatever else changes, messages with v = 0 are for the lane
// "pinned" alone, and those with v = 1 for no lane's filter.
type scramble struct {
	*rig
	mu      sync.Mutex
	wanted  map[string]bool   // by id, until it is acked
	holders map[string]string // by strand
	next    map[string]uint64 // the least offset that a strand may deliver
}

func TestLanesThatChangeWhileInUse(t *testing.T) {
	for _, kind := range []broker.TopicType{broker.FIFO, broker.Normal} {
		t.Run(string(kind), func(t *testing.T) {
			run(t, func(r *rig) {
				r.create(kind)
				r.agents.setRule("pinned", withFallback(matching("v = 0"), lane.Hold, 0))
				s := &scramble{rig: r, wanted: map[string]bool{}, holders: map[string]string{}, next: map[string]uint64{}}
				lanes := append([]string{"pinned", "pinned", broker.DefaultLane}, laneNames...)

				var all sync.WaitGroup
				all.Go(func() { s.send(kind) })
				all.Go(s.changeRules)
				for i, name := range lanes {
					all.Go(func() {
						for range 100 {
							s.visit(fmt.Sprint("w", i), name, 1+rand.IntN(3))
						}
					})
				}
				all.Wait()

				for before := int64(-1); before != r.agents.stats().Backlog; {
					before = r.agents.stats().Backlog
					for _, name := range lanes {
						s.visit("last", name, 5)
					}
				}
				stats := r.agents.stats()
				r.equal("not acked", s.wanted, map[string]bool{})
				r.equal("backlog, and settled", []int64{stats.Backlog, stats.Acked + stats.Filtered}, []int64{0, r.topicStats().Sent})
			}, shards(3), memory(256<<10))
		})
	}
}

// check is for goroutines, which may not stop the test.
func (s *scramble) check(err error) {
	if err != nil {
		s.t.Error(err)
	}
}

func (s *scramble) send(kind broker.TopicType) {
	for i, id := range numbered("m", 1000) {
		v := rand.IntN(6)
		out := withProperties(text("", id), "v", strconv.Itoa(v), lane.Property, laneNames[rand.IntN(len(laneNames))])
		if out.Type = kind; kind.IsOrdered() {
			out.Mailbox = fmt.Sprint("box", i%40)
		}
		if v != 1 {
			s.mu.Lock()
			s.wanted[id] = true
			s.mu.Unlock()
		}
		s.check(s.trySend(out).Err)
	}
}

func (s *scramble) changeRules() {
	for range 400 {
		name := laneNames[1+rand.IntN(2)]
		rule := withFallback(percent(float64(rand.IntN(101))), []broker.Fallback{lane.ToDefault, lane.Hold}[rand.IntN(2)], 0)
		s.check(errOf(s.PutLane(s.ctx, topic, s.agents.name, name, rule)))
		if rand.IntN(3) == 0 {
			s.check(s.DeleteLane(s.ctx, topic, s.agents.name, name))
		}
	}
}

// visit joins a lane, receives a few times, and leaves.
func (s *scramble) visit(name, laneName string, calls int) {
	who := broker.Member{Topic: topic, Group: s.agents.name, Consumer: name, Lane: laneName}
	for range calls {
		got, err := s.Receive(s.ctx, broker.Receive{Member: who, Wants: sql("v <> 1"), Max: 10, Wait: time.Duration(rand.IntN(2)) * time.Millisecond})
		if s.check(err); len(got.Deliveries) > 0 {
			s.begin(who, got.Deliveries)
			s.finish(got.Deliveries)
		}
	}
	s.check(s.Leave(s.ctx, topic, s.agents.name, name))
}

func (s *scramble) begin(who broker.Member, deliveries []broker.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range deliveries {
		switch v, _ := d.Label("v"); {
		case !s.wanted[d.ID]:
			s.t.Errorf("%s came again, or past the filter", d.ID)
		case (v == "0") != (who.Lane == "pinned"):
			s.t.Errorf("%s has v = %s, and went to lane %s", d.ID, v, who.Lane)
		case s.holders[d.Strand] != "" || d.Offset < s.next[d.Strand]:
			s.t.Errorf("%s of %s came out of turn; the holder is %q", d.ID, d.Strand, s.holders[d.Strand])
		}
		s.holders[d.Strand], s.next[d.Strand] = who.Consumer, d.Offset+1
	}
}

func (s *scramble) finish(deliveries []broker.Delivery) {
	s.mu.Lock()
	for _, d := range deliveries {
		delete(s.holders, d.Strand)
		delete(s.wanted, d.ID)
	}
	s.mu.Unlock()
	receipts := collect(deliveries, func(d broker.Delivery) string { return d.Receipt })
	s.check(errOf(s.Settle(s.ctx, broker.Settle{Topic: topic, Group: s.agents.name, Receipts: receipts})))
}
