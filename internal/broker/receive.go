package broker

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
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
// client has no field for. A reader's message has no receipt.
func (d Delivery) StockProperties() []mailbox.Property {
	all := append(make([]mailbox.Property, 0, len(d.Properties)+4), d.Properties...)
	all = append(all, mailbox.Property{Key: PropertyOffset, Value: strconv.FormatUint(d.Offset, 10)})
	if d.Receipt != "" {
		all = append(all, mailbox.Property{Key: PropertyReceipt, Value: d.Receipt})
	}
	if d.Control != "" {
		all = append(all, mailbox.Property{Key: PropertyControl, Value: d.Control})
	}
	if d.Control == ControlSupersede {
		all = append(all, mailbox.Property{Key: PropertyBoundary, Value: strconv.FormatUint(d.Boundary, 10)})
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
	if req.Consumer == "" && req.Mailboxes == nil {
		req.Mailboxes = []string{Wildcard}
	}
	caller, err := b.admitToTake(ctx, &req.Member, req.Mailboxes, &declared)
	if err != nil {
		return Received{}, err
	}
	if b.serving.Err() != nil {
		return Received{}, errDraining
	}
	job := receiveJob{
		Consumer: req.Consumer, Declared: declared, Mailboxes: req.Mailboxes, Start: req.Start,
		Request: credit.Request{Max: req.Max, Lease: req.Lease, Push: req.Push}, Repeatable: req.RequestID != "",
	}
	if job.Consumer == "" {
		job.Consumer = credit.Unnamed(caller.Own(cmp.Or(req.RequestID, newID())))
	}
	deadline := time.Now().Add(req.Wait)
	g, err := b.joinGroup(ctx, req.Topic, req.Group, job.Mailboxes, req.Wait)
	if g == nil || err != nil {
		return Received{}, err
	}
	if job.Mailboxes == nil && g.topic.kind() != Lite {
		job.Mailboxes = []string{Wildcard}
	}
	if isDLQ(req.Topic) {
		job.Request.Max = min(req.Max, dlqBatch)
	}

	var received Received
	for again := true; again; {
		if job.Request.ID = rand.Uint64() | 1; job.Repeatable {
			job.Request.ID = xxhash.Sum64String(req.RequestID) | 1
		}
		got, err := b.take(ctx, g, job, deadline)
		if err == nil {
			received.Deliveries, err = b.deliveries(ctx, g, job.Consumer, got.Handouts)
		}
		if err != nil {
			return Received{}, err
		}
		received.Evicted = append(received.Evicted, got.Evicted...)
		again = len(got.Handouts) > 0 && len(received.Deliveries)+len(received.Evicted) == 0
	}
	received.Overruled = declared.overruled(g.record.Load())
	return received, nil
}

// take has the group's desk poll, and sees to it that nothing stays leased by a poll whose
// result did not get here.
func (b *Broker) take(ctx context.Context, g *group, job receiveJob, deadline time.Time) (got taken, err error) {
	job.Deadline = countdown(deadline)
	polling := ctx
	if b.node != nil { // the desk may be on a node that is staying
		var cancel context.CancelFunc
		polling, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(b.serving, cancel)()
	}
	got, err = atDesk(polling, b, g, job)
	lost := shard.Undeliver{Group: g.id(), Consumer: job.Consumer, Poll: job.Request.ID}
	switch {
	case ctx.Err() != nil:
		if len(got.Handouts) > 0 {
			b.undeliver(ctx, lost)
		}
		return taken{}, ctx.Err()
	case errors.Is(err, context.Canceled):
		return taken{}, nil // the broker is draining, or a repeat of the request id has taken its place
	case !got.Doubtful && fault.CodeOf(err) != fault.OutcomeUnknown:
	case job.Request.Push || !job.Repeatable: // any other may ask again with its request id
		lost.Except = map[shard.Receipt]bool{}
		for _, h := range got.Handouts {
			lost.Except[shard.Receipt{Mailbox: h.Mailbox, Offset: h.Message.Offset, Serial: h.Serial}] = true
		}
		b.reclaim(lost)
	}
	return got, err
}

// deliveries returns one for each handout, except for dead letters that are gone.
func (b *Broker) deliveries(ctx context.Context, g *group, consumer string, handouts []mailbox.Handout) ([]Delivery, error) {
	if err := b.vetHandouts(ctx, g, consumer, handouts); err != nil {
		return nil, err
	}
	t := g.topic.record.Load()
	var deliveries []Delivery
	deliveries = slices.Grow(deliveries, len(handouts))
	for i := range handouts {
		if i%prefetchEvery == 0 {
			prefetch(handouts[i:])
		}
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
	if isDLQ(t.name) {
		return b.lookUpAll(ctx, g, deliveries)
	}
	return deliveries, nil
}

const prefetchEvery = 64

// prefetch reads the next few messages in one go, so that the waits for memory overlap.
func prefetch(handouts []mailbox.Handout) {
	sum := 0
	for i := range min(len(handouts), prefetchEvery) {
		sum += handouts[i].Message.Content.Prefetch()
	}
	runtime.KeepAlive(sum)
}
