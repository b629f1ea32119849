// Package mailbox holds the rules of one mailbox. It has no I/O, clock, lock or
// goroutine: time and settings arrive in a [Step], and effects leave in it.
//
// A rule looks at the state, decides, and emits [Event] values that carry the
// outcome. Only [Step.Apply] changes what is stored, and it does the same
// whether an event is new or comes from the journal.
package mailbox

import (
	"math"
	"time"
)

// A GroupID names a group for good: it is never given to another. Zero is none.
type GroupID uint64

// A Time is nanoseconds since the Unix epoch. Zero is none.
type Time int64

// Never is later than every other Time.
const Never Time = math.MaxInt64

// TimeOf converts t, clamping it to the years that a Time can hold.
func TimeOf(t time.Time) Time { return Time(t.Sub(time.Unix(0, 0))) }

// Add returns t moved by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Std returns t in UTC, or the zero time if t is none.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(t)).UTC()
}

// MaxGroups is how many groups one mailbox may have.
const MaxGroups = 64

// A Mailbox is an ordered log and each group's place in it. Everything but Name
// and Log makes up its head, which is stored as one row.
type Mailbox struct {
	Name   string
	Exists bool

	// Base is the offset it was created with. The messages from First up to,
	// but not including, End are stored.
	Base, First, End uint64
	Bytes            int64

	CreatedAt, LastWrite Time
	// FirstAt is no later than when the message at First was sent.
	FirstAt Time

	// Floor and Stop are those of a [Cursor], from the supersedes for every group.
	// Groups that come later start with them.
	Floor, Stop uint64
	// Special is one past the latest message that a cursor may find, by looking at it,
	// to be another group's, expired, or a control message.
	Special uint64

	Cursors []Cursor
	recent  recentIDs

	// Few mailboxes have these, and the rest should not pay for them in size.
	Overrides *Overrides
	holding   *Holding
	history   *history
	outOfTurn *outOfTurn

	// Filed is the shard's note of the times under which its agenda lists this
	// mailbox, by [Chore]. The rules only store it.
	Filed [Chores]Time

	Log Log
}

// made returns what p points to, which it first makes if need be.
func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

// Cursor returns a group's cursor, or nil. The pointer is good until a cursor
// is opened or dropped.
func (m *Mailbox) Cursor(group GroupID) *Cursor {
	for i := range m.Cursors {
		if m.Cursors[i].Group == group {
			return &m.Cursors[i]
		}
	}
	return nil
}

// Len returns how many messages are stored.
func (m *Mailbox) Len() int64 { return int64(m.End - m.First) }

// Backlog returns how many messages c's group has yet to settle.
func (m *Mailbox) Backlog(c *Cursor) int64 { return m.turns(c.Next, m.End) + int64(len(c.Open)) }

// Size estimates the memory that m holds, beyond the struct itself.
func (m *Mailbox) Size() int {
	const perCursor, perDelivery, perSpan, perRun = 160, 160, 32, 16
	size := len(m.Name) + cap(m.recent) + m.Log.size + perSpan*cap(m.history.spans()) + perRun*m.outOfTurn.entries()
	for i := range m.Cursors {
		size += perCursor + perDelivery*len(m.Cursors[i].Open)
	}
	return size
}
