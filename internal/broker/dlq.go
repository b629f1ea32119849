package broker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// dlqPrefix and a group's name make the name of a DLQ: a normal topic that
// shows the dead letters of every group of that name. It holds only stubs, which are
// looked up at delivery, so a letter that has been purged or sent back does not come.
const dlqPrefix = "%DLQ%"

const (
	dlqRetention = 30 * day
	// dlqBatch bounds the letters that a consumer is given at once, since their
	// stubs do not tell how large they are.
	dlqBatch = 8
)

func isDLQ(topic string) bool { return strings.HasPrefix(topic, dlqPrefix) }

// dlqOf returns the name of the groups whose dead letters a DLQ shows.
func dlqOf(topic string) string { return strings.TrimPrefix(topic, dlqPrefix) }

func errOnlyConsumed(topic string) error {
	return fault.New(fault.InvalidTopic, "topic %s is a view of dead letters, which can only be consumed", quote(topic))
}

// An Origin says where a message of a dead-letter topic died.
type Origin struct {
	Topic, Mailbox, Reason string
	Offset                 uint64
	Attempts               int
	DeadAt                 time.Time
}

// mayOpenDLQ reports whether a DLQ that is missing appears when it is consumed.
func (b *Broker) mayOpenDLQ(topic string) bool {
	group, ok := strings.CutPrefix(topic, dlqPrefix)
	return ok && CheckGroupName(group) == nil && (b.options.AutoCreate || len(b.catalog.groupsNamed(group)) > 0)
}

func (b *Broker) openDLQ(ctx context.Context, name string) error {
	c := b.catalog
	return c.edit(ctx, func() (*change, error) {
		if t, _ := c.topic(name); t != nil {
			return nil, nil
		}
		r := topicRecord{name: name, createdAt: now(), TopicSettings: defaultTopic}
		r.Type, r.Retention, r.Description = Normal, dlqRetention, "The dead letters of "+dlqOf(name)
		return c.addTopic(&r)
	})
}

// lookUp replaces a stub with its letter. It returns nil if the letter is gone, or not the
// caller's to read.
func (b *Broker) lookUp(ctx context.Context, m *Message) (*Origin, error) {
	var stub shard.Stub
	if err := codec.Decode(m.Body, stub.Code); err != nil {
		return nil, fmt.Errorf("the stub of dead letter %q: %w", m.ID, err)
	}
	g, before := b.catalog.groupByID(stub.Group), stub.Letter
	if m.Body, before.At = nil, before.At-1; g == nil {
		return nil, nil
	}
	if err := b.need(ctx, access.Read, g.topic.name(), before.Mailbox, g.name()); fault.CodeOf(err) == fault.Forbidden {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	page, err := shard.Do(ctx, b.shardOf(before.Mailbox), shard.Letters{
		Group: stub.Group, Mailbox: before.Mailbox, Offset: &before.Offset, After: before, Limit: 1, MaxBytes: 1,
	})
	if g.deleted.Load() || err == nil && (len(page.Letters) == 0 || page.Letters[0].ID != stub.Letter) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	l := &page.Letters[0]
	m.Content, err = l.Message.Content.Unpack()
	return &Origin{g.topic.name(), l.ID.Mailbox, l.Reason, l.ID.Offset, l.Attempts, l.At.Std()}, err
}

// lookUpAll returns the deliveries of a DLQ whose letters are still there, and acks the rest.
func (b *Broker) lookUpAll(ctx context.Context, g *group, stubs []Delivery) (found []Delivery, err error) {
	gone := Settle{Topic: g.topic.name(), Group: g.name(), Action: mailbox.Ack}
	for _, d := range stubs {
		if d.Origin, err = b.lookUp(ctx, &d.Message); err != nil {
			return nil, err
		}
		if d.Origin != nil {
			found = append(found, d)
		} else {
			gone.Receipts = append(gone.Receipts, d.Receipt)
		}
	}
	if len(gone.Receipts) == 0 {
		return found, nil
	}
	settling, err := b.startSettle(access.Anyone, gone)
	if err == nil {
		_, err = settling.Wait(ctx)
	}
	return found, err
}
