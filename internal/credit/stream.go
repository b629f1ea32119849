package credit

import (
	"errors"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// ErrSealed is what a streaming poll gives once it has nothing more.
var ErrSealed = errors.New("the poll has ended")

// Ready is signalled when a streaming poll may have something to take.
func (q *Poll) Ready() <-chan struct{} { return q.ready }

func (q *Poll) signal() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// NoteRevocation keeps the news of a lost lease for the consumer's present or next
// stream, unless it is too far behind.
func (c *Consumer) NoteRevocation(r mailbox.Revocation) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.pool.branch.noteRevocation(c, r)
	c.noteRevocation(r)
}

func (c *Consumer) noteRevocation(r mailbox.Revocation) {
	if len(c.revoked) < c.maxRevoked {
		c.revoked = append(c.revoked, r)
		for _, q := range c.polls {
			q.signal()
		}
	}
}

// Take returns what a streaming poll has been given, and what its consumer has
// lost, since the last call. No revocation comes in an earlier call than its
// handout. The error says that no more will come. The handouts are good until the
// next call.
func (q *Poll) Take() ([]mailbox.Handout, []mailbox.Revocation, error) {
	p := q.Consumer.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	handouts, wasFull := q.handouts, q.bytes >= maxPollBytes
	revoked := q.Consumer.revoked
	clear(q.taken)
	q.handouts, q.taken, q.Consumer.revoked = q.taken[:0], handouts, nil
	for i := range handouts {
		q.bytes -= len(handouts[i].Message.Content)
	}
	if q.err == nil && q.isOver() {
		return handouts, revoked, ErrSealed
	}
	if wasFull {
		p.serve(q)
		p.advance()
	}
	return handouts, revoked, q.err
}

// Pause takes away a streaming poll's room for ordinary messages.
func (q *Poll) Pause() {
	p := q.Consumer.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	q.Max = 0
	p.advance()
}

// rotate sends a stream to the back of the wildcard polls, as a receive that
// returned and came again would go, so that consumers share the work.
func (p *Pool) rotate(q *Poll) {
	if l := q.listed; l != nil && len(l.open) > 1 {
		l.open = append(without(l.open, q), q)
	}
}

// Break is Exit for a stream. The consumer is silent from the given time on,
// unless it calls again.
func (c *Consumer) Break(silentAt mailbox.Time) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.lastSeen = min(c.lastSeen, silentAt.Add(-Patience))
	c.calls--
	c.letGo()
}
