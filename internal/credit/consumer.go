package credit

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// unnamedPrefix starts the name made up for a caller that gave none. A real
// name has no control characters.
const unnamedPrefix = "\x00"

// Unnamed returns the name for a caller that gave none.
func Unnamed(unique string) string { return unnamedPrefix + unique }

// IsUnnamed reports whether name came from [Unnamed].
func IsUnnamed(name string) bool { return strings.HasPrefix(name, unnamedPrefix) }

// A Consumer is one member of a group.
type Consumer struct {
	Name string
	pool *Pool
	// gate lets one change of subscription happen at a time.
	gate chan struct{}

	push, wildcard bool
	lastSeen       mailbox.Time
	// lane is "" until it is known. filters says that it has declared its lane's filter.
	lane               string
	filters, hasCalled bool
	counted            headcount
	// users counts the calls and shards that hold on to this value.
	users, calls int
	seats        map[int]Seat

	leases, ordinary int
	polled           map[uint64]int // leases by the ID of the poll that took them
	polls            []*Poll
	offers           board
	repeats          map[uint64]*repeat
	evicted          map[string]bool // mailboxes lost since it was last told
	hasNews          bool            // whether it has yet to hear of one of them

	// revoked has the leases taken from it since it was last told, up to
	// maxRevoked, which is zero unless it has had a stream.
	revoked    []mailbox.Revocation
	maxRevoked int

	// At a home, accounts has what each branch says of it, which the fields above sum
	// up. Its room for ordinary messages is less by what is lent, and by the leases
	// that it has on shards which are between nodes.
	accounts     map[*Lender]*account
	lent, parted int
}

// A Seat sums up a consumer's subscriptions on one shard.
type Seat struct {
	// Digest is the sum of the [Digest] of each name that it lists there.
	Digest uint64
	// Listed counts those names, and Evicted the ones among them that it lost.
	Listed, Evicted int
	// Wildcard says that one of the names stands for every mailbox.
	Wildcard bool
}

// SetSeat records the consumer's subscriptions on a shard.
func (c *Consumer) SetSeat(shard int, seat Seat) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if change := c.pool.branch.note(c); change != nil {
		change.seats = true
	}
	if seat.Listed == 0 {
		delete(c.seats, shard)
		return
	}
	if c.seats == nil {
		c.seats = map[int]Seat{}
	}
	c.seats[shard] = seat
}

// Seats returns the consumer's subscriptions, by shard.
func (c *Consumer) Seats() map[int]Seat {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return maps.Clone(c.seats)
}

// SetWildcard records whether the consumer has subscribed to every mailbox.
func (c *Consumer) SetWildcard(wildcard bool) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.branch == nil { // a branch hears it from its home, which has it from the seats
		c.setWildcard(wildcard)
		p.advance()
	}
}

func (c *Consumer) setWildcard(wildcard bool) {
	c.wildcard = wildcard
	c.pool.recount(c)
	c.pool.review(c)
}

// HasWildcard reports what was last given to SetWildcard.
func (c *Consumer) HasWildcard() bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.wildcard
}

// IsWildcard reports whether the consumer takes every mailbox, by its own
// choice or its group's.
func (c *Consumer) IsWildcard() bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.pool.isWildcard(c)
}

// Hold accounts for a lease that no poll claimed: one that was recovered or
// regained.
func (c *Consumer) Hold(control bool, lease *mailbox.Lease) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.push = c.push || lease.Renewed
	c.hold(control, lease.Poll, 1)
	if c.lane == "" { // it may have changed lane since, which its subscription knows
		c.restoreLane(lease.Lane)
	}
}

// Release gives back the room that a lease took.
func (c *Consumer) Release(control bool, lease *mailbox.Lease) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.release(control, lease)
}

// Part is Release for a lease that goes on, but whose shard is closing here.
func (c *Consumer) Part(control bool, lease *mailbox.Lease, now mailbox.Time) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if !lease.Renewed { // it may have been present only by its lease
		c.touch(now)
	} else if change := c.pool.branch.note(c); change != nil && !control {
		change.parted++
	}
	c.release(control, lease)
}

func (c *Consumer) release(control bool, lease *mailbox.Lease) {
	p := c.pool
	c.hold(control, lease.Poll, -1)
	// Only the first slot to come free can make a difference.
	if !control && slices.ContainsFunc(c.polls, func(q *Poll) bool { return q.Push && p.room(q) == 1 && !q.served }) {
		p.review(c)
		p.advance()
	}
}

func (c *Consumer) hold(control bool, poll uint64, n int) {
	c.leases += n
	if !control {
		c.ordinary += n
	}
	change := c.pool.branch.note(c)
	if poll != 0 && change != nil {
		change.polls[poll] = true
	}
	c.countPolled(poll, n)
}

func (c *Consumer) countPolled(poll uint64, n int) {
	if poll == 0 {
		return
	}
	if c.polled == nil {
		c.polled = map[uint64]int{}
	}
	if c.polled[poll] += n; c.polled[poll] == 0 {
		delete(c.polled, poll)
	}
}

// Lock waits until no other change of the consumer's subscription is under way.
func (c *Consumer) Lock(ctx context.Context) error {
	select {
	case c.gate <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock undoes Lock.
func (c *Consumer) Unlock() { <-c.gate }

// maxNotices bounds the evictions kept for a consumer that never asks.
const maxNotices = 1000

// NoteEviction ends the consumer's polls, so that it hears of a lost mailbox.
func (c *Consumer) NoteEviction(name string) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.noteEviction(name)
	c.hasNews = true
	for _, q := range slices.Clone(c.polls) {
		if q.signal(); !q.Streams {
			p.seal(q)
		}
	}
	p.advance()
}

// RemindOfEviction is NoteEviction for an old loss, which ends no poll.
func (c *Consumer) RemindOfEviction(name string) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.noteEviction(name)
	for _, q := range c.polls {
		q.signal()
	}
}

func (c *Consumer) noteEviction(name string) {
	if c.evicted == nil {
		c.evicted = map[string]bool{}
	}
	if len(c.evicted) < maxNotices {
		c.evicted[name] = true
	}
}

// TakeEvictions returns the mailboxes that it lost since the last call.
func (c *Consumer) TakeEvictions() []string {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if len(c.evicted) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(c.evicted))
	c.evicted, c.hasNews = nil, false
	return names
}

// A repeat is the receive call that is using a poll ID.
type repeat struct {
	cancel context.CancelFunc
	ended  chan struct{}
}

// Own makes the caller the only receive call with this poll ID, by cancelling
// an earlier one and waiting for it to end. It reports whether leases that were
// taken under the ID are still held. The caller calls disown when it is done.
func (c *Consumer) Own(ctx context.Context, id uint64, cancel context.CancelFunc) (held bool, disown func(), err error) {
	p := c.pool
	p.mu.Lock()
	for c.repeats[id] != nil {
		earlier := c.repeats[id]
		p.mu.Unlock()
		earlier.cancel()
		select {
		case <-earlier.ended:
		case <-ctx.Done():
			return false, nil, ctx.Err()
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	if c.repeats == nil {
		c.repeats = map[uint64]*repeat{}
	}
	own := &repeat{cancel: cancel, ended: make(chan struct{})}
	c.repeats[id] = own
	return c.polled[id] > 0, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(c.repeats, id)
		close(own.ended)
	}, nil
}

// Digest is one name's part of a [Seat]'s digest.
func Digest(name, lane string) uint64 {
	return xxhash.Sum64String(name) * (xxhash.Sum64String(lane) | 1)
}
