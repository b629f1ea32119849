package soak

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/faults"
)

// sound returns a conversation of three messages that breaks no promise.
func sound() *Conversation {
	c := &Conversation{History: faults.History{Groups: []string{"g"}}, InOrder: []string{"g"}}
	for i := range 3 {
		at := time.Duration(10 * (i + 1))
		m := faults.Message{Mailbox: "m", Offset: uint64(i), Body: fmt.Sprint(i)}
		c.Sends = append(c.Sends, faults.Send{Message: m, Call: faults.Call{Began: at, Ended: at + 1, Outcome: faults.Done}})
		c.Deliveries = append(c.Deliveries, faults.Delivery{Message: m, Group: "g", Consumer: "c", Got: at + 2, Ack: true, Verdict: faults.Call{Began: at + 3}})
		c.Stored, c.Read = append(c.Stored, m), append(c.Read, m)
	}
	return c
}

func wantKind(t *testing.T, found []faults.Violation, want faults.Kind) {
	t.Helper()
	if want == "" && len(found) > 0 || want != "" && !slices.ContainsFunc(found, func(v faults.Violation) bool { return v.Kind == want }) {
		t.Errorf("found %v, want %q", found, want)
	}
}

func TestAPlantedBreachIsFound(t *testing.T) {
	for name, test := range map[string]struct {
		plant func(*Conversation)
		want  faults.Kind
	}{
		"none":             {func(*Conversation) {}, ""},
		"a lost message":   {func(c *Conversation) { c.Stored, c.Read = c.Stored[1:], c.Read[1:] }, faults.Lost},
		"a lost delivery":  {func(c *Conversation) { c.Deliveries = slices.Delete(c.Deliveries, 1, 2) }, faults.OutOfTurn},
		"a stored refusal": {func(c *Conversation) { c.Sends[1].Outcome = faults.Refused }, faults.Unwanted},
		"swapped sends":    {func(c *Conversation) { c.Sends[0].Call, c.Sends[1].Call = c.Sends[1].Call, c.Sends[0].Call }, faults.Reordered},
		"swapped deliveries": {func(c *Conversation) {
			c.Deliveries[0].Message, c.Deliveries[1].Message = c.Deliveries[1].Message, c.Deliveries[0].Message
		}, faults.OutOfTurn},
		"a forgotten ack": {func(c *Conversation) {
			again := c.Deliveries[0]
			again.Got = 100
			c.Deliveries = append(c.Deliveries, again)
		}, WentBack},
		"swapped reads": {func(c *Conversation) { slices.Reverse(c.Read) }, Misread},
		"a missed read": {func(c *Conversation) { c.Read = c.Read[1:] }, Misread},
	} {
		t.Run(name, func(t *testing.T) {
			c := sound()
			test.plant(c)
			wantKind(t, c.Check(), test.want)
		})
	}
}

func TestASequenceAllowsOnlyRepeatsAtQoS1(t *testing.T) {
	for _, test := range []struct {
		once     bool
		arrivals []int64
		want     faults.Kind
	}{
		{true, []int64{0, 1, 2}, ""},
		{false, []int64{0, 1, 0, 1, 2}, ""},
		{true, []int64{0, 1, 1}, Repeated},
		{false, []int64{0, 2, 1}, Skipped},
	} {
		s := Sequence{Once: test.once}
		var found []faults.Violation
		for _, n := range test.arrivals {
			found = append(found, s.Take(n)...)
		}
		wantKind(t, found, test.want)
	}
}

func TestAMessageWithNoCounterIsFound(t *testing.T) {
	counters := Counters{"acked": 7, "superseded": 2}
	wantKind(t, counters.CheckSum("g", 9, "acked", "superseded"), "")
	wantKind(t, counters.CheckSum("g", 10, "acked", "superseded"), Uncounted)
}

func TestAPlantedLeakIsFound(t *testing.T) {
	for name, test := range map[string]struct {
		each            Usage // what is added between two samples
		underLoad, rest faults.Kind
	}{
		"none":        {},
		"heap":        {Usage{Heap: 100 << 10}, Leak, Leak},
		"resident":    {Usage{Resident: mebibyte}, Leak, ""},
		"goroutines":  {Usage{Goroutines: 1}, Leak, Leak},
		"descriptors": {Usage{Descriptors: 1}, Leak, Leak},
		"handles":     {Usage{Handles: 1}, Leak, Leak},
		"a backlog":   {Usage{Handles: 1, Files: 1, Disk: mebibyte, Rows: mebibyte}, "", Leak},
		"rows":        {Usage{Disk: 30 << 10, Rows: 30 << 10}, "", Leak},
	} {
		t.Run(name, func(t *testing.T) {
			samples := make([]Usage, 120)
			for i := range samples {
				for j, figure := range samples[i].figures() {
					*figure = int64(i) * *test.each.figures()[j]
				}
			}
			samples[110].Goroutines += 1000 // a spike is no leak
			wantKind(t, CheckFlat(samples), test.underLoad)
			wantKind(t, CheckRest(samples[0], samples[119]), test.rest)
		})
	}
}
