package mailbox

import (
	"slices"

	"github.com/cubbymq/cubby/internal/fault"
)

// MaxSteers is how many steers may wait for one group.
const MaxSteers = 64

// NewControl prepares a control message for one group, or for every group if audience is zero.
// A supersede may name its boundary; see [Message.Through].
func NewControl(content *Content, requestID string, kind Kind, audience GroupID, through uint64) Draft {
	d := NewDraft(content, requestID)
	d.Kind, d.Audience, d.Through = kind, audience, through
	d.Exempt = kind == Supersede && len(content.Body) <= MaxExemptBytes
	d.Fingerprint.Sum = mix(mix(mix(d.Fingerprint.Sum, uint64(audience)+1), through), uint64(kind))
	return d
}

// CheckControl refuses a supersede that comes too late for the message that it names, and a steer
// too many. A mailbox that does not exist would start at base.
func (m *Mailbox) CheckControl(d *Draft, base uint64) error {
	if d.Through != 0 {
		if err := m.checkSent(d.Through-1, base); err != nil {
			return err
		}
		if !slices.ContainsFunc(m.audience(d.Audience), func(c Cursor) bool { return m.isOpen(&c, d.Through-1) }) {
			return fault.New(fault.TooLate, "message %d of mailbox %q has settled, so there is nothing to cancel", d.Through-1, m.Name)
		}
	}
	if d.Kind == Steer && slices.ContainsFunc(m.audience(d.Audience), func(c Cursor) bool { return c.waitingSteers() >= MaxSteers }) {
		return fault.New(fault.TooManySteers, "mailbox %q already has %d steers waiting; a supersede clears them", m.Name, MaxSteers)
	}
	return nil
}

func (m *Mailbox) checkSent(offset, base uint64) error {
	if m.Exists && offset >= m.End || !m.Exists && offset >= base {
		return fault.New(fault.MessageNotFound, "mailbox %q has no message at offset %d", m.Name, offset)
	}
	return nil
}

// audience returns the cursor of a group, or with zero those of all. Where there is none, the one
// that a group would start with stands in. They are not to be changed.
func (m *Mailbox) audience(group GroupID) []Cursor {
	if c := m.Cursor(group); c != nil {
		return []Cursor{*c}
	}
	if group == 0 && len(m.Cursors) > 0 {
		return m.Cursors
	}
	return []Cursor{m.newCursor(group, m.First, 0)}
}

// isOpen reports whether c's group has yet to settle the message at offset.
func (m *Mailbox) isOpen(c *Cursor, offset uint64) bool {
	return c.delivery(offset) != nil || offset >= c.Next && offset < m.End && m.nextTurn(offset) == offset
}

func (c *Cursor) waitingSteers() (n int) {
	for i := range c.Open {
		if d := &c.Open[i]; d.Control && d.Offset >= c.Stop && !d.InFlight {
			n++
		}
	}
	return n
}

// reaches reports whether a control message that is being appended is for c's group.
func (m *Mailbox) reaches(c *Cursor, control *Message) bool {
	return control.isFor(c.Group) && (control.Through == 0 || m.isOpen(c, control.Through-1))
}

// foresee works out what a supersede is about to do, and gives those whom it cancels time to stop.
func (s *Step) foresee(control *Message, result *Accepted) {
	m, listed := s.Box, map[uint64]bool{}
	cursors := m.Cursors
	if len(cursors) == 0 {
		cursors = m.audience(0)
	}
	for i := range cursors {
		c := &cursors[i]
		if !m.reaches(c, control) {
			continue
		}
		skipped := m.turns(c.Next, control.Boundary())
		for j := range c.Open {
			switch d := &c.Open[j]; {
			case !d.Control && d.Offset >= control.Boundary():
			case !d.InFlight:
				skipped++
			default:
				if s.renewOnceMore(c, d); !listed[d.Offset] {
					listed[d.Offset], result.InFlight = true, append(result.InFlight, d.ID)
				}
			}
		}
		result.Skipped = max(result.Skipped, uint64(skipped))
	}
}

// applyControl is the whole of a supersede or a steer. Its cost depends on the windows, never on
// the backlog.
func (s *Step) applyControl(control *Message) {
	m := s.Box
	for i := range m.Cursors {
		c := &m.Cursors[i]
		if !m.reaches(c, control) {
			if control.isFor(c.Group) {
				s.note(c.Group, control.Offset, control.Offset+1, IsSkipped)
			}
			continue
		}
		before := m.State(c)
		if control.Kind == Supersede {
			c.Floor, c.Stop = max(c.Floor, control.Boundary()), control.Offset+1
			s.dropSuperseded(c)
			s.passOver(c.Group, c.Next, c.Floor, IsSuperseded, SupersededMessages)
			c.Next = m.nextTurn(max(c.Next, c.Floor))
		}
		c.Open = append(c.Open, Delivery{Offset: control.Offset, SentAt: control.SentAt, Control: true})
		s.noteState(c, before)
	}
	if m.controls.add(control.Offset); control.Audience == 0 {
		m.owe(control)
	}
	if len(m.controls) > maxControlRuns {
		m.Special, m.controls = max(m.Special, m.controls[0].to), m.controls[1:]
	}
}

// owe keeps a control message for the groups to come.
func (m *Mailbox) owe(control *Message) {
	if control.Kind == Supersede {
		m.Floor, m.Stop, m.owed = max(m.Floor, control.Boundary()), control.Offset+1, nil
	}
	m.owed = append(m.owed, owedControl{control.Offset, control.SentAt})
	if first := slices.IndexFunc(m.owed, func(o owedControl) bool { return o.offset >= m.Stop }); first >= 0 && len(m.owed)-first > MaxSteers {
		m.owed = slices.Delete(m.owed, first, first+1)
	}
}

// dropSuperseded skips the superseded messages that c has begun on and that are not in flight.
func (s *Step) dropSuperseded(c *Cursor) {
	s.count(c.Group, SupersededMessages, s.discard(c, IsSuperseded, func(d *Delivery) bool { return !d.InFlight && c.Superseded(d) }))
}

// Withdraw skips a message for every group, present and future, unless one has it in flight or
// has settled it. Repeating it changes nothing.
func (s *Step) Withdraw(offset uint64) (done bool, err error) {
	m := s.Box
	if err := m.checkSent(offset, 0); err != nil {
		return true, err
	}
	tooLate := func(why string) (bool, error) {
		return true, fault.New(fault.TooLate, "message %d of mailbox %q %s", offset, m.Name, why)
	}
	if offset < m.First {
		return tooLate("is no longer stored")
	}
	if m.isWithdrawn(offset) {
		return true, nil
	}
	message, ok := s.message(offset)
	switch {
	case !ok:
		return false, nil
	case message.Kind == Supersede:
		return tooLate("is a supersede, which has taken effect")
	case message.Content.ExpiredAt(s.Now):
		return tooLate("has outlived its ttl")
	}
	for _, c := range m.audience(message.Audience) {
		if d := c.delivery(offset); d != nil && d.InFlight {
			return tooLate("is in flight; a supersede can cancel it")
		} else if !m.isOpen(&c, offset) {
			return tooLate("has settled")
		}
	}
	if len(m.withdrawn)+len(m.withdrawnSteers) >= MaxWithdrawnRuns {
		return true, fault.New(fault.MailboxFull,
			"mailbox %q stores %d separate stretches of withdrawn messages, which is the limit; retention makes room", m.Name, MaxWithdrawnRuns)
	}
	s.emit(Event{Kind: Withdrew, Offset: offset})
	return true, nil
}

func (m *Mailbox) isWithdrawn(offset uint64) bool {
	return m.withdrawn.has(offset) || m.withdrawnSteers.has(offset)
}

func (s *Step) applyWithdrew(offset uint64) {
	m := s.Box
	if m.controls.has(offset) {
		m.withdrawnSteers.add(offset)
	} else {
		m.withdrawn.add(offset)
	}
	m.owed = slices.DeleteFunc(m.owed, func(o owedControl) bool { return o.offset == offset })
	s.eachCursor(func(c *Cursor) { s.discard(c, IsWithdrawn, func(d *Delivery) bool { return d.Offset == offset }) })
	s.count(0, Withdrawn, 1)
}

// IsBusy reports whether a group has an unsettled message. The group need not exist.
func (s *Step) IsBusy(group GroupID) (busy, done bool) {
	if c := s.Box.Cursor(group); c != nil && !s.catchUp(c) {
		return false, false
	}
	return s.Box.Backlog(&s.Box.audience(group)[0]) > 0, true
}

// CheckFence refuses a receipt that is stale or superseded. epoch is that of its group's latest rewind.
func (m *Mailbox) CheckFence(group GroupID, epoch, offset, serial uint64) error {
	c := m.Cursor(group)
	if c == nil || c.Epoch < epoch {
		return ErrStaleFence
	}
	switch d := c.delivery(offset); {
	case d != nil && c.Superseded(d), d == nil && offset < c.Floor:
		return fault.New(fault.Fenced, "the delivery that the fence names has been superseded")
	case d == nil || d.Serial != serial:
		return ErrStaleFence
	default:
		return nil
	}
}

// ErrStaleFence refuses a send whose fence is a stale receipt.
var ErrStaleFence = fault.New(fault.Fenced, "the delivery that the fence names is over: it has settled, or has been handed out again")
