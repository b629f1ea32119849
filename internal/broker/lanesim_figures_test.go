package broker_test

import (
	"slices"

	"github.com/cubbymq/cubby/internal/broker"
)

func (m *laneModel) count(match func(*parcel) bool) int64 { return int64(len(m.unsettled(match))) }

// resolveDoubts uses the total of what was filtered, and returns how many of those are
// among the messages that stay in doubt.
func (q *inquest) resolveDoubts() int64 {
	doubtful := q.unsettled(func(p *parcel) bool { return p.doubtful })
	q.between("filtered", q.stats.Filtered, q.totals.Filtered, q.totals.Filtered+int64(len(doubtful)))
	unplaced := q.stats.Filtered - q.totals.Filtered
	for _, p := range doubtful {
		if p.doubtful = unplaced > 0; unplaced == int64(len(doubtful)) {
			q.endFiltered(p)
		}
	}
	return q.stats.Filtered - q.totals.Filtered
}

func (q *inquest) compareGroup() {
	unplaced := q.resolveDoubts()
	var held int64
	if q.kind == broker.Delay || q.kind == broker.Transaction {
		held = q.topicStats().Held
		isNew := func(p *parcel) bool { return p.latest == nil }
		q.between("held", held,
			q.count(func(p *parcel) bool { return isNew(p) && !p.mayBeReady() }),
			q.count(func(p *parcel) bool { return isNew(p) && !p.isReady() }))
	}

	got, want := q.stats, q.totals
	want.Backlog = q.count(func(*parcel) bool { return true }) - unplaced - held
	want.InFlight = q.count(func(p *parcel) bool { return p.inFlight })
	want.Filtered, want.Consumers = want.Filtered+unplaced, len(q.runners)
	got.ReadyMailboxes, got.OldestReadyAge, got.DeadLetters = 0, 0, 0
	got.WaitedMicroseconds, got.WorkedMicroseconds = 0, 0 // no concern of lanes; TestSimulation has them
	q.equal("the group's figures", got, want)

	isFirst := func(p *parcel) bool { return p == p.strand.open[0] && p.strand.holder() == nil }
	q.between("ready", q.stats.ReadyMailboxes,
		q.count(func(p *parcel) bool { return isFirst(p) && p.isReady() })-unplaced,
		q.count(func(p *parcel) bool { return isFirst(p) && p.mayBeReady() }))

	for name, book := range q.books {
		isKnown := name == broker.DefaultLane || q.now[0].present[name] || ruleOf(q.rules, name) >= 0
		book.forgotten = book.forgotten || !isKnown && book.totals.Delivered > 0
	}
}

// compareLanes checks what each lane reports.
func (s *laneSim) compareLanes() {
	before := s.outlooks()
	s.agents.lanes() // which may end a grace that is overdue
	s.observe(before...)
	lanes, stats, outlooks := s.agents.lanes(), s.agents.stats(), s.outlooks()
	s.tell("lanes: %v", collect(lanes, func(l broker.Lane) []any { return []any{l.Name, l.Waiting, l.Unsorted} }))

	waiting := lanes[0].Unsorted
	for _, name := range laneNames {
		got := broker.Lane{Name: name}
		if i := slices.IndexFunc(lanes, func(l broker.Lane) bool { return l.Name == name }); i >= 0 {
			got = lanes[i]
		}
		s.compareLane(got, outlooks)
		waiting += got.Waiting
	}
	s.between("unsorted", lanes[0].Unsorted, 0, stats.ReadyMailboxes)
	s.equal("the waiting work of all lanes", waiting, stats.ReadyMailboxes)
}

func (s *laneSim) compareLane(got broker.Lane, outlooks []*outlook) {
	name, book := got.Name, s.books[got.Name]
	members := slices.DeleteFunc(slices.Clone(s.runners), func(r *runner) bool { return r.lane != name })
	s.equal("the consumers of "+name, got.Consumers, len(members))
	s.equal("whether "+name+" has a rule", got.Rule != nil, ruleOf(s.rules, name) >= 0)
	s.equal("in flight in "+name, got.InFlight, s.count(func(p *parcel) bool { return p.inFlight && p.latest.lane == name }))
	if len(members) > 0 {
		s.equal("the filter of "+name, got.Filter, book.filter.Filter)
	}
	if outlooks[0].vacant[name] == outlooks[1].vacant[name] {
		s.equal("whether "+name+" is vacant", got.Vacant, outlooks[0].vacant[name])
	}

	// With one lane there is no sorting, and it counts what waits for a subscriber too.
	if len(outlooks[0].subscribers) == 0 {
		s.between("waiting in "+name, got.Waiting, 0, s.count(func(p *parcel) bool {
			isFirst := !slices.ContainsFunc(p.strand.open, func(other *parcel) bool {
				return other.inFlight || other.offset < p.offset && !other.doubtful
			})
			return isFirst && p.mayBeReady() && (p.control || slices.ContainsFunc(outlooks, func(o *outlook) bool { return o.isDealtTo(name, p) }))
		}))
	}

	for what, total := range map[string][2]int64{
		"delivered": {got.Delivered, book.totals.Delivered}, "acked": {got.Acked, book.totals.Acked},
		"nacked": {got.Nacked, book.totals.Nacked}, "lapsed": {got.Lapsed, book.totals.Lapsed},
	} {
		least := total[1]
		if book.forgotten {
			least = 0
		}
		s.between(what+" in "+name, total[0], least, total[1])
	}
}
