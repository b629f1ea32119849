package stored_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

var everything = broker.Page{Limit: 1000}

func (s *scene) read(topic, name string) []broker.Message {
	return must(s.Read(s.ctx, s.name(topic), name, mailbox.Position{Kind: mailbox.AtOldest}, everything.Limit)).Messages
}

// transcript returns what the API shows of the act. It names each field, so that a later
// one changes no line. It leaves out what a restart or a restore changes.
func (s *scene) transcript() (lines []string) {
	say := func(words ...any) { lines = append(lines, strings.TrimSpace(fmt.Sprintln(words...))) }
	for _, t := range first(s.Topics(s.ctx, everything)) {
		topic, ours := strings.CutPrefix(t.Name, s.name(""))
		if !ours {
			continue
		}
		say("topic", t.Name, t.Type, t.Description, nanos(t.CreatedAt), t.AutoDelete, t.Expiration, t.Retention, t.KeepUnsettled, t.MaxMailboxes)
		f := must(s.TopicStats(s.ctx, t.Name))
		say("figures", f.Mailboxes, f.Messages, f.Bytes, f.Held, f.Sent, f.SentBytes, f.Supersedes, f.Steers, f.Withdrawn, f.LostToDeletion, f.RolledBack)
		for _, g := range first(s.Groups(s.ctx, t.Name, everything)) {
			s.describeGroup(g, say)
		}
		switch t.Type {
		case broker.Lite, broker.FIFO:
			for _, box := range first(s.Mailboxes(s.ctx, t.Name, "", everything)) {
				s.describeMailbox(topic, box.Name, say)
			}
		case broker.Delay, broker.Transaction:
			for _, h := range first(s.Held(s.ctx, t.Name, everything)) {
				say("held", h.Handle, nanos(h.SentAt), nanos(h.Until), describe(h.Content))
			}
		}
	}
	return lines
}

func (s *scene) describeGroup(g broker.Group, say func(...any)) {
	say("group", g.Name, nanos(g.CreatedAt), g.Start, g.Window, g.Exclusive, g.Wildcard, g.EveryMailbox, g.Lease, g.MaxHold, g.MaxInFlight, g.MaxAttempts, g.Backoff, g.Filter.Tags, g.Filter.SQL)
	for _, rule := range g.Lanes {
		say("rule", rule.Name, rule.Match, rule.Percent, rule.Fallback, rule.Grace)
	}
	f := must(s.GroupStats(s.ctx, g.Topic, g.Name))
	say("figures", f.Backlog, f.InFlight, f.DeadLetters, f.Delivered, f.Acked, f.Nacked, f.Superseded, f.Filtered, f.Expired, f.DeadLettered)
	for _, d := range first(s.DeadLetters(s.ctx, g.Topic, g.Name, broker.DeadFilter{Mailbox: broker.Wildcard}, everything)) {
		say("dead", d.Mailbox, d.Offset, d.Reason, d.Attempts, nanos(d.DeadAt), describe(d.Content))
	}
}

func (s *scene) describeMailbox(topic, name string, say func(...any)) {
	box := must(s.Mailbox(s.ctx, s.name(topic), name))
	o := box.Overrides
	say("mailbox", name, box.First, box.End, box.Bytes, nanos(box.CreatedAt), nanos(box.LastWrite),
		set(o.AutoDelete), set(o.Expiration), set(o.Retention), set(o.KeepUnsettled), set(o.MaxMessages), set(o.MaxBytes))
	for _, c := range box.Cursors {
		say("cursor", c.Group, c.State, c.Head, c.Backlog, c.InFlight, c.Holder, c.Attempt, nanos(c.RetryAt))
	}
	messages := s.read(topic, name)
	for i, states := range must(s.Statuses(s.ctx, s.name(topic), name, messages)) {
		m := messages[i]
		say("message", m.Offset, nanos(m.SentAt), m.Control, m.Boundary, describe(m.Content), states)
	}
}

func describe(c mailbox.Content) string {
	return fmt.Sprintf("%s %s %v %d %.8x %d %d", c.ID, c.Tag, c.Keys, len(c.Properties), sha256.Sum256(c.Body), c.DeliverAt, c.ExpiresAt)
}

func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func set[T any](f patch.Field[T]) any {
	if f.Value == nil {
		return "-"
	}
	return *f.Value
}

func checkTranscript(s *scene) {
	got, want := s.transcript(), s.Content[s.act]
	for i := range min(len(got), len(want)) {
		equal(fmt.Sprint("line ", i, " of the transcript"), got[i], want[i])
	}
	equal("the lines of the transcript", len(got), len(want))
}

// verify returns what goes wrong in each chapter. It uses up the messages.
func (s *scene) verify() (failures []error) {
	for _, c := range append([]chapter{{name: "content", check: checkTranscript}}, story...) {
		for _, act := range acts {
			if err := s.try(act, c.check); err != nil {
				failures = append(failures, fmt.Errorf("%s, %s: %w", act, c.name, err))
			}
		}
	}
	return failures
}
