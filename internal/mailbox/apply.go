package mailbox

import (
	"cmp"
	"slices"
)

// Apply changes the mailbox as e says. It decides nothing and reads only the
// mailbox, e and the step's Stamp, so replaying a journal rebuilds the state
// that the events first made.
func (s *Step) Apply(e *Event) {
	m := s.Box
	switch e.Kind {
	case Created:
		*m = Mailbox{
			Name: m.Name, Exists: true, Base: e.Offset, First: e.Offset, End: e.Offset,
			CreatedAt: s.Stamp, LastWrite: s.Stamp,
		}
	case Deleted:
		s.applyDeleted(e)
	case Configured:
		m.Overrides = e.Overrides
	case Appended:
		s.applyAppended(e)
	case Remembered: // kept in a row of its own
	case Trimmed:
		s.applyTrimmed(e)
	case Withdrew:
		s.applyWithdrew(e.Offset)
	case Opened:
		s.applyOpened(e)
	case Withheld, Unheld, Rescheduled:
		s.applyToHolding(e)
	case Issued:
		s.applyIssued(e)
	case Closed:
		s.applyClosed(e)
	case Dealt:
		// What is left has waited no longer than what was dealt.
		c := m.Cursor(e.Group)
		c.Next, c.Since = e.Offset+1, e.Time+1
	default:
		c := m.Cursor(e.Group)
		before := m.State(c)
		s.applyToCursor(c, e)
		c.Next = m.nextTurn(c.Next)
		s.noteState(c, before)
	}
}

func (s *Step) noteState(c *Cursor, before State) {
	if s.Box.State(c) != before {
		c.Since = s.Stamp
	}
}

func (s *Step) applyDeleted(e *Event) {
	m := s.Box
	for i := range m.Cursors {
		for j := range m.Cursors[i].Open {
			s.revokeLease(&m.Cursors[i], &m.Cursors[i].Open[j])
		}
	}
	if e.Cause == ByExpiry {
		s.count(0, ExpiredMailboxes, 1)
		s.count(0, LostToExpiry, e.N)
	} else {
		s.count(0, LostToDeletion, e.N)
	}
	s.forgetBelow(m.End)
	*m = Mailbox{Name: m.Name}
}

// eachCursor changes every cursor, and then moves it to its next turn.
func (s *Step) eachCursor(change func(*Cursor)) {
	m := s.Box
	for i := range m.Cursors {
		c := &m.Cursors[i]
		before := m.State(c)
		change(c)
		c.Next = m.nextTurn(c.Next)
		s.noteState(c, before)
	}
}

func (s *Step) applyAppended(e *Event) {
	m, message := s.Box, &e.Message
	if message.Kind != Ordinary {
		s.applyControl(message, e.Spared)
	}
	for i := range m.Cursors {
		switch c := &m.Cursors[i]; {
		case c.Next != message.Offset:
		case message.Kind != Ordinary || !message.isFor(c.Group):
			c.Next++
		case len(c.Open) == 0:
			c.Since = s.Stamp
		}
	}
	if m.First == m.End {
		m.FirstAt = message.SentAt
	}
	m.End, m.LastWrite = message.Offset+1, message.SentAt
	m.Bytes += int64(len(message.Content))
	m.recent.set(message.Offset-m.Base, e.Fingerprint)
	m.Log.append(message)
	if message.Kind == Ordinary && message.Audience != 0 || message.Content.ExpiresAt() != 0 {
		m.Special = m.End
	}

	s.count(0, Sent, 1)
	s.count(0, SentBytes, int64(len(message.Content)))
	switch message.Kind {
	case Supersede:
		s.count(0, Supersedes, 1)
	case Steer:
		s.count(0, Steers, 1)
	}
}

func (s *Step) applyTrimmed(e *Event) {
	m := s.Box
	s.eachCursor(func(c *Cursor) {
		s.discard(c, IsSkipped, func(d *Delivery) bool { return d.Offset < e.Offset })
		c.Next = max(c.Next, e.Offset)
	})
	m.outOfTurn.dropBelow(e.Offset)
	m.First, m.FirstAt = e.Offset, e.Time
	m.Bytes -= e.Bytes
	m.Log.cut(e.Offset)
	s.forgetBelow(e.Offset)
	s.count(0, LostToRetention, e.N)
}

func (s *Step) applyOpened(e *Event) {
	m := s.Box
	c := m.NewCursor(e.Group, e.Offset, e.Time)
	c.Epoch = e.Epoch
	m.Cursors = append(m.Cursors, c)

	// It misses all below the floor, the control messages that it does not get, and what it starts beyond.
	floor := max(m.First, m.Floor)
	s.count(c.Group, SupersededMessages, m.turns(m.First, floor))
	s.note(c.Group, m.First, floor, IsSuperseded)
	var gets runs
	for i := range c.Open {
		gets.add(c.Open[i].Offset)
	}
	for _, r := range m.controls().above(floor) {
		gets.gaps(max(r.from, floor), r.to, func(from, to uint64) {
			stop := min(max(m.Stop, from+1)-1, to)
			s.note(c.Group, from, stop, IsSuperseded)
			s.note(c.Group, stop, to, IsSkipped)
		})
	}
	s.count(c.Group, Skipped, int64(len(m.owed())-len(c.Open)))
	s.passOver(c.Group, floor, c.Next, IsSkipped, Skipped)
}

func (s *Step) applyToCursor(c *Cursor, e *Event) {
	switch e.Kind {
	case Rewound:
		s.applyRewound(c, e)
	case Passed:
		if e.Cause == ByTTL {
			s.passOver(c.Group, c.Next, e.Offset, IsExpired, Expired)
		}
		c.Next = e.Offset
	case Leased:
		s.applyLeased(c, e)
	case Extended:
		d := c.delivery(e.Offset)
		if d.Paid {
			d.Failures--
		}
		d.Term, d.InFlight, d.Paid, d.RetryAt = e.Lease.Term, true, false, 0
	case Returned:
		s.applyReturned(c, e)
	case Woken:
		c.delivery(e.Offset).RetryAt = 0
	case Settled:
		s.applySettled(c, e)
	case Evicted:
		for i := range c.Open {
			if c.Open[i].Holder == e.Lease.Holder {
				c.Open[i].Evicted = true
			}
		}
	}
}

func (s *Step) applyRewound(c *Cursor, e *Event) {
	var control []Delivery
	for i := range c.Open {
		d := &c.Open[i]
		s.revokeLease(c, d)
		switch {
		case c.Superseded(d):
			s.count(c.Group, SupersededMessages, 1)
			s.note(c.Group, d.Offset, d.Offset+1, IsSuperseded)
		case d.Control:
			control = append(control, Delivery{Offset: d.Offset, SentAt: d.SentAt, ExpiresAt: d.ExpiresAt, Control: true})
		case d.Offset < e.Offset:
			s.count(c.Group, Skipped, 1)
			s.note(c.Group, d.Offset, d.Offset+1, IsSkipped)
		}
	}
	if s.passOver(c.Group, c.Next, e.Offset, IsSkipped, Skipped); !s.Box.history.isEmpty() {
		s.Box.controls().gaps(e.Offset, c.Next, func(from, to uint64) { s.note(c.Group, from, to, IsAcked) }) // wipes the slate
	}
	c.Open, c.Next, c.Epoch = control, e.Offset, e.Epoch
	c.receipts.voidAll()
}

func (s *Step) applyLeased(c *Cursor, e *Event) {
	i, open := c.find(e.Offset)
	if !open {
		c.Open = slices.Insert(c.Open, i, Delivery{Offset: e.Offset, SentAt: e.Time, ExpiresAt: e.ExpiresAt})
		c.Next = e.Offset + 1
	}
	d := &c.Open[i]
	c.receipts.void(d.Serial)
	d.ID, d.Lease, d.Serial, d.LeasedAt = e.ID, e.Lease, c.receipts.issue(), s.Stamp
	d.InFlight, d.Paid, d.Evicted = true, false, false
	c.Last, c.Yields = e.Lease.Holder, 0
	s.countInLane(c.Group, d.Lane, Delivered)
	s.count(c.Group, Waited, s.microsecondsSince(d.SentAt))
}

func (s *Step) applyReturned(c *Cursor, e *Event) {
	i, _ := c.find(e.Offset)
	d := &c.Open[i]
	if !d.Paid && (e.Cause == ByNack || e.Cause == ByLapse) {
		d.Paid = true
		d.Failures++
		if e.Cause == ByNack {
			s.countInLane(c.Group, d.Lane, Nacked)
		} else {
			s.countInLane(c.Group, d.Lane, Lapsed)
		}
	}
	d.RetryAt = e.Time

	// The rest of the window goes back too, so that it is retried in order. A
	// control message is outside the window. A superseded one is not retried, so
	// what the supersede kept runs on, unless the holder is stuck.
	spares := c.Superseded(d) && e.Cause != ByOperator
	for j := i; j < len(c.Open); j++ {
		later := &c.Open[j]
		if j > i && (later.Control || spares && !c.Superseded(later)) {
			continue
		}
		if j == i || later.InFlight {
			later.Lapsed = e.Cause == ByLapse
		}
		if e.Cause == ByNack || e.Cause == BySuspend {
			s.endLease(c, later)
		} else if r := s.revokeLease(c, later); r != nil {
			r.Lapsed = later.Lapsed
		}
		if e.Cause == ByOperator {
			c.receipts.void(later.Serial)
			later.Serial = 0
		}
	}
	s.dropSuperseded(c)
}

func (s *Step) applySettled(c *Cursor, e *Event) {
	lane := e.Lease.Lane
	if i, open := c.find(e.Offset); open {
		lane = cmp.Or(lane, c.Open[i].Lane)
		if e.Cause == ByAck {
			s.endLease(c, &c.Open[i])
			s.count(c.Group, Worked, s.microsecondsSince(c.Open[i].LeasedAt))
		} else {
			s.revokeLease(c, &c.Open[i])
			c.receipts.void(c.Open[i].Serial)
		}
		c.remove(i)
	} else {
		c.Next = e.Offset + 1
	}
	switch e.Cause {
	case ByAck:
		s.countInLane(c.Group, lane, Acked)
	case ByDeadLetter:
		s.countInLane(c.Group, lane, DeadLettered)
		s.note(c.Group, e.Offset, e.Offset+1, IsDead)
	case ByFilter:
		s.countInLane(c.Group, lane, Filtered)
		s.note(c.Group, e.Offset, e.Offset+1, IsFiltered)
	case ByTTL:
		s.count(c.Group, Expired, 1)
		s.note(c.Group, e.Offset, e.Offset+1, IsExpired)
	default:
		s.count(c.Group, Skipped, 1)
		s.note(c.Group, e.Offset, e.Offset+1, IsSkipped)
	}
}

func (s *Step) endLease(c *Cursor, d *Delivery) {
	if d.InFlight {
		d.InFlight = false
		s.Effects.Ended = append(s.Effects.Ended, EndedLease{Group: c.Group, Control: d.Control, Lease: d.Lease})
	}
}

// revokeLease is endLease for an end that the holder may not have asked for. It
// returns nil if d is not in flight.
func (s *Step) revokeLease(c *Cursor, d *Delivery) *Revocation {
	if !d.InFlight {
		return nil
	}
	s.endLease(c, d)
	r := &Revocation{Mailbox: s.Box.Name, Offset: d.Offset, Serial: d.Serial}
	s.Effects.Ended[len(s.Effects.Ended)-1].Revoked = r
	return r
}

// discard drops the open deliveries that match, voids their receipts, and
// returns how many there were.
func (s *Step) discard(c *Cursor, status Status, match func(*Delivery) bool) int64 {
	before := len(c.Open)
	c.Open = slices.DeleteFunc(c.Open, func(d Delivery) bool {
		if !match(&d) {
			return false
		}
		s.revokeLease(c, &d)
		c.receipts.void(d.Serial)
		s.note(c.Group, d.Offset, d.Offset+1, status)
		return true
	})
	return int64(before - len(c.Open))
}
