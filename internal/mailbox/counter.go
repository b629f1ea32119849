package mailbox

import "time"

// A Count adds N to a counter of Group, or of the topic if Group is zero.
type Count struct {
	Group   GroupID
	Lane    string // if set, its counter too
	Counter Counter
	N       int64
}

// A Counter names a total that only rises. Its number is stored.
type Counter uint8

// The counters of a topic, then those of a group.
const (
	Sent Counter = iota
	SentBytes
	Supersedes
	ExpiredMailboxes
	LostToExpiry
	LostToRetention
	LostToDeletion
	Recalled
	RolledBack
	AbandonedTransactions
	Steers
	Withdrawn

	Delivered
	Acked
	Nacked
	Lapsed
	SupersededMessages
	Skipped
	DeadLettered
	Filtered
	Expired
	// Waited sums the microseconds from send to delivery, and Worked those from there to an ack.
	Waited
	Worked

	Counters // how many there are
)

func (s *Step) count(group GroupID, counter Counter, n int64) {
	if n > 0 {
		s.addCount(group, "", counter, n)
	}
}

func (s *Step) countInLane(group GroupID, lane string, counter Counter) {
	s.addCount(group, lane, counter, 1)
}

// addCount fills in the slot itself. Copying a value that has just been built would wait for
// the step's earlier writes, which mostly miss the cache.
func (s *Step) addCount(group GroupID, lane string, counter Counter, n int64) {
	s.Effects.Counts = append(s.Effects.Counts, Count{})
	c := &s.Effects.Counts[len(s.Effects.Counts)-1]
	c.Group, c.Lane, c.Counter, c.N = group, lane, counter, n
}

func (s *Step) microsecondsSince(t Time) int64 { return time.Duration(s.Stamp - t).Microseconds() }
