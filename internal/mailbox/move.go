package mailbox

import (
	"sort"

	"github.com/cubbymq/cubby/internal/fault"
)

// Resolve returns the offset of p, within the stored messages. It returns false
// for a time that falls among messages that are not in memory, which the caller
// must search for in the store.
func (m *Mailbox) Resolve(p Position) (uint64, bool) {
	switch p.Kind {
	case AtEnd:
		return m.End, true
	case AtOffset:
		return min(max(p.N, m.First), m.End), true
	case AtLast:
		return m.End - min(p.N, m.End-m.First), true
	case AtTime:
		return m.resolveTime(TimeOf(p.Time))
	default:
		return m.First, true
	}
}

func (m *Mailbox) resolveTime(t Time) (uint64, bool) {
	tail := m.Log.tail
	switch {
	case m.First == m.End || t > m.LastWrite:
		return m.End, true
	case t <= m.FirstAt:
		return m.First, true
	case len(tail) > 0 && (tail[0].SentAt <= t || tail[0].Offset == m.First):
		return tail[0].Offset + uint64(sort.Search(len(tail), func(i int) bool { return tail[i].SentAt >= t })), true
	default:
		return 0, false
	}
}

// Open gives a group a cursor at start, or at the boundary of a supersede for every
// group. The group gets the control messages for every group since that one, but not
// those sent before skipBefore.
func (s *Step) Open(group GroupID, start uint64, skipBefore Time, epoch uint64) {
	s.emit(Event{Kind: Opened, Group: group, Offset: start, Epoch: epoch, Time: skipBefore})
	s.expireOpen(s.Box.Cursor(group))
}

// Rewind moves c to offset, or to its floor if that is higher, and voids its
// receipts. Unsettled control messages stay first in line.
func (s *Step) Rewind(c *Cursor, offset, epoch uint64) {
	s.emit(Event{Kind: Rewound, Group: c.Group, Offset: max(offset, c.Floor), Epoch: epoch})
}

// A Remedy is what an operator does about a stuck mailbox.
type Remedy uint8

// The remedies, which act on the first unsettled message.
const (
	RetryNow Remedy = iota
	SkipHead
	DeadLetterHead
)

// Release applies a remedy to a group's first unsettled message, and returns
// its offset.
func (s *Step) Release(group GroupID, remedy Remedy) (offset uint64, done bool, err error) {
	m := s.Box
	c := m.Cursor(group)
	if c != nil && !s.catchUp(c) {
		return 0, false, nil
	}
	if c == nil || m.Backlog(c) == 0 {
		return 0, true, fault.New(fault.NothingToDo, "the group has no unsettled message in mailbox %q", m.Name)
	}

	offset = c.Head()
	attempts := 0
	if d := c.delivery(offset); d != nil {
		attempts = d.Attempt()
	}
	if remedy == DeadLetterHead {
		if _, ok := s.message(offset); !ok {
			return 0, false, nil
		}
	}
	// The holder is stuck, so the rest of its window goes back whatever the
	// remedy is.
	stuck := len(c.Open) > 0
	switch remedy {
	case SkipHead:
		s.emit(Event{Kind: Settled, Group: group, Offset: offset, Cause: ByOperator})
	case DeadLetterHead:
		s.deadLetter(c, offset, attempts, "released by an operator")
	}
	if stuck && len(c.Open) > 0 && (remedy == RetryNow || c.Open[0].InFlight && !c.Open[0].Control) {
		s.giveBack(c, c.Head(), ByOperator, 0)
	}
	return offset, true, nil
}

// NewCursor returns a cursor at start, or at the floor, with the control messages that it is
// owed of those sent since a time. It is not added to m.
func (m *Mailbox) NewCursor(group GroupID, start uint64, since Time) Cursor {
	// The group's work has been waiting since it was sent, not since now.
	c := Cursor{Group: group, Next: m.nextTurn(max(start, m.Floor)), Floor: m.Floor, Stop: m.Stop, Since: max(m.FirstAt, m.CreatedAt)}
	for _, control := range m.owed() {
		if control.offset+1 == m.Stop {
			c.Since = max(c.Since, control.sentAt)
		}
		if control.sentAt >= since {
			c.Open = append(c.Open, Delivery{Offset: control.offset, SentAt: control.sentAt, ExpiresAt: control.expiresAt, Control: true})
		}
	}
	return c
}
