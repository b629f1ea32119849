package shard

import (
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Send adds messages to mailboxes.
type Send struct {
	Topic    TopicID
	Messages []Addressed
	Pipeline Pipeline
}

// Addressed is a draft and its mailbox.
type Addressed struct {
	Mailbox string
	Number  uint64 // in its pipeline
	mailbox.Draft
	If *Conditions // may be nil
}

// Sent is the result for one message.
type Sent struct {
	mailbox.Accepted
	Err error
}

// burden lets a lone supersede ahead of sends that are waiting.
func (cmd Send) burden() (b burden) {
	if len(cmd.Messages) == 1 && cmd.Messages[0].Exempt && cmd.Pipeline.Producer == 0 {
		return b
	}
	for i := range cmd.Messages {
		b.bytes += len(cmd.Messages[i].Content) + 256
	}
	return b
}

func (cmd Send) run(e *loop, c *call, results *[]Sent) {
	// A send outside a pipeline is like a producer that sends only that.
	p := &producer{}
	if cmd.Pipeline.Producer != 0 {
		var err error
		if p, err = e.continuePipeline(cmd.Pipeline); err != nil {
			c.fail(err)
			return
		}
	}
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	*results = make([]Sent, len(cmd.Messages))
	send := func(b *box, i int) bool {
		m, result := &cmd.Messages[i], &(*results)[i]
		if m.Number < cmd.Pipeline.Resent && m.RequestID == "" {
			if result.Offset, result.Duplicate = p.resendable[m.Number]; result.Duplicate {
				return true
			}
		}
		to := address{t.ID, b.Name}
		if number, refused := p.refused[to]; refused && number >= cmd.Pipeline.Seen {
			result.Err = EarlierRefused(b.Name)
			return true
		}
		done, err := e.send(b, m, &result.Accepted)
		if result.Err = err; err != nil && t.Layout != mailbox.Queue {
			p.refuse(to, m.Number)
		} else if err == nil && done && p.id != 0 {
			e.noteAccepted(p, cmd.Pipeline.Epoch, m.Number, result.Offset)
		}
		return done
	}
	prefetchDrafts(cmd.Messages)
	e.prefetchBoxes(t, nil, len(cmd.Messages), func(i int) string { return cmd.Messages[i].Mailbox })
	for i := range cmd.Messages {
		e.visit(t, cmd.Messages[i].Mailbox, task{call: c, item: i, run: send})
	}
}

// EarlierRefused is the refusal that keeps a mailbox from getting a hole.
func EarlierRefused(name string) error {
	return fault.New(fault.EarlierRefused, "an earlier message for mailbox %q was refused, so this one was too", name)
}

func (e *loop) send(b *box, m *Addressed, result *mailbox.Accepted) (done bool, err error) {
	first, done, err := e.repeats(b, &m.Draft)
	if first != nil {
		*result = *first
	}
	if first != nil || !done || err != nil {
		return done, err
	}
	if m.If != nil {
		if done, err := e.check(b, m.If); !done || err != nil {
			return done, err
		}
	}
	if done, err := e.checkControl(b, &m.Draft); !done || err != nil {
		return done, err
	}
	return e.accept(b, &m.Draft, result)
}

// accept appends a message that is known to be new.
func (e *loop) accept(b *box, d *mailbox.Draft, result *mailbox.Accepted) (done bool, err error) {
	if done, err := e.step.MakeRoom(d); !done || err != nil {
		return done || e.loadMissing(b), err
	}
	audience := b.topic.groups[d.Audience]
	if d.Audience != 0 && audience == nil {
		// The sender may be trying the message before it creates the group.
		if done, err := e.checkRoomForGroup(b); !done || err != nil {
			return done, err
		}
		return true, errGroupGone
	}
	if done, err := e.ensure(b, audience); !done || err != nil {
		return done, err
	}
	*result = e.step.Append(d)
	return true, nil
}

// repeats returns the first result of a draft that was accepted before, or nil.
func (e *loop) repeats(b *box, d *mailbox.Draft) (first *mailbox.Accepted, done bool, err error) {
	if d.RequestID != "" {
		request, done, err := e.request(b, d.RequestID)
		if !done || err != nil {
			return nil, done, err
		}
		if request != nil {
			if first, err = request.Repeats(d, e.now); first != nil || err != nil {
				return first, true, err
			}
		}
	}
	first, err = b.Repeats(d)
	return first, true, err
}
