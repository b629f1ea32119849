package broker

import (
	"context"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// maxUnplannedGroups is how many groups a topic may have before only an admin, or a grant
	// that names one, can add another. It keeps one topic's users from using up [maxGroups].
	maxUnplannedGroups = 1000
	// maxPrivateGroups leaves a window some groups for those who see all its dead letters.
	maxPrivateGroups = mailbox.MaxGroups - 16
)

// checkNewGroup refuses a group that would cost others more than its maker has a right to.
func (b *Broker) checkNewGroup(ctx context.Context, t *topic, name string) error {
	c, err := b.Caller(ctx)
	if err != nil {
		return err
	}
	topic, most := t.record.Load().name, maxUnplannedGroups
	whole := access.Scope{Topic: topic, Mailbox: access.All, Group: name}
	switch {
	case isWindow(topic) && !c.May(access.Read, access.Everything):
		most = maxPrivateGroups
	case isWindow(topic), c.May(access.Admin, whole), c.KeyNamesGroup(topic, name):
		return nil
	case t.kind() != Lite && (c == access.Executor || !c.May(access.Consume|access.Supersede, whole)):
		// It would have every mailbox, and nobody to settle their messages.
		return fault.New(fault.Forbidden, "group %q does not exist, and to create it on a %s topic takes a grant that names it or covers the whole topic", name, t.kind())
	}
	if len(b.catalog.groupsOf(t)) >= most {
		return fault.New(fault.TooManyGroups, "first use creates no group once this topic has %d; ask an admin", most)
	}
	return nil
}

type noNewTopicsKey struct{}

// WithoutNewTopics returns a context in which a call that would create a topic fails with
// [fault.TopicNotFound] instead.
func WithoutNewTopics(ctx context.Context) context.Context {
	return context.WithValue(ctx, noNewTopicsKey{}, true)
}

func forbidsNewTopics(ctx context.Context) bool { return ctx.Value(noNewTopicsKey{}) != nil }
