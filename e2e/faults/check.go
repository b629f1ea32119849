package faults

import (
	"fmt"
	"slices"
	"time"
)

// A Kind is a way to break a promise.
type Kind string

// The kinds of violation.
const (
	Lost         Kind = "an acknowledged or delivered message is not stored"
	OffsetReused Kind = "an offset was given to two messages"
	StoredTwice  Kind = "a message is stored twice"
	Unwanted     Kind = "a stored message was refused, or never sent"
	Hole         Kind = "offsets are not consecutive"
	Reordered    Kind = "messages are not stored in the order of their sends"
	OutOfTurn    Kind = "a message was delivered before the one ahead of it was acked"
	Undelivered  Kind = "a group did not get to the end of a mailbox"
	AckLost      Kind = "an acked message was delivered again"
	LeaseLost    Kind = "a receipt went stale before its lease ended"
	Shared       Kind = "a mailbox was leased twice at once"
	NotSkipped   Kind = "a skipped message was delivered"
	DeposedWrote Kind = "a deposed owner wrote"
)

// A Violation is a broken promise and its evidence.
type Violation struct {
	Kind     Kind
	Evidence string
}

// Check returns what a history proves to have gone wrong. Offsets say in which order
// things took effect, so it need not search for one.
func Check(h History) []Violation {
	var c checker
	sends := by(h.Sends, func(s Send) string { return s.Mailbox })
	stored := by(h.Stored, func(m Message) string { return m.Mailbox })
	deliveries := by(h.Deliveries, func(d Delivery) [2]string { return [2]string{d.Mailbox, d.Group} })

	c.checkKept(h)
	for _, sends := range sends {
		c.checkSendOrder(sends)
	}
	for mailbox, log := range stored {
		c.checkConsecutive(log)
		for _, group := range h.Groups {
			deliveries := deliveries[[2]string{mailbox, group}]
			c.checkTurns(group, log, deliveries)
			c.checkLeases(deliveries)
			c.checkSkips(sends[mailbox], deliveries)
		}
	}
	c.checkCommits(h.Commits)
	return c.found
}

type checker struct{ found []Violation }

func (c *checker) report(kind Kind, format string, args ...any) {
	c.found = append(c.found, Violation{kind, fmt.Sprintf(format, args...)})
}

func by[T any, K comparable](items []T, key func(T) K) map[K][]T {
	sorted := map[K][]T{}
	for _, item := range items {
		sorted[key(item)] = append(sorted[key(item)], item)
	}
	return sorted
}

// checkKept compares what is stored with what clients were told.
func (c *checker) checkKept(h History) {
	var told []Message
	wanted := map[string]bool{}
	for _, s := range h.Sends {
		if wanted[s.Body] = s.Outcome != Refused; s.Outcome == Done {
			told = append(told, s.Message)
		}
	}
	for _, d := range h.Deliveries {
		told = append(told, d.Message)
	}

	copies := by(h.Stored, func(m Message) string { return m.Body })
	for body, stored := range copies {
		if len(stored) > 1 {
			c.report(StoredTwice, "%+v", stored)
		}
		if !wanted[body] {
			c.report(Unwanted, "%+v", stored)
		}
	}
	for _, m := range told {
		if !slices.Contains(copies[m.Body], m) {
			c.report(Lost, "%+v", m)
		}
	}
	place := func(m Message) Message { return Message{Mailbox: m.Mailbox, Offset: m.Offset} }
	for _, rivals := range by(slices.Concat(told, h.Stored), place) {
		if i := slices.IndexFunc(rivals, func(m Message) bool { return m != rivals[0] }); i >= 0 {
			c.report(OffsetReused, "%+v and %+v", rivals[0], rivals[i])
		}
	}
}

func (c *checker) checkConsecutive(log []Message) {
	for i, m := range log[1:] {
		if m.Offset != log[i].Offset+1 {
			c.report(Hole, "%+v follows %+v", m, log[i])
		}
	}
}

func (c *checker) checkSendOrder(sends []Send) {
	for _, a := range sends {
		for _, b := range sends {
			isEarlier := a.Ended < b.Began || a.Writer == b.Writer && a.Began < b.Began
			if isEarlier && a.Outcome == Done && b.Outcome == Done && a.Offset > b.Offset {
				c.report(Reordered, "%+v came before %+v", a, b)
			}
		}
	}
}

// checkTurns shows that a group missed nothing that was not superseded: it acked the last
// message, and only a control message came without an ack of the one before.
func (c *checker) checkTurns(group string, log []Message, deliveries []Delivery) {
	firstAck := map[uint64]time.Duration{}
	for _, d := range deliveries {
		if at, ok := firstAck[d.Offset]; d.Ack && d.Verdict.Outcome != Refused && (!ok || d.Verdict.Began < at) {
			firstAck[d.Offset] = d.Verdict.Began
		}
	}
	for _, d := range deliveries {
		if at, ok := firstAck[d.Offset-1]; !d.Control && d.Offset > log[0].Offset && (!ok || at > d.Got) {
			c.report(OutOfTurn, "%+v", d)
		}
	}
	last := log[len(log)-1]
	if _, ok := firstAck[last.Offset]; !ok {
		c.report(Undelivered, "group %s never acked %+v", group, last)
	}
}

func (d *Delivery) isAcked() bool { return d.Ack && d.Verdict.Outcome == Done }

// heldUntil returns a time up to which nobody else may have had the mailbox.
func (d *Delivery) heldUntil() time.Duration {
	if d.Verdict.Outcome == Done {
		return d.Verdict.Began
	}
	return min(d.Verdict.Began, d.Until)
}

func (c *checker) checkLeases(deliveries []Delivery) {
	for i := range deliveries {
		a := &deliveries[i]
		if a.Ack && a.Verdict.Outcome == Refused && a.Verdict.Ended < a.Until {
			c.report(LeaseLost, "%+v", *a)
		}
		for j := range deliveries {
			b := &deliveries[j]
			if i == j || b.Got < a.Got {
				continue
			}
			// The later to arrive may be an earlier lease that was slow on its way.
			isLaterLease := b.Asked > a.Got || b.Verdict.Outcome == Done
			if a.isAcked() && a.Offset == b.Offset && isLaterLease {
				c.report(AckLost, "%+v and then %+v", *a, *b)
			}
			mayOverlap := a.Consumer == b.Consumer && (a.Control || b.Control)
			if !mayOverlap && b.Got < min(a.heldUntil(), b.heldUntil()) {
				c.report(Shared, "%+v and %+v", *a, *b)
			}
		}
	}
}

// checkSkips allows nothing below a boundary but the leases that the supersede named.
func (c *checker) checkSkips(sends []Send, deliveries []Delivery) {
	for _, s := range sends {
		if !s.Control || s.Outcome != Done {
			continue
		}
		spent := map[string]bool{}
		for _, d := range deliveries {
			outlived := d.Verdict.Outcome == Done && d.Verdict.Began > s.Ended
			if d.Offset >= s.Offset || d.Asked <= s.Ended && !outlived {
				continue
			}
			if d.Asked > s.Ended || spent[d.Body] || !slices.Contains(s.InFlight, d.Body) {
				c.report(NotSkipped, "%+v after %+v", d, s)
			}
			spent[d.Body] = true
		}
	}
}

func (c *checker) checkCommits(commits []Commit) {
	writers := map[int]string{}
	for _, commit := range commits {
		if commit.Opens {
			writers[commit.Shard] = commit.Node
		} else if writer := writers[commit.Shard]; commit.Node != writer {
			c.report(DeposedWrote, "%s wrote to the %s of shard %d, which %q had opened", commit.Node, commit.Table, commit.Shard, writer)
		}
	}
}
