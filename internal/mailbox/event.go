package mailbox

import (
	"github.com/cubbymq/cubby/internal/codec"
)

// An EventKind says what happened. Its number is stored.
type EventKind uint8

// The kinds of event. [Event.Code] shows the fields that each one has.
const (
	Created     EventKind = iota + 1 // the mailbox begins at Offset
	Deleted                          // it is gone, with N messages unsettled
	Configured                       // it has new Overrides
	Appended                         // it has a new Message
	Remembered                       // a Request id was used
	Trimmed                          // the messages below Offset are gone, N of them unsettled
	Withheld                         // it has a new Held message
	Unheld                           // the one with this Time and ID has had its Ending
	Rescheduled                      // the next hold ends at Time
	Withdrew                         // the message at Offset is skipped for every group

	Opened   // Group has a cursor at Offset
	Rewound  // it moved to Offset
	Passed   // it moved to Offset, over a message that is not for it, or some that have expired
	Leased   // the message at Offset is in flight
	Extended // its lease has a new term, and is in force again if it had ended
	Returned // its lease ended, and it is still to be settled
	Woken    // its retry delay is over
	Settled  // the group is done with it
	Evicted  // the holder lost the mailbox
	Dealt    // the cursor moved past Offset, which has a ticket instead
	Issued   // the mailbox is a ticket for Offset
	Closed   // that ticket is gone
)

// A Cause says why an event happened. Its number is stored.
type Cause uint8

// The causes.
const (
	ByAck Cause = iota + 1
	ByNack
	BySuspend
	ByLapse
	ByLeaving
	ByOperator
	ByExpiry
	ByDeadLetter
	ByFilter
	ByTTL
)

// An Event is one decided change. It happened at its step's Stamp.
type Event struct {
	Kind   EventKind
	Cause  Cause
	Ending Ending
	Group  GroupID
	Offset uint64
	N      int64

	// Time is when a returned message may be retried, when a leased or dealt one
	// was sent, when the first one left by a trim was sent, or how old a control
	// message may be for an opened cursor to get it.
	Time Time
	// ExpiresAt is that of a message that is leased or has a ticket.
	ExpiresAt Time
	// Bytes is what a trim freed.
	Bytes int64
	Epoch uint64

	// Spared lists the groups that have settled the message that a supersede names.
	Spared []GroupID

	ID          string
	Lease       Lease
	Message     Message
	Fingerprint Fingerprint
	Overrides   *Overrides
	Request     *Request
	Dead        *DeadLetter
	Held        *HeldMessage
}

// Code is the layout of an event in the journal.
func (e *Event) Code(c *codec.Coder) {
	codec.Uint(c, &e.Kind)
	if e.Kind >= Opened {
		codec.Uint(c, &e.Group)
		codec.Uint(c, &e.Offset)
	}
	switch e.Kind {
	case Created, Withdrew:
		codec.Uint(c, &e.Offset)
	case Deleted:
		codec.Uint(c, &e.Cause)
		codec.Uint(c, &e.Offset)
		codec.Int(c, &e.N)
	case Configured:
		codec.Optional(c, &e.Overrides, codeOverrides)
	case Appended:
		if e.Message.Code(c); e.Message.Through != 0 {
			codec.Slice(c, &e.Spared, codec.Uint)
		}
		codec.Fixed(c, &e.Fingerprint.ID)
		codec.Fixed(c, &e.Fingerprint.Sum)
	case Remembered:
		codec.Optional(c, &e.Request, func(c *codec.Coder, r *Request) { r.Code(c) })
	case Trimmed:
		codec.Uint(c, &e.Offset)
		codec.Int(c, &e.N)
		codec.Int(c, &e.Bytes)
		codec.Fixed(c, &e.Time)
	case Withheld:
		codec.Optional(c, &e.Held, func(c *codec.Coder, h *HeldMessage) { h.Code(c) })
	case Unheld:
		codec.Fixed(c, &e.Time)
		codec.String(c, &e.ID)
		codec.Int(c, &e.Bytes)
		codec.Uint(c, &e.Ending)
	case Rescheduled, Dealt:
		codec.Fixed(c, &e.Time)
	case Issued:
		codec.Fixed(c, &e.Time)
		codec.Int(c, &e.ExpiresAt)
		codec.Int(c, &e.Bytes)
	case Closed:
		codec.Uint(c, &e.Cause)
		codec.Int(c, &e.N)
	case Opened:
		codec.Uint(c, &e.Epoch)
		codec.Int(c, &e.Time)
	case Rewound:
		codec.Uint(c, &e.Epoch)
	case Passed:
		codec.Uint(c, &e.Cause)
	case Woken:
	case Leased:
		e.Lease.code(c)
		codec.String(c, &e.ID)
		codec.Fixed(c, &e.Time)
		codec.Int(c, &e.ExpiresAt)
	case Extended:
		codec.Int(c, &e.Lease.Term)
	case Returned:
		codec.Uint(c, &e.Cause)
		codec.Int(c, &e.Time)
	case Settled:
		codec.Uint(c, &e.Cause)
		codeLane(c, &e.Lease.Lane)
		codec.Optional(c, &e.Dead, func(c *codec.Coder, d *DeadLetter) { d.Code(c) })
	case Evicted:
		codec.String(c, &e.Lease.Holder)
	default:
		c.Fail()
	}
}
