package broker

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Consumer is a member of a group that is present.
type Consumer = credit.Status

// Consumers lists a group's consumers by name.
func (b *Broker) Consumers(ctx context.Context, topic, group string, page Page) (consumers []Consumer, next string, err error) {
	if err := b.needToInspect(ctx, topic, group); err != nil {
		return nil, "", err
	}
	g, err := b.findGroup(topic, group)
	if err != nil {
		return nil, "", err
	}
	found, err := atDesk(ctx, b, g, consumersJob{page})
	return found.Consumers, found.Next, err
}

type consumersJob struct{ Page Page }

type consumerPage struct {
	Consumers []Consumer
	Next      string
}

func (job consumersJob) do(ctx context.Context, _ *Broker, d *desk) (page consumerPage, err error) {
	if err := d.sync(ctx); err != nil {
		return page, err
	}
	names, next, err := namesOn(job.Page, d.pool.Roll)
	return consumerPage{d.pool.Statuses(names), next}, err
}

// Heartbeat keeps one of the caller's consumers present in the groups of that name, on any topic.
func (b *Broker) Heartbeat(ctx context.Context, group, consumer string) {
	c, err := b.Caller(ctx)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(b.running, time.Second)
	defer cancel()
	for _, g := range b.ownGroups(c, group) {
		// One that has lost its grants there must not keep its leases alive.
		if topic := g.topic.name(); isDLQ(topic) || c.NeedSome(access.Consume, topic, group) == nil {
			_, _ = atDesk(ctx, b, g, heartbeatJob{c.Own(consumer)}) // a new home gives everyone a fresh patience
		}
	}
}

type heartbeatJob struct{ Consumer string }

//nolint:unparam // every job at a desk has these results
func (job heartbeatJob) do(_ context.Context, _ *Broker, d *desk) (struct{}, error) {
	d.pool.Touch(job.Consumer, now())
	return struct{}{}, nil
}

// Leave ends a consumer's subscriptions, and takes back its leases at no cost. With no topic
// it leaves the groups of that name that it is in, if any. With one, an admin may also name
// another key's consumer, as [Broker.Consumers] lists it.
func (b *Broker) Leave(ctx context.Context, topic, groupName, consumer string) error {
	c, err := b.Caller(ctx)
	if err = cmp.Or(err, checkLabel(fault.InvalidConsumer, "consumer name", consumer, 2*maxIDBytes)); err != nil {
		return err
	}
	if topic == "" {
		for _, g := range b.ownGroups(c, groupName) {
			_, failure := atDesk(ctx, b, g, leaveJob{c.Own(consumer)})
			err = cmp.Or(err, failure)
		}
		return err
	}
	_, kept, err := b.admit(ctx, topic, groupName, nil)
	if err != nil {
		return err
	}
	g, err := b.findGroup(topic, kept)
	if err != nil {
		return err
	}
	name := c.Own(consumer)
	found, err := atDesk(ctx, b, g, leaveJob{name})
	if !found && err == nil && name != consumer && c.May(access.Admin, b.scope(topic, access.All, kept)) {
		name = consumer
		found, err = atDesk(ctx, b, g, leaveJob{name})
	}
	if !found && err == nil {
		return fault.New(fault.ConsumerNotFound, "group %q has no consumer %s", groupName, quote(consumer))
	}
	// It is another's if an admin named it in full, or root named one that has an owner.
	if err == nil && !b.IsOpen() && name == consumer && (c.Own("") != "" || strings.Contains(name, "/")) {
		b.audit(ctx, "remove consumer", "topic", topic, "group", groupName, "consumer", name)
	}
	return err
}

// Leave is [Broker.Leave] for a consumer of the session's connection. It needs no right, so that
// one which has been cut with its key or token keeps nobody waiting for its leases.
func (s *Session) Leave(ctx context.Context, topic, group, consumer string) (err error) {
	for _, g := range s.broker.ownGroups(s.caller, group) {
		if g.topic.name() == topic {
			_, failure := atDesk(ctx, s.broker, g, leaveJob{s.caller.Own(consumer)})
			err = cmp.Or(err, failure)
		}
	}
	return err
}

type leaveJob struct{ Consumer string }

func (job leaveJob) do(ctx context.Context, b *Broker, d *desk) (found bool, err error) {
	c := d.pool.Find(job.Consumer)
	if c == nil {
		return false, nil
	}
	return true, b.dismiss(ctx, d, c, 0)
}

// dismiss removes a consumer and detaches it. With a time, it does so only if the
// consumer is still silent then, and unless it is transient its leases count as lapsed.
func (b *Broker) dismiss(ctx context.Context, d *desk, c *credit.Consumer, silentAt mailbox.Time) error {
	defer c.Detach()
	if credit.IsUnnamed(c.Name) {
		return b.subscribe(ctx, d, c, Replace, nil, mailbox.Position{}) // its leases run their course
	}
	if err := c.Lock(ctx); err != nil {
		return err
	}
	defer c.Unlock()
	if !c.Depart(silentAt) {
		return nil
	}
	b.replan(d) // first, so that what it gives back is sorted without it
	// Its loans are over then. A home that has been replaced stops here.
	if err := d.sync(b.running); err != nil {
		return err
	}
	_, isTransient := runOf(c.Name)
	_, err := broadcast(b.running, b, shard.Leave{Group: d.id(), Consumer: c.Name, Clean: silentAt == 0 || isTransient})
	return cmp.Or(err, d.sync(b.running))
}
