package shard

import (
	"fmt"
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// The most that one visit releases.
const (
	releaseCount = 1024
	releaseBytes = 1 << 20
)

// A HoldID names one of the messages that a queue holds.
type HoldID struct {
	Until   mailbox.Time
	Message string
}

// A HeldPage is held messages in order of time.
type HeldPage struct {
	Messages []mailbox.HeldMessage
	// Next is the time of the first one after them, or zero.
	Next mailbox.Time
}

// scanHolds reads the held messages of a view that are due by until, within limits.
func scanHolds(table store.Table, holds view, until mailbox.Time, limit, maxBytes int) (page HeldPage, err error) {
	err = holds.read(table, func(k, value []byte) (bool, error) {
		var held mailbox.HeldMessage
		if err := decodeRow(k, value, held.Code); err != nil {
			return false, err
		}
		if held.Until > until || len(page.Messages) == limit || maxBytes <= 0 {
			page.Next = held.Until
			return false, nil
		}
		held.Content = slices.Clone(held.Content)
		page.Messages, maxBytes = append(page.Messages, held), maxBytes-len(value)
		return true, nil
	})
	return page, err
}

// endDueHolds is part of a chore. Nothing else touches the queue during its read,
// so a recall comes wholly before it or after.
func (e *loop) endDueHolds(b *box) (done bool) {
	if b.fetched != nil && b.fetched.due != nil {
		e.step.EndDueHolds(b.fetched.due.Messages, b.fetched.due.Next)
		b.fetched = nil
		return true
	}
	if b.Held().DueAt() > e.now {
		return true
	}
	prefix, now := holdsKey(b.topic.ID, b.Name), e.now
	holds := e.rows.view(prefix.spanFrom(prefix.fork().number(uint64(b.Held().Next))))
	var due HeldPage
	e.loadFor(b, func(table store.Table) (err error) {
		due, err = scanHolds(table, holds, now, releaseCount, releaseBytes)
		return err
	}, func() { b.results().due = &due })
	return false
}

func (e *loop) absorbHold(b *box, event *mailbox.Event) {
	if event.Kind == mailbox.Withheld {
		id := HoldID{event.Held.Until, event.Held.Content.ID()}
		e.putRow(holdKey(b.topic.ID, b.Name, id), codec.Encode(event.Held.Code))
	} else {
		e.putRow(holdKey(b.topic.ID, b.Name, HoldID{event.Time, event.ID}), nil)
	}
}

// EndHold commits, rolls back or recalls a held message. Repeating it changes nothing.
type EndHold struct {
	Topic   TopicID
	Mailbox string
	ID      HoldID
	Ending  mailbox.Ending
}

var endingNames = map[mailbox.Ending]string{mailbox.Commit: "committed", mailbox.Rollback: "rolled back", mailbox.Recall: "recalled"}

func (cmd EndHold) run(e *loop, c *call, _ *Done) {
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	// No sender's request id has a control character.
	k, requestID := holdKey(t.ID, cmd.Mailbox, cmd.ID), fmt.Sprintf("\x01%d %s", cmd.ID.Until, cmd.ID.Message)
	e.visit(t, cmd.Mailbox, task{call: c, run: func(b *box, _ int) bool {
		row, ok := e.row(b, k)
		if !ok {
			return false
		}
		if row != nil {
			var held mailbox.HeldMessage
			if c.fail(decodeRow(k, row, held.Code)); c.err == nil {
				e.step.EndHold(&held, cmd.Ending, requestID)
			}
			return true
		}
		request, done, err := e.request(b, requestID)
		if c.fail(err); done {
			c.fail(cmd.tooLate(request))
		}
		return done
	}})
}

func (cmd EndHold) tooLate(earlier *mailbox.Request) error {
	switch {
	case earlier != nil && earlier.Sum == uint64(cmd.Ending):
		return nil
	case earlier != nil:
		return fault.New(fault.TooLate, "message %q has been %s already", cmd.ID.Message, endingNames[mailbox.Ending(earlier.Sum)])
	case cmd.Ending == mailbox.Recall:
		return fault.New(fault.TooLate, "message %q is no longer held: it fell due, or was recalled over a day ago", cmd.ID.Message)
	default:
		return fault.New(fault.TooLate, "the transaction of message %q is no longer open: it was given up, or ended over a day ago", cmd.ID.Message)
	}
}

// Holds lists what a queue holds, in order of id.
type Holds struct {
	Topic   TopicID
	Mailbox string
	After   HoldID
	// Until, Limit and MaxBytes end the page.
	Until           mailbox.Time
	Limit, MaxBytes int
}

func (cmd Holds) run(e *loop, c *call, page *HeldPage) {
	t := e.topic(c, cmd.Topic)
	if t == nil || t.Held == 0 {
		return
	}
	holds := e.rows.view(holdsKey(t.ID, cmd.Mailbox).spanFrom(append(holdKey(t.ID, cmd.Mailbox, cmd.After), 0)))
	e.query(c, func(table store.Table) (err error) {
		*page, err = scanHolds(table, holds, cmd.Until, cmd.Limit, cmd.MaxBytes)
		return err
	}, func() {})
}
