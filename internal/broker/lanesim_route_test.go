package broker_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

var laneNames = []string{broker.DefaultLane, "canary", "eu", "ada"}

// A predicate is a condition, and what it means.
type predicate struct {
	broker.Filter
	holds func(*parcel) bool
}

var (
	everything    = &predicate{holds: func(*parcel) bool { return true }}
	sqlPredicates = []*predicate{
		{broker.Filter{SQL: "v = 1"}, func(p *parcel) bool { return p.v == 1 }},
		{broker.Filter{SQL: "v >= 2"}, func(p *parcel) bool { return p.v >= 2 }},
		{broker.Filter{SQL: "NOT v = 3"}, func(p *parcel) bool { return p.v == 1 || p.v == 2 }},
		{broker.Filter{SQL: "v IS NULL OR TAGS = 'red'"}, func(p *parcel) bool { return p.v == 0 || p.tag == "red" }},
	}
	tagPredicate = &predicate{broker.Filter{Tags: "blue||red"}, func(p *parcel) bool { return p.tag != "" }}
)

type laneRule struct {
	name     string
	match    *predicate
	percent  float64
	fallback broker.Fallback
	grace    time.Duration
}

func (r *laneRule) patch() broker.RulePatch {
	p := withFallback(percent(r.percent), r.fallback, r.grace)
	p.Name, p.Match = r.name, matching(r.match.SQL).Match
	return p
}

// takes has to borrow the hash, of which the contract says only that it is stable.
func (r *laneRule) takes(p *parcel) bool {
	share := lane.Plan{Routes: []lane.Route{{Rule: lane.Rule{Name: r.name, Percent: r.percent}}}}
	picked, _ := share.Pick(p.strand.name, &mailbox.Content{})
	return picked == r.name && r.match.holds(p)
}

// A laneBook is what the model knows of one lane.
type laneBook struct {
	filter *predicate
	// graceFrom is the latest of when it had a consumer, when it got its rule, and the
	// start. A caller with no name keeps it present until lingersUntil.
	graceFrom, lingersUntil time.Time
	// It is left open whether such a caller's lease guards the filter after a restart.
	mayGuardUntil time.Time
	totals        broker.Lane
	// forgotten says that the broker may have dropped some of those totals.
	forgotten bool
}

// An outlook is all that decides where a message goes at one moment.
type outlook struct {
	rules           []laneRule
	present, vacant map[string]bool
	filters         map[string]*predicate
	subscribers     map[string][]*runner // by mailbox
}

// outlooks returns those that may be in force, since periods end up to a second late.
// Consumers that have gone, but are given here, count as present.
func (m *laneModel) outlooks(staying ...*runner) []*outlook {
	runners := slices.Concat(m.runners, staying)
	return []*outlook{m.outlook(runners, 0), m.outlook(runners, time.Second)}
}

// outlooksAsTheyGo returns those on the way, as consumers go in any order.
func (m *laneModel) outlooksAsTheyGo(going []*runner, staying ...*runner) []*outlook {
	if len(going) == 0 {
		return m.outlooks(staying...)
	}
	return append(m.outlooksAsTheyGo(going[1:], staying...), m.outlooksAsTheyGo(going[1:], append(staying, going[0])...)...)
}

func (m *laneModel) outlook(runners []*runner, late time.Duration) *outlook {
	o := &outlook{
		rules: slices.Clone(m.rules), present: map[string]bool{}, vacant: map[string]bool{},
		filters: map[string]*predicate{}, subscribers: map[string][]*runner{},
	}
	for _, r := range runners {
		o.present[r.lane] = o.present[r.lane] || r.names == nil
		for _, name := range r.names {
			o.subscribers[name] = append(o.subscribers[name], r)
		}
	}
	at := time.Now().Add(-late)
	for name, book := range m.books {
		o.present[name] = o.present[name] || at.Before(book.lingersUntil)
		o.filters[name] = book.filter
	}
	for _, r := range o.rules {
		book := m.books[r.name]
		inGrace := at.Before(book.graceFrom.Add(r.grace)) || at.Before(book.lingersUntil.Add(late+r.grace))
		o.vacant[r.name] = !o.present[r.name] && !inGrace
	}
	return o
}

func ruleOf(rules []laneRule, name string) int {
	return slices.IndexFunc(rules, func(r laneRule) bool { return r.name == name })
}

// forsaken stands in for the lane of a message that a fallback makes a dead letter.
const forsaken = "(dead letters)"

// laneFor returns the lane that an ordinary message is dealt to, and why.
func (o *outlook) laneFor(p *parcel) (name, reason string) {
	for i := range o.rules {
		switch r := &o.rules[i]; {
		case !r.takes(p):
		case o.vacant[r.name] && r.fallback == lane.ToDefault:
			return broker.DefaultLane, "fallback"
		case o.vacant[r.name] && r.fallback == lane.DeadLetter:
			return forsaken, "fallback"
		default:
			return r.name, "a rule"
		}
	}
	if o.present[p.asks] && ruleOf(o.rules, p.asks) < 0 {
		return p.asks, "property"
	}
	return broker.DefaultLane, "default"
}

func (o *outlook) isDealtTo(name string, p *parcel) bool {
	picked, _ := o.laneFor(p)
	return picked == name && len(o.subscribers[p.strand.name]) == 0
}

// isFor reports whether r is among those whom an ordinary message waits for.
func (o *outlook) isFor(r *runner, p *parcel) bool {
	if r.names != nil {
		return slices.Contains(o.subscribers[p.strand.name], r)
	}
	return o.isDealtTo(r.lane, p)
}

func (o *outlook) rejects(p *parcel) bool {
	if named := o.subscribers[p.strand.name]; len(named) > 0 {
		return slices.ContainsFunc(named, func(r *runner) bool { return !o.filters[r.lane].holds(p) })
	}
	name, _ := o.laneFor(p)
	return o.present[name] && !o.filters[name].holds(p)
}

// controlLanes returns those that a control message may be dealt to.
func (o *outlook) controlLanes(p *parcel) []string {
	if usual, _ := o.laneFor(p); p.strand.holder() == nil {
		for _, name := range []string{usual, broker.DefaultLane} {
			if o.present[name] {
				return []string{name}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(laneNames), func(name string) bool { return !o.present[name] })
}

// mayControl reports whether r may be given a control message.
func (o *outlook) mayControl(r *runner, p *parcel) bool {
	if holder := p.strand.holder(); holder != nil && holder.name != "" {
		return r == holder
	}
	if named := o.subscribers[p.strand.name]; len(named) > 0 {
		return slices.Contains(named, r)
	}
	return r.names == nil && slices.Contains(o.controlLanes(p), r.lane)
}

func always[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

func (s *laneSim) newRule(name string) laneRule {
	r := laneRule{
		name: name, match: draw(s, sqlPredicates...), percent: draw[float64](s, 0, 25, 50, 75, 100, 100),
		fallback: draw(s, lane.ToDefault, lane.ToDefault, lane.Hold, lane.Hold, lane.DeadLetter),
		grace:    draw[time.Duration](s, 0, 3, 10, 30) * time.Second,
	}
	if s.oneIn(3) {
		r.match = everything
	}
	return r
}

func (m *laneModel) addRule(r laneRule) {
	m.rules, m.books[r.name].graceFrom = append(m.rules, r), time.Now()
}

func (s *laneSim) changeRules() {
	s.editRules()
	s.observe()
}

func (s *laneSim) editRules() {
	fresh := s.newRule(draw(s, laneNames[1:]...))
	switch i, roll := ruleOf(s.rules, fresh.name), s.dice.IntN(6); {
	case i < 0:
		s.addRule(fresh)
		s.agents.setRule(fresh.name, fresh.patch())
	case roll <= 1:
		s.rules = slices.Delete(s.rules, i, i+1)
		s.ok(s.DeleteLane(s.ctx, topic, s.agents.name, fresh.name))
	case roll == 2:
		s.rules[i].percent = fresh.percent
		s.agents.setRule(fresh.name, percent(fresh.percent))
	case roll == 3:
		s.rules[i].fallback, s.rules[i].grace = fresh.fallback, fresh.grace
		s.agents.setRule(fresh.name, withFallback(broker.RulePatch{}, fresh.fallback, fresh.grace))
	default:
		s.rules[i] = fresh
		s.dice.Shuffle(len(s.rules), func(i, j int) { s.rules[i], s.rules[j] = s.rules[j], s.rules[i] })
		list := collect(s.rules, func(r laneRule) broker.RulePatch { return r.patch() })
		s.ok(errOf(s.PutGroup(s.ctx, topic, s.agents.name, broker.GroupPatch{Lanes: patch.Set(list)})))
	}
	s.tellRules()
}

func (s *laneSim) tellRules() {
	s.tell("the rules are %q", collect(s.rules, func(r laneRule) string {
		return fmt.Sprintf("%s: %v%% of [%s], %s after %s", r.name, r.percent, r.match.SQL, r.fallback, r.grace)
	}))
}
