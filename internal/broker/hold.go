package broker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// transactionLife is how long a transaction may stay open before it is given up.
const transactionLife = 7 * day

// A handle names a held message. Its text has a checksum, as a receipt's does.
type handle struct {
	topic shard.TopicID
	queue string
	shard.HoldID
}

// handleMark starts every handle's text with an H, so none can pass for a flag.
const handleMark uint8 = 7 << 2

func (h *handle) code(c *codec.Coder) {
	mark := handleMark
	if codec.Uint(c, &mark); mark != handleMark {
		c.Fail()
	}
	codec.Uint(c, &h.topic)
	codec.String(c, &h.queue)
	codec.Fixed(c, &h.Until)
	codec.String(c, &h.Message)
}

func (b *Broker) formatHandle(h handle) string {
	data := codec.Encode(h.code)
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(data, b.receipts.sum(data)))
}

func (b *Broker) parseHandle(text string) (h handle, err error) {
	if data, ok := b.receipts.open(text); !ok || codec.Decode(data, h.code) != nil || !slices.Contains(b.queues, h.queue) {
		return h, fault.New(fault.InvalidHandle, "%s is not a handle from this broker; pass the one that the send returned", quote(text))
	}
	return h, nil
}

// hold makes the draft of a delay or transaction topic wait.
func (m *Outgoing) hold(d *mailbox.Draft, t TopicType) {
	if d.HoldUntil = max(m.DeliverAt, now()); t == Transaction {
		d.HoldUntil, d.Tentative = now().Add(transactionLife), true
	}
	// It is not among its queue's latest messages, where a retry would find it.
	if !d.Unique {
		d.RequestID = cmp.Or(d.RequestID, m.ID)
	}
}

// Recall withdraws a delayed message that has not been released, and returns its id.
// Like Commit and Rollback it may be repeated for a day.
func (b *Broker) Recall(ctx context.Context, topic, handle string) (id string, err error) {
	return b.endHold(ctx, topic, handle, Delay, mailbox.Recall)
}

// Commit lets a transaction's message be delivered, and returns its id.
func (b *Broker) Commit(ctx context.Context, topic, handle string) (id string, err error) {
	return b.endHold(ctx, topic, handle, Transaction, mailbox.Commit)
}

// Rollback drops a transaction's message, and returns its id.
func (b *Broker) Rollback(ctx context.Context, topic, handle string) (id string, err error) {
	return b.endHold(ctx, topic, handle, Transaction, mailbox.Rollback)
}

func (b *Broker) endHold(ctx context.Context, topic, text string, kind TopicType, ending mailbox.Ending) (string, error) {
	if err := b.need(ctx, access.Send, topic, access.All, ""); err != nil {
		return "", err
	}
	t, err := b.findTopic(topic)
	if err != nil {
		return "", err
	}
	if t.kind() != kind {
		return "", fault.New(fault.WrongType, "that is for a %s topic, and %q is of type %s", kind, topic, t.kind())
	}
	h, err := b.parseHandle(text)
	if err != nil {
		return "", err
	}
	if h.topic != t.id() {
		return "", fault.New(fault.InvalidHandle, "the handle is for another topic, or an earlier one of this name")
	}
	if _, err := shard.Do(ctx, b.shardOf(h.queue), shard.EndHold{Topic: h.topic, Mailbox: h.queue, ID: h.HoldID, Ending: ending}); err != nil {
		return "", err
	}
	return h.Message, nil
}

// A HeldMessage waits for its time or its transaction. Its body must not be changed.
type HeldMessage struct {
	Topic, Handle string
	SentAt        time.Time
	// Until is when it is due, or when its transaction is given up.
	Until time.Time
	mailbox.Content
}

// Held lists the messages that a topic holds, by their Until.
func (b *Broker) Held(ctx context.Context, topic string, page Page) (held []HeldMessage, next string, err error) {
	if err := b.needToRead(ctx, topic, access.All, ""); err != nil {
		return nil, "", err
	}
	t, missing := b.findTopic(topic)
	limit, err := page.limit()
	var after handle
	if err == nil && page.After != "" {
		after, err = b.parseHandle(page.After)
	}
	if err = cmp.Or(err, missing); err != nil {
		return nil, "", err
	}
	held, _, more, err := b.held(ctx, t, after.HoldID, mailbox.Never, limit)
	if more {
		next = held[len(held)-1].Handle
	}
	return held, next, err
}

// held returns a page of held messages from all shards, and the id of its last.
func (b *Broker) held(ctx context.Context, t *topic, after shard.HoldID, until mailbox.Time, limit int) (held []HeldMessage, last shard.HoldID, more bool, err error) {
	futures := make([]*shard.Future[shard.HeldPage], len(b.shards))
	for id, s := range b.shards {
		futures[id] = shard.Start(s, shard.Holds{
			Topic: t.id(), Mailbox: b.queues[id], After: after, Until: until, Limit: limit, MaxBytes: maxPageBytes / len(b.shards),
		})
	}
	complete := mailbox.Never // up to here, no shard has more
	for id, f := range futures {
		page, err := f.Wait(ctx)
		if err != nil {
			return nil, after, false, err
		}
		for _, m := range page.Messages {
			content, err := m.Content.Unpack()
			if err != nil {
				return nil, after, false, fmt.Errorf("a held message: %w", err)
			}
			text := b.formatHandle(handle{t.id(), b.queues[id], shard.HoldID{Until: m.Until, Message: content.ID}})
			held = append(held, HeldMessage{t.name(), text, m.SentAt.Std(), m.Until.Std(), content})
		}
		if page.Next != 0 && page.Next <= until {
			complete, more = min(complete, page.Messages[len(page.Messages)-1].Until), true
		}
	}
	held = slices.DeleteFunc(held, func(m HeldMessage) bool { return mailbox.TimeOf(m.Until) > complete })
	slices.SortFunc(held, func(x, y HeldMessage) int { return cmp.Or(x.Until.Compare(y.Until), strings.Compare(x.ID, y.ID)) })
	if len(held) > limit {
		held, more = held[:limit], true
	}
	if last = after; len(held) > 0 {
		last = shard.HoldID{Until: mailbox.TimeOf(held[len(held)-1].Until), Message: held[len(held)-1].ID}
	}
	return held, last, more, nil
}
