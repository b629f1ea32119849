package mailbox

import (
	"slices"
)

// A Notice tells of a supersede.
type Notice struct {
	Mailbox string
	// ID is that of the control message, and Boundary its offset.
	ID       string
	Boundary uint64
}

// UnsettledBoundary returns the lowest boundary, from offset on, of a supersede whose
// control message some group has yet to settle. With no group, the first to come has.
func (m *Mailbox) UnsettledBoundary(from uint64) (boundary uint64, ok bool) {
	if len(m.Cursors) == 0 {
		return m.Floor - 1, m.Floor > max(m.First, from)
	}
	for i := range m.Cursors {
		c := &m.Cursors[i]
		if c.Floor <= from || ok && c.Floor > boundary {
			continue
		}
		if d := c.delivery(c.Floor - 1); d != nil && d.Control {
			boundary, ok = d.Offset, true
		}
	}
	return boundary, ok
}

// Remind adds to notices those of the unsettled supersedes that it lacks.
func (s *Step) Remind(notices *[]Notice) bool {
	for boundary, ok := s.Box.UnsettledBoundary(0); ok; boundary, ok = s.Box.UnsettledBoundary(boundary + 1) {
		if slices.ContainsFunc(*notices, func(n Notice) bool { return n.Boundary == boundary && n.Mailbox == s.Box.Name }) {
			continue
		}
		control, found := s.message(boundary)
		if !found {
			return false
		}
		*notices = append(*notices, Notice{s.Box.Name, control.Content.ID(), boundary})
	}
	return true
}
