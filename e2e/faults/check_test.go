package faults

import (
	"slices"
	"testing"
	"time"
)

// The places in story's lists.
const (
	sendA, sendB, sendStop, sendD, sendRefused = 0, 1, 2, 3, 4
	nackedA, ackedA, ackedStop, ackedD         = 0, 1, 2, 3
)

// story is a good history. A is nacked once and is running when a supersede skips B.
func story() History {
	a, b, d := Message{"m", 7, "A", false}, Message{"m", 8, "B", false}, Message{"m", 10, "D", false}
	stop := Message{"m", 9, "stop", true}
	return History{
		Groups: []string{"g"},
		Sends: []Send{
			{Message: a, Call: done(1), Writer: "w1"},
			{Message: b, Call: done(5), Writer: "w2"},
			{Message: stop, Call: done(40), Writer: "w1", InFlight: []string{"A"}},
			{Message: d, Call: done(45), Writer: "w2"},
			{Message: Message{Mailbox: "m", Body: "E"}, Call: Call{90, 91, Refused}, Writer: "w1"},
		},
		Deliveries: []Delivery{
			delivery(a, "c1", 10, false, 20),
			delivery(a, "c2", 30, true, 60),
			delivery(stop, "c2", 50, true, 55),
			delivery(d, "c1", 70, true, 80),
		},
		Stored: []Message{a, b, stop, d},
		Commits: []Commit{
			{Shard: 0, Node: "n1", Opens: true},
			{Shard: 1, Node: "n1", Opens: true},
			{Shard: 0, Node: "n1", Table: "journal"},
			{Shard: 0, Node: "n2", Opens: true},
			{Shard: 0, Node: "n2", Table: "journal"},
			{Shard: 1, Node: "n1", Table: "journal"},
		},
	}
}

func done(at time.Duration) Call { return Call{at, at + 2, Done} }

// delivery makes one that came by stream.
func delivery(m Message, consumer string, got time.Duration, ack bool, verdict time.Duration) Delivery {
	return Delivery{Message: m, Group: "g", Consumer: consumer, Got: got, Ack: ack, Verdict: done(verdict)}
}

func (h *History) deliver(d Delivery) { h.Deliveries = append(h.Deliveries, d) }

// store adds a message to the end of the story, and has it consumed.
func (h *History) store(body string) {
	m := Message{"m", 11, body, false}
	h.Stored = append(h.Stored, m)
	h.deliver(delivery(m, "c1", 100, true, 110))
}

// stale makes a polled delivery whose ack came too late.
func stale(m Message, asked, got time.Duration) Delivery {
	return Delivery{Message: m, Group: "g", Consumer: "c3", Asked: asked, Got: got, Ack: true, Verdict: Call{got + 1, got + 2, Refused}}
}

func kinds(violations []Violation) (found []Kind) {
	for _, v := range violations {
		found = append(found, v.Kind)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		name  string
		twist func(h *History)
		want  []Kind
	}{
		{"the story as it is", func(*History) {}, nil},
		{"a send in doubt is not stored", func(h *History) { h.Sends[sendRefused].Outcome = Unknown }, nil},
		{"a send in doubt is stored", func(h *History) { h.Sends[sendRefused].Outcome = Unknown; h.store("E") }, nil},
		{"an ack is in doubt", func(h *History) { h.Deliveries[ackedStop].Verdict.Outcome = Unknown }, nil},
		{"two writers race", func(h *History) { h.Sends[sendA].Call = done(6) }, nil},
		{"a lapsed lease arrives late", func(h *History) { h.deliver(stale(h.Stored[sendA], 3, 75)) }, nil},

		{"an acknowledged send is gone", func(h *History) {
			h.Sends[sendRefused].Offset, h.Sends[sendRefused].Outcome = 11, Done
		}, []Kind{Lost}},
		{"a whole mailbox is gone", func(h *History) { h.Stored = nil }, []Kind{Lost}},
		{"a delivery was never durable", func(h *History) {
			h.Sends[sendRefused].Outcome = Unknown
			h.deliver(delivery(Message{"m", 11, "E", false}, "c1", 100, true, 110))
		}, []Kind{Lost}},
		{"two sends get one offset", func(h *History) {
			h.Sends[sendRefused].Offset, h.Sends[sendRefused].Outcome = 10, Done
		}, []Kind{Lost, OffsetReused}},
		{"a retry is stored", func(h *History) { h.store("D") }, []Kind{StoredTwice}},
		{"a refused send is stored", func(h *History) { h.store("E") }, []Kind{Unwanted}},
		{"a message comes from nowhere", func(h *History) { h.store("F") }, []Kind{Unwanted}},
		{"an offset is left out", func(h *History) {
			h.Sends[sendB].Outcome, h.Stored = Unknown, slices.Delete(h.Stored, sendB, sendB+1)
		}, []Kind{Hole}},
		{"a later send is stored first", func(h *History) { h.Sends[sendA].Call = done(8) }, []Kind{Reordered}},
		{"a pipeline is reordered", func(h *History) { h.Sends[sendA].Call, h.Sends[sendA].Writer = done(6), "w2" }, []Kind{Reordered}},
		{"a message is passed over", func(h *History) {
			h.Deliveries = slices.Delete(h.Deliveries, ackedStop, ackedStop+1)
		}, []Kind{OutOfTurn}},
		{"a nack lets the next one go", func(h *History) { h.Deliveries[ackedStop].Ack = false }, []Kind{OutOfTurn}},
		{"a stale ack lets the next one go", func(h *History) { h.Deliveries[ackedStop].Verdict.Outcome = Refused }, []Kind{OutOfTurn}},
		{"the next one does not wait", func(h *History) { h.Deliveries[ackedStop].Verdict = done(75) }, []Kind{OutOfTurn, Shared}},
		{"the last message never comes", func(h *History) { h.Deliveries = h.Deliveries[:ackedD] }, []Kind{Undelivered}},
		{"a group gets nothing", func(h *History) { h.Groups = append(h.Groups, "other") }, []Kind{Undelivered}},
		{"a message is acked twice", func(h *History) { h.deliver(delivery(h.Stored[sendD], "c2", 90, true, 95)) }, []Kind{AckLost}},
		{"an acked message is leased", func(h *History) { h.deliver(stale(h.Stored[sendD], 85, 90)) }, []Kind{AckLost}},
		{"a lease is forgotten", func(h *History) {
			d := &h.Deliveries[nackedA]
			d.Ack, d.Until, d.Verdict.Outcome = true, 25, Refused
		}, []Kind{LeaseLost}},
		{"two consumers hold a message", func(h *History) { h.Deliveries[nackedA].Verdict = done(35) }, []Kind{Shared}},
		{"a lease is given away early", func(h *History) {
			h.Deliveries[nackedA].Until, h.Deliveries[nackedA].Verdict = 33, Call{35, 36, Refused}
		}, []Kind{Shared}},
		{"the control message goes to another consumer", func(h *History) { h.Deliveries[ackedStop].Consumer = "c1" }, []Kind{Shared}},
		{"a skipped message is streamed", func(h *History) { h.deliver(delivery(h.Stored[sendB], "c2", 63, true, 65)) }, []Kind{NotSkipped}},
		{"a skipped message is polled", func(h *History) { h.deliver(stale(h.Stored[sendB], 62, 63)) }, []Kind{NotSkipped}},
		{"a superseded message is retried", func(h *History) {
			h.Deliveries[ackedA].Ack = false
			h.deliver(delivery(h.Stored[sendA], "c2", 63, true, 65))
		}, []Kind{NotSkipped}},
		{"a supersede misses what is in flight", func(h *History) { h.Sends[sendStop].InFlight = nil }, []Kind{NotSkipped}},
		{"the last owner writes", func(h *History) {
			h.Commits = append(h.Commits, Commit{Shard: 0, Node: "n1", Table: "rows"})
		}, []Kind{DeposedWrote}},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := story()
			c.twist(&h)
			if found := Check(h); !slices.Equal(kinds(found), slices.Sorted(slices.Values(c.want))) {
				t.Errorf("found %q, want %q", found, c.want)
			}
		})
	}
}
