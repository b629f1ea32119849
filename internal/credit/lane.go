package credit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// MaxLanes is how many of a group's lanes may have consumers at once.
const MaxLanes = 64

// A lane is the consumers that declare one name, and the work that is for them.
type lane struct {
	name   string
	offers board
	// open lists the polls of its wildcard consumers, oldest first.
	open []*Poll

	// Of its members, some can be dealt to, and some have declared its filter.
	members, dealt, filtering int
	filter                    *string // nil until one has since the start
	// A caller with no name is gone when its call ends, but is likely to be back.
	// The lane counts as present until lingersUntil, unless that is zero.
	lingersUntil mailbox.Time
	// guardedUntil does the same for the filter that such a caller had.
	guardedUntil mailbox.Time
}

func (l *lane) isPresent() bool { return l.dealt > 0 || l.lingersUntil != 0 }

func (l *lane) isInUse(now mailbox.Time) bool {
	return l.members > 0 || l.isPresent() || now < l.guardedUntil
}

func (p *Pool) findLane(name string) *lane {
	for _, l := range p.lanes {
		if l.name == name {
			return l
		}
	}
	return nil
}

func (p *Pool) lane(name string) *lane {
	l := p.findLane(name)
	if l == nil {
		l = &lane{name: name}
		p.lanes = append(p.lanes, l)
	}
	return l
}

// A Declaration is what a consumer says of itself in a call.
type Declaration struct {
	Lane string
	// Filters says that the call names a filter, which "" is too. Stored is the one
	// that the catalog has for the lane.
	Filters        bool
	Filter, Stored string
}

// admit refuses a declaration that the lane's other consumers contradict. c may be nil.
func (p *Pool) admit(c *Consumer, as *Declaration, now mailbox.Time) error {
	l := p.findLane(as.Lane)
	if l == nil || !l.isInUse(now) {
		p.forgetIdleLanes(now)
		inUse := 0
		for _, other := range p.lanes {
			if other.name != mailbox.DefaultLane && other.isInUse(now) {
				inUse++
			}
		}
		if inUse >= MaxLanes && as.Lane != mailbox.DefaultLane {
			return fault.New(fault.TooManyLanes, "the group already has consumers in %d lanes", MaxLanes)
		}
		return nil
	}
	others, theirs := l.filtering, as.Stored
	if c != nil && c.counted.lane == l && c.counted.filtering {
		others--
	}
	if l.filter != nil {
		theirs = *l.filter
	}
	advice := "stop them first"
	switch until := max(l.guardedUntil, l.lingersUntil); {
	case !as.Filters || as.Filter == theirs, others == 0 && (theirs == "" || until <= now):
		return nil
	case others == 0:
		advice = fmt.Sprintf("wait %v, in case a caller that gave no name comes back", time.Duration(until-now).Truncate(time.Second)+time.Second)
	}
	return fault.New(fault.FilterConflict, "the consumers of lane %q use %s, and this one has %s; use another lane, or %s",
		l.name, cmp.Or(theirs, "no filter"), cmp.Or(as.Filter, "none"), advice)
}

func (p *Pool) declare(c *Consumer, as *Declaration) {
	if c.hasCalled = true; c.lane != as.Lane {
		if c.lane, c.filters = as.Lane, false; len(c.polls) > 0 {
			p.sealAll(c)
			p.advance()
		}
	}
	if l := p.lane(as.Lane); as.Filters {
		if c.filters = true; l.filter == nil || *l.filter != as.Filter {
			l.filter = new(as.Filter)
		}
	}
	p.recount(c)
}

// RestoreLane tells a consumer that has not called since the start which lane it
// subscribed in.
func (c *Consumer) RestoreLane(lane string) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.restoreLane(lane)
}

func (c *Consumer) restoreLane(lane string) {
	if !c.hasCalled && lane != "" && c.lastSeen != 0 {
		c.lane, c.filters = lane, true
		c.pool.recount(c)
		c.pool.branch.note(c)
	}
}

// Undeclare takes back the filter that the consumer declared, which could not be stored.
func (c *Consumer) Undeclare() {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.filters = false
	p.sealAll(c)
	p.recount(c)
	p.advance()
}

// IsInUse reports whether a lane has a consumer, or is waiting for a caller to come back.
func (p *Pool) IsInUse(name string, now mailbox.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.findLane(name)
	return l != nil && l.isInUse(now)
}

// Lane returns the lane that the consumer declared last.
func (c *Consumer) Lane() string {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.laneOrDefault()
}

func (c *Consumer) laneOrDefault() string { return cmp.Or(c.lane, mailbox.DefaultLane) }

// A headcount is how a consumer is counted in its lane.
type headcount struct {
	lane             *lane
	dealt, filtering bool
}

func (p *Pool) recount(c *Consumer) {
	var now headcount
	if c.lane != "" && c.lastSeen != 0 {
		// What a caller with no name still holds does not stand in the way of a new filter.
		now = headcount{p.lane(c.lane), c.filters && p.isWildcard(c), c.filters && (c.wildcard || len(c.seats) > 0 || !IsUnnamed(c.Name))}
	}
	p.countAs(c, now)
}

func (p *Pool) uncount(c *Consumer) { p.countAs(c, headcount{}) }

func (p *Pool) countAs(c *Consumer, now headcount) {
	if p.branch != nil { // who is present is for the home to say
		return
	}
	for l := range c.accounts {
		l.reconsider(c)
	}
	before := c.counted
	if l := before.lane; l != nil && IsUnnamed(c.Name) && (before.dealt || l.lingersUntil != 0) {
		if l.lingersUntil == 0 {
			p.presence.Add(1) // it now has an end
		}
		l.lingersUntil = max(l.lingersUntil, c.lastSeen.Add(Patience))
	}
	if l := before.lane; l != nil && IsUnnamed(c.Name) && c.filters && l.filter != nil && *l.filter != "" {
		l.guardedUntil = max(l.guardedUntil, c.lastSeen.Add(Patience))
	}
	c.counted = now
	p.weigh(now, +1)
	p.weigh(before, -1)
}

func (p *Pool) weigh(h headcount, sign int) {
	l := h.lane
	if l == nil {
		return
	}
	was := l.isPresent()
	if l.members += sign; h.dealt {
		l.dealt += sign
	}
	if h.filtering {
		l.filtering += sign
	}
	if l.isPresent() != was {
		p.presence.Add(1)
	}
}

// Presence returns a number that changes whenever the result of [Pool.Present] may,
// other than by time.
func (p *Pool) Presence() uint64 { return p.presence.Load() }

// Present returns the lanes that have a consumer to deal to, and when time alone
// can change that.
func (p *Pool) Present(now mailbox.Time) (present map[string]bool, until mailbox.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	until = mailbox.Never
	for _, l := range p.lanes {
		if l.lingersUntil != 0 && l.lingersUntil <= now {
			l.lingersUntil = 0
		}
		if l.isPresent() {
			if present == nil {
				present = map[string]bool{}
			}
			if present[l.name] = true; l.lingersUntil != 0 {
				until = min(until, l.lingersUntil)
			}
		}
	}
	return present, until
}

func (p *Pool) forgetIdleLanes(now mailbox.Time) {
	p.lanes = slices.DeleteFunc(p.lanes, func(l *lane) bool {
		return !l.isInUse(now) && len(l.open)+len(l.offers[mailbox.ControlWork])+len(l.offers[mailbox.OrdinaryWork]) == 0
	})
}
