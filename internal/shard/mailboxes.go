package shard

import (
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// NoSuchMailbox is the refusal for a mailbox that is not there.
func NoSuchMailbox(name string) error {
	return fault.New(fault.MailboxNotFound, "mailbox %q does not exist; it may have expired", name)
}

// Describe returns a mailbox's details. With a Change it first creates the
// mailbox if need be, and changes its overrides.
type Describe struct {
	Topic   TopicID
	Mailbox string
	Change  *mailbox.Overrides
}

// Described is the result of [Describe].
type Described struct {
	mailbox.Summary
	Cursors []mailbox.Standing
	Created bool
}

func (cmd Describe) run(e *loop, c *call, result *Described) {
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	e.visit(t, cmd.Mailbox, task{call: c, run: func(b *box, _ int) bool {
		if result.Created = !b.Exists; cmd.Change != nil {
			if done, err := e.ensure(b, nil); !done || err != nil {
				c.fail(err)
				return done
			}
			e.step.Configure(cmd.Change)
		}
		if !b.Exists {
			c.fail(NoSuchMailbox(b.Name))
			return true
		}
		result.Summary = b.Summary()
		for i := range b.Cursors {
			result.Cursors = append(result.Cursors, b.Standing(&b.Cursors[i]))
		}
		return true
	}})
}

// Delete removes a mailbox with its cursors, dead letters and request ids. One
// that has expired is still found if it has dead letters.
type Delete struct {
	Topic   TopicID
	Mailbox string
}

func (cmd Delete) run(e *loop, c *call, _ *Done) {
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	var letters map[*group]int64
	e.visit(t, cmd.Mailbox, task{call: c, run: func(b *box, _ int) bool {
		if letters == nil {
			if letters = map[*group]int64{}; e.countLetters(b, letters) {
				return false
			}
		}
		if !b.Exists && len(letters) == 0 {
			c.fail(NoSuchMailbox(b.Name))
			return true
		}
		for g, count := range letters {
			if !g.retired {
				e.record(entry{kind: lettersPurged, group: g.ID, letters: LetterID{Mailbox: b.Name}, count: count})
			}
		}
		e.step.Delete(mailbox.ByOperator)
		return true
	}})
}

// Mailboxes lists a topic's mailboxes.
type Mailboxes struct {
	Topic TopicID
	Range
}

func (cmd Mailboxes) run(e *loop, c *call, result *Listing[mailbox.Summary]) {
	if t := e.topic(c, cmd.Topic); t != nil {
		pick := func(m *mailbox.Mailbox) (mailbox.Summary, bool) { return m.Summary(), true }
		list(e, c, t, cmd.Range, pick, func(page Listing[mailbox.Summary]) { *result = page })
	}
}

// Cursors lists where a group has been in one state for a while.
type Cursors struct {
	Group mailbox.GroupID
	// State is the one to list; Idle lists all the others.
	State     mailbox.State
	OlderThan time.Duration
	Range
}

func (cmd Cursors) run(e *loop, c *call, result *Listing[mailbox.Standing]) {
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	cutoff := e.now.Add(-cmd.OlderThan)
	pick := func(m *mailbox.Mailbox) (mailbox.Standing, bool) {
		cursor := m.Cursor(cmd.Group)
		if cursor == nil {
			return mailbox.Standing{}, false
		}
		s := m.Standing(cursor)
		return s, s.State != mailbox.Idle && (cmd.State == mailbox.Idle || s.State == cmd.State) &&
			(cmd.OlderThan == 0 || s.Since <= cutoff)
	}
	cmd.leasedOnly = cmd.State == mailbox.InFlight || g.Backlog == 0
	list(e, c, g.workTopic, cmd.Range, pick, func(page Listing[mailbox.Standing]) { *result = page })
}

// Withdraw skips one queued message for every group.
type Withdraw struct {
	Topic   TopicID
	Mailbox string
	Offset  uint64
}

func (cmd Withdraw) run(e *loop, c *call, _ *Done) {
	if t := e.topic(c, cmd.Topic); t != nil {
		e.visitExisting(c, nil, t, cmd.Mailbox, func(b *box) bool {
			done, err := e.step.Withdraw(cmd.Offset)
			c.fail(err)
			return done || e.loadMissing(b)
		})
	}
}
