package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Member names a consumer.
type Member struct {
	Topic, Group string
	// Consumer may be "" in a receive, for a caller that gives no name.
	Consumer string
	Lane     string // "" is [DefaultLane]
	// Push marks the receive of a stock push consumer. The broker renews its
	// leases while it keeps calling, holds it to max_in_flight, and gives it one
	// ordinary message of a mailbox at a time, since it would run more at once.
	Push bool
}

// A SubscribeAction says what a list of names does to a subscription.
type SubscribeAction = shard.SubscribeAction

// The actions; see [shard.Add] and the others.
const (
	Add     = shard.Add
	Remove  = shard.Remove
	Replace = shard.Replace
	Resync  = shard.Resync
)

// Subscribe changes which mailboxes a consumer takes; "*" is all of them. Each
// one that is new to it is rewound to start. A subscription lasts until its
// consumer goes, across restarts and past the expiry of its mailbox. It creates a
// missing topic as a lite one.
func (b *Broker) Subscribe(ctx context.Context, who Member, action SubscribeAction, names []string, start mailbox.Position) error {
	lane, err := who.lane()
	if err := cmp.Or(CheckGroupName(who.Group), checkConsumerName(who.Consumer), checkSubscription(names), err); err != nil {
		return err
	}
	taken := names
	if action == Remove {
		taken = nil
	}
	if _, err := b.admitToTake(ctx, &who, taken, nil); err != nil {
		return err
	}
	if action == Remove || action == Replace && len(names) == 0 {
		if _, err := b.findGroup(who.Topic, who.Group); b.mayCreate(err) {
			return nil // there is nothing to drop
		}
	}
	if _, err := b.findTopic(who.Topic); err != nil || HasNamed(names) {
		if err := b.useLiteTopic(ctx, who.Topic); err != nil {
			return err
		}
	}
	g, err := b.useGroup(ctx, who.Topic, who.Group, action != Remove && slices.Contains(names, Wildcard))
	if err != nil {
		return err
	}
	_, err = atDesk(ctx, b, g, subscribeJob{who.Consumer, lane, action, names, start})
	return err
}

type subscribeJob struct {
	Consumer, Lane string
	Action         SubscribeAction
	Names          []string
	Start          mailbox.Position
}

func (job subscribeJob) do(ctx context.Context, b *Broker, d *desk) (none struct{}, err error) {
	c, err := b.enter(d, job.Consumer, job.Lane)
	if err != nil {
		return none, err
	}
	defer func() { c.Exit(now()) }()
	return none, b.subscribe(ctx, d, c, job.Action, job.Names, job.Start)
}

func checkSubscription(names []string) error {
	if len(names) > MaxSubscriptions {
		return tooManySubscriptions(len(names))
	}
	for _, name := range names {
		if err := checkMailboxOrWildcard(name); err != nil {
			return err
		}
	}
	return nil
}

func tooManySubscriptions(n int) error {
	return fault.New(fault.TooManySubscriptions, "that makes %d named subscriptions; a consumer may have %d", n, MaxSubscriptions)
}

func (b *Broker) subscribe(ctx context.Context, d *desk, c *credit.Consumer, action SubscribeAction, names []string, start mailbox.Position) error {
	if action != Remove && slices.Contains(names, Wildcard) {
		if err := b.dealTo(ctx, d.group); err != nil {
			return err
		}
	}
	if err := c.Lock(ctx); err != nil {
		return err
	}
	defer c.Unlock()
	// The next call trusts the seats, so this one must see its changes through.
	ctx = context.WithoutCancel(ctx)

	seats := c.Seats()
	if action == Add {
		total := len(names)
		for _, seat := range seats {
			total += seat.Listed - seat.Evicted
		}
		if total > MaxSubscriptions {
			return tooManySubscriptions(total)
		}
	}
	becomesWildcard := action != Remove && !c.HasWildcard() && slices.Contains(names, Wildcard)
	if becomesWildcard && start.Kind != mailbox.AtCursor {
		// While a shard is down, the consumer may only seem to be new to it.
		if err := b.hasAllWork(d); err != nil {
			return err
		}
		if err := b.rewind(ctx, d.group, Wildcard, start); err != nil {
			return err
		}
	}

	var futures []*shard.Future[[]shard.Eviction]
	lane := c.Lane()
	for id, share := range b.shareOut(names, lane) {
		if share.changes(seats[id], action) {
			command := shard.Subscribe{Group: d.id(), Consumer: c.Name, Lane: lane, Action: action, Names: share.names, Start: start}
			futures = append(futures, shard.Start(b.shards[id], command))
		}
	}
	var failure error
	for _, f := range futures {
		evictions, err := f.Wait(ctx)
		if failure = cmp.Or(failure, err); fault.CodeOf(err).Kind() != fault.KindUnavailable {
			b.announce(ctx, d, c, evictions)
		}
	}
	if len(futures) > 0 {
		failure = cmp.Or(d.sync(ctx), failure)
	}
	if d.home != nil && failure == nil && action != Add && slices.Contains(names, Wildcard) == (action == Remove) && c.HasWildcard() {
		c.SetWildcard(credit.HasWildcard(c.Seats())) // a home cannot tell this from a shard that moves
	}
	if becomesWildcard && failure == nil {
		_, failure = broadcast(ctx, b, shard.Reoffer{Group: d.id(), Consumer: c.Name})
	}
	return failure
}

// A share is the part of a list of names that one shard has.
type share struct {
	names  []string
	digest uint64
}

func (b *Broker) shareOut(names []string, lane string) []share {
	shares := make([]share, len(b.shards))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s := &shares[shard.Of(name, len(shares))]
		s.names = append(s.names, name)
		s.digest += credit.Digest(name, lane)
	}
	return shares
}

// changes reports whether the shard has to hear of the list. Consumers repeat
// theirs all the time, and a repeat costs nothing unless it names a mailbox that
// the consumer has to be reminded that it lost.
func (s share) changes(seat credit.Seat, action SubscribeAction) bool {
	if action == Add || action == Remove {
		return len(s.names) > 0
	}
	return seat.Digest != s.digest || seat.Listed != len(s.names) || seat.Evicted > 0
}
