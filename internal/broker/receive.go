package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// Receive asks for messages.
type Receive struct {
	Member
	Wants
	// Mailboxes replaces the consumer's subscription, and Start rewinds those
	// that are new to it. Nil keeps the subscription, which except on a lite topic
	// is always to every mailbox.
	Mailboxes []string
	Start     mailbox.Position
	// Max counts ordinary messages, so 0 waits for control messages only.
	Max   int
	Wait  time.Duration
	Lease time.Duration // 0 means the group's
	// RequestID lets a caller that lost the reply ask again. It gets the same
	// deliveries, as far as they are still in flight, even after a restart.
	RequestID string
}

// A Delivery is a leased message.
type Delivery struct {
	Message
	Attempt    int
	Receipt    string
	LeaseUntil time.Time
	// Strand names the deliveries that must be handled in order with it: its mailbox, or
	// on an unordered topic its ticket, which no other has.
	Strand string
	Type   TopicType // of its topic
	Origin *Origin   // set on a topic of dead letters
}

// StockProperties returns the message's properties, and after them what a stock
// client has no field for.
func (d Delivery) StockProperties() []mailbox.Property {
	all := append(make([]mailbox.Property, 0, len(d.Properties)+4), d.Properties...)
	all = append(all,
		mailbox.Property{Key: PropertyOffset, Value: strconv.FormatUint(d.Offset, 10)},
		mailbox.Property{Key: PropertyReceipt, Value: d.Receipt})
	if d.Control != "" {
		all = append(all,
			mailbox.Property{Key: PropertyControl, Value: d.Control},
			mailbox.Property{Key: PropertyBoundary, Value: strconv.FormatUint(d.Boundary, 10)})
	}
	return all
}

// Received is the result of a receive.
type Received struct {
	Deliveries []Delivery // ordinary messages, or one control message
	Evicted    []string   // mailboxes that it has just lost, or lists though it lost them
	// Overruled is the lane's stored rule, if the consumer brought another.
	Overruled *Rule
}

func (req *Receive) check() error {
	var consumer error
	if req.Consumer != "" {
		consumer = checkConsumerName(req.Consumer)
	} else if req.Start.Kind != mailbox.AtCursor {
		consumer = fault.New(fault.InvalidArgument, "start needs a consumer name, or it would rewind on every call")
	}
	return cmp.Or(
		consumer,
		CheckGroupName(req.Group),
		checkSubscription(req.Mailboxes),
		checkCount(fault.InvalidArgument, "max", req.Max, 0, MaxBatch),
		checkDuration(fault.InvalidArgument, "wait", req.Wait, 0, MaxWait),
		checkLease(req.Lease),
		checkOptionalID("request id", req.RequestID),
	)
}

// Receive returns what is ready for a consumer, as soon as there is anything. If
// ctx ends, whatever the call had leased goes back at no cost.
func (b *Broker) Receive(ctx context.Context, req Receive) (Received, error) {
	if err := req.check(); err != nil {
		return Received{}, err
	}
	declared, err := declare(&req.Member, &req.Wants)
	if err != nil {
		return Received{}, err
	}
	if b.serving.Err() != nil {
		return Received{}, errDraining
	}
	name := req.Consumer
	if name == "" {
		if name = credit.Unnamed(cmp.Or(req.RequestID, newID())); req.Mailboxes == nil {
			req.Mailboxes = []string{Wildcard}
		}
	}
	r := receiving{Receive: req, broker: b, deadline: time.Now().Add(req.Wait)}
	if r.group, err = b.joinGroup(ctx, req.Topic, req.Group, req.Mailboxes, req.Wait); r.group == nil || err != nil {
		return Received{}, err
	}
	if r.Mailboxes == nil && r.group.topic.kind() != Lite {
		r.Mailboxes = []string{Wildcard}
	}
	if isWindow(req.Topic) {
		r.Max = min(r.Max, windowBatch)
	}
	if r.consumer, err = b.enterAs(ctx, r.group, name, &declared); err != nil {
		return Received{}, err
	}
	defer func() { r.consumer.Exit(now()) }()

	var received Received
	for again := true; again; again = len(received.Deliveries) == 0 {
		handouts, err := r.run(ctx)
		if errors.Is(err, context.Canceled) && ctx.Err() == nil {
			return Received{}, nil // a repeat of its request id has taken its place
		}
		if err == nil {
			received.Deliveries, err = b.deliveries(ctx, r.group, handouts)
		}
		if err != nil {
			return Received{}, err
		}
		if len(handouts) == 0 {
			break
		}
	}
	received.Evicted, received.Overruled = r.consumer.TakeEvictions(), declared.overruled(r.group.record.Load())
	return received, nil
}

// deliveries returns one for each handout, except for dead letters that are gone.
func (b *Broker) deliveries(ctx context.Context, g *group, handouts []mailbox.Handout) ([]Delivery, error) {
	t := g.topic.record.Load()
	var deliveries []Delivery
	deliveries = slices.Grow(deliveries, len(handouts))
	for i := range handouts {
		h := &handouts[i]
		message, err := unpack(h.Mailbox, &h.Message)
		if err != nil {
			return nil, err
		}
		if !t.Type.IsOrdered() {
			message.Mailbox, _ = shard.SplitTicket(h.Mailbox)
		}
		text := b.receipts.format(receipt{g.id(), shard.Receipt{Mailbox: h.Mailbox, Offset: message.Offset, Serial: h.Serial}})
		deliveries = append(deliveries, Delivery{
			Message: message, Attempt: h.Attempt, Receipt: text, LeaseUntil: h.Until.Std(), Strand: h.Mailbox, Type: t.Type,
		})
	}
	if isWindow(t.name) {
		return b.lookUpAll(ctx, g, deliveries)
	}
	return deliveries, nil
}

// longestLook bounds how long a receive that does not wait looks through a backlog
// that is for other lanes, or that its filter rejects.
const longestLook = 2 * time.Second

// A receiving is one call of Receive.
type receiving struct {
	Receive
	broker   *Broker
	deadline time.Time
	group    *group
	consumer *credit.Consumer
}

func (r *receiving) run(ctx context.Context) ([]mailbox.Handout, error) {
	id := rand.Uint64() | 1
	if r.RequestID != "" {
		id = xxhash.Sum64String(r.RequestID) | 1
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		held, disown, err := r.consumer.Own(ctx, id, cancel)
		if err != nil {
			return nil, err
		}
		defer disown()
		if held {
			again, err := broadcast(ctx, r.broker, shard.Redeliver{Group: r.group.id(), Consumer: r.consumer.Name, Poll: id})
			if handouts := slices.Concat(again...); len(handouts) > 0 || err != nil {
				slices.SortStableFunc(handouts, func(x, y mailbox.Handout) int { return cmp.Compare(x.LeasedAt, y.LeasedAt) })
				return handouts, err
			}
		}
	}
	if r.Consumer == "" {
		defer r.unsubscribe(ctx)
	}
	if err := r.subscribe(ctx); err != nil {
		return nil, err
	}
	r.broker.steer(r.group)
	return r.poll(ctx, id)
}

func (r *receiving) subscribe(ctx context.Context) error {
	switch {
	case r.Consumer == "" && slices.Equal(r.Mailboxes, []string{Wildcard}):
		r.consumer.SetWildcard(true) // it ends with the call, so it need not be stored
		return r.broker.dealTo(ctx, r.group)
	case r.Mailboxes != nil:
		return r.broker.subscribe(ctx, r.group, r.consumer, Replace, r.Mailboxes, r.Start)
	default:
		// The consumer may be on its way out, and must not be given work to lose.
		err := r.consumer.Lock(ctx)
		if err == nil {
			r.consumer.Unlock()
		}
		return err
	}
}

// unsubscribe ends the subscription of a caller with no name. If that fails, the
// janitor tries again.
func (r *receiving) unsubscribe(ctx context.Context) {
	r.consumer.SetWildcard(false)
	if err := r.broker.subscribe(context.WithoutCancel(ctx), r.group, r.consumer, Replace, nil, mailbox.Position{}); err != nil {
		r.broker.options.Logger.Debug("a subscription outlasts its call", "error", err)
	}
}

func (r *receiving) poll(ctx context.Context, id uint64) ([]mailbox.Handout, error) {
	wait := time.Until(r.deadline)
	poll, err := r.consumer.Open(credit.Request{Max: r.Max, Lease: r.Lease, ID: id, Waits: wait > 0, Push: r.Push})
	if err != nil {
		return nil, err
	}
	if wait <= 0 && (r.group.steering.plan.Load() != nil || !r.group.topic.kind().IsOrdered()) {
		wait = longestLook
	}
	var timeout <-chan time.Time
	if wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-poll.Done():
	case <-timeout:
		poll.Seal()
	case <-ctx.Done():
		poll.Seal()
	}
	<-poll.Done()

	handouts, err := poll.Result()
	switch {
	case ctx.Err() != nil:
		r.undeliver(ctx, id, handouts)
		return nil, ctx.Err()
	case len(handouts) > 0 || err != nil:
		return handouts, err
	case r.group.deleted.Load():
		return nil, noSuchGroup(r.Group)
	case r.broker.serving.Err() != nil:
		return nil, nil
	default:
		return nil, r.broker.shardsReady() // "nothing" would not be true
	}
}

func (r *receiving) undeliver(ctx context.Context, id uint64, handouts []mailbox.Handout) {
	if len(handouts) == 0 {
		return
	}
	command := shard.Undeliver{Group: r.group.id(), Consumer: r.consumer.Name, Poll: id}
	if _, err := broadcast(context.WithoutCancel(ctx), r.broker, command); err != nil {
		r.broker.options.Logger.Warn("messages stay leased to a consumer that did not get them", "error", err)
	}
}
