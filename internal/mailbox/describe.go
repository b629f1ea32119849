package mailbox

import "cmp"

// A Summary describes a mailbox.
type Summary struct {
	Name                 string
	First, End           uint64
	Bytes                int64
	CreatedAt, LastWrite Time
	Overrides            Overrides
}

// Summary returns m's description.
func (m *Mailbox) Summary() Summary {
	s := Summary{Name: m.Name, First: m.First, End: m.End, Bytes: m.Bytes, CreatedAt: m.CreatedAt, LastWrite: m.LastWrite}
	if m.Overrides != nil {
		s.Overrides = *m.Overrides
	}
	return s
}

// A Standing describes where one group stands in one mailbox.
type Standing struct {
	Group   GroupID
	Mailbox string
	State   State
	// Since is when it entered that state; in flight, when its oldest lease began.
	Since Time
	Head  uint64
	// Boundary is the highest of its supersedes, if it has had one.
	Boundary *uint64
	Backlog  int64
	InFlight int
	Attempt  int // of the head
	Holder   string
	// Lane is the holder's, or the one that it is known to be waiting for.
	Lane string
	// Until is when the holder's lease ends, and RetryAt when the head's delay does.
	Until, RetryAt Time
}

// Standing returns c's description.
func (m *Mailbox) Standing(c *Cursor) Standing {
	s := Standing{
		Group: c.Group, Mailbox: m.Name, State: m.State(c),
		Head: c.Head(), Backlog: m.Backlog(c), InFlight: c.InFlight(), Lane: m.WaitsIn(c),
	}
	if s.State != Idle {
		s.Since = c.Since
	}
	if len(c.Open) > 0 {
		s.Attempt = c.Open[0].Attempt()
	}
	for i := range c.Open {
		s.RetryAt = cmp.Or(s.RetryAt, c.Open[i].RetryAt)
	}
	if c.Stop > 0 {
		s.Boundary = new(c.Floor)
	}
	if d := c.Holder(); d != nil {
		s.Holder, s.Lane, s.Since, s.Until = d.Holder, d.Lane, d.LeasedAt, d.Until
	}
	return s
}
