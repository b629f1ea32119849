package shard

import (
	"errors"
	"slices"

	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// Read returns messages without consuming them.
type Read struct {
	Topic   TopicID
	Mailbox string
	From    mailbox.Position
	// Limit and MaxBytes end the result; the message that passes MaxBytes is
	// its last.
	Limit, MaxBytes int
	// Wait keeps the command open until it has something to report. From must
	// then be the oldest message or an offset.
	Wait bool
}

// A Stretch is the result of a [Read].
type Stretch struct {
	Exists bool
	// Start is the offset of the first message, or where that would be.
	Start, End uint64
	Messages   []mailbox.Message
}

func (cmd Read) burden() burden { return burden{lingers: cmd.Wait} }

func (cmd Read) run(e *loop, c *call, result *Stretch) {
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	r := &reading{Read: cmd, loop: e, call: c, topic: t, result: result}
	r.try()
}

type reading struct {
	Read
	loop   *loop
	call   *call
	topic  *topic
	result *Stretch
	// missed is why the table did not have the start of the last try.
	missed error
}

func (r *reading) try() {
	if r.topic.retired {
		r.call.fail(errTopicGone)
		return
	}
	r.loop.visit(r.topic, r.Mailbox, task{call: r.call, run: r.look})
}

func (r *reading) look(b *box, _ int) bool {
	start, ok := r.loop.resolve(b, r.From)
	if !ok {
		return false
	}
	if r.From.Kind == mailbox.AtOffset {
		start = max(start, r.From.N)
	}
	if r.missed != nil && b.Exists && start == r.result.Start {
		r.call.fail(unavailable(r.missed))
		return true
	}
	*r.result, r.missed = Stretch{Exists: b.Exists, Start: start, End: b.End}, nil

	switch stored := b.storedEnd(); {
	case start >= b.End:
		hasGap := b.Exists && r.From.Kind == mailbox.AtOffset && start > r.From.N
		if r.Wait && !hasGap && !r.call.abandoned {
			r.loop.awaitWake(r.call, r.topic, r.Mailbox, r.try)
		}
	case start >= stored:
		r.add(b.Log.Tail()[start-stored:])
	default:
		r.fetch(b, start, stored)
	}
	return true
}

func (r *reading) add(messages []mailbox.Message) {
	n, room := 0, r.MaxBytes
	for _, m := range r.result.Messages {
		room -= m.Size()
	}
	for ; n < len(messages) && len(r.result.Messages)+n < r.Limit && room > 0; n++ {
		room -= messages[n].Size()
	}
	r.result.Messages = slices.Concat(r.result.Messages, messages[:n])
}

// fetch reads saved messages without holding up the mailbox. If they are trimmed
// meanwhile, it starts again.
func (r *reading) fetch(b *box, start, stored uint64) {
	if r.Limit == 0 {
		return
	}
	prefix, tail := chunksKey(r.Topic, b.Name), b.Log.Tail()
	var run []mailbox.Message
	var missed error
	r.loop.query(r.call, func(table store.Table) (err error) {
		run, err = readMessages(table, prefix, start, min(stored, start+uint64(r.Limit)), r.MaxBytes)
		if errors.Is(err, errNotStored) {
			missed, err = err, nil
		}
		return err
	}, func() {
		if r.missed = missed; missed != nil {
			r.try()
		} else if r.result.Messages = run; start+uint64(len(run)) == stored {
			r.add(tail)
		}
	})
}

// awaitWake keeps c open until the readers of a name are woken, and then calls retry.
func (e *loop) awaitWake(c *call, t *topic, name string, retry func()) {
	readers := t.readers
	if readers[name] == nil {
		readers[name] = map[*call]func(){}
	}
	c.pending++
	readers[name][c] = func() {
		retry()
		e.finish(c)
	}
	c.onAbandon = func() {
		if waiting := readers[name]; waiting[c] != nil {
			if delete(waiting, c); len(waiting) == 0 {
				delete(readers, name)
			}
			e.finish(c)
		}
	}
}

func (e *loop) wakeReaders(t *topic, name string) {
	if len(t.readers) == 0 {
		return
	}
	for _, retry := range t.readers[name] {
		e.deferred = append(e.deferred, retry)
	}
	delete(t.readers, name)
}
