package broker

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/filter"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// planning keeps a group's plan up to date with its rules, its filters and its
// consumers, and the shards up to date with the plan. None of it is stored, so a
// restart gives every lane a fresh grace.
type planning struct {
	gate chan struct{} // held while a plan is made and given to the shards
	plan atomic.Pointer[lane.Plan]
	// announced says, at a home, that plan is one for the nodes to follow.
	announced atomic.Bool
	// basis is what the shards' plan was made from.
	basis atomic.Pointer[basis]
	// emptySince has the lanes that have a rule and no consumer.
	emptySince map[string]mailbox.Time
}

type basis struct {
	record   *groupRecord
	presence uint64
	// until is when time alone may outdate the plan.
	until mailbox.Time
}

func (s *planning) lock()   { s.gate <- struct{}{} }
func (s *planning) unlock() { <-s.gate }

func (d *desk) isPlanned() bool {
	was := d.planning.basis.Load()
	return was != nil && was.record == d.record.Load() && was.presence == d.pool.Presence() &&
		(was.until == mailbox.Never || now() < was.until)
}

// replan returns once every shard has the plan that fits the group now. A consumer
// calls it before it opens a poll, so it is never dealt another lane's message.
func (b *Broker) replan(d *desk) {
	if d.isPlanned() {
		return
	}
	s := &d.planning
	s.lock()
	defer s.unlock()
	from, changed := d.replan()
	switch {
	case d.home != nil && (!s.announced.Swap(true) || changed):
		d.home.announcePlan(d)
	case changed:
		b.follow(d.group, s.plan.Load())
	}
	if s.basis.Store(from); from.until != mailbox.Never {
		b.catalog.stir()
	}
}

// follow gives the shards that are here a group's plan.
func (b *Broker) follow(g *group, plan *lane.Plan) {
	if g.plan.Swap(plan) != plan {
		b.tellLocal(shard.Replan{Group: g.id(), Plan: plan})
	}
}

// provisionalPlan is for shards that have not heard from the group's home. It keeps
// their work sorted as it was, and settles nothing.
func (r *groupRecord) provisionalPlan() *lane.Plan {
	routes, _ := r.compile()
	return &lane.Plan{Routes: routes, Provisional: true}
}

// replan stores a new plan if the old one no longer fits.
func (d *desk) replan() (from *basis, changed bool) {
	s, at := &d.planning, now()
	from = &basis{record: d.record.Load(), presence: d.pool.Presence()}
	plan := &lane.Plan{}
	plan.Present, from.until = d.pool.Present(at)

	before, was := s.plan.Load(), s.basis.Load()
	sameRecord := before != nil && was != nil && was.record == from.record
	if sameRecord {
		plan.Routes, plan.Filters = slices.Clone(before.Routes), before.Filters
	} else {
		plan.Routes, plan.Filters = from.record.compile()
	}
	emptySince := map[string]mailbox.Time{}
	for i := range plan.Routes {
		r := &plan.Routes[i]
		if r.Vacant = false; plan.Present[r.Name] || r.Name == DefaultLane {
			continue
		}
		since, known := s.emptySince[r.Name]
		if !known {
			since = at
		}
		emptySince[r.Name] = since
		if r.Vacant = since.Add(r.Grace) <= at; !r.Vacant {
			from.until = min(from.until, since.Add(r.Grace))
		}
	}
	s.emptySince = emptySince

	if !plan.Divides() && len(plan.Filters) == 0 {
		plan = nil
	}
	if plan == before || sameRecord && plan != nil && slices.Equal(plan.Routes, before.Routes) && maps.Equal(plan.Present, before.Present) {
		return from, false
	}
	s.plan.Store(plan)
	return from, true
}

// compile cannot fail, since a record is checked before it is stored.
func (r *groupRecord) compile() (routes []lane.Route, filters map[string]*filter.Condition) {
	for _, rule := range r.Lanes {
		condition, _ := filter.SQL(rule.Match)
		routes = append(routes, lane.Route{Rule: rule, Condition: condition})
	}
	filters = make(map[string]*filter.Condition, len(r.filters))
	for name, f := range r.filters {
		filters[name], _, _ = f.compile()
	}
	return routes, filters
}

// planAll is for the start, when every shard has said which consumers it knows and
// none has asked for a plan.
func (b *Broker) planAll() {
	for _, d := range b.desks() {
		from, _ := d.replan()
		d.planning.basis.Store(from)
		d.plan.Store(d.planning.plan.Load())
	}
	b.catalog.open.Store(true)
	b.catalog.stir()
}
