package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Message is one entry of a mailbox. Its body is shared, and must not be changed.
type Message struct {
	Mailbox  string
	Offset   uint64
	SentAt   time.Time
	Control  string // "", [ControlSupersede] or [ControlSteer]
	Boundary uint64 // of a supersede
	mailbox.Content
	audience mailbox.GroupID
}

func unpack(name string, stored *mailbox.Message) (Message, error) {
	content, err := stored.Content.Unpack()
	if err != nil {
		return Message{}, fmt.Errorf("message %d of mailbox %q: %w", stored.Offset, name, err)
	}
	m := Message{Mailbox: name, Offset: stored.Offset, SentAt: stored.SentAt.Std(), Content: content, audience: stored.Audience}
	switch stored.Kind {
	case mailbox.Supersede:
		m.Control, m.Boundary = ControlSupersede, stored.Boundary()
	case mailbox.Steer:
		m.Control = ControlSteer
	}
	return m, nil
}

// A Stretch is consecutive messages of a mailbox.
type Stretch struct {
	Messages []Message
	Gap      *Gap   // set if the offset asked for is no longer stored
	Next     uint64 // the offset after the last message, or where reading stopped
	More     bool   // whether Next is already stored
}

// A Gap is the offsets From up to, but not including, To.
type Gap struct{ From, To uint64 }

func (b *Broker) read(ctx context.Context, command shard.Read) (stretch Stretch, exists bool, err error) {
	found, err := shard.Do(ctx, b.shardOf(command.Mailbox), command)
	if err != nil || !found.Exists {
		return Stretch{}, false, err
	}
	stretch.Next = found.Start + uint64(len(found.Messages))
	stretch.More = stretch.Next < found.End
	if command.From.Kind == mailbox.AtOffset && command.From.N < found.Start {
		stretch.Gap = &Gap{From: command.From.N, To: found.Start}
	}
	stretch.Messages = make([]Message, len(found.Messages))
	for i := range found.Messages {
		if stretch.Messages[i], err = unpack(command.Mailbox, &found.Messages[i]); err != nil {
			return Stretch{}, false, err
		}
	}
	return stretch, true, nil
}

// Read returns stored messages, and consumes nothing. The zero position is the
// oldest message, and limit is as in a [Page].
func (b *Broker) Read(ctx context.Context, topic, name string, from mailbox.Position, limit int) (Stretch, error) {
	if err := b.needToRead(ctx, topic, name, ""); err != nil {
		return Stretch{}, err
	}
	t, missing := b.findMailbox(topic, name)
	limit, err := Page{Limit: limit}.limit()
	if err = cmp.Or(err, missing); err != nil {
		return Stretch{}, err
	}
	stretch, exists, err := b.read(ctx, shard.Read{Topic: t.id(), Mailbox: name, From: from, Limit: limit, MaxBytes: maxPageBytes})
	if err == nil && !exists {
		err = shard.NoSuchMailbox(name)
	}
	return stretch, err
}

// Message returns the message at one offset.
func (b *Broker) Message(ctx context.Context, topic, name string, offset uint64) (Message, error) {
	stretch, err := b.Read(ctx, topic, name, atOffset(offset), 1)
	if err != nil {
		return Message{}, err
	}
	if stretch.Gap != nil || len(stretch.Messages) == 0 {
		return Message{}, mailbox.NoSuchMessage(name, offset)
	}
	return stretch.Messages[0], nil
}

func atOffset(offset uint64) mailbox.Position {
	return mailbox.Position{Kind: mailbox.AtOffset, N: offset}
}

// readerBytes is about the most that a reader holds at a time, so that a great
// many can be behind at once.
const readerBytes = 32 << 10

// A Reader follows a mailbox. It holds nothing between calls, so it needs no
// closing.
type Reader struct {
	broker *Broker
	topic  string
	next   shard.Read
}

// AwaitedStart returns where a reader starts that asked for from before its topic or mailbox
// had a message. All that comes is new to it, so only an offset keeps its meaning.
func AwaitedStart(from mailbox.Position) mailbox.Position {
	if from.Kind == mailbox.AtOffset {
		return from
	}
	return mailbox.Position{Kind: mailbox.AtOldest}
}

// Follow returns a reader that starts at from, as of now. A mailbox that does
// not exist is waited for, and then read from its first message.
func (b *Broker) Follow(ctx context.Context, topic, name string, from mailbox.Position) (*Reader, error) {
	if err := b.needToRead(ctx, topic, name, ""); err != nil {
		return nil, err
	}
	t, err := b.findMailbox(topic, name)
	if err != nil {
		return nil, err
	}
	next := shard.Read{Topic: t.id(), Mailbox: name, From: from}
	if from.Kind != mailbox.AtOffset {
		here, exists, err := b.read(ctx, next)
		if err != nil {
			return nil, err
		}
		if next.From = AwaitedStart(from); exists {
			next.From = atOffset(here.Next)
		}
	}
	next.Limit, next.MaxBytes = MaxBatch, readerBytes
	return &Reader{b, topic, next}, nil
}

// Next returns the next messages, or an empty stretch once wait is over.
func (r *Reader) Next(ctx context.Context, wait time.Duration) (Stretch, error) {
	b := r.broker
	if b.serving.Err() != nil {
		return Stretch{}, errDraining
	}
	waiting := ctx
	if r.next.Wait = wait > 0; r.next.Wait {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(b.serving, wait)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
	}
	stretch, exists, err := b.read(waiting, r.next)
	// A read that has its answer at once may never notice that ctx has been cut.
	switch denied := b.need(ctx, access.Read, r.topic, r.next.Mailbox, ""); {
	case denied != nil:
		return Stretch{}, denied
	case exists:
		r.next.From = atOffset(stretch.Next)
		return stretch, nil
	case ctx.Err() != nil:
		return Stretch{}, ctx.Err()
	case b.serving.Err() != nil:
		return Stretch{}, errDraining
	case err == nil || errors.Is(err, context.DeadlineExceeded):
		return Stretch{Next: r.next.From.N}, nil
	default:
		return Stretch{}, err
	}
}
