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
	// Control messages ignore the window, and go one at a time: a supersede's, and once all
	// that it cancels has settled, the steers. Nothing passes a steer that was sent before it.
	end, cancelling := m.End, false
	for i := 0; i < len(c.Open) && end == m.End; i++ {
		switch d := &c.Open[i]; {
		case c.Superseded(d):
			cancelling = true
		case !d.Control:
		case d.Offset < c.Stop || !cancelling && d.isReady():
			work.Class, work.Offset = ControlWork, d.Offset
			return work, d.isReady()
		default:
			end = d.Offset
		}
	}
	if cancelling || held != nil && (held.Evicted || held.Alone && !held.Control) {
		return work, false
	}
	// Those in flight always come first, since a return takes back the rest.
	flying := 0
	for ; flying < len(c.Open) && c.Open[flying].Offset < end; flying++ {
		if d := &c.Open[flying]; !d.InFlight {
			work.Offset = d.Offset
			return work, flying < window && d.isReady()
		}
	}
	return work, flying < window && c.Next < end
}

func (d *Delivery) isReady() bool { return !d.InFlight && d.RetryAt == 0 }

// Peek returns the message of work, and false if it has to be loaded. It returns nil
// if the message was another group's or has expired: the cursor has then moved past it.
func (s *Step) Peek(c *Cursor, work Work) (*Message, bool) {
	message, ok := s.message(work.Offset)
	if ok && s.pass(c, message) {
		s.passLoaded(c)
		return nil, true
	}
	return message, ok
}

// Tidy ends a step: it keeps other groups' messages and expired ones out of each
// backlog, as far as that takes no loading, and closes a ticket that is settled.
func (s *Step) Tidy() {
	for i := range s.Box.Cursors {
		s.expireOpen(&s.Box.Cursors[i])
		s.passLoaded(&s.Box.Cursors[i])
	}
	if m := s.Box; s.Topic.Layout == Ticket && m.Exists && m.Backlog(&m.Cursors[0]) == 0 {
		s.Close(0)
	}
}

// Lease puts a message from [Step.Peek] in flight.
func (s *Step) Lease(c *Cursor, message *Message, lease Lease) *Delivery {
	s.emit(Event{
		Kind: Leased, Group: c.Group, Offset: message.Offset,
		Lease: lease, ID: message.Content.ID(), Time: message.SentAt, ExpiresAt: message.Content.ExpiresAt(),
	})
	s.Box.dropSpentRuns()
	d := c.delivery(message.Offset)
	d.Until = s.Now.Add(lease.Term)
	return d
}

// Repeat returns again what a receive call took, for a holder that never saw
// the reply. What has been superseded or has expired since is skipped instead. It
// lists one message at a time, the first from offset on, and nil after the last.
func (s *Step) Repeat(c *Cursor, holder string, poll, offset uint64) (*Handout, bool) {
	for i := 0; i < len(c.Open); i++ {
		d := &c.Open[i]
		if !d.InFlight || d.Holder != holder || d.Poll != poll || d.Offset < offset {
			continue
		}
		if c.Superseded(d) || d.Evicted {
			s.emit(Event{Kind: Returned, Group: c.Group, Offset: d.Offset, Cause: ByLeaving})
			i = -1
			continue
		}
		if d.ExpiresAt != 0 && d.ExpiresAt <= s.Now {
			s.emit(Event{Kind: Settled, Group: c.Group, Offset: d.Offset, Cause: ByTTL})
			i = -1
			continue
		}
		message, ok := s.message(d.Offset)
		if !ok {
			return nil, false
		}
		handout := s.Box.Handout(c, d, message)
		return &handout, true
	}
	return nil, true
}
