package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Mailbox is one ordered log.
type Mailbox struct {
	Name string
	// The stored offsets are First up to, but not including, End.
	First, End           uint64
	Bytes                int64
	CreatedAt, LastWrite time.Time
	// Overrides has a Value for each setting that does not follow the topic.
	Overrides mailbox.Overrides
	// Cursors is left out of lists.
	Cursors []Cursor
}

func describeMailbox(s mailbox.Summary) Mailbox {
	return Mailbox{
		Name: s.Name, First: s.First, End: s.End, Bytes: s.Bytes,
		CreatedAt: s.CreatedAt.Std(), LastWrite: s.LastWrite.Std(), Overrides: s.Overrides,
	}
}

// findMailbox checks a mailbox's name and returns its topic.
func (b *Broker) findMailbox(topic, name string) (*topic, error) {
	t, err := b.findTopic(topic)
	switch {
	case isWindow(topic):
		return nil, errWindow(topic)
	case err != nil:
		return nil, cmp.Or(checkMailboxName(name), err)
	default:
		return t, t.kind().checkMailbox(name)
	}
}

// checkNotQueue refuses to change the mailboxes of an unordered topic one by one.
func (t *topic) checkNotQueue() error {
	if t.kind().IsOrdered() {
		return nil
	}
	return fault.New(fault.WrongType, "the mailboxes of a %s topic are its queues, which follow the topic; change or delete that", t.kind())
}

// PutMailbox creates a mailbox, or changes how it overrides its topic. The
// overrides go when the mailbox does.
func (b *Broker) PutMailbox(ctx context.Context, topic, name string, overrides mailbox.Overrides) (Mailbox, bool, error) {
	policy := defaultTopic.Policy
	overrides.Apply(&policy, policy)
	if err := checkPolicy(&policy); err != nil {
		return Mailbox{}, false, err
	}
	return b.describe(ctx, topic, name, &overrides)
}

// Mailbox returns a mailbox's details.
func (b *Broker) Mailbox(ctx context.Context, topic, name string) (Mailbox, error) {
	described, _, err := b.describe(ctx, topic, name, nil)
	return described, err
}

func (b *Broker) describe(ctx context.Context, topic, name string, change *mailbox.Overrides) (Mailbox, bool, error) {
	t, err := b.findMailbox(topic, name)
	if err == nil && change != nil {
		err = t.checkNotQueue()
	}
	if err != nil {
		return Mailbox{}, false, err
	}
	found, err := shard.Do(ctx, b.shardOf(name), shard.Describe{Topic: t.id(), Mailbox: name, Change: change})
	if err != nil {
		return Mailbox{}, false, err
	}
	described := describeMailbox(found.Summary)
	for _, standing := range found.Cursors {
		if g := b.catalog.groupByID(standing.Group); g != nil {
			described.Cursors = append(described.Cursors, g.describeCursor(standing))
		}
	}
	slices.SortFunc(described.Cursors, func(x, y Cursor) int { return strings.Compare(x.Group, y.Group) })
	return described, found.Created, nil
}

// Mailboxes lists the mailboxes whose names start with prefix.
func (b *Broker) Mailboxes(ctx context.Context, topic, prefix string, page Page) (boxes []Mailbox, next string, err error) {
	t, missing := b.findTopic(topic)
	names, err := page.shardRange(prefix)
	if err = cmp.Or(err, missing); err != nil {
		return nil, "", err
	}
	listings, err := broadcast(ctx, b, shard.Mailboxes{Topic: t.id(), Range: names})
	if err != nil {
		return nil, "", err
	}
	return mergeListings(listings, page, describeMailbox)
}

// DeleteMailbox removes a mailbox with its cursors, dead letters and request ids.
func (b *Broker) DeleteMailbox(ctx context.Context, topic, name string) error {
	t, err := b.findMailbox(topic, name)
	if err == nil {
		err = t.checkNotQueue()
	}
	if err == nil {
		_, err = shard.Do(ctx, b.shardOf(name), shard.Delete{Topic: t.id(), Mailbox: name})
	}
	return err
}
