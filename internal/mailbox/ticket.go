package mailbox

// On an unordered topic a group takes messages from a queue in any order, so one
// cursor cannot say where it stands. Its cursor on the queue therefore only deals:
// it moves on and leaves a ticket for each message. A ticket is a mailbox of that
// one group and that one offset, which borrows the queue's copy of the message and
// goes once it is settled. Leases, retries and lanes need nothing more.

// Deal moves c past the message from [Step.Peek], for which the caller makes a ticket.
func (s *Step) Deal(c *Cursor, message *Message) {
	s.emit(Event{Kind: Dealt, Group: c.Group, Offset: message.Offset, Time: message.SentAt})
	s.Box.dropSpentRuns()
}

// Issue makes the mailbox a ticket for a message that was dealt.
func (s *Step) Issue(group GroupID, message Message) {
	s.emit(Event{
		Kind: Issued, Group: group, Offset: message.Offset,
		Time: message.SentAt, ExpiresAt: message.Content.ExpiresAt(), Bytes: int64(len(message.Content)),
	})
	s.Box.Log.Keep([]Message{message})
}

func (s *Step) applyIssued(e *Event) {
	*s.Box = Mailbox{
		Name: s.Box.Name, Exists: true, Base: e.Offset + 1, First: e.Offset, End: e.Offset + 1, Bytes: e.Bytes,
		CreatedAt: e.Time, LastWrite: e.Time, FirstAt: e.Time,
		Cursors: []Cursor{{Group: e.Group, Next: e.Offset, Since: e.Time}},
	}
	if c := &s.Box.Cursors[0]; e.ExpiresAt != 0 { // so that it goes in time, and holds up no quota
		c.Next, c.Open = e.Offset+1, []Delivery{{Offset: e.Offset, SentAt: e.Time, ExpiresAt: e.ExpiresAt}}
	}
}

// Close removes a ticket. The cause is zero if it is settled or will be dealt
// again, and otherwise says which counter it goes to.
func (s *Step) Close(cause Cause) {
	c := &s.Box.Cursors[0]
	e := Event{Kind: Closed, Group: c.Group, Offset: s.Box.First, Cause: cause, N: FirstLease}
	if last := c.receipts.issued; last > 0 {
		if e.N = int64(last); len(c.Open) > 0 || !c.receipts.acked(last) {
			e.N = 0
		}
	}
	s.emit(e)
}

// FirstLease is the serial of a ticket's first lease. The N of a Closed event is
// the serial that was acked, or 0 if none was; it is this if there was no lease.
const FirstLease = 1

func (s *Step) applyClosed(e *Event) {
	c := &s.Box.Cursors[0]
	for i := range c.Open {
		s.revokeLease(c, &c.Open[i])
	}
	switch e.Cause {
	case ByOperator:
		s.count(c.Group, Skipped, 1)
	case ByExpiry:
		s.count(0, LostToRetention, 1)
	}
	*s.Box = Mailbox{Name: s.Box.Name}
}

// ticketEndsAt is when retention takes a ticket's message, which is unsettled.
func (s *Step) ticketEndsAt() Time {
	p := &s.Topic.Policy
	if !p.trims() || s.Box.Deadline() != Never {
		return Never
	}
	return s.Box.FirstAt.Add(max(p.Retention, p.KeepUnsettled))
}

// AwaitsTickets reports whether retention would trim a queue but for a ticket. It
// then needs a visit when the tickets for its first message are gone.
func (s *Step) AwaitsTickets() bool {
	m, p := s.Box, s.policy()
	return m.First < m.End && m.First >= s.belowTickets(m.End) && s.trimsAt(&p) == Never && p.trims()
}

// belowTickets lowers an offset to that of the first message that a ticket may need.
func (s *Step) belowTickets(offset uint64) uint64 {
	if s.Topic.Layout == Queue {
		return min(offset, s.Topic.Ticketed)
	}
	return offset
}
