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
// too many. only is the cursor that its group has or would start with, or nil if it is for every
// group. A mailbox that does not exist would start at base.
func (s *Step) CheckControl(d *Draft, only *Cursor, base uint64) (done bool, err error) {
	m := s.Box
	cursors := m.audience(0)
	if only != nil {
		cursors = []Cursor{*only}
	}
	if d.Kind == Steer && slices.ContainsFunc(cursors, func(c Cursor) bool { return c.waitingSteers(s.Now) >= MaxSteers }) {
		return true, fault.New(fault.TooManySteers, "mailbox %q already has %d steers waiting; a supersede clears them", m.Name, MaxSteers)
	}
	if d.Through == 0 {
		return true, nil
	}
	if err := m.checkSent(d.Through-1, base); err != nil {
		return true, err
	}
	reaches := false
	for i := range cursors { // all of them, so that foresee has nothing to load
		open, done := s.awaits(&cursors[i], d.Through-1)
		if reaches = reaches || open; !done {
			return false, nil
		}
	}
	if !reaches {
		return true, fault.New(fault.TooLate, "message %d of mailbox %q has settled, so there is nothing to cancel", d.Through-1, m.Name)
	}
	return true, nil
}

// NoSuchMessage is the refusal for an offset at which a mailbox has none.
func NoSuchMessage(name string, offset uint64) error {
	return fault.New(fault.MessageNotFound, "mailbox %q has no message at offset %d", name, offset)
}

func (m *Mailbox) checkSent(offset, base uint64) error {
	if m.Exists && offset >= m.End || !m.Exists && offset >= base {
		return NoSuchMessage(m.Name, offset)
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
	return []Cursor{m.NewCursor(group, m.First, 0)}
}

func (c *Cursor) waitingSteers(now Time) (n int) {
	for i := range c.Open {
		if d := &c.Open[i]; d.Control && d.Offset >= c.Stop && !d.InFlight && !d.isExpired(now) {
			n++
		}
	}
	return n
}

// foresee works out what a supersede is about to do, and gives those whom it cancels time to stop.
// It returns the groups that it comes too late for.
func (s *Step) foresee(control *Message, result *Accepted) (spared []GroupID) {
	m, listed := s.Box, map[uint64]bool{}
	cursors := m.audience(0)
	for i := range cursors {
		c := &cursors[i]
		if !control.isFor(c.Group) {
			continue
		}
		if control.Through != 0 {
			if open, _ := s.awaits(c, control.Through-1); !open {
				spared = append(spared, c.Group)
				continue
			}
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
	return spared
}

// applyControl is the whole of a supersede or a steer. Its cost depends on the windows, never on
// the backlog.
func (s *Step) applyControl(control *Message, spared []GroupID) {
	m := s.Box
	for i := range m.Cursors {
		c := &m.Cursors[i]
		if !control.isFor(c.Group) {
			continue
		}
		if slices.Contains(spared, c.Group) {
			s.note(c.Group, control.Offset, control.Offset+1, IsSkipped)
			continue
		}
		before := m.State(c)
		if control.Kind == Supersede {
			c.Floor, c.Stop = max(c.Floor, control.Boundary()), control.Offset+1
			s.dropSuperseded(c)
			s.passOver(c.Group, c.Next, c.Floor, IsSuperseded, SupersededMessages)
			c.Next = m.nextTurn(max(c.Next, c.Floor))
		}
		c.Open = append(c.Open, Delivery{Offset: control.Offset, SentAt: control.SentAt, ExpiresAt: control.Content.ExpiresAt(), Control: true})
		s.noteState(c, before)
	}
	o := made(&m.outOfTurn)
	if o.controls.add(control.Offset); control.Audience == 0 {
		m.owe(control)
	}
	if len(o.controls) > maxControlRuns {
		m.Special, o.controls = max(m.Special, o.controls[0].to), o.controls[1:]
	}
}

// owe keeps a control message for the groups to come.
func (m *Mailbox) owe(control *Message) {
	o := made(&m.outOfTurn)
	if control.Kind == Supersede {
		m.Floor, m.Stop, o.owed = max(m.Floor, control.Boundary()), control.Offset+1, nil
	}
	o.owed = append(o.owed, owedControl{control.Offset, control.SentAt, control.Content.ExpiresAt()})
	if first := slices.IndexFunc(o.owed, func(owed owedControl) bool { return owed.offset >= m.Stop }); first >= 0 && len(o.owed)-first > MaxSteers {
		o.owed = slices.Delete(o.owed, first, first+1)
	}
}

// dropSuperseded skips the superseded messages that c has begun on and that are not in flight.
func (s *Step) dropSuperseded(c *Cursor) {
	s.count(c.Group, SupersededMessages, s.discard(c, IsSuperseded, func(d *Delivery) bool { return !d.InFlight && c.Superseded(d) }))
}
