package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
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
	// Policy is the topic's, with Overrides laid over it.
	Policy mailbox.Policy
	// Overrides has a Value for each setting that does not follow the topic.
	Overrides mailbox.Overrides
	// Cursors is left out of lists.
	Cursors []Cursor
}

func (t *topic) describeMailbox(s mailbox.Summary) Mailbox {
	policy := t.record.Load().Policy
	s.Overrides.Apply(&policy, policy)
	return Mailbox{
		Name: s.Name, First: s.First, End: s.End, Bytes: s.Bytes,
		CreatedAt: s.CreatedAt.Std(), LastWrite: s.LastWrite.Std(), Policy: policy, Overrides: s.Overrides,
	}
}

// findMailbox checks a mailbox's name and returns its topic.
func (b *Broker) findMailbox(topic, name string) (*topic, error) {
	t, err := b.findTopic(topic)
	switch {
	case isDLQ(topic):
		return nil, errOnlyConsumed(topic)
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
	if err := b.need(ctx, access.Admin, topic, name, access.All); err != nil {
		return Mailbox{}, false, err
	}
	policy := defaultTopic.Policy
	overrides.Apply(&policy, policy)
	if err := checkPolicy(&policy); err != nil {
		return Mailbox{}, false, err
	}
	described, created, err := b.describe(ctx, topic, name, &overrides)
	return described, created, b.audited(ctx, err, putAction(created, "mailbox"), "topic", topic, "mailbox", name)
}

// Mailbox returns a mailbox's details.
func (b *Broker) Mailbox(ctx context.Context, topic, name string) (Mailbox, error) {
	if err := b.needToRead(ctx, topic, name, ""); err != nil {
		return Mailbox{}, err
	}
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
	described := t.describeMailbox(found.Summary)
	for _, standing := range found.Cursors {
		if g := b.catalog.groupByID(standing.Group); g != nil && b.need(ctx, access.Read, topic, name, g.name()) == nil {
			described.Cursors = append(described.Cursors, g.describeCursor(standing))
		}
	}
	slices.SortFunc(described.Cursors, func(x, y Cursor) int { return strings.Compare(x.Group, y.Group) })
	return described, found.Created, nil
}

// Mailboxes lists the mailboxes whose names start with prefix, of those that the caller may read.
func (b *Broker) Mailboxes(ctx context.Context, topic, prefix string, page Page) (boxes []Mailbox, next string, err error) {
	c, err := b.Caller(ctx)
	if err != nil {
		return nil, "", err
	}
	if err := c.NeedSome(access.Read, topic, ""); err != nil {
		return nil, "", err
	}
	t, missing := b.findTopic(topic)
	limit, err := page.limit()
	if err == nil && missing == nil && !t.kind().IsOrdered() {
		err = c.Need(access.Read, b.scope(topic, "", ""))
	}
	if err = cmp.Or(err, missing, c.Spend(access.Calls)); err != nil {
		return nil, "", err
	}
	for _, pattern := range c.Mailboxes(access.Read, topic, "") {
		if len(boxes) == limit {
			return boxes, boxes[limit-1].Name, nil
		}
		some, next, err := b.listMatches(ctx, t, pattern, prefix, Page{page.After, limit - len(boxes)})
		if boxes = append(boxes, some...); next != "" || err != nil {
			return boxes, next, err
		}
	}
	return boxes, "", nil
}

// listMatches lists the mailboxes that both a grant's pattern and a prefix match.
func (b *Broker) listMatches(ctx context.Context, t *topic, pattern, prefix string, page Page) (boxes []Mailbox, next string, err error) {
	granted, isPrefix := strings.CutSuffix(pattern, access.All)
	switch {
	case strings.HasPrefix(granted, prefix):
		prefix = granted
	case !isPrefix || !strings.HasPrefix(prefix, granted):
		return nil, "", nil
	}
	if !isPrefix {
		page.Limit = 1
	}
	ask := func(names shard.Range) shard.Command[shard.Listing[mailbox.Summary]] {
		return shard.Mailboxes{Topic: t.id(), Range: names}
	}
	if boxes, next, err = pageOfShards(ctx, b, prefix, page, ask, t.describeMailbox); !isPrefix {
		return slices.DeleteFunc(boxes, func(m Mailbox) bool { return m.Name != granted }), "", err
	}
	return boxes, next, err
}

// DeleteMailbox removes a mailbox with its cursors, dead letters and request ids.
func (b *Broker) DeleteMailbox(ctx context.Context, topic, name string) error {
	if err := b.need(ctx, access.Admin, topic, name, access.All); err != nil {
		return err
	}
	t, err := b.findMailbox(topic, name)
	if err == nil {
		err = t.checkNotQueue()
	}
	if err == nil {
		_, err = shard.Do(ctx, b.shardOf(name), shard.Delete{Topic: t.id(), Mailbox: name})
	}
	return b.audited(ctx, err, "delete mailbox", "topic", topic, "mailbox", name)
}
