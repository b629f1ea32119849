package mailbox

import (
	"time"

	"github.com/cubbymq/cubby/internal/codec"
)

// holdGrain rounds the ends of holds up, so that many share one read.
const holdGrain = Time(100 * time.Millisecond)

// A Holding sums up the messages that a queue has accepted and not appended yet:
// delayed ones, and those of open transactions. Each is a row of its own.
type Holding struct {
	Count, Bytes int64
	// Next is no later than the first of their times, or zero.
	Next   Time
	serial uint64
	// tentative says that they are transactions. A queue never holds both kinds.
	tentative bool
}

func (h *Holding) code(c *codec.Coder) {
	codec.Int(c, &h.Count)
	codec.Int(c, &h.Bytes)
	codec.Fixed(c, &h.Next)
	codec.Uint(c, &h.serial)
	codec.Flags(c, &h.tentative)
}

// Held returns what m holds.
func (m *Mailbox) Held() Holding {
	if m.holding == nil {
		return Holding{}
	}
	return *m.holding
}

// DueAt returns when holds should next be looked at, or Never.
func (h Holding) DueAt() Time {
	if h.Count == 0 {
		return Never
	}
	return (h.Next + holdGrain - 1) / holdGrain * holdGrain
}

// holdsEndAt is [Holding.DueAt], but a pause keeps transactions open. Delayed
// messages still fall due, which loses nothing.
func (s *Step) holdsEndAt() Time {
	if s.keepsTransactions() {
		return Never
	}
	return s.Box.Held().DueAt()
}

func (s *Step) keepsTransactions() bool { return s.Topic.Policy.Paused && s.Box.Held().tentative }

// A HeldMessage waits until its time, or a verdict before that. Its time and its
// id name it.
type HeldMessage struct {
	Until, SentAt Time
	// Tentative says that its time gives it up, instead of appending it.
	Tentative bool
	Content   Packed
}

// Code is the stored layout of a held message.
func (h *HeldMessage) Code(c *codec.Coder) {
	codec.Fixed(c, &h.Until)
	codec.Fixed(c, &h.SentAt)
	codec.Flags(c, &h.Tentative)
	codec.Bytes(c, &h.Content)
}

// hold keeps d aside, and returns its time. That is moved up to the next
// millisecond, and a serial number in the rest tells equal times apart.
func (s *Step) hold(d *Draft) Time {
	const ms = Time(time.Millisecond)
	until := (max(d.HoldUntil, s.Stamp)+ms-1)/ms*ms + Time(s.Box.Held().serial)%ms
	s.emit(Event{Kind: Withheld, Held: &HeldMessage{Until: until, SentAt: s.Stamp, Tentative: d.Tentative, Content: d.Content}})
	return until
}

// An Ending is how a hold ends. Its number is stored.
type Ending uint8

// The endings.
const (
	Commit Ending = iota + 1 // the message is appended
	Rollback
	Recall
	Abandon // nobody gave a transaction its verdict in time
)

var endingCounters = map[Ending]Counter{Rollback: RolledBack, Recall: Recalled, Abandon: AbandonedTransactions}

// EndHold lets go of a held message. With a request id, the ending is remembered,
// so that a repeat can be told from a contradiction.
func (s *Step) EndHold(h *HeldMessage, ending Ending, requestID string) {
	s.emit(Event{Kind: Unheld, Time: h.Until, ID: h.Content.ID(), Bytes: int64(len(h.Content)), Ending: ending})
	if ending == Commit {
		// It has no fingerprint, so its sender's retries are answered by their request id.
		s.Append(&Draft{Content: h.Content})
	}
	if requestID != "" {
		s.emit(Event{Kind: Remembered, Request: &Request{ID: requestID, At: s.Stamp, Sum: uint64(ending)}})
	}
}

// EndDueHolds ends the holds whose time has come. next is that of the first one left.
func (s *Step) EndDueHolds(due []HeldMessage, next Time) {
	if s.keepsTransactions() {
		return
	}
	for i := range due {
		ending := Commit
		if due[i].Tentative {
			ending = Abandon
		}
		s.EndHold(&due[i], ending, "")
	}
	s.emit(Event{Kind: Rescheduled, Time: next})
}

func (s *Step) applyToHolding(e *Event) {
	if s.Box.holding == nil {
		s.Box.holding = &Holding{}
	}
	switch h := s.Box.holding; e.Kind {
	case Withheld:
		if h.Count == 0 || e.Held.Until < h.Next {
			h.Next = e.Held.Until
		}
		h.Count, h.Bytes, h.serial = h.Count+1, h.Bytes+int64(len(e.Held.Content)), h.serial+1
		h.tentative = e.Held.Tentative
	case Unheld:
		h.Count, h.Bytes = h.Count-1, h.Bytes-e.Bytes
		if counter, counted := endingCounters[e.Ending]; counted {
			s.count(0, counter, 1)
		}
	case Rescheduled:
		h.Next = e.Time
	}
}
