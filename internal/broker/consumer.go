package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Consumer is a member of a group that is present.
type Consumer = credit.Status

func now() mailbox.Time { return mailbox.TimeOf(time.Now()) }

// joinGroup returns the group of a consumer that subscribes to names. Only a lite
// topic has named mailboxes, so only those create the topic. Otherwise it waits
// for someone to decide the type, and returns nil if nobody does in time.
func (b *Broker) joinGroup(ctx context.Context, topic, name string, names []string, wait time.Duration) (*group, error) {
	var err error
	if hasNamed(names) {
		err = b.useLiteTopic(ctx, topic)
	} else if _, err = b.findTopic(topic); err != nil && b.mayOpenWindow(topic) {
		err = b.openWindow(ctx, topic)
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

func hasNamed(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != Wildcard })
}

func (b *Broker) useLiteTopic(ctx context.Context, name string) error {
	t, err := b.useTopic(ctx, name, Lite)
	if err == nil && t.kind() != Lite {
		return fault.New(fault.WrongType, `topic %q is of type %s, whose consumers take every mailbox; subscribe to "*"`, name, t.kind())
	}
	return err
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

// Consumers lists a group's consumers by name.
func (b *Broker) Consumers(_ context.Context, topic, group string, page Page) (consumers []Consumer, next string, err error) {
	g, err := b.findGroup(topic, group)
	if err != nil {
		return nil, "", err
	}
	byName := map[string]Consumer{}
	for _, status := range g.pool.Statuses() {
		byName[status.Name] = status
	}
	return pageOf(byName, page, func(c Consumer) Consumer { return c })
}

// Heartbeat keeps a consumer present in the groups of that name, on any topic.
func (b *Broker) Heartbeat(group, consumer string) {
	for _, g := range b.catalog.groupsNamed(group) {
		g.pool.Touch(consumer, now())
	}
}

// Leave ends a consumer's subscriptions, and takes back its leases at no cost.
// With no topic it leaves the groups of that name that it is in, if any.
func (b *Broker) Leave(ctx context.Context, topic, groupName, consumer string) error {
	if err := checkConsumerName(consumer); err != nil {
		return err
	}
	groups := b.catalog.groupsNamed(groupName)
	var missing, failure error
	if topic != "" {
		g, err := b.findGroup(topic, groupName)
		if err != nil {
			return err
		}
		groups, missing = []*group{g}, fault.New(fault.ConsumerNotFound, "group %q has no consumer %s", groupName, quote(consumer))
	}
	for _, g := range groups {
		if c := g.pool.Find(consumer); c != nil {
			missing, failure = nil, cmp.Or(failure, b.dismiss(ctx, g, c, 0))
		}
	}
	return cmp.Or(missing, failure)
}

// dismiss removes a consumer and detaches it. With a time, it does so only if the
// consumer is still silent then, and its leases count as lapsed.
func (b *Broker) dismiss(ctx context.Context, g *group, c *credit.Consumer, silentAt mailbox.Time) error {
	defer c.Detach()
	if credit.IsUnnamed(c.Name) {
		return b.subscribe(ctx, g, c, Replace, nil, mailbox.Position{}) // its leases run their course
	}
	if err := c.Lock(ctx); err != nil {
		return err
	}
	defer c.Unlock()
	if !c.Depart(silentAt) {
		return nil
	}
	b.steer(g) // first, so that what it gives back is sorted without it
	_, err := broadcast(b.running, b, shard.Leave{Group: g.id(), Consumer: c.Name, Clean: silentAt == 0})
	return err
}

// keepHouse dismisses silent consumers, ends the grace of lanes, and finds out what
// came of a failed change to the catalog. With none to look out for, it sleeps.
func (b *Broker) keepHouse() {
	for {
		select {
		case <-b.running.Done():
			return
		case <-b.catalog.stirred:
		}
		select {
		case <-b.running.Done():
			return
		case <-time.After(time.Second):
		}
		inDoubt := b.catalog.edit(b.running, func() (*change, error) { return nil, nil }) != nil
		if inhabited := b.dismissSilent(); inhabited || inDoubt {
			b.catalog.stir()
		}
	}
}

func (b *Broker) dismissSilent() (inhabited bool) {
	at := now()
	var dismissals errgroup.Group
	dismissals.SetLimit(256) // so that a mass disconnect shares its syncs
	for _, g := range b.catalog.allGroups() {
		silent, hasConsumers := g.pool.Silent(at)
		b.steer(g)
		inhabited = inhabited || hasConsumers || g.steering.basis.Load().until != mailbox.Never
		for _, c := range silent {
			dismissals.Go(func() error { return b.dismiss(b.running, g, c, at) })
		}
	}
	if err := dismissals.Wait(); err != nil {
		b.options.Logger.Debug("a silent consumer stays for now", "error", err)
	}
	return inhabited
}
