package broker_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// patience is how long a consumer stays without a call, and streamGrace without its stream.
const (
	patience    = 35 * time.Second
	streamGrace = 5 * time.Second
)

type runnerStyle string

const (
	poller   runnerStyle = "poller"
	pusher   runnerStyle = "pusher"
	streamer runnerStyle = "streamer"
)

// A runner is a consumer, or one call of a caller with no name.
type runner struct {
	name, lane string
	style      runnerStyle
	names      []string // nil is every mailbox
	filter     *predicate
	rule       *laneRule // that it brings to its next call

	hasMoved   bool      // to another lane
	stalled    bool      // it makes no call, though one may be open
	seen, busy time.Time // when it last called, and last had a call or a lease
	open       *intake
}

func (r *runner) String() string {
	return fmt.Sprintf("%s (%s in %s %v)", r.name, r.style, r.lane, r.names)
}

// An intake is a receive or a stream, which is read in the background.
type intake struct {
	room   int
	waits  bool
	hangUp context.CancelFunc
	done   chan struct{}
	err    error

	mu  sync.Mutex
	got []broker.Delivery
}

func (in *intake) add(deliveries []broker.Delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.got = append(in.got, deliveries...)
}

func (in *intake) take() (got []broker.Delivery, ended bool) {
	select {
	case <-in.done:
		ended = true
	default:
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	got, in.got = in.got, nil
	return got, ended
}

// newRunner returns a polling consumer with the filter that its lane has.
func (s *laneSim) newRunner(lane string) *runner {
	return &runner{name: s.newName("w"), lane: lane, style: poller, filter: s.books[lane].filter}
}

// drawFilter mostly returns the one that the lane has.
func (s *laneSim) drawFilter(lane string) *predicate {
	if s.oneIn(3) && !time.Now().Before(s.books[lane].mayGuardUntil) {
		return draw(s, everything, everything, tagPredicate, draw(s, sqlPredicates...))
	}
	return s.books[lane].filter
}

// drawRunner runs do on a consumer that suits, if there is one.
func (s *laneSim) drawRunner(suits func(*runner) bool, do func(*runner)) {
	if fit := slices.DeleteFunc(slices.Clone(s.runners), func(r *runner) bool { return !suits(r) }); len(fit) > 0 {
		do(draw(s, fit...))
	}
}

func (r *runner) isHealthy() bool { return !r.stalled }
func (r *runner) isFree() bool    { return !r.stalled && r.open == nil }

func (s *laneSim) startOne() {
	if len(s.runners) >= 7 {
		return
	}
	r := s.newRunner(draw(s, broker.DefaultLane, draw(s, laneNames...), draw(s, laneNames[1:]...)))
	r.style, r.filter = draw(s, poller, pusher, streamer), s.drawFilter(r.lane)
	if s.kind == broker.Lite && s.oneIn(6) {
		r.names = []string{draw(s, s.mailboxes...)}
	}
	if r.lane != broker.DefaultLane && s.oneIn(6) {
		r.rule = new(s.newRule(r.lane))
	}
	s.callAtRandom(r)
}

func (s *laneSim) callOne() { s.drawRunner((*runner).isFree, s.callAtRandom) }

func (s *laneSim) callAtRandom(r *runner) {
	s.call(r, draw(s, 0, 1, 1, 2, 5, 20, 200), draw(s, 0, 9*time.Second, time.Minute))
}

func (s *laneSim) callWithNoName() {
	lane := draw(s, laneNames...)
	s.call(&runner{lane: lane, style: poller, filter: s.drawFilter(lane)}, draw(s, 0, 1, 5), 0)
}

// redeclareOne has a consumer come back with another filter, or in another lane.
func (s *laneSim) redeclareOne() {
	s.drawRunner((*runner).isFree, func(r *runner) {
		lane := draw(s, r.lane, draw(s, laneNames...))
		if filter := s.drawFilter(lane); !s.conflicts(r, lane, filter) {
			s.leaveLane(r)
			r.lane, r.filter, r.hasMoved = lane, filter, r.hasMoved || lane != r.lane
			s.callAtRandom(r)
		}
	})
}

func (m *laneModel) conflicts(r *runner, lane string, filter *predicate) bool {
	if book := m.books[lane]; book.filter != everything && book.filter != filter && time.Now().Before(book.lingersUntil) {
		return true
	}
	return slices.ContainsFunc(m.runners, func(other *runner) bool { return other != r && other.lane == lane && other.filter != filter })
}

// call opens a receive or a stream.
func (s *laneSim) call(r *runner, room int, wait time.Duration) {
	if r.style == streamer {
		room = max(room, 1)
	}
	s.tell("%s asks for %d within %s, with filter %+v", r, room, wait, r.filter.Filter)
	ctx, hangUp := context.WithCancel(s.ctx)
	in := &intake{room: room, waits: wait > 0 || r.style == streamer, hangUp: hangUp, done: make(chan struct{})}
	read, wasPresent := s.reader(r, room, wait), s.outlooks()[0].present[r.lane]
	go func() {
		defer close(in.done)
		in.err = read(ctx, in.add)
	}()
	if s.conflicts(r, r.lane, r.filter) {
		s.sleep(0)
		hangUp()
		<-in.done
		s.refused(in.err, fault.FilterConflict)
		s.reach("filter refused", true)
		s.observe()
		return
	}

	book := s.books[r.lane]
	s.sorting = r.rule != nil || !wasPresent || r.hasMoved
	s.reach("filter replaced", book.filter != r.filter)
	book.filter, r.seen, r.open, s.asking = r.filter, time.Now(), in, r
	if r.rule != nil && ruleOf(s.rules, r.lane) < 0 {
		s.addRule(*r.rule)
		s.tellRules()
	}
	if r.rule = nil; r.name == "" {
		book.lingersUntil = time.Now().Add(patience)
	} else if !slices.Contains(s.runners, r) {
		s.runners = append(s.runners, r)
	}
	if !in.waits {
		<-in.done
	}
	s.observe()
}

// reader returns the body of a call, which touches nothing of the model's.
func (s *laneSim) reader(r *runner, room int, wait time.Duration) func(context.Context, func([]broker.Delivery)) error {
	b, wants, names := s.Broker, broker.Wants{Filter: r.filter.Filter}, r.names
	if r.rule != nil {
		wants.Rule = new(r.rule.patch())
	}
	if names == nil {
		names = []string{broker.Wildcard}
	}
	if r.style != streamer {
		who := broker.Member{Topic: topic, Group: s.agents.name, Consumer: r.name, Lane: r.lane, Push: r.style == pusher}
		return func(ctx context.Context, add func([]broker.Delivery)) error {
			got, err := b.Receive(ctx, broker.Receive{Member: who, Wants: wants, Mailboxes: names, Max: room, Wait: wait})
			add(got.Deliveries)
			return err
		}
	}

	held := s.heldBy(r)
	if len(held) > 0 && s.oneIn(2) {
		s.tell("%s never got what it holds", r)
		s.reach("lease lost on the way", true)
		s.takeBackAll(held, false)
		held = nil
	}
	req := broker.Consume{
		Topic: topic, Group: s.agents.name, Consumer: r.name, Lane: r.lane, Wants: wants, Mailboxes: names,
		Credit: room, Resumed: !r.seen.IsZero(), Holding: collect(held, func(g *grant) string { return g.receipt }),
	}
	return func(ctx context.Context, add func([]broker.Delivery)) error {
		opened, err := b.Consume(ctx, req)
		if err != nil {
			return err
		}
		defer opened.Close()
		for err == nil {
			var got broker.Pushed
			got, err = opened.Next(ctx)
			add(got.Deliveries)
		}
		return err
	}
}

func (s *laneSim) hangUp(r *runner) {
	if r.open == nil {
		return
	}
	r.open.hangUp()
	<-r.open.done
	if r.open = nil; r.style == poller {
		r.seen = time.Now()
	} else if broken := time.Now().Add(streamGrace - patience); r.style == streamer && broken.Before(r.seen) {
		r.seen = broken
	}
}

func (s *laneSim) hangUpAll() {
	for _, r := range s.runners {
		s.hangUp(r)
	}
}

func (s *laneSim) leaveOne() { s.drawRunner((*runner).isHealthy, s.leave) }

func (s *laneSim) leave(r *runner) {
	s.tell("%s leaves", r)
	s.hangUp(r)
	s.ok(s.Leave(s.ctx, topic, s.agents.name, r.name))
	s.depart(r)
	s.reach("left with work in flight", len(s.heldBy(r)) > 0)
	s.takeBackAll(s.heldBy(r), false)
	s.observe()
}

func (s *laneSim) stallOne() {
	s.drawRunner((*runner).isHealthy, func(r *runner) {
		s.tell("%s stalls", r)
		r.stalled = true
	})
}

func (s *laneSim) reviveOne() {
	s.drawRunner(func(r *runner) bool { return r.stalled }, func(r *runner) {
		s.tell("%s revives", r)
		r.stalled = false
	})
}

func (s *laneSim) kill(r *runner) {
	s.tell("%s is killed", r)
	s.hangUp(r)
	r.stalled = true
}

func (s *laneSim) killOne() { s.drawRunner((*runner).isHealthy, s.kill) }

func (s *laneSim) killLane() {
	lane := draw(s, laneNames...)
	for _, r := range s.runners {
		if r.lane == lane {
			s.kill(r)
		}
	}
}

// maySettle has a caller with no name settle at once or never, since it is left open
// whether a later settlement keeps its lane present.
func (r *runner) maySettle() bool { return !r.stalled && (r.name != "" || time.Since(r.seen) == 0) }

func (s *laneSim) settleSome() {
	flying := s.unsettled(func(p *parcel) bool { return p.inFlight && p.latest.holder.maySettle() })
	if len(flying) == 0 {
		return
	}
	g := draw(s, flying...).latest
	if s.oneIn(4) {
		s.settle(s.heldBy(g.holder), broker.Ack, 0)
		return
	}
	action := draw(s, broker.Ack, broker.Ack, broker.Ack, broker.Nack, broker.Nack, broker.Suspend, broker.Reject)
	s.settle([]*grant{g}, action, draw[time.Duration](s, 0, 2, 11)*time.Second)
}

func (s *laneSim) try(grants []*grant, action broker.Action, delay time.Duration) []broker.Outcome {
	s.tell("%s %v, delay %s", actionNames[action], collect(grants, func(g *grant) *parcel { return g.parcel }), delay)
	outcomes, err := s.Settle(s.ctx, broker.Settle{
		Topic: topic, Group: s.agents.name, Action: action, Delay: &delay, Receipts: collect(grants, func(g *grant) string { return g.receipt }),
	})
	s.ok(err)
	for i, g := range grants {
		if !outcomes[i].Stale {
			g.holder.seen = time.Now()
		}
	}
	return outcomes
}

// settle acts on deliveries that are in flight.
func (s *laneSim) settle(grants []*grant, action broker.Action, delay time.Duration) {
	if len(grants) == 0 {
		return
	}
	for i, outcome := range s.try(grants, action, delay) {
		g := grants[i]
		s.equal("the outcome for "+g.parcel.id, outcome, broker.Outcome{Superseded: g.parcel.superseded})
		switch action {
		case broker.Ack:
			s.ack(g)
		case broker.Reject:
			s.end(g.parcel, "rejected", &s.totals.DeadLettered)
		case broker.Nack:
			s.totals.Nacked++
			s.books[g.lane].totals.Nacked++
			s.takeBack(g, true, delay)
		default:
			s.takeBack(g, false, delay)
		}
	}
	s.observe()
}

// ackLate tries the receipt of a recent lease that ended without an ack.
func (s *laneSim) ackLate() {
	recent := slices.Clone(s.grants[max(0, len(s.grants)-30):])
	recent = slices.DeleteFunc(recent, func(g *grant) bool {
		return !g.holder.maySettle() || g.parcel.latest == g && (g.parcel.inFlight || g.parcel.outcome == "acked")
	})
	if len(recent) == 0 {
		return
	}
	g := draw(s, recent...)
	p, stale := g.parcel, s.try([]*grant{g}, broker.Ack, 0)[0].Stale
	if stale && p.doubtful && p.latest == g {
		s.endFiltered(p)
	}
	if s.equal("the receipt is stale", stale, p.latest != g || p.outcome != ""); !stale {
		s.reach("late ack", true)
		s.ack(g)
	}
	s.observe()
}
