package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// admit refuses a caller that may not consume these mailboxes in a group. It returns the
// caller, and the name under which the broker keeps that group.
func (b *Broker) admit(ctx context.Context, topic, group string, names []string) (*access.Caller, string, error) {
	c, err := b.Caller(ctx)
	switch {
	case err != nil || c == access.Anyone:
		return c, group, err
	case isDLQ(topic):
		return c, dlqGroup(c, group), b.checkDLQ(c, topic)
	}
	if err := c.NeedSome(access.Consume, topic, group); err != nil {
		return nil, "", err
	}
	for _, name := range names {
		if err := c.Need(access.Consume, access.Scope{Topic: topic, Mailbox: name, Group: group}); err != nil {
			if name == Wildcard {
				err = fault.New(fault.Forbidden, "%v; to take only some mailboxes, name each", err)
			}
			return nil, "", err
		}
	}
	return c, group, nil
}

// admitToTake is admit for a consumer that may be given messages, and replaces its names with
// those that the broker keeps. wants is nil for a call that names no filter.
//
// A lane, a filter and a rule bear on the whole group, and so does a group that deals every
// mailbox to everyone. A caller that has only some mailboxes gets none of those.
func (b *Broker) admitToTake(ctx context.Context, who *Member, names []string, wants *declaration) (*access.Caller, error) {
	c, group, err := b.admit(ctx, who.Topic, who.Group, names)
	if err != nil {
		return nil, err
	}
	if who.Group = group; who.Consumer != "" {
		who.Consumer = c.Own(who.Consumer)
	}
	whole := access.Scope{Topic: who.Topic, Mailbox: access.All, Group: group}
	if isDLQ(who.Topic) || c.May(access.Consume, whole) {
		return c, c.Spend(access.Calls)
	}
	var stored groupRecord
	if g, _ := b.findGroup(who.Topic, group); g != nil {
		stored = *g.record.Load()
	}
	var why string
	switch t, _ := b.catalog.topic(who.Topic); {
	case stored.Wildcard || t != nil && t.kind() != Lite:
		why = "its consumers are dealt every mailbox"
	case who.Lane != "" && who.Lane != DefaultLane || wants != nil && wants.Rule != nil:
		why = "a lane bears on the whole group"
	case wants != nil && wants.Filter != stored.filters[DefaultLane]:
		why = "the filter is not the one that the group has"
	default:
		return c, c.Spend(access.Calls)
	}
	return nil, fault.New(fault.Forbidden, "%v: %s", c.Need(access.Consume, whole), why)
}

// checkReceipts looks at the mailbox of each receipt, since anyone can make one up.
func (b *Broker) checkReceipts(c *access.Caller, req *Settle) error {
	for i := 0; c != access.Anyone && i < min(len(req.Receipts), MaxBatch); i++ {
		if r, ok := b.receipts.parse(req.Receipts[i]); ok && !c.May(access.Consume, b.scope(req.Topic, r.Mailbox, req.Group)) {
			return fault.New(fault.Forbidden, "key %q needs the right consume on the mailbox of receipt %d", c.Key(), i+1)
		}
	}
	return nil
}

// vetHandouts is the last check before messages leave, since a subscription outlasts the grants
// and the settings under which it was made. A consumer that has been handed what is not its own
// is removed from the group, which takes all back at no cost.
func (b *Broker) vetHandouts(ctx context.Context, g *group, consumer string, handouts []mailbox.Handout) error {
	if len(handouts) == 0 || b.IsOpen() {
		return nil
	}
	topic, group := g.topic.name(), g.name()
	c, err := b.Caller(ctx)
	if whole := (access.Scope{Topic: topic, Mailbox: access.All, Group: group}); err == nil && !isDLQ(topic) && !c.May(access.Consume, whole) {
		if slices.ContainsFunc(handouts, func(h mailbox.Handout) bool { return !c.May(access.Consume, b.scope(topic, h.Mailbox, group)) }) {
			err = fault.New(fault.Forbidden, "the consumer has been removed from group %q, where it was due mailboxes beyond its grants", group)
		}
	}
	if err == nil {
		return nil
	}
	if _, failure := atDesk(context.WithoutCancel(ctx), b, g, leaveJob{consumer}); failure != nil || credit.IsUnnamed(consumer) {
		b.undeliver(ctx, shard.Undeliver{Group: g.id(), Consumer: consumer})
	}
	return err
}

// checkDLQ refuses a caller that may read none of the topics whose dead letters a DLQ shows.
func (b *Broker) checkDLQ(c *access.Caller, topic string) error {
	name := dlqOf(topic)
	mayRead := func(g *group) bool { return c.NeedSome(access.Read, g.topic.name(), name) == nil }
	if c.May(access.Read, access.Everything) || slices.ContainsFunc(b.catalog.groupsNamed(name), mayRead) {
		return nil
	}
	return fault.New(fault.Forbidden, "key %q needs the right read on a topic that has group %s", c.Key(), quote(name))
}

// dlqGroup gives a caller that sees only some dead letters a group of its own, in which
// passing over the rest loses nobody else anything.
func dlqGroup(c *access.Caller, name string) string {
	if c.May(access.Read, access.Everything) || CheckGroupName(name) != nil {
		return name
	}
	sum := sha256.Sum256([]byte(c.Own(name)))
	return name[:min(len(name), groupNames.most-17)] + "|" + hex.EncodeToString(sum[:8])
}

// ownGroups returns the groups of a name, on any topic, in which a caller may have consumers.
func (b *Broker) ownGroups(c *access.Caller, name string) []*group {
	groups := b.catalog.groupsNamed(name)
	if private := dlqGroup(c, name); private != name {
		groups = append(groups, b.catalog.groupsNamed(private)...)
	}
	return groups
}
