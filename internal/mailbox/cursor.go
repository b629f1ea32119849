package mailbox

import (
	"slices"
	"time"
)

// A Cursor is where one group stands in one mailbox. It has yet to settle the
// messages in Open, and those that have a turn from Next on.
type Cursor struct {
	Group GroupID
	Next  uint64
	Open  []Delivery // in offset order; only control messages are beyond Next
	// Floor is the highest boundary of the group's supersedes, and Stop is one past
	// the latest one's control message. No ordinary message below the first, and no
	// earlier control message, is delivered again.
	Floor, Stop uint64
	// Since is when the cursor entered its current [State].
	Since Time
	// Last is the consumer that had the mailbox most recently.
	Last string
	// Epoch is the latest whole-group rewind that has reached this cursor.
	Epoch    uint64
	receipts receipts

	// Listed is the shard's note of the times under which the group's ready
	// lists hold this mailbox, by [Class]. The rules only store it.
	Listed [Classes]Time
	// Sorted says whose lists those are: a lane's, or with none, the group's own.
	Sorted Sorting
	// Yields is one past an offset that is not for the lane of the present holder. It
	// is the shard's note too, and is not stored.
	Yields uint64
}

// A Delivery is an unsettled message that a group has begun on: it is in
// flight, or was and will be again, or is a control message, which waits for no turn.
type Delivery struct {
	Offset  uint64
	SentAt  Time
	Control bool
	ID      string
	// ExpiresAt is its message's, so that it can be let go with no loading.
	ExpiresAt Time

	// Lease is the latest grant. Its receipt, Serial, outlives it.
	Lease
	Serial   uint64
	InFlight bool
	LeasedAt Time
	// Until is when the lease lapses. It is not stored, so renewal writes
	// nothing and a restart gives a fresh period.
	Until Time
	// Lapsed says that the lease ended without its holder's say, so that the
	// holder may yet extend it.
	Lapsed bool
	// Evicted says that the holder has lost the mailbox to another.
	Evicted bool

	// Failures counts the attempts that were paid for, and Paid says whether
	// the latest lease is among them.
	Failures int
	Paid     bool
	RetryAt  Time
}

// A Lease is the right to work on a message.
type Lease struct {
	Holder string
	Lane   string // the holder's
	Term   time.Duration
	// Renewed says that the broker renews it while its holder lives.
	Renewed bool
	// Alone says that its holder takes one ordinary message of a mailbox at a
	// time, whatever the window.
	Alone bool
	// Poll identifies the receive call that took it, or is zero.
	Poll uint64
}

// Attempt returns the number of the latest attempt, or 0 before the first.
func (d *Delivery) Attempt() int {
	if d.Paid || d.Holder == "" {
		return d.Failures
	}
	return d.Failures + 1
}

// isExpired reports whether d is waiting, and has outlived its ttl.
func (d *Delivery) isExpired(now Time) bool { return d.expiresAt() <= now }

// expiresAt returns when d's ttl ends its waiting, or Never.
func (d *Delivery) expiresAt() Time {
	if d.InFlight || d.ExpiresAt == 0 {
		return Never
	}
	return d.ExpiresAt
}

// A State sums up a cursor.
type State uint8

// The states of a cursor.
const (
	Idle     State = iota // nothing to settle
	Ready                 // has work, and nothing in flight
	InFlight              // a consumer holds a message
	Retrying              // its next message waits out a delay
)

// State returns the state of c.
func (m *Mailbox) State(c *Cursor) State {
	switch {
	case c.Holder() != nil:
		return InFlight
	case len(c.Open) == 0 && c.Next < m.End:
		return Ready
	case len(c.Open) == 0:
		return Idle
	}
	if _, ok := m.Work(c, 1); ok {
		return Ready
	}
	return Retrying
}

// Head returns the first offset that c has begun on, or else its next, which may be the end.
func (c *Cursor) Head() uint64 {
	if len(c.Open) > 0 {
		return c.Open[0].Offset
	}
	return c.Next
}

// Holder returns the first delivery in flight, whose consumer has the mailbox,
// or nil.
func (c *Cursor) Holder() *Delivery {
	for i := range c.Open {
		if c.Open[i].InFlight {
			return &c.Open[i]
		}
	}
	return nil
}

// InFlight returns how many of c's messages are leased.
func (c *Cursor) InFlight() int {
	n := 0
	for i := range c.Open {
		if c.Open[i].InFlight {
			n++
		}
	}
	return n
}

// Superseded reports whether a supersede has cancelled one of c's deliveries.
func (c *Cursor) Superseded(d *Delivery) bool {
	if d.Control {
		return d.Offset+1 < c.Stop
	}
	return d.Offset < c.Floor
}

// find returns the place of offset in Open, or the place it would take.
func (c *Cursor) find(offset uint64) (int, bool) {
	for i := range c.Open {
		if c.Open[i].Offset >= offset {
			return i, c.Open[i].Offset == offset
		}
	}
	return len(c.Open), false
}

// delivery returns the open delivery at offset, or nil.
func (c *Cursor) delivery(offset uint64) *Delivery {
	if i, ok := c.find(offset); ok {
		return &c.Open[i]
	}
	return nil
}

func (c *Cursor) remove(i int) { c.Open = slices.Delete(c.Open, i, i+1) }

// DropCursors forgets the cursors of groups that no longer exist, and reports
// whether there were any. It needs no event: a group's id is never used again,
// so doing this sooner or later comes to the same.
func (m *Mailbox) DropCursors(gone func(GroupID) bool) bool {
	before := len(m.Cursors)
	m.Cursors = slices.DeleteFunc(m.Cursors, func(c Cursor) bool { return gone(c.Group) })
	return len(m.Cursors) < before
}
