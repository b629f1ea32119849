package credit

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// maxPollBytes is how much a poll takes before it counts as full.
	maxPollBytes = 12 << 20
	// maxPolls is how many receive calls one consumer may have open.
	maxPolls = 256
)

// A Request is what a receive call asks for.
type Request struct {
	Max   int           // ordinary messages
	Lease time.Duration // 0 means the group's
	// ID is the same when the call is repeated, or zero.
	ID uint64
	// Waits keeps the poll open while there is nothing for it.
	Waits bool
	// Push says that the broker renews the consumer's leases and limits them.
	Push bool
	// Streams keeps the poll open for good. Max then limits what the consumer
	// holds, and deliveries are collected with [Poll.Take].
	Streams bool
}

// A Poll is an open receive call. Once sealed it takes no more claims, and it is
// done when the leases of those it has are durable.
type Poll struct {
	Request
	Consumer *Consumer
	Lane     string // the consumer's

	// bytes is the size of the claims that have not been collected.
	bytes            int
	claimed, arrived int
	sealed, control  bool
	listed           *lane // that has it among its open polls, if any
	served           bool  // whether it is in the pool's list of that name
	handouts, taken  []mailbox.Handout
	err              error
	done, ready      chan struct{}

	// At a home, loans has those that may still take from it. In a branch, the poll is
	// itself the loan debt.
	loans []*lending
	debt  *debt
}

// IsForStream reports whether its messages go to a stream, here or at its home.
func (q *Poll) IsForStream() bool { return q.Streams || q.debt != nil && q.debt.Request.Streams }

func (q *Poll) isEmpty() bool {
	return q.claimed == 0 && len(q.loans) == 0 && (q.debt == nil || q.debt.Control)
}

// isBeyond reports whether q is a loan, and another node has work that outranks o's.
func (q *Poll) isBeyond(o *Offer) bool {
	return q.debt != nil && o.class == mailbox.OrdinaryWork && o.since > q.debt.Until
}

// A Claim is room for one message in a poll. The shard owes it one call of
// [Claim.Fill].
type Claim struct {
	Poll *Poll
	slot int
}

// Open starts a poll.
func (c *Consumer) Open(req Request) (*Poll, error) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed != nil {
		return nil, p.closed
	}
	if len(c.polls) >= maxPolls {
		return nil, fault.New(fault.Overloaded, "consumer %q already has %d receive calls open", c.Name, maxPolls)
	}
	q := &Poll{Request: req, Consumer: c, Lane: c.laneOrDefault(), done: make(chan struct{})}
	if q.Streams {
		q.ready, c.maxRevoked = make(chan struct{}, 1), q.Max+maxNotices
	} else if c.hasNews {
		q.Waits = false
	}
	c.push, c.polls = req.Push, append(c.polls, q)
	if c.lastSeen == 0 { // it has left during this call, and no shard counts on its lane
		p.seal(q)
		return q, nil
	}
	p.list(q, p.isWildcard(c))
	p.serve(q)
	p.advance()
	return q, nil
}

// Done is closed when the poll has its result.
func (q *Poll) Done() <-chan struct{} { return q.done }

// Seal stops the poll from taking more.
func (q *Poll) Seal() {
	p := q.Consumer.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seal(q)
	p.advance()
}

// Result returns what a poll that is done was given. It fails only if nothing
// arrived, since whatever did is leased and must reach the consumer.
func (q *Poll) Result() ([]mailbox.Handout, error) {
	handouts := slices.DeleteFunc(q.handouts, func(h mailbox.Handout) bool { return h.Serial == 0 })
	if len(handouts) > 0 {
		return handouts, nil
	}
	return nil, q.err
}

// HasFailed reports whether a poll that is done may have leases that did not arrive.
func (q *Poll) HasFailed() bool { return q.err != nil }

// Fill hands over a message whose lease is durable, or reports why it is not.
func (c Claim) Fill(handout *mailbox.Handout, err error) {
	p := c.Poll.Consumer.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.fill(handout, err)
}

func (c Claim) fill(handout *mailbox.Handout, err error) {
	q := c.Poll
	switch {
	case q.debt != nil:
		q.debt.repay(c.slot, handout, err)
	case err != nil:
		q.err = err
	case q.Streams:
		q.handouts = append(q.handouts, *handout)
	default:
		q.handouts[c.slot] = *handout
	}
	q.arrived++
	q.signal()
	q.finish()
}

// room returns how many more ordinary messages q may be given.
func (p *Pool) room(q *Poll) int {
	held := q.Consumer.ordinary + q.Consumer.lent + q.Consumer.parted
	switch {
	case q.sealed || q.bytes >= maxPollBytes || q.isFullyLent():
		return 0
	case q.Streams:
		return q.Max - held
	case q.Push && q.debt == nil:
		return min(q.Max-q.claimed, p.maxInFlight-held)
	default:
		return q.Max - q.claimed
	}
}

func (p *Pool) take(q *Poll, class mailbox.Class, size int) Claim {
	claim := Claim{Poll: q, slot: q.claimed}
	q.claimed++
	q.bytes += size
	q.Consumer.hold(class == mailbox.ControlWork, q.ID, 1)
	if q.Streams {
		p.rotate(q)
		return claim
	}
	if q.debt == nil {
		q.handouts = append(q.handouts, mailbox.Handout{})
	} else if q.IsForStream() {
		p.rotate(q)
	}
	p.proceed(q, class == mailbox.ControlWork)
	return claim
}

// proceed is for a poll that is not a stream, and has just been given something.
func (p *Pool) proceed(q *Poll, control bool) {
	if q.control = control; control || p.room(q) <= 0 {
		p.seal(q)
	} else {
		p.serve(q)
	}
}

func (p *Pool) seal(q *Poll) {
	if !q.sealed {
		q.sealed = true
		p.list(q, false)
		q.Consumer.polls = without(q.Consumer.polls, q)
		for _, l := range q.loans {
			l.recall()
		}
		if q.debt != nil {
			q.debt.close()
		}
		q.signal()
		q.finish()
	}
}

func (p *Pool) sealAll(c *Consumer) {
	for len(c.polls) > 0 {
		p.seal(c.polls[0])
	}
}

func (q *Poll) finish() {
	if q.isOver() {
		close(q.done)
	}
}

func (q *Poll) isOver() bool { return q.sealed && q.arrived == q.claimed && len(q.loans) == 0 }
