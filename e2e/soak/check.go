package soak

import (
	"fmt"
	"slices"

	"github.com/cubbymq/cubby/e2e/faults"
)

// The kinds of violation that package faults does not have.
const (
	Misread   faults.Kind = "a reader did not see what is stored"
	WentBack  faults.Kind = "a consumer got a message after a later one"
	Skipped   faults.Kind = "a subscriber missed a message"
	Repeated  faults.Kind = "a subscriber got a message again that it had confirmed"
	Uncounted faults.Kind = "the counters do not account for every message"
)

func violation(kind faults.Kind, format string, args ...any) faults.Violation {
	return faults.Violation{Kind: kind, Evidence: fmt.Sprintf(format, args...)}
}

// A Conversation is the whole life of one mailbox.
type Conversation struct {
	faults.History
	// Read is what a reader saw while it went on.
	Read []faults.Message
	// InOrder names the groups whose consumers each note deliveries in the order they came.
	InOrder []string
}

// Check returns the promises that a conversation proves broken.
func (c Conversation) Check() []faults.Violation {
	found := faults.Check(c.History)
	if !slices.Equal(c.Read, c.Stored) {
		found = append(found, violation(Misread, "it saw %v of %v", c.Read, c.Stored))
	}
	// MQTT confirms no ack, so only this shows that one which took effect was forgotten.
	for _, a := range c.Deliveries {
		for _, b := range c.Deliveries {
			isSameLine := a.Group == b.Group && a.Consumer == b.Consumer && slices.Contains(c.InOrder, a.Group)
			if isSameLine && !a.Control && a.Got < b.Got && b.Offset < a.Offset {
				found = append(found, violation(WentBack, "%+v and then %+v", a, b))
			}
		}
	}
	return found
}

// A Sequence follows what a subscriber gets of the numbers from 0 up, each of which was
// published only when the one before had been acknowledged.
type Sequence struct {
	// Once forbids repeats.
	Once bool
	Next int64
}

// Take notes an arrival.
func (s *Sequence) Take(n int64) []faults.Violation {
	due := s.Next
	switch s.Next = max(due, n+1); {
	case n > due:
		return []faults.Violation{violation(Skipped, "%d came when %d was due", n, due)}
	case n < due && s.Once:
		return []faults.Violation{violation(Repeated, "%d came when %d was due", n, due)}
	}
	return nil
}

// Counters are the figures of a topic or a group, by their names in the HTTP API.
type Counters map[string]int64

// CheckSum demands that the named counters add up to what the clients saw.
func (c Counters) CheckSum(of string, want int64, names ...string) []faults.Violation {
	var sum int64
	for _, name := range names {
		sum += c[name]
	}
	if sum != want {
		return []faults.Violation{violation(Uncounted, "%v of %s come to %d, not %d: %v", names, of, sum, want, c)}
	}
	return nil
}
