package credit

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// An Offer is a shard's standing word that it has work of one class: for one
// consumer, for any wildcard one of a lane, or with neither, work that it has yet
// to sort into lanes. Nothing is claimed for that last kind. It only keeps polls
// from giving up, and is woken when they run short.
type Offer struct {
	class    mailbox.Class
	consumer *Consumer
	lane     string
	wake     func()

	posted bool
	since  mailbox.Time
	woken  bool
	// turn is how many more claims it may make ahead of older offers. It spares
	// a large poll a hand-over between shards for each message.
	turn int
	// prefer is the consumer that its last claim would rather have had.
	prefer string
}

// NewOffer returns an offer that is not posted yet. wake asks the shard to claim,
// post or retract; it is called with the pool locked.
func NewOffer(class mailbox.Class, consumer *Consumer, lane string, wake func()) *Offer {
	return &Offer{class: class, consumer: consumer, lane: lane, wake: wake}
}

// PriorityStep is how much longer work counts as having waited for each level of
// its priority.
const PriorityStep = mailbox.Time(365 * 24 * time.Hour)

// A board holds the posted offers of each class, a few per shard at most.
type board [mailbox.Classes][]*Offer

func (b *board) oldest(class mailbox.Class, than *Offer) *Offer {
	for _, o := range b[class] {
		if than == nil || o.since < than.since {
			than = o
		}
	}
	return than
}

func (p *Pool) boardOf(o *Offer) *[]*Offer {
	switch {
	case o.consumer != nil:
		return &o.consumer.offers[o.class]
	case o.lane != "":
		return &p.lane(o.lane).offers[o.class]
	default:
		return &p.sorting[o.class]
	}
}

func (p *Pool) post(o *Offer, since mailbox.Time) {
	if !o.posted {
		offers := p.boardOf(o)
		*offers = append(*offers, o)
	}
	if !o.posted || o.since != since {
		p.branch.noteOffer(o)
	}
	o.posted, o.since, o.woken = true, since, false
}

// Post says that o has work, waiting since then, that is not ready to lease. It
// reports whether a poll could take it, and so whether to load it. Such a poll
// waits for the shard to claim or retract.
func (p *Pool) Post(o *Offer, since mailbox.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.post(o, since)
	q := p.pollFor(o)
	if q != nil {
		p.serve(q)
		o.woken = true // the shard is already at it
	}
	p.advance()
	return q != nil
}

// Retract says that o has no work.
func (p *Pool) Retract(o *Offer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if o.posted {
		p.retract(o)
		p.advance()
	}
}

func (p *Pool) retract(o *Offer) {
	offers := p.boardOf(o)
	*offers = slices.DeleteFunc(*offers, func(other *Offer) bool { return other == o })
	o.posted, o.woken, o.turn, o.prefer = false, false, 0, ""
	p.branch.noteOffer(o)
}
