package broker

import (
	"context"
	"math"
	"strings"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// absentGroup stands for one that does not exist. No group has its id.
const absentGroup mailbox.GroupID = math.MaxInt64

// permitFence keeps a fence from telling how another's delivery stands.
func (b *Broker) permitFence(c *access.Caller, fence string) error {
	r, _ := b.receipts.parse(fence)
	g := b.catalog.groupByID(r.group)
	if g == nil || c.May(access.Consume, b.scope(g.topic.name(), r.Mailbox, g.name())) {
		return nil
	}
	return fault.New(fault.Forbidden, "key %q needs the right consume on the delivery that the fence names", c.Key())
}

// conditions returns what m's shard must check, or nil.
func (s *Sending) conditions(m *Outgoing) (*shard.Conditions, error) {
	if m.IfIdle == "" && m.Fence == "" {
		return nil, nil
	}
	b, conditions := s.broker, &shard.Conditions{}
	if m.IfIdle != "" {
		switch g, err := b.findGroup(s.topicName, m.IfIdle); {
		case err == nil:
			conditions.Idle = g.id()
		case b.mayCreate(err): // its first consumer may be yet to come
			conditions.Idle = absentGroup
		default:
			return nil, err
		}
	}
	if m.Fence != "" {
		r, ok := b.receipts.parse(m.Fence)
		if err := m.checkFence(r, ok); err != nil {
			return nil, err
		}
		conditions.Fencer, conditions.Fence = r.group, r.Receipt
	}
	return conditions, nil
}

// checkFence takes what came of parsing m's fence.
func (m *Outgoing) checkFence(r receipt, isReceipt bool) error {
	switch {
	case !isReceipt:
		return fault.New(fault.InvalidReceipt, "the fence %s is not a receipt of this broker", quote(m.Fence))
	case m.Mailbox != r.Mailbox && !strings.HasPrefix(m.Mailbox, r.Mailbox+"~"):
		return fault.New(fault.InvalidArgument,
			"a receipt of mailbox %s can fence only a mailbox of that name, or a child of it, such as %s", quote(r.Mailbox), quote(r.Mailbox+"~task"))
	default:
		return nil
	}
}

// audience returns the id of the group that a control message names, or zero for all. Before
// it creates one it tries the message for a group that cannot exist, which changes nothing, so
// that a refusal leaves no group behind.
func (s *Sending) audience(ctx context.Context, m *Outgoing, conditions *shard.Conditions) (mailbox.GroupID, error) {
	b, name := s.broker, m.audience()
	if name == "" || name == Wildcard {
		return 0, nil
	}
	g, err := b.findGroup(s.topicName, name)
	if b.mayCreate(err) {
		probe := shard.Addressed{Mailbox: m.Mailbox, Draft: m.draft(absentGroup), If: conditions}
		var tried []shard.Sent
		if tried, err = shard.Do(ctx, b.shardOf(m.Mailbox), shard.Send{Topic: s.topic.id(), Messages: []shard.Addressed{probe}}); err != nil {
			return 0, err
		}
		if err = tried[0].Err; err == nil || fault.CodeOf(err) == fault.GroupNotFound {
			g, err = b.useGroup(ctx, s.topicName, name, false)
		}
	}
	if err != nil {
		return 0, err
	}
	return g.id(), nil
}
