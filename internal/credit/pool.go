// Package credit matches a group's consumers with the shards that have work for
// them.
//
// A consumer's room for messages is an open [Poll]. A shard with work makes an
// [Offer] and claims from a poll before it leases, so a send and the lease that
// it triggers share one sync. When there is less room than work, the offer that
// has waited longest goes first, whichever shard it is on.
//
// Nothing here is stored: shards report who they know when they open.
//
// In a cluster a group's consumers are in one pool, at its home, and each node has
// another for its shards. A [Lender] and a [Borrower] join the two.
package credit

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// A Pool is one group's consumers and the offers made to them. One lock guards
// it and everything in it.
type Pool struct {
	mu        sync.Mutex
	consumers map[string]*Consumer
	// everyone says that each consumer is subscribed to every mailbox.
	everyone    bool
	maxInFlight int
	closed      error

	lanes []*lane
	// presence rises whenever a lane gets its first consumer or loses its last.
	presence atomic.Uint64
	// sorting holds the offers of work whose lane is not known yet.
	sorting board
	// served lists the polls that some offer could fill.
	served []*Poll

	// branch is set if the pool serves one node's shards, for a home elsewhere.
	branch *branch
	// parted lists, at a home, the consumers with leases on shards that are moving.
	parted []*Consumer
}

// NewPool returns a pool with no consumers.
func NewPool() *Pool { return &Pool{consumers: map[string]*Consumer{}} }

// Configure sets whether every consumer is a wildcard one, and how many
// ordinary messages a push consumer may hold.
func (p *Pool) Configure(everyone bool, maxInFlight int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.everyone, p.maxInFlight = everyone, maxInFlight
	for _, c := range p.consumers {
		p.recount(c)
		p.review(c)
	}
	p.advance()
}

// Close ends every poll, and refuses later ones with cause.
func (p *Pool) Close(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = cause
	for _, c := range p.consumers {
		p.sealAll(c)
	}
}

// Claim takes room for one message of size bytes, from prefer if that consumer
// has any. If it succeeds, the shard must go on to claim, post or retract
// again; if not, o is woken when it is its turn.
func (p *Pool) Claim(o *Offer, since mailbox.Time, prefer string, size int) (Claim, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.post(o, since); o.prefer != prefer {
		o.prefer = prefer
		p.branch.noteOffer(o)
	}
	q := p.nextPoll(o)
	if q == nil {
		p.advance()
		return Claim{}, false
	}
	return p.take(q, o.class, size), true
}

// nextPoll returns the poll that o may fill now, or nil if it has to wait to be woken.
func (p *Pool) nextPoll(o *Offer) *Poll {
	q := p.pollFor(o)
	if q == nil || !p.isTurnOf(o, q) {
		if o.turn, o.woken = 0, false; q != nil {
			p.serve(q)
		}
		return nil
	}
	if c := p.consumers[o.prefer]; c != nil && c != q.Consumer && (o.consumer != nil || p.isWildcard(c) && c.lane == o.lane) {
		if preferred := p.firstFit(c.polls, o.class); preferred != nil && p.room(preferred) > 0 {
			p.serve(q)
			q = preferred
		}
	}
	o.woken = true // it comes back by itself
	return q
}

// ClaimMore takes room for another ordinary message from the same poll.
func (p *Pool) ClaimMore(earlier Claim, size int) (Claim, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.fits(earlier.Poll, mailbox.OrdinaryWork) {
		return Claim{}, false
	}
	return p.take(earlier.Poll, mailbox.OrdinaryWork, size), true
}

func (p *Pool) isTurnOf(o *Offer, q *Poll) bool {
	best := p.best(q)
	if best == nil || best.class != o.class || o.since-best.since > PriorityStep/2 || q.isBeyond(o) {
		return false
	}
	if o.turn > 0 {
		o.turn--
		return true
	}
	// A stream with room for every offer need not keep any waiting.
	share := p.room(q) / len(*p.boardOf(o))
	if best.since < o.since && (!q.Streams || share < 2) {
		return false
	}
	o.turn = max(share-1, 0)
	return true
}

// pollFor returns the poll that o would fill first, or nil.
func (p *Pool) pollFor(o *Offer) *Poll {
	if o.consumer != nil {
		return p.firstFit(o.consumer.polls, o.class)
	}
	if o.lane != "" {
		return p.firstFit(p.lane(o.lane).open, o.class)
	}
	for _, l := range p.lanes {
		if q := p.firstFit(l.open, o.class); q != nil {
			if sorted := l.offers.oldest(o.class, nil); sorted == nil || o.since < sorted.since {
				return q
			}
		}
	}
	return nil
}

// firstFit prefers a poll with room even for a control message, which needs
// none, because what follows it will.
func (p *Pool) firstFit(polls []*Poll, class mailbox.Class) *Poll {
	var fallback *Poll
	for _, q := range polls {
		switch {
		case !p.fits(q, class):
		case p.fits(q, mailbox.OrdinaryWork):
			return q
		case fallback == nil:
			fallback = q
		}
	}
	return fallback
}

func (p *Pool) fits(q *Poll, class mailbox.Class) bool {
	if class == mailbox.ControlWork {
		return !q.sealed && (q.Streams || q.isEmpty()) // it travels alone
	}
	return p.room(q) > 0
}

// best returns the offer that q should be filled from next, or nil.
func (p *Pool) best(q *Poll) *Offer {
	for class := range mailbox.Classes {
		if !p.fits(q, class) {
			continue
		}
		best := q.Consumer.offers.oldest(class, nil)
		if q.listed != nil {
			best = q.listed.offers.oldest(class, best)
			// A poll that has something does not wait for what may be another lane's.
			if best != nil || q.claimed == 0 || q.Streams {
				best = p.sorting.oldest(class, best)
			}
		}
		if best != nil {
			return best
		}
	}
	return nil
}

// serve has advance look after q until no offer could add to it.
func (p *Pool) serve(q *Poll) {
	if !q.served {
		q.served = true
		p.served = append(p.served, q)
	}
}

// advance follows every change. It wakes the offers whose turn it is, and ends
// the polls that have all they are going to get for now.
func (p *Pool) advance() {
	for _, l := range p.lanes {
		for class := range mailbox.Classes {
			if len(l.offers[class])+len(p.sorting[class]) == 0 {
				continue
			}
			if q := p.firstFit(l.open, class); q != nil {
				p.serve(q)
			}
		}
	}
	p.served = slices.DeleteFunc(p.served, func(q *Poll) bool {
		o := p.best(q)
		if o == nil || q.isBeyond(o) {
			q.served = false
			if !q.Streams && len(q.loans) == 0 && (q.claimed > 0 || !q.Waits) {
				p.seal(q)
			}
			return true
		}
		if !o.woken {
			o.woken = true
			o.wake()
		}
		return false
	})
}

// review takes note that c may now be able to take something new.
func (p *Pool) review(c *Consumer) {
	for _, q := range c.polls {
		p.list(q, p.isWildcard(c))
		p.serve(q)
	}
}

func (p *Pool) isWildcard(c *Consumer) bool { return p.everyone || c.wildcard }

// list puts q among the open wildcard polls of its lane, or takes it out.
func (p *Pool) list(q *Poll, listed bool) {
	switch {
	case listed && q.listed == nil:
		q.listed = p.lane(q.Lane)
		q.listed.open = append(q.listed.open, q)
	case !listed && q.listed != nil:
		q.listed.open, q.listed = without(q.listed.open, q), nil
	}
}

func without(polls []*Poll, q *Poll) []*Poll {
	i := slices.Index(polls, q)
	return slices.Delete(polls, i, i+1)
}
