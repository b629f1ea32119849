package credit

import (
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// Patience is how long a consumer stays present without a call.
	Patience = 35 * time.Second
	// maxConsumers bounds a group's members.
	maxConsumers = 200_000
)

// Enter begins a consumer's call, and adds the consumer if it is new. The call
// ends with [Consumer.Exit].
func (p *Pool) Enter(name string, as Declaration, now mailbox.Time) (*Consumer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.consumers) >= maxConsumers && p.consumers[name] == nil {
		return nil, fault.New(fault.Overloaded, "the group already has %d consumers", maxConsumers)
	}
	if err := p.admit(p.consumers[name], &as, now); err != nil {
		return nil, err
	}
	c := p.use(name, now)
	c.lastSeen = now
	c.calls++
	p.declare(c, &as)
	return c, nil
}

// Exit ends a call. A push consumer is seen only when its calls begin, since a
// frozen one leaves them open.
func (c *Consumer) Exit(now mailbox.Time) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if !c.push && c.lastSeen != 0 {
		c.lastSeen = now
	}
	c.calls--
	c.letGo()
}

// Attach returns a consumer for a shard to hold on to until [Consumer.Detach].
// One that is new, as after a restart, counts as seen now.
func (p *Pool) Attach(name string, now mailbox.Time) *Consumer {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.use(name, now)
	p.branch.note(c)
	return c
}

// Find is Attach for a consumer that is present. It returns nil for any other.
func (p *Pool) Find(name string) *Consumer {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.consumers[name]
	if c == nil || c.lastSeen == 0 {
		return nil
	}
	c.users++
	return c
}

// Detach undoes Attach or Find.
func (c *Consumer) Detach() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.letGo()
}

func (p *Pool) use(name string, now mailbox.Time) *Consumer {
	c := p.consumers[name]
	if c == nil {
		c = &Consumer{Name: name, pool: p, gate: make(chan struct{}, 1)}
		p.consumers[name] = c
	}
	if c.lastSeen == 0 {
		c.lastSeen = now
	}
	c.users++
	return c
}

func (c *Consumer) letGo() {
	if c.users--; c.users == 0 && (c.lastSeen == 0 || IsUnnamed(c.Name) || c.pool.branch != nil) {
		c.pool.uncount(c)
		c.pool.branch.noteGone(c)
		delete(c.pool.consumers, c.Name)
	}
}

// Touch notes a sign of life from a consumer that is present.
func (p *Pool) Touch(name string, now mailbox.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.consumers[name]; c != nil {
		c.touch(now)
	}
}

func (c *Consumer) touch(now mailbox.Time) {
	if c.lastSeen != 0 {
		c.lastSeen = max(c.lastSeen, now)
		if change := c.pool.branch.note(c); change != nil {
			change.touched = true
		}
	}
}

// Silent returns the consumers that have been quiet for too long or are known to be
// gone, and whether the pool has any at all. The caller detaches each.
func (p *Pool) Silent(now mailbox.Time, isGone func(name string) bool) (silent []*Consumer, inhabited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.consumers {
		if c.isSilent(now) || isGone(c.Name) {
			c.users++
			silent = append(silent, c)
		}
	}
	return silent, len(p.consumers) > 0
}

// isSilent keeps a polling consumer for as long as it has a call or a lease.
// An unnamed one has nothing to come back to, so it gets no patience.
func (c *Consumer) isSilent(now mailbox.Time) bool {
	switch {
	case !c.push && c.calls > 0:
		return false
	case IsUnnamed(c.Name):
		return c.leases == 0 || len(c.seats) > 0
	default:
		return now >= c.lastSeen.Add(Patience) && (c.push || c.leases == 0)
	}
}

// Depart ends the consumer's presence and its polls; with a time, only if it is
// still silent then. The caller holds its lock, and tells the shards next.
func (c *Consumer) Depart(ifSilentAt mailbox.Time) bool {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if ifSilentAt != 0 && !c.isSilent(ifSilentAt) {
		return false
	}
	p.sealAll(c)
	p.uncount(c)
	c.lastSeen, c.wildcard, c.evicted, c.hasNews, c.lane, c.filters = 0, false, nil, false, "", false
	p.recount(c)
	p.advance()
	return true
}

// Status describes a consumer that is present.
type Status struct {
	Name          string
	Lane          string
	Push          bool
	Wildcard      bool
	Subscriptions int
	InFlight      int
	LastSeen      time.Time
}

// Roll yields the name and lane of each named consumer, in no order. The pool is locked meanwhile.
func (p *Pool) Roll(yield func(name, lane string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, c := range p.consumers {
		if c.lastSeen != 0 && !IsUnnamed(name) && !yield(name, c.laneOrDefault()) {
			return
		}
	}
}

// Statuses describes those of some consumers that are present.
func (p *Pool) Statuses(names []string) []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []Status
	for _, name := range names {
		c := p.consumers[name]
		if c == nil || c.lastSeen == 0 {
			continue
		}
		status := Status{Name: c.Name, Lane: c.laneOrDefault(), Push: c.push, Wildcard: p.isWildcard(c), InFlight: c.leases, LastSeen: c.lastSeen.Std()}
		for _, seat := range c.seats {
			status.Subscriptions += seat.Listed - seat.Evicted
		}
		if c.wildcard && status.Subscriptions > 0 {
			status.Subscriptions-- // the wildcard is stored as a name
		}
		all = append(all, status)
	}
	return all
}
