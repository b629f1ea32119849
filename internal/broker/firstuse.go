package broker

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	// maxUnplannedGroups is how many groups a topic may have before only an admin, or a grant
	// that names one, can add another. It keeps one topic's users from using up [maxGroups].
	maxUnplannedGroups = 1000
	// maxPrivateGroups leaves a DLQ some groups for those who see all its dead letters.
	maxPrivateGroups = mailbox.MaxGroups - 16
)

// checkNewGroup refuses a group that would cost others more than its maker has a right to.
func (b *Broker) checkNewGroup(ctx context.Context, t *topic, name string) error {
	c, err := b.Caller(ctx)
	if err != nil {
		return err
	}
	topic, most := t.name(), maxUnplannedGroups
	whole := access.Scope{Topic: topic, Mailbox: access.All, Group: name}
	switch {
	case isDLQ(topic) && !c.May(access.Read, access.Everything):
		most = maxPrivateGroups
	case isDLQ(topic), c.May(access.Admin, whole), c.KeyNamesGroup(topic, name):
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

// mayCreate reports whether first use makes up for err.
func (b *Broker) mayCreate(err error) bool {
	code := fault.CodeOf(err)
	return b.options.AutoCreate && (code == fault.TopicNotFound || code == fault.GroupNotFound)
}

// checkFirst refuses a message that would not be accepted by the topic that it is about to
// create, so that a refusal leaves no topic behind.
func (s *Sending) checkFirst(ctx context.Context, m *Outgoing) error {
	if err := cmp.Or(m.kind().check(), m.checkType(m.kind())); err != nil {
		return err
	}
	conditions, err := s.conditions(m)
	if err == nil && m.Fence != "" {
		_, err = shard.Do(ctx, s.broker.shardOf(m.Mailbox), shard.CheckFence{Group: conditions.Fencer, Receipt: conditions.Fence})
	}
	if err == nil && m.Through != nil {
		return mailbox.NoSuchMessage(m.Mailbox, *m.Through)
	}
	return err
}

// useTopic is findTopic for a use that creates the topic, with this type.
func (b *Broker) useTopic(ctx context.Context, name string, kind TopicType) (*topic, error) {
	t, err := b.findTopic(name)
	if !b.mayCreate(err) {
		return t, err
	}
	if err := b.need(ctx, access.Admin, name, access.All, access.All); err != nil {
		return nil, fault.New(fault.CodeOf(err), "topic %q does not exist, and to create it, %v", name, err)
	}
	t, created, err := b.putTopic(ctx, name, &TopicPatch{Type: patch.Set(kind)}, true)
	if created && err == nil {
		b.audit(ctx, "create topic on first use", "topic", name, "type", kind)
	}
	return t, err
}

func (b *Broker) useLiteTopic(ctx context.Context, name string) error {
	t, err := b.useTopic(ctx, name, Lite)
	if err != nil {
		return err
	}
	return t.checkLite()
}

// checkLite refuses a subscription by name to a topic of any other type.
func (t *topic) checkLite() error {
	if t.kind() != Lite {
		return fault.New(fault.WrongType, `topic %q is of type %s, whose consumers take every mailbox; subscribe to "*", which is + in MQTT`, t.name(), t.kind())
	}
	return nil
}

// useGroup is findGroup for a use that creates the group. With wildcard, a new one
// has every mailbox of the topic.
func (b *Broker) useGroup(ctx context.Context, topic, name string, wildcard bool) (*group, error) {
	g, err := b.findGroup(topic, name)
	if b.mayCreate(err) {
		var created bool
		if g, created, err = b.putGroup(ctx, topic, name, &GroupPatch{}, wildcard); created && err == nil {
			b.audit(ctx, "create group on first use", "topic", topic, "group", name)
		}
	}
	return g, err
}

// joinGroup returns the group of a consumer that subscribes to names. Only a lite
// topic has named mailboxes, so only those create the topic. Otherwise it waits
// for someone to decide the type, and returns nil if nobody does in time.
func (b *Broker) joinGroup(ctx context.Context, topic, name string, names []string, wait time.Duration) (*group, error) {
	var err error
	if HasNamed(names) {
		err = b.useLiteTopic(ctx, topic)
	} else if _, err = b.findTopic(topic); err != nil && b.mayOpenDLQ(topic) {
		err = b.openDLQ(ctx, topic)
	} else if b.mayCreate(err) {
		if !b.awaitTopic(ctx, topic, wait) {
			return nil, ctx.Err()
		}
		err = nil
	}
	if err != nil {
		return nil, err
	}
	return b.useGroup(ctx, topic, name, slices.Contains(names, Wildcard))
}

// HasNamed reports whether a subscription names a mailbox, which only a lite topic allows.
func HasNamed(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != Wildcard })
}

func (b *Broker) awaitTopic(ctx context.Context, name string, wait time.Duration) bool {
	timeout := time.After(wait)
	for {
		t, grown := b.catalog.topic(name)
		if t != nil {
			return true
		}
		select {
		case <-grown:
		case <-timeout:
			return false
		case <-b.serving.Done():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// AwaitTopic is for a call that failed with err. If that was for want of a topic
// which first use would create, it calls waiting, and returns nil once the topic
// exists. Otherwise it returns err.
func (b *Broker) AwaitTopic(ctx context.Context, name string, err error, waiting func() error) error {
	if !b.mayCreate(err) {
		return err
	}
	if err := b.needSome(ctx, access.AnyRight, name, ""); err != nil {
		return err
	}
	if err := waiting(); err != nil {
		return err
	}
	if !b.awaitTopic(ctx, name, math.MaxInt64) {
		return cmp.Or[error](ctx.Err(), errDraining)
	}
	return nil
}
