package mailbox

import (
	"fmt"

	"github.com/cubbymq/cubby/internal/codec"
)

// DefaultLane is the lane of a consumer that declares none. The empty name is no lane.
const DefaultLane = "default"

// codeLane stores the usual names in one byte.
func codeLane(c *codec.Coder, name *string) {
	isDefault, isOther := *name == DefaultLane, *name != DefaultLane && *name != ""
	if codec.Flags(c, &isDefault, &isOther); isOther {
		codec.String(c, name)
	} else if isDefault && c.Reading() {
		*name = DefaultLane
	}
}

// A Sorting is the shard's note of the lane that it found one message to be for.
// The rules only store it.
type Sorting struct {
	Lane   string
	Offset uint64
	// Held says that the mailbox had a holder, whom a control message follows.
	Held bool
}

func (s *Sorting) code(c *codec.Coder) {
	if codeLane(c, &s.Lane); s.Lane != "" {
		codec.Uint(c, &s.Offset)
		codec.Flags(c, &s.Held)
	}
}

// In returns the note that w is for a lane.
func (w Work) In(lane string) Sorting { return Sorting{lane, w.Offset, w.Holder != ""} }

// WaitsIn returns the lane that c is waiting for, or "" if that is not known or c
// has moved on since.
func (m *Mailbox) WaitsIn(c *Cursor) string {
	if c.Sorted.Lane != "" {
		if work, ok := m.Work(c, 1); ok && work.In(c.Sorted.Lane) == c.Sorted {
			return c.Sorted.Lane
		}
	}
	return ""
}

// Filter settles the message from [Step.Peek], which a lane's filter rejects.
func (s *Step) Filter(c *Cursor, message *Message, lane string) {
	s.emit(Event{Kind: Settled, Group: c.Group, Offset: message.Offset, Cause: ByFilter, Lease: Lease{Lane: lane}})
	s.Box.dropSpentRuns()
}

// Forsake makes a dead letter of the message from [Step.Peek], whose lane is vacant.
func (s *Step) Forsake(c *Cursor, message *Message, lane string) {
	letter := &DeadLetter{Message: *message, Reason: fmt.Sprintf("lane %q has no consumer", lane), At: s.Stamp}
	if d := c.delivery(message.Offset); d != nil {
		letter.Attempts = d.Attempt()
	}
	s.emit(Event{Kind: Settled, Group: c.Group, Offset: message.Offset, Cause: ByDeadLetter, Dead: letter, Lease: Lease{Lane: lane}})
	s.Box.dropSpentRuns()
}
