package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
)

// A laneModel is one group as docs/guarantees.md describes it.
type laneModel struct {
	test     *testing.T
	kind     broker.TopicType
	settings broker.GroupSettings
	reached  map[string]int

	rules   []laneRule
	books   map[string]*laneBook
	runners []*runner // the named consumers that are present
	asking  *runner   // whose call began in this step
	sorting bool      // that call changed where messages go

	parcels map[string]*parcel
	strands []*strand // those with a message that is not settled
	boxes   map[string]*strand
	grants  []*grant // every delivery
	totals  broker.GroupStats
	// lastFiltered is the broker's total after the step before.
	lastFiltered int64
}

func newLaneModel(t *testing.T, kind broker.TopicType, settings broker.GroupSettings, reached map[string]int) *laneModel {
	m := &laneModel{
		test: t, kind: kind, settings: settings, reached: reached,
		books: map[string]*laneBook{}, parcels: map[string]*parcel{}, boxes: map[string]*strand{},
	}
	for _, name := range laneNames {
		m.books[name] = &laneBook{filter: everything}
	}
	return m
}

func (m *laneModel) reach(state string, did bool) {
	if did {
		m.reached[state]++
	}
}

// A strand is messages that keep their order: a mailbox, or one unordered message.
// Its name decides its share.
type strand struct {
	name string
	open []*parcel // those not settled, in order
}

// A parcel is a message.
type parcel struct {
	id, tag, asks string // asks is its property cubby_lane
	v, priority   int    // v is a property, unless it is 0
	control       bool
	strand        *strand
	offset        uint64 // if ordered

	// It may not be delivered before notBefore, and must be on offer from readyBy.
	notBefore, readyBy time.Time
	handle             string
	tentative          bool

	paid       int    // attempts used up
	latest     *grant // the delivery whose receipt works
	inFlight   bool
	superseded bool
	// doubtful says that a filter may have settled it, which shows only in a total.
	doubtful bool
	outcome  string // "" until it is settled
	buried   bool   // it has been seen among the dead letters
}

func (p *parcel) String() string { return p.id }

func (p *parcel) mayBeReady() bool { return !p.tentative && !time.Now().Before(p.notBefore) }
func (p *parcel) isReady() bool    { return !p.tentative && !time.Now().Before(p.readyBy) }

// A grant is a delivery and its lease.
type grant struct {
	parcel  *parcel
	holder  *runner
	lane    string
	receipt string
	until   time.Time
}

func (g *grant) isRenewed() bool { return g.holder.style != poller && !g.parcel.superseded }

func (st *strand) flying() []*parcel {
	return slices.DeleteFunc(slices.Clone(st.open), func(p *parcel) bool { return !p.inFlight })
}

func (st *strand) holder() *runner {
	for _, p := range st.open {
		if p.inFlight {
			return p.latest.holder
		}
	}
	return nil
}

// next returns the first message that waits, unless a supersede holds it up.
func (st *strand) next() *parcel {
	for i, p := range st.open {
		if !p.inFlight && (p.control || !slices.ContainsFunc(st.open[:i], (*parcel).holdsUp)) {
			return p
		}
	}
	return nil
}

func (p *parcel) holdsUp() bool { return p.control || p.superseded }

// hasRoom reports whether r may be given one more ordinary message of a strand.
func (m *laneModel) hasRoom(st *strand, r *runner) bool {
	holder := st.holder()
	return holder == nil || holder == r && r.style != pusher && len(st.flying()) < m.settings.Window
}

func (m *laneModel) add(p *parcel, name string) {
	if m.boxes[name] == nil {
		m.boxes[name] = &strand{name: name}
	}
	if p.strand = m.boxes[name]; len(p.strand.open) == 0 {
		m.strands = append(m.strands, p.strand)
	}
	p.strand.open, m.parcels[p.id] = append(p.strand.open, p), p
}

func (m *laneModel) unsettled(match func(*parcel) bool) (found []*parcel) {
	for _, st := range m.strands {
		for _, p := range st.open {
			if match(p) {
				found = append(found, p)
			}
		}
	}
	return found
}

func (m *laneModel) heldBy(r *runner) []*grant {
	return collect(m.unsettled(func(p *parcel) bool { return p.inFlight && p.latest.holder == r }), func(p *parcel) *grant { return p.latest })
}

// end is the only way for a message to go, and it goes once.
func (m *laneModel) end(p *parcel, outcome string, total *int64) {
	if p.outcome != "" {
		m.test.Fatalf("%s was %s, and now it is %s", p, p.outcome, outcome)
	}
	p.outcome, p.inFlight, p.doubtful = outcome, false, false
	if m.reach(outcome, true); total != nil {
		*total++
	}
	st := p.strand
	if st.open = slices.DeleteFunc(st.open, func(other *parcel) bool { return other == p }); len(st.open) == 0 {
		m.strands = slices.DeleteFunc(m.strands, func(other *strand) bool { return other == st })
	}
}

func (m *laneModel) endFiltered(p *parcel) { m.end(p, "filtered", &m.totals.Filtered) }

func (m *laneModel) ack(g *grant) {
	m.books[g.lane].totals.Acked++
	m.end(g.parcel, "acked", &m.totals.Acked)
}

// takeBack ends a lease, and those of the rest of its window. Only the first may pay.
func (m *laneModel) takeBack(g *grant, pays bool, delay time.Duration) {
	p := g.parcel
	for _, other := range p.strand.flying() {
		if other == p || other.offset > p.offset && !other.control {
			if other.inFlight = false; other.superseded {
				m.end(other, "superseded", &m.totals.Superseded)
			}
		}
	}
	p.notBefore = time.Now().Add(delay)
	if p.readyBy = p.notBefore; pays {
		p.paid++
	}
	if p.outcome == "" && p.paid >= m.settings.MaxAttempts {
		m.end(p, "out of attempts", &m.totals.DeadLettered)
	}
}

// takeBackAll ends leases that are in order, as lapsed or else at no cost.
func (m *laneModel) takeBackAll(grants []*grant, lapsed bool) {
	for _, g := range grants {
		if !g.parcel.inFlight {
			continue
		}
		if m.takeBack(g, lapsed, 0); lapsed {
			m.totals.Lapsed++
			m.books[g.lane].totals.Lapsed++
		}
	}
}

func (m *laneModel) lapse() {
	over := m.unsettled(func(p *parcel) bool {
		return p.inFlight && !p.latest.isRenewed() && !time.Now().Before(p.latest.until)
	})
	m.reach("lapse", len(over) > 0)
	m.takeBackAll(collect(over, func(p *parcel) *grant { return p.latest }), true)
}

// depart removes a consumer, but not yet its leases.
func (m *laneModel) depart(r *runner) {
	m.runners = slices.DeleteFunc(m.runners, func(other *runner) bool { return other == r })
	m.leaveLane(r)
}

func (m *laneModel) leaveLane(r *runner) {
	if r.names == nil {
		m.books[r.lane].graceFrom = time.Now()
	}
}

// restarted gives every lease, consumer and grace a fresh period.
func (m *laneModel) restarted() {
	for _, p := range m.unsettled(func(p *parcel) bool { return p.inFlight }) {
		if p.latest.until = time.Now().Add(m.settings.Lease); p.latest.holder.name == "" {
			m.books[p.latest.lane].mayGuardUntil = time.Now().Add(patience)
		}
	}
	for _, r := range m.runners {
		r.seen = time.Now()
	}
	for _, book := range m.books {
		book.graceFrom, book.lingersUntil = time.Now(), time.Time{}
	}
}

func sorted(names []string) []string { return slices.Sorted(slices.Values(names)) }
