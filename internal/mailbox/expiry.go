package mailbox

import "time"

// A Chore is a kind of work that time brings. The two are scheduled apart, so
// that a short retry does not disturb a distant expiry.
type Chore uint8

// The chores.
const (
	Reaping Chore = iota // expiry and retention
	Waking               // the end of a retry delay, a hold or a ttl
	Chores               // how many there are
)

// Due returns when [Step.Tend] may next have each chore to do, or Never. It may
// be too early, which costs only a visit, but is never too late.
func (s *Step) Due() (reaping, waking Time) {
	m := s.Box
	if !m.Exists {
		return Never, Never
	}
	ttl, retry := Never, Never
	for i := range m.Cursors {
		for j := range m.Cursors[i].Open {
			d := &m.Cursors[i].Open[j]
			if ttl = min(ttl, d.expiresAt()); d.RetryAt != 0 {
				retry = min(retry, d.RetryAt)
			}
		}
	}
	if s.Topic.Layout == Ticket { // whose reaping is filed only if it lingers
		return min(s.ticketEndsAt(), ttl), retry
	}
	p := s.policy()
	return min(s.expiresAt(&p), s.trimsAt(&p)), min(s.holdsEndAt(), ttl, retry)
}

// expiresAt counts on the groups catching up until the mailbox is idle, so that
// an ordinary ack does not move it.
func (s *Step) expiresAt(p *Policy) Time {
	m := s.Box
	idle := m.LastWrite.Add(p.Expiration)
	switch {
	case p.Paused:
		return Never
	case s.Topic.Layout == Fleeting && m.End == m.Base:
		return idle
	case s.Topic.Layout == Fleeting && m.End == m.First:
		return m.LastWrite
	case !p.AutoDelete:
		return Never
	case idle > s.Now:
		return idle
	case m.Deadline() != Never:
		return Never
	default:
		return max(idle, s.newestUnsettled().Add(p.KeepUnsettled))
	}
}

// trimsAt leaves some slack, so that a steady stream is trimmed in batches.
func (s *Step) trimsAt(p *Policy) Time {
	m := s.Box
	if !p.trims() || m.First == m.End {
		return Never
	}
	slack := min(p.Retention/20, time.Minute)
	old := m.FirstAt.Add(p.Retention + slack)
	switch {
	case old > s.Now:
		return old
	case m.First >= s.belowTickets(m.firstInFlight()):
		return Never
	case s.isUnsettled(m.First):
		return max(old, m.FirstAt.Add(p.KeepUnsettled+slack))
	default:
		return old
	}
}

// Tend does the chores that are due. A long trim is done a run at a time, so
// that other work gets a turn; [Step.Due] then asks for another visit.
func (s *Step) Tend() bool {
	m, p := s.Box, s.policy()
	if !m.Exists {
		return true
	}
	for i := range m.Cursors {
		c := &m.Cursors[i]
		for j := range c.Open {
			if at := c.Open[j].RetryAt; at != 0 && at <= s.Now {
				s.emit(Event{Kind: Woken, Group: c.Group, Offset: c.Open[j].Offset})
			}
		}
	}
	if s.Topic.Layout == Ticket {
		if s.ticketEndsAt() <= s.Now {
			s.Close(ByExpiry)
		}
		return true
	}
	if s.expiresAt(&p) <= s.Now {
		s.Delete(ByExpiry)
		return true
	}
	if s.trimsAt(&p) > s.Now {
		return true
	}
	first, inFlight := m.First, s.belowTickets(m.firstInFlight())
	done := s.trim(func(offset uint64, _ int64) bool { return offset < inFlight }, func(message *Message) bool {
		age := time.Duration(s.Now - message.SentAt)
		return age >= p.Retention && (age >= p.KeepUnsettled || !s.isUnsettled(message.Offset))
	})
	return done || m.First > first
}

// Delete removes the mailbox with its messages and cursors.
func (s *Step) Delete(cause Cause) {
	s.emit(Event{Kind: Deleted, Cause: cause, Offset: s.Box.End, N: s.unsettledBelow(s.Box.End)})
}

// trim drops the oldest messages for as long as wanted, given the bytes freed so
// far, and, if there is one, old agree. It returns false if it stopped for a
// message that is not in memory.
func (s *Step) trim(wanted func(offset uint64, freed int64) bool, old func(*Message) bool) bool {
	m := s.Box
	e := Event{Kind: Trimmed, Offset: m.First, Time: m.FirstAt}
	done := true
	for e.Offset < m.End && wanted(e.Offset, e.Bytes) {
		var message *Message
		if message, done = s.message(e.Offset); !done {
			break
		}
		if e.Time = message.SentAt; old != nil && !old(message) {
			break
		}
		e.Offset++
		e.Bytes += int64(len(message.Content))
	}
	if e.Offset > m.First || e.Time > m.FirstAt {
		e.N = s.unsettledBelow(e.Offset)
		s.emit(e)
	}
	return done
}

// settledBelow returns the offset below which no group, present or future, will
// be given a message.
func (m *Mailbox) settledBelow() uint64 {
	if len(m.Cursors) == 0 {
		c := m.NewCursor(0, m.First, 0)
		return min(c.Head(), c.Next)
	}
	head := m.End
	for i := range m.Cursors {
		head = min(head, m.Cursors[i].Head(), m.Cursors[i].Next)
	}
	return head
}

// unreadFrom returns the offset from which every message is unsettled. With no
// cursor, a consumer may yet come for them if the topic has any group.
func (s *Step) unreadFrom() uint64 {
	m := s.Box
	if len(m.Cursors) == 0 && s.Topic.HasGroups {
		return m.settledBelow()
	}
	next := m.End
	for i := range m.Cursors {
		next = min(next, m.Cursors[i].Next)
	}
	return next
}

func (s *Step) isUnsettled(offset uint64) bool {
	for i := range s.Box.Cursors {
		if s.Box.Cursors[i].delivery(offset) != nil {
			return true
		}
	}
	return offset >= s.unreadFrom()
}

// unsettledBelow counts the messages below end that some group has not settled,
// or that no group ever had.
func (s *Step) unsettledBelow(end uint64) int64 {
	m := s.Box
	cursors, unread := m.audience(0), end
	for i := range cursors {
		unread = min(unread, cursors[i].Next)
	}
	open := map[uint64]bool{}
	for i := range cursors {
		for _, d := range cursors[i].Open {
			if d.Offset < unread || d.Offset < end && m.controls().has(d.Offset) {
				open[d.Offset] = true
			}
		}
	}
	return m.turns(unread, end) + int64(len(open))
}

// newestUnsettled returns when the youngest unsettled message was sent, or 0.
func (s *Step) newestUnsettled() Time {
	m := s.Box
	if s.unreadFrom() < m.End {
		return m.LastWrite
	}
	var newest Time
	for i := range m.Cursors {
		if open := m.Cursors[i].Open; len(open) > 0 {
			newest = max(newest, open[len(open)-1].SentAt)
		}
	}
	return newest
}

// firstInFlight returns the lowest leased offset, or the end.
func (m *Mailbox) firstInFlight() uint64 {
	first := m.End
	for i := range m.Cursors {
		if d := m.Cursors[i].Holder(); d != nil {
			first = min(first, d.Offset)
		}
	}
	return first
}
