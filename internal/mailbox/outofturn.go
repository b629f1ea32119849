package mailbox

import (
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
)

// A cursor takes most messages in their turn. It steps over those that were withdrawn, and over
// control messages, which it is given as they arrive. The head lists both, so that this takes
// no loading and a backlog counts neither.

const (
	// maxControlRuns bounds that list. A cursor that meets an older control message loads it to find out.
	maxControlRuns = 128
	// MaxWithdrawnRuns is how many separate stretches of withdrawn messages a mailbox may store.
	MaxWithdrawnRuns = 1024
)

// outOfTurn is what a head knows of such messages. Most mailboxes have none.
type outOfTurn struct {
	// No offset is in both of the first two, so a withdrawn steer is in the first and the third.
	controls, withdrawn, withdrawnSteers runs
	// owed has the control messages for every group that a new cursor starts with: the
	// latest supersede's, and the latest steers since.
	owed []owedControl
}

type owedControl struct {
	offset            uint64
	sentAt, expiresAt Time
}

func (m *Mailbox) controls() runs {
	if m.outOfTurn == nil {
		return nil
	}
	return m.outOfTurn.controls
}

func (m *Mailbox) owed() []owedControl {
	if m.outOfTurn == nil {
		return nil
	}
	return m.outOfTurn.owed
}

func (o *outOfTurn) entries() int {
	if o == nil {
		return 0
	}
	return len(o.controls) + len(o.withdrawn) + len(o.withdrawnSteers) + len(o.owed)
}

func (o *outOfTurn) dropBelow(offset uint64) {
	if o == nil {
		return
	}
	o.controls.dropBelow(offset)
	o.withdrawn.dropBelow(offset)
	o.withdrawnSteers.dropBelow(offset)
	o.owed = slices.DeleteFunc(o.owed, func(owed owedControl) bool { return owed.offset < offset })
}

func (m *Mailbox) codeOutOfTurn(c *codec.Coder) {
	o := made(&m.outOfTurn)
	o.controls.code(c)
	o.withdrawn.code(c)
	o.withdrawnSteers.code(c)
	codec.Slice(c, &o.owed, func(c *codec.Coder, owed *owedControl) {
		codec.Uint(c, &owed.offset)
		m.codeTime(c, &owed.sentAt)
		m.codeTime(c, &owed.expiresAt)
	})
}

// nextTurn returns the first offset, from the given one on, that may have a turn.
func (m *Mailbox) nextTurn(offset uint64) uint64 {
	for o := m.outOfTurn; o != nil; {
		next := o.controls.skip(o.withdrawn.skip(offset))
		if next == offset {
			break
		}
		offset = next
	}
	return offset
}

// turns counts the offsets from one up to another that may have a turn.
func (m *Mailbox) turns(from, to uint64) int64 {
	switch o := m.outOfTurn; {
	case from >= to:
		return 0
	case o == nil:
		return int64(to - from)
	default:
		return int64(to - from - o.controls.count(from, to) - o.withdrawn.count(from, to))
	}
}

// passOver settles for a group all that has a turn from one offset up to another.
func (s *Step) passOver(group GroupID, from, to uint64, status Status, counter Counter) {
	s.count(group, counter, s.Box.turns(from, to))
	s.Box.controls().gaps(from, to, func(from, to uint64) { s.note(group, from, to, status) })
}

// pass settles for c a message that is next in line and has outlived its ttl, or moves c over
// one that is not for it. It reports whether it did.
func (s *Step) pass(c *Cursor, message *Message) bool {
	switch expired := message.Content.expiredAt(s.Now); {
	case message.Offset == c.Next && !message.hasTurn(c.Group):
		s.emit(Event{Kind: Passed, Group: c.Group, Offset: message.Offset + 1})
	case message.Offset == c.Next && expired: // one event does for all that follow it in memory
		loaded, n := s.Box.Log.From(c.Next), 1
		for n < len(loaded) && loaded[n].hasTurn(c.Group) && loaded[n].Content.expiredAt(s.Now) {
			n++
		}
		s.emit(Event{Kind: Passed, Group: c.Group, Offset: c.Next + uint64(n), Cause: ByTTL})
	case expired:
		s.emit(Event{Kind: Settled, Group: c.Group, Offset: message.Offset, Cause: ByTTL})
	default:
		return false
	}
	return true
}

// passLoaded passes as many messages as it can without loading any.
func (s *Step) passLoaded(c *Cursor) {
	for c.Next < s.Box.Special {
		if loaded := s.Box.Log.From(c.Next); loaded == nil || !s.pass(c, &loaded[0]) {
			return
		}
	}
}

// expireOpen settles what c has begun on that has outlived its ttl and is not in flight.
func (s *Step) expireOpen(c *Cursor) {
	for i := 0; i < len(c.Open); {
		if d := &c.Open[i]; d.isExpired(s.Now) {
			s.emit(Event{Kind: Settled, Group: c.Group, Offset: d.Offset, Cause: ByTTL})
		} else {
			i++
		}
	}
}

// catchUp passes messages until the lowest that c has is one that its group holds or is to get.
func (s *Step) catchUp(c *Cursor) bool {
	for s.expireOpen(c); c.Next < s.Box.Special && c.Next <= c.Head(); {
		message, ok := s.message(c.Next)
		if !ok || !s.pass(c, message) {
			return ok
		}
	}
	return true
}

// awaits reports whether c's group has yet to settle the message at offset, whatever c has found
// out so far.
func (s *Step) awaits(c *Cursor, offset uint64) (open, done bool) {
	switch m, d := s.Box, c.delivery(offset); {
	case d != nil:
		return !d.isExpired(s.Now), true
	case offset < c.Next || offset >= m.End || m.nextTurn(offset) != offset:
		return false, true
	case offset >= m.Special:
		return true, true
	}
	message, ok := s.message(offset)
	return ok && message.hasTurn(c.Group) && !message.Content.expiredAt(s.Now), ok
}
