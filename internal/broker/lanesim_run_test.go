package broker_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

var moreLaneSeeds = flag.Uint64("seeds", 0, "simulate this many more histories with lanes")

const (
	laneSeeds = 24
	laneSteps = 400
)

// TestLaneSimulation plays random histories of a group with lanes, on each type of
// topic in turn. The model does not say which consumer gets what. It judges what the
// broker did, and after every step looks for work that a waiting consumer was denied.
// For a longer search: go test ./internal/broker -run TestLaneSimulation -seeds 1000
func TestLaneSimulation(t *testing.T) {
	t.Parallel()
	reached := map[string]int{}
	play := func(seed uint64) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulateLanes(t, seed, reached) })
	}
	if *oneSeed != 0 {
		play(*oneSeed)
		return
	}
	for seed := range laneSeeds + *moreLaneSeeds {
		play(seed + 1)
	}
	for _, state := range []string{
		"delivery by a rule", "delivery by property", "delivery by fallback", "delivery by name", "delivery with no name",
		"delivery to a poller", "delivery to a pusher", "delivery to a streamer", "redelivery in another lane", "window of several",
		"control message to the holder", "control message to a holder outside its lane", "control message to another lane",
		"filtered", "filter replaced", "filter refused", "forsaken", "out of attempts", "lapse", "late ack",
		"silent with work in flight", "left with work in flight", "lease lost on the way",
		"recalled", "committed", "rolled back", "burst", "restart", "power cut", "power cut while sorting",
	} {
		if reached[state] == 0 {
			t.Errorf("no history reached %q", state)
		}
	}
	t.Log(reached)
}

// A laneSim is one history: the broker, the model, and the dice.
type laneSim struct {
	*rig
	*laneModel
	dice      *rand.Rand
	mailboxes []string
	serial    int
	bursts    int // that are still to come
	story     []string
}

func simulateLanes(t *testing.T, seed uint64, reached map[string]int) {
	synctest.Test(t, func(t *testing.T) {
		s := &laneSim{dice: rand.New(rand.NewPCG(seed, 1))}
		s.rig = newRig(t, memory(draw[int64](s, 16<<10, 128<<10, 0)), shards(draw(s, 1, 2, 3)))
		defer func() {
			if t.Failed() {
				t.Logf("the history:\n%s", strings.Join(s.story, "\n"))
				t.Logf("replay it with: go test ./internal/broker -run TestLaneSimulation -seed %d", seed)
			}
		}()
		// Half of the histories are ordered, since there is more to go wrong.
		kinds := []broker.TopicType{
			broker.Lite, broker.Normal, broker.FIFO, broker.Priority, broker.Lite, broker.Delay, broker.FIFO, broker.Transaction,
		}
		s.setUp(kinds[seed%uint64(len(kinds))], reached)

		// Asking after lanes brings the plan up to date, so some histories seldom do.
		lookEvery := draw(s, 1, 10, 100)
		for step := range laneSteps {
			if s.step(); step%lookEvery == 0 {
				s.compareLanes()
			}
		}
		s.drain()
	})
}

func (s *laneSim) setUp(kind broker.TopicType, reached map[string]int) {
	s.create(kind)
	// Settled messages go soon, so that an unsettled one would be missed if it went too.
	s.setPolicy(mailbox.Overrides{Retention: patch.Set(20 * time.Second), Expiration: patch.Set(30 * time.Second)})
	group := s.agents.configure(broker.GroupPatch{
		Window: patch.Set(draw(s, 1, 1, 3)), Lease: patch.Set(draw[time.Duration](s, 7, 21, 60) * time.Second),
		MaxAttempts: patch.Set(draw(s, 2, 3, 17)), MaxInFlight: patch.Set(100_000),
	})
	s.laneModel = newLaneModel(s.t, kind, group.GroupSettings, reached)
	s.mailboxes, s.bursts = []string{"a", "b", "c", "d", "e", "f", "g", "h"}[:draw(s, 2, 4, 8)], draw(s, 0, 0, 0, 1, 2)
	s.tell("%s, %+v, %+v", kind, s.config, group.GroupSettings)
	s.call(s.newRunner(broker.DefaultLane), 0, 0) // from now on the group has every mailbox
}

func draw[T any](s *laneSim, choices ...T) T { return choices[s.dice.IntN(len(choices))] }

func (s *laneSim) oneIn(n int) bool { return s.dice.IntN(n) == 0 }

func (s *laneSim) newName(prefix string) string {
	s.serial++
	return fmt.Sprint(prefix, s.serial)
}

func (s *laneSim) tell(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf("%s %.600s", time.Now().Format("04:05"), fmt.Sprintf(format, args...)))
}

func (s *laneSim) step() {
	doOneOf(s.dice, []weighted{
		{45, s.sendSome}, {2, s.sendBurst}, {14, s.supersedeOne}, {14, s.endOneHold},
		{14, s.startOne}, {70, s.callOne}, {6, s.callWithNoName}, {60, s.settleSome}, {6, s.ackLate},
		{3, s.leaveOne}, {3, s.stallOne}, {3, s.killOne}, {1, s.killLane}, {3, s.reviveOne}, {4, s.redeclareOne},
		{14, s.changeRules}, {24, s.passTime}, {1, s.restartCleanly}, {2, s.cutPower}, {1, s.cutPowerWhileSorting},
	})
}

func (s *laneSim) passTime() {
	for range draw(s, 1, 1, 1, 2, 3, 4, 8, 38) {
		s.tick()
	}
}

func (s *laneSim) tick() {
	for _, r := range s.runners {
		if !r.stalled && (r.style != streamer || r.open != nil) {
			s.Heartbeat(s.ctx, s.agents.name, r.name)
			r.seen = time.Now()
		}
	}
	before := s.outlooks()
	time.Sleep(time.Second)
	s.observe(before...)
}

func (s *laneSim) restartCleanly() {
	s.tell("restart")
	s.reach("restart", true)
	s.hangUpAll()
	s.restart()
	s.restarted()
	s.observe()
}

func (s *laneSim) cutPower() {
	s.tell("power cut")
	s.reach("power cut", true)
	survivor := s.disk.Crash()
	s.hangUpAll()
	s.reopenOn(survivor)
	s.restarted()
	s.observe()
}

// cutPowerWhileSorting gives the broker no time to apply new rules to the backlog.
func (s *laneSim) cutPowerWhileSorting() {
	s.reach("power cut while sorting", true)
	s.hangUpAll()
	s.editRules()
	resume, before := s.disk.BlockSyncs(), s.outlooks()
	synctest.Wait()
	s.tell("power cut at once")
	survivor := s.disk.Crash()
	resume()
	s.reopenOn(survivor)
	s.restarted()
	s.observe(before...)
}

// drain stops the faults, and gives every lane one healthy consumer. Everything must
// then be settled, or still held, and the topic must empty itself.
func (s *laneSim) drain() {
	s.tell("drain")
	for len(s.runners) > 0 {
		s.leave(s.runners[0])
	}
	for _, lane := range laneNames {
		s.call(s.newRunner(lane), 0, 0)
	}
	for began := time.Now(); len(s.unsettled(func(p *parcel) bool { return !p.tentative })) > 0; {
		if time.Since(began) > 2*time.Minute {
			s.t.Fatalf("these are stuck: %v", s.unsettled(func(*parcel) bool { return true }))
		}
		delivered := s.totals.Delivered
		for _, r := range s.runners {
			s.call(r, broker.MaxBatch, 0)
			s.settle(s.heldBy(r), broker.Ack, 0)
		}
		if s.totals.Delivered == delivered {
			s.tick()
		}
	}
	s.compareLanes()

	for range 40 {
		s.tick()
	}
	s.sleep(2 * time.Minute)
	open := s.unsettled(func(*parcel) bool { return true })
	s.equal("what is held", sorted(s.heldIDs(0)), sorted(collect(open, (*parcel).String)))
	s.equal("cursors with work", s.agents.cursors("", 0), []broker.Cursor{})
	stats := s.topicStats()
	s.equal("messages stored, and lost by each rule",
		[]int64{stats.Messages, stats.LostToExpiry, stats.LostToRetention, stats.LostToDeletion}, make([]int64, 4))
}
