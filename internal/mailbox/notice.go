package mailbox

import (
	"maps"
	"slices"
)

// A Notice tells of a supersede.
type Notice struct {
	Mailbox string
	// ID and Offset are those of the control message.
	ID               string
	Offset, Boundary uint64
}

// UnsettledStops calls yield with the offset and the boundary of each supersede whose control
// message some group has yet to settle. With no group, the first to come has.
func (m *Mailbox) UnsettledStops(yield func(offset, boundary uint64) bool) {
	if len(m.Cursors) == 0 && m.Stop > m.First {
		yield(m.Stop-1, m.Floor)
	}
	for i := range m.Cursors {
		if c := &m.Cursors[i]; c.Stop > 0 && c.delivery(c.Stop-1) != nil && !yield(c.Stop-1, c.Floor) {
			return
		}
	}
}

// Remind adds to notices those of the unsettled supersedes that it lacks, oldest first.
func (s *Step) Remind(notices *[]Notice) bool {
	stops := maps.Collect(s.Box.UnsettledStops)
	for _, offset := range slices.Sorted(maps.Keys(stops)) {
		if slices.ContainsFunc(*notices, func(n Notice) bool { return n.Offset == offset && n.Mailbox == s.Box.Name }) {
			continue
		}
		control, found := s.message(offset)
		if !found {
			return false
		}
		*notices = append(*notices, Notice{s.Box.Name, control.Content.ID(), offset, stops[offset]})
	}
	return true
}
