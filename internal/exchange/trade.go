package exchange

import (
	"errors"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// About the most that one trade delivers.
const (
	maxTradeBytes   = 1 << 20
	maxTradeEntries = 1024
)

// Trade is a connection's acknowledgements, and its room for more. It may be repeated.
type Trade struct {
	Ref
	Acks []Ack
	// From is the Next of the last trade on this connection, or 0.
	From uint64
	// Room counts entries of QoS 1 and 2. Below zero it asks for nothing at all.
	Room int
}

// An Ack advances the delivery of one entry.
type Ack struct {
	Offset uint64
	Mark   Mark
}

// Traded is what a connection is to send. More says that it should trade again at once.
type Traded struct {
	Deliveries []Delivery
	Next       uint64
	More       bool
}

// A Delivery is an entry on its way. Its offset is its name for good, so that a packet id
// which follows from it is the same after a reconnect.
type Delivery struct {
	Entry
	Offset uint64
	// Again says that it has been sent before, and Received that only its PUBREL is owed.
	Again, Received bool
}

// Trade may fail with [*Missing].
func (x *Exchange) Trade(now mailbox.Time, req *Trade, chunks Chunks) (Traded, error) {
	defer x.begin(now)()
	s, err := x.find(req.Ref)
	if err != nil {
		return Traded{}, err
	}
	defer x.trim(&s.queue)
	for _, ack := range req.Acks {
		if x.mark(&s.queue, ack.Offset, ack.Mark) && ack.Mark == Declined {
			x.totals.Declined++
		}
		if ack.Mark >= Settled {
			x.endLoan(s, ack.Offset)
		}
	}
	t := trading{x: x, s: s, room: req.Room, Traded: Traded{Next: min(max(req.From, s.Floor), s.Next)}}
	defer func() {
		for _, g := range s.shares { // it may have been asked to come for what it has left
			g.lineUp(s)
			x.rouse(g)
		}
	}()
	if s.hungry = false; req.Room < 0 {
		return t.Traded, nil
	}
	began := t.Next
	err = x.walk(&s.queue, t.Next, chunks, t.take)
	for i := 0; i < len(s.shares) && err == nil && t.wantsMore(); i++ {
		g := s.shares[(int(s.End%uint64(len(s.shares)))+i)%len(s.shares)] // so that none is always first
		err = errors.Join(x.borrow(s, g, min(t.room, MaxSpan-int(s.Next-s.Floor)), chunks), x.walk(&s.queue, t.Next, chunks, t.take))
	}
	s.hungry = t.wantsMore() && err == nil
	if _, isMissing := errors.AsType[*Missing](err); isMissing && t.Next > began {
		t.More, err = true, nil
	}
	return t.Traded, err
}

type trading struct {
	Traded
	x           *Exchange
	s           *session
	room, bytes int
	seen        int
}

func (t *trading) wantsMore() bool {
	s := t.s
	return t.Next == s.End && t.room > 0 && !t.More && s.Next-s.Floor < MaxSpan && (len(s.loans) == 0 || t.x.loanBytes <= maxHeldBytes)
}

func (t *trading) take(offset uint64, e *Entry) bool {
	x, q := t.x, &t.s.queue
	if t.seen++; t.bytes >= maxTradeBytes || t.seen > maxTradeEntries {
		t.More = true
		return false
	}
	again := offset < q.Next
	switch {
	case again && (offset < q.Floor || q.markOf(offset) == Settled):
	case !again && q.Next-q.Floor >= MaxSpan:
		return false
	case !again && e.hasExpired(x.now):
		x.pass(q, e)
		x.mark(q, offset, Settled)
		x.endLoan(t.s, offset)
		x.totals.Expired++
	case e.QoS > 0 && t.room == 0:
		return false
	default:
		if !again {
			x.pass(q, e)
		}
		t.Deliveries = append(t.Deliveries, Delivery{*e, offset, again, q.markOf(offset) == Received})
		if t.bytes += e.size(); e.QoS > 0 {
			t.room--
		} else {
			x.mark(q, offset, Settled)
		}
	}
	t.Next = offset + 1
	return true
}
