package broker_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

var (
	oneSeed = flag.Uint64("seed", 0, "simulate only this seed")
	soak    = flag.Duration("soak", 0, "go on simulating random seeds for this long")
)

const (
	quickSeeds   = 17
	stepsPerSeed = 600

	// The clock moves in ticks of two seconds and every period is an odd number
	// of seconds, so that no step coincides with a deadline.
	tick = 2 * time.Second
)

// TestSimulation plays random histories against the broker and the model. For a
// longer search: go test ./internal/broker -run TestSimulation -soak 5m
func TestSimulation(t *testing.T) {
	t.Parallel()
	reached := map[string]int{}
	play := func(seed uint64) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed, reached) })
	}
	if *oneSeed != 0 {
		play(*oneSeed)
		return
	}
	for seed := range uint64(quickSeeds) {
		play(seed + 1)
	}
	for start := time.Now(); time.Since(start) < *soak && !t.Failed(); {
		play(rand.Uint64N(1e9) + 1)
	}
	for _, state := range []string{
		"duplicate send", "duplicate supersede", "duplicate after expiry", "conflict",
		"supersede for one group", "supersede for all", "supersede skipped a backlog", "supersede met work in flight",
		"control message to the holder", "control message retried", "superseded lease failed",
		"window of several", "redelivery", "wildcard delivery", "push delivery",
		"lapse", "stale receipt", "late receipt", "repeated ack", "dead letter",
		"rewind", "rewind met a boundary", "mailbox deleted", "group deleted", "leave with work in flight",
		"expiry", "retention", "unsettled message removed",
		"restart with work in flight", "power cut with work in flight", "power cut during a write",
		"through kept a message", "through kept one in flight", "through spared a group", "through below an earlier boundary",
		"steer to the holder", "steer ahead of the queue", "message beside a later steer", "supersede skipped a steer", "rewind kept a steer",
		"steer withdrawn", "retry withdrawn", "withdrawn twice", "withdraw refused as too_late", "withdraw refused as message_not_found",
		"send refused as busy", "send refused as fenced", "send refused as too_late", "send refused as message_not_found",
		"send refused as too_many_steers", "duplicate whose condition has failed", "settled after its ttl",
		"fence across topics", "fence passed for a child", "fence passed though lapsed", "fence superseded",
		"status queued", "status in_flight", "status acked", "status superseded", "status skipped", "status withdrawn", "status expired", "status dead",
	} {
		if reached[state] == 0 {
			t.Errorf("no history reached %q", state)
		}
	}
	t.Log(reached)
}

// A simulation is one history: the broker, the model, and the dice.
type simulation struct {
	*rig
	model   *model
	dice    *rand.Rand
	names   []string // of mailboxes
	sent    []*message
	leases  []*lease
	serial  int
	replied int
	floods  int // of steers, yet to come
	// ttlEvery is how seldom a message has a ttl. Without any, every figure is exact.
	ttlEvery int
	story    []string
	reached  map[string]int
}

func simulate(t *testing.T, seed uint64, reached map[string]int) {
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{dice: rand.New(rand.NewPCG(seed, 0)), reached: reached}
		s.rig = newRig(t, memory(pick[int64](s, 4<<10, 32<<10, 0)), shards(pick(s, 1, 2, 3)))
		s.names = []string{"a", "a~1", "b", "c", "d", "e"}[:pick(s, 1, 2, 3, 6)]
		s.ttlEvery = pick(s, 2, 6, math.MaxInt)
		if seed%8 == 0 {
			s.floods = 1
		}
		s.ok(errOf(s.PutTopic(s.ctx, replies, broker.TopicPatch{})))
		s.model = newModel(mailbox.Policy{
			Expiration:    pick[time.Duration](s, 21, 45, 301) * time.Second,
			Retention:     pick[time.Duration](s, 0, 33, 71) * time.Second,
			KeepUnsettled: pick[time.Duration](s, 0, 57, 601) * time.Second,
		})
		s.setPolicy(mailbox.Overrides{
			Expiration:    patch.Set(s.model.policy.Expiration),
			Retention:     patch.Set(s.model.policy.Retention),
			KeepUnsettled: patch.Set(s.model.policy.KeepUnsettled),
		})
		s.tell("%+v, %+v", s.config, s.model.policy)
		defer func() {
			if t.Failed() {
				t.Logf("the history:\n%s", strings.Join(s.story, "\n"))
				t.Logf("replay it with: go test ./internal/broker -run TestSimulation -seed %d", seed)
			}
		}()

		// Looking loads mailboxes into the cache, so some histories seldom do.
		lookEvery := pick(s, 4, 20, 100)
		for step := range stepsPerSeed {
			s.step()
			s.followHousekeeping()
			if step%lookEvery == 0 {
				s.compare()
			}
		}
		s.drain()
	})
}

func pick[T any](s *simulation, choices ...T) T { return choices[s.dice.IntN(len(choices))] }

func (s *simulation) oneIn(n int) bool { return s.dice.IntN(n) == 0 }

func (s *simulation) tell(format string, args ...any) {
	s.story = append(s.story, time.Now().Format("04:05 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) reach(state string, did bool) {
	if did {
		s.reached[state]++
	}
}

func (s *simulation) step() {
	doOneOf(s.dice, []weighted{
		{34, s.sendSome}, {14, s.supersedeOne}, {8, s.repeatOne},
		{10, s.steerSome}, {10, s.withdrawOne}, {8, s.sendIfIdle}, {10, s.sendFenced},
		{70, s.receiveSome}, {60, s.settleOne}, {8, s.subscribeOne}, {2, s.leaveOne},
		{4, s.rewindOne}, {2, s.releaseOne}, {1, s.deleteOneMailbox}, {1, s.deleteOneGroup},
		{20, s.passTime}, {1, s.restartCleanly}, {2, s.cutPower},
	})
}

func (s *simulation) passTime() {
	for range pick(s, 1, 1, 1, 2, 2, 4, 8, 30) {
		s.tick()
	}
}

func (s *simulation) tick() {
	for _, g := range s.model.groups {
		for name := range g.consumers {
			s.Heartbeat(s.ctx, g.name, name)
		}
	}
	s.sleep(tick)
	for _, b := range inOrder(s.model.boxes) {
		for _, v := range inOrder(b.views) {
			for v.lapse() {
				s.tell("a lease of %s on %s lapses", v.group.name, b.name)
				s.reach("lapse", true)
			}
		}
	}
	s.followHousekeeping()
}

func (s *simulation) restartCleanly() {
	s.tell("restart")
	s.restart()
	s.reach("restart with work in flight", s.freshPeriods())
}

func (s *simulation) cutPower() {
	s.tell("power cut")
	if s.oneIn(2) {
		// A supersede that was never synced is never answered, and leaves no trace.
		b, out := s.Broker, s.newMessage()
		s.crashDuring(func() error {
			_, err := b.Supersede(s.ctx, topic, "", out)
			return err
		})
		s.reach("power cut during a write", true)
	} else {
		s.crash()
	}
	s.reach("power cut with work in flight", s.freshPeriods())
}

// freshPeriods is what a restart does: it knows the consumers that have a
// subscription or a lease, and starts each lease again.
func (s *simulation) freshPeriods() (anyInFlight bool) {
	for _, g := range s.model.groups {
		for _, c := range g.consumers {
			c.present = len(c.names) > 0
		}
	}
	for _, l := range s.leases {
		if l.progress.lease == l {
			l.until, l.holder.present, anyInFlight = time.Now().Add(l.period), true, true
		}
	}
	return anyInFlight
}

// drain stops the faults, and has one healthy consumer of each group finish the
// work. Then the topic must empty itself.
func (s *simulation) drain() {
	s.tell("drain")
	for _, g := range inOrder(s.model.groups) {
		for _, c := range inOrder(g.consumers) {
			if c.present {
				s.leave(g, c)
			}
		}
		healthy := &consumer{name: "healthy"}
		s.subscribe(g, healthy, []string{broker.Wildcard}, mailbox.Position{})
		for least, _ := s.model.figures(g); least.Backlog > 0; least, _ = s.model.figures(g) {
			leases := s.receive(g, healthy, 10, 0)
			for _, l := range leases {
				s.settleLease(l, broker.Settle{Action: broker.Ack})
				s.followHousekeeping()
			}
			if len(leases) == 0 {
				s.tick()
			}
		}
		s.receive(g, healthy, 10, 0)
		for _, v := range s.model.viewsOf(g) {
			v.notice(func(*progress) bool { return true })
		}
	}
	s.compare()
	for len(s.model.boxes) > 0 {
		s.tick()
	}
	if i := slices.IndexFunc(s.sent, func(msg *message) bool { return s.model.original(msg.request) != nil }); i >= 0 {
		s.repeat(s.sent[i])
	}
	s.compare()
}

// A weighted is a step of a simulation, and how likely it is.
type weighted struct {
	weight int
	do     func()
}

func doOneOf(dice *rand.Rand, steps []weighted) {
	total := 0
	for _, step := range steps {
		total += step.weight
	}
	roll := dice.IntN(total)
	for _, step := range steps {
		if roll -= step.weight; roll < 0 {
			step.do()
			return
		}
	}
}
