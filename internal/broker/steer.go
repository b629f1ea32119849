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

// steering keeps a group's plan up to date with its rules, its filters and its
// consumers, and the shards up to date with the plan. None of it is stored, so a
// restart gives every lane a fresh grace.
type steering struct {
	gate chan struct{} // held while a plan is made and given to the shards
	plan atomic.Pointer[lane.Plan]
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

func (s *steering) lock()   { s.gate <- struct{}{} }
func (s *steering) unlock() { <-s.gate }

func (g *group) isSteered() bool {
	was := g.steering.basis.Load()
	return was != nil && was.record == g.record.Load() && was.presence == g.pool.Presence() &&
		(was.until == mailbox.Never || now() < was.until)
}

// steer returns once every shard has the plan that fits the group now. A consumer
// calls it before it opens a poll, so it is never dealt another lane's message.
func (b *Broker) steer(g *group) {
	if g.isSteered() {
		return
	}
	s := &g.steering
	s.lock()
	defer s.unlock()
	from, changed := g.replan()
	if changed {
		// A shard that is down asks for the plan when it opens again.
		if _, err := broadcast(b.running, b, shard.Steer{Group: g.id(), Plan: s.plan.Load()}); err != nil {
			b.options.Logger.Debug("a shard will get a group's lanes when it reloads", "error", err)
		}
	}
	if s.basis.Store(from); from.until != mailbox.Never {
		b.catalog.stir()
	}
}

// replan stores a new plan if the old one no longer fits.
func (g *group) replan() (from *basis, changed bool) {
	s, at := &g.steering, now()
	from = &basis{record: g.record.Load(), presence: g.pool.Presence()}
	plan := &lane.Plan{}
	plan.Present, from.until = g.pool.Present(at)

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

// Plan is part of [shard.Host].
func (c *catalog) Plan(id mailbox.GroupID) *lane.Plan {
	if g := c.groupByID(id); g != nil {
		return g.steering.plan.Load()
	}
	return nil
}

// IsOpen is part of [shard.Host].
func (c *catalog) IsOpen() bool { return c.open.Load() }

// planAll is for the start, when every shard has said which consumers it knows and
// none has asked for a plan.
func (c *catalog) planAll() {
	for _, g := range c.allGroups() {
		from, _ := g.replan()
		g.steering.basis.Store(from)
	}
	c.open.Store(true)
	c.stir()
}
