package client

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// maxIdleWorkers is how many goroutines a consumer keeps for handlers to come.
const maxIdleWorkers = 64

// A dispatcher is the part of a [Consumer] that decides which delivery is handled
// when. All of it is under the consumer's lock.
type dispatcher struct {
	boxes map[string]*box
	spare []*box

	// ready has, from head on, the deliveries whose turn it is.
	ready []*Delivery
	head  int
	// running counts the handlers that have not returned, and quiet, if anyone
	// waits for it, is closed when there are none.
	running int
	quiet   chan struct{}

	work sync.Cond
	idle int
	// called says that a worker is on its way to the ready deliveries.
	called bool
}

// A box is what a consumer holds of one strand: the deliveries that the broker keeps
// in order. That is a mailbox, or on an unordered topic, a single message.
type box struct {
	name string
	// held has, in order of arrival, the deliveries that are unsettled or whose
	// handlers are running.
	held []*Delivery
	// boundary is the highest of the strand's supersedes, and stop the offset of the latest.
	boundary, stop uint64
	// returning has the deliveries whose nack or suspend is not confirmed, and that
	// have not come again. The broker takes the later ones back with them, even
	// those that are still on their way here.
	returning []*Delivery
}

// supersedes reports whether d is cancelled. A supersede replaces all earlier control
// messages, wherever its boundary is.
func (b *box) supersedes(d *Delivery) bool {
	if d.control != "" {
		return d.offset < b.stop
	}
	return d.offset < b.boundary
}

var handBack = verdict{action: cubbypb.Settle_SUSPEND}

// admit takes in a delivery from the broker.
func (c *Consumer) admit(strand string, d *Delivery) {
	b := c.boxes[strand]
	if b == nil {
		if last := len(c.spare) - 1; last >= 0 {
			b, c.spare = c.spare[last], c.spare[:last]
		} else {
			b = &box{}
		}
		b.name, c.boxes[strand] = strand, b
	}
	switch n := len(b.held); {
	case b.supersedes(d):
	case d.control != "":
		c.revokeStale(b, func(older *Delivery) bool { return older.offset == d.offset })
	case n > 0 && (b.held[n-1].control != "" || b.held[n-1].offset >= d.offset):
		// Ordinary messages come in order, so the broker has taken back any from this offset on.
		c.revokeStale(b, func(older *Delivery) bool { return older.control == "" && older.offset >= d.offset })
	}
	if d.control == ControlSupersede {
		c.supersede(b, d)
	}
	b.returning = slices.DeleteFunc(b.returning, func(r *Delivery) bool { return b.supersedes(r) || d.control == "" && r.offset >= d.offset })
	d.box, b.held = b, append(b.held, d)
	if b.supersedes(d) || d.control == "" && len(b.returning) > 0 {
		c.pass(d, handBack)
	}
	c.advance(b)
}

func (c *Consumer) revokeStale(b *box, isStale func(*Delivery) bool) {
	for _, d := range b.held {
		if isStale(d) {
			c.revoke(d, ErrStale)
		}
	}
}

func (c *Consumer) supersede(b *box, control *Delivery) {
	b.boundary, b.stop = max(b.boundary, control.Boundary), max(b.stop, control.offset)
	cause := &SupersededError{Control: control.Message}
	for _, d := range b.held {
		switch {
		case !b.supersedes(d):
		case d.started:
			d.cancel(cause)
		case !d.settled:
			c.pass(d, handBack) // which skips it
		}
	}
}

// revoke takes a delivery from its handler: no verdict of the handler's counts.
func (c *Consumer) revoke(d *Delivery, cause error) {
	if d.started {
		d.cancel(cause)
	}
	if !d.settled {
		d.settled = true
		d.conclude(cause)
	}
}

// lose revokes a delivery whose lease the broker has ended. One that has a verdict
// is left to the answer, since that verdict may be what ended it.
func (c *Consumer) lose(strand, receipt string) {
	b := c.boxes[strand]
	if b == nil {
		return
	}
	if i := slices.IndexFunc(b.held, func(d *Delivery) bool { return !d.settled && d.receipt == receipt }); i >= 0 {
		c.revoke(b.held[i], ErrStale)
		c.advance(b)
	}
}

// cancel tells a handler to stop. It may not listen, so its strand moves on.
func (d *Delivery) cancel(cause error) {
	d.context().cancel(cause)
	d.overtaken = true
}

// revokeAll is for a consumer that is ending.
func (c *Consumer) revokeAll(cause error) {
	c.stopStarting()
	for _, b := range c.boxes {
		for _, d := range b.held {
			c.revoke(d, cause)
		}
	}
}

func (c *Consumer) stopStarting() {
	c.closing, c.ready, c.head = true, nil, 0
	c.work.Broadcast()
}

// pass queues a verdict for the broker.
func (c *Consumer) pass(d *Delivery, v verdict) {
	d.settled, d.verdict = true, v
	if b := d.box; v.takesBack() && d.control == "" && !b.supersedes(d) {
		b.returning, d.returnsTo = append(b.returning, d), b
	}
	if c.verdicts.items = append(c.verdicts.items, d); c.hasVerdicts() {
		c.wake.raise()
	}
}

// settle takes the application's verdict.
func (c *Consumer) settle(d *Delivery, v verdict) {
	if d.settled {
		return
	}
	b := d.box
	c.pass(d, v)
	if v.takesBack() && d.control == "" {
		for _, later := range b.held {
			isKept := b.supersedes(d) && !b.supersedes(later)
			if later.offset > d.offset && later.control == "" && !later.settled && !isKept {
				// The broker has it back already, unless d turns out to be stale.
				c.revoke(later, ErrStale)
				c.pass(later, handBack)
			}
		}
	}
	c.advance(b)
	c.staff()
}

// confirmed notes that the broker has dealt with d's verdict.
func (c *Consumer) confirmed(d *Delivery) {
	b := d.returnsTo
	if b == nil {
		return
	}
	if i := slices.Index(b.returning, d); i >= 0 {
		b.returning = slices.Delete(b.returning, i, i+1)
		c.advance(b)
	}
}

// advance lets go of what a strand is done with, and gives out its next turns.
func (c *Consumer) advance(b *box) {
	b.held = slices.DeleteFunc(b.held, func(d *Delivery) bool {
		if !d.settled || d.hasTurn {
			return false
		}
		d.box = nil
		return true
	})
	if len(b.held) == 0 && len(b.returning) == 0 {
		delete(c.boxes, b.name)
		if *b = (box{held: b.held}); len(c.spare) < c.options.MaxInFlight {
			c.spare = append(c.spare, b)
		}
		return
	}
	if !c.closing {
		c.giveTurns(b)
	}
}

// giveTurns starts a supersede at once, and the rest wait for its handler. Ordinary messages
// go one at a time, and so do steers, beside them. A steer holds up only what was sent after it.
func (c *Consumer) giveTurns(b *box) {
	var next, nextSteer, steering *Delivery
	var working, stopping bool
	for _, d := range b.held {
		if d.control == ControlSupersede && !d.started && !d.hasTurn {
			c.giveTurn(d)
		}
		switch waits := !d.started && !d.hasTurn; {
		case waits && d.control == "":
			next = cmp.Or(next, d)
		case waits:
			nextSteer = cmp.Or(nextSteer, d)
		case !d.hasTurn || d.overtaken:
		case d.control == "":
			working = true
		case d.control == ControlSupersede:
			stopping = true
		default:
			steering = d
		}
	}
	// In this order, so that a steer finds the message that it is meant for started.
	if next != nil && !stopping && !working && (steering == nil || next.offset < steering.offset) {
		c.giveTurn(next)
	}
	if nextSteer != nil && !stopping && steering == nil {
		c.giveTurn(nextSteer)
	}
}

func (c *Consumer) giveTurn(d *Delivery) { d.hasTurn, c.ready = true, append(c.ready, d) }

// staff calls a worker to the ready deliveries, unless one is on its way. Each
// worker calls the next before it starts a handler, so handlers that block get a
// goroutine each, while quick ones share a few.
func (c *Consumer) staff() {
	if c.called || c.head == len(c.ready) {
		return
	}
	if c.called = true; c.idle > 0 {
		c.idle--
		c.work.Signal()
	} else {
		go c.serve()
	}
}

// serve is a worker.
func (c *Consumer) serve() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		for c.called = false; c.head < len(c.ready); {
			d := c.ready[c.head]
			c.ready[c.head] = nil
			if c.head++; 2*c.head >= len(c.ready) {
				c.ready, c.head = slices.Delete(c.ready, 0, c.head), 0
			}
			c.handle(d)
		}
		if c.closing || c.idle == maxIdleWorkers {
			return
		}
		c.idle++
		c.work.Wait()
	}
}

var errNoReturn = errors.New("the handler did not return")

// handle takes d's turn. It lets go of the lock while the handler runs.
func (c *Consumer) handle(d *Delivery) {
	if d.settled { // while it waited for a worker
		c.endTurn(d)
		return
	}
	d.started = true
	c.running++
	c.staff()
	c.mu.Unlock()
	err := errNoReturn
	defer func() {
		c.mu.Lock()
		c.finish(d, err)
	}()
	err = c.handler(handlerContext{d}, d)
}

func (c *Consumer) finish(d *Delivery, err error) {
	if c.running--; c.running == 0 && c.quiet != nil {
		close(c.quiet)
		c.quiet = nil
	}
	switch {
	case d.settled, err == nil && c.options.ManualAck:
	case err == nil:
		c.pass(d, verdict{action: cubbypb.Settle_ACK})
	default:
		c.settle(d, newVerdict(cubbypb.Settle_NACK, Backoff, err.Error()))
	}
	if c.endTurn(d); err != nil {
		c.staff() // in case the handler ended its goroutine
	}
}

func (c *Consumer) endTurn(d *Delivery) {
	d.hasTurn = false
	c.advance(d.box)
}
