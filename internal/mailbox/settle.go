package mailbox

import (
	"cmp"
	"fmt"
	"time"
)

// An Action is what a consumer does with a delivery.
type Action uint8

// The actions.
const (
	Ack     Action = iota // settle it
	Nack                  // retry it after a delay, at the cost of an attempt
	Suspend               // the same at no cost
	Extend                // renew the lease
	Reject                // dead-letter it at once
)

// A Verdict is an action and its arguments.
type Verdict struct {
	Action Action
	Delay  *time.Duration // of Nack and Suspend; nil means the group's backoff
	Term   time.Duration  // of Extend; 0 means the group's lease
	Reason string         // kept if the message becomes a dead letter
}

// An Outcome is what came of a verdict.
type Outcome struct {
	Stale      bool
	Superseded bool
	Evicted    bool
	Until      Time
	// Lease is the receipt's lease, unless it is stale.
	Lease Lease
	// Regained says that an extension put a lease that had ended back in force.
	Regained, Control bool
}

// Settle passes a verdict on the delivery that a receipt names.
func (s *Step) Settle(group GroupID, terms *Terms, offset, serial uint64, v *Verdict) (Outcome, bool) {
	c := s.Box.Cursor(group)
	if c == nil || offset < min(s.Box.Base, s.Box.First) { // a ticket borrows the message below its base
		return Outcome{Stale: true}, true
	}
	d := c.delivery(offset)
	out := Outcome{Superseded: d == nil && offset < c.Floor || d != nil && c.Superseded(d)}
	if d == nil || d.Serial != serial {
		out.Stale = v.Action != Ack || !c.receipts.acked(serial)
		return out, true
	}
	out.Evicted, out.Lease, out.Control = d.Evicted, d.Lease, d.Control

	switch v.Action {
	case Ack:
		s.emit(Event{Kind: Settled, Group: group, Offset: offset, Cause: ByAck})
	case Extend:
		s.extend(c, d, terms, v.Term, &out)
	case Reject:
		return out, s.deadLetter(c, offset, d.Attempt(), cmp.Or(v.Reason, "rejected"))
	case Nack, Suspend:
		delay := terms.backoff(d.Attempt())
		if v.Delay != nil {
			delay = *v.Delay
		}
		if v.Action == Nack {
			return out, s.fail(c, d, terms, ByNack, delay, cmp.Or(v.Reason, "nacked"))
		}
		s.giveBack(c, offset, BySuspend, delay)
	}
	return out, true
}

func (s *Step) extend(c *Cursor, d *Delivery, terms *Terms, term time.Duration, out *Outcome) {
	if !d.InFlight && !c.canRegain(d) {
		out.Stale = true
		return
	}
	if !out.Superseded && !d.Evicted {
		term = cmp.Or(term, terms.Lease)
		out.Regained = !d.InFlight
		if out.Regained || term != d.Term {
			s.emit(Event{Kind: Extended, Group: c.Group, Offset: d.Offset, Lease: Lease{Term: term}})
		}
		d.Until = s.Now.Add(term)
	}
	out.Until = d.Until
}

// canRegain reports whether the last holder of d may have it back without
// breaking the order or sharing the mailbox.
func (c *Cursor) canRegain(d *Delivery) bool {
	for i := range c.Open {
		other := &c.Open[i]
		if other.InFlight && other.Holder != d.Holder || !other.InFlight && other.Offset < d.Offset && other.Control == d.Control {
			return false
		}
	}
	return d.Lapsed && !d.Evicted
}

// fail charges d an attempt, and dead-letters it if that was its last.
func (s *Step) fail(c *Cursor, d *Delivery, terms *Terms, cause Cause, delay time.Duration, reason string) bool {
	offset, attempt := d.Offset, d.Attempt()
	if attempt < terms.MaxAttempts || c.Superseded(d) {
		s.giveBack(c, offset, cause, delay)
		return true
	}
	if _, ok := s.message(offset); !ok {
		return false
	}
	s.giveBack(c, offset, cause, 0)
	return s.deadLetter(c, offset, attempt, fmt.Sprintf("max_attempts of %d reached: %s", terms.MaxAttempts, reason))
}

func (s *Step) giveBack(c *Cursor, offset uint64, cause Cause, delay time.Duration) {
	e := Event{Kind: Returned, Group: c.Group, Offset: offset, Cause: cause}
	if delay > 0 {
		e.Time = s.Now.Add(delay)
	}
	s.emit(e)
}

func (s *Step) deadLetter(c *Cursor, offset uint64, attempts int, reason string) bool {
	message, ok := s.message(offset)
	if ok {
		letter := &DeadLetter{Message: *message, Reason: reason, Attempts: attempts, At: s.Stamp}
		s.emit(Event{Kind: Settled, Group: c.Group, Offset: offset, Cause: ByDeadLetter, Dead: letter})
	}
	return ok
}
