package mailbox

// A Class tells the two kinds of work apart. Control goes first.
type Class uint8

// The classes of work.
const (
	ControlWork Class = iota
	OrdinaryWork
	Classes // how many there are
)

// Work is the next message that a group may be given.
type Work struct {
	Class  Class
	Offset uint64
	// Holder is the consumer that has the mailbox, or "" if it is free.
	Holder string
}

// Work returns what c's group may be given now, if anything.
func (m *Mailbox) Work(c *Cursor, window int) (Work, bool) {
	work := Work{Class: OrdinaryWork, Offset: c.Next}
	held := c.Holder()
	if held != nil {
		work.Holder = held.Holder
	}
	if len(c.Open) > 0 && c.Open[0].Offset < c.Floor {
		// A supersede is under way. Its control message ignores the window, and
		// the rest waits for that and for what it cancels.
		last := &c.Open[len(c.Open)-1]
		work.Class, work.Offset = ControlWork, last.Offset
		return work, last.Offset+1 == c.Floor && !last.InFlight && last.RetryAt == 0
	}
	if held != nil && (held.Evicted || held.Alone) {
		return work, false
	}
	// Those in flight always come first, since a return takes back the rest.
	for i := range c.Open {
		if d := &c.Open[i]; !d.InFlight {
			work.Offset = d.Offset
			return work, i < window && d.RetryAt == 0
		}
	}
	return work, len(c.Open) < window && c.Next < m.End
}

// Peek returns the message of work, and false if it has to be loaded. It returns
// nil if the message was another group's: the cursor has then moved past it.
func (s *Step) Peek(c *Cursor, work Work) (*Message, bool) {
	message, ok := s.message(work.Offset)
	if ok && work.Offset == c.Next && s.pass(c) {
		return nil, true
	}
	return message, ok
}

// pass moves c over the messages in memory that are for other groups.
func (s *Step) pass(c *Cursor) bool {
	next := c.Next
	if next >= s.Box.Private {
		return false
	}
	for _, message := range s.Box.Log.From(next) {
		if message.isFor(c.Group) {
			break
		}
		next++
	}
	if next == c.Next {
		return false
	}
	s.emit(Event{Kind: Passed, Group: c.Group, Offset: next})
	return true
}

// Tidy ends a step: it keeps other groups' messages out of each backlog, as far
// as that takes no loading, and closes a ticket that is settled.
func (s *Step) Tidy() {
	for i := range s.Box.Cursors {
		s.pass(&s.Box.Cursors[i])
	}
	if m := s.Box; s.Topic.Layout == Ticket && m.Exists && m.Backlog(&m.Cursors[0]) == 0 {
		s.Close(0)
	}
}

// Lease puts a message from [Step.Peek] in flight.
func (s *Step) Lease(c *Cursor, message *Message, lease Lease) *Delivery {
	s.emit(Event{
		Kind: Leased, Group: c.Group, Offset: message.Offset,
		Lease: lease, ID: message.Content.ID(), Time: message.SentAt,
	})
	s.Box.dropSpentRuns()
	d := c.delivery(message.Offset)
	d.Until = s.Now.Add(lease.Term)
	return d
}

// A Handout is a leased message, as its consumer gets it.
type Handout struct {
	Mailbox         string
	Message         Message
	Attempt         int
	Serial          uint64
	LeasedAt, Until Time
}

// Handout returns message as the holder of d gets it.
func (m *Mailbox) Handout(d *Delivery, message *Message) Handout {
	return Handout{Mailbox: m.Name, Message: *message, Attempt: d.Attempt(), Serial: d.Serial, LeasedAt: d.LeasedAt, Until: d.Until}
}

// Repeat returns again what a receive call took, for a holder that never saw
// the reply. What has been superseded since is skipped instead. It lists one
// message at a time, the first from offset on, and nil after the last.
func (s *Step) Repeat(c *Cursor, holder string, poll, offset uint64) (*Handout, bool) {
	for i := 0; i < len(c.Open); i++ {
		d := &c.Open[i]
		if !d.InFlight || d.Holder != holder || d.Poll != poll || d.Offset < offset {
			continue
		}
		if c.Superseded(d.Offset) || d.Evicted {
			s.emit(Event{Kind: Returned, Group: c.Group, Offset: d.Offset, Cause: ByLeaving})
			i = -1
			continue
		}
		message, ok := s.message(d.Offset)
		if !ok {
			return nil, false
		}
		handout := s.Box.Handout(d, message)
		return &handout, true
	}
	return nil, true
}
