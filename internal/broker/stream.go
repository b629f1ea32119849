package broker

import (
	"cmp"
	"context"
	"math"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// MaxStreamCredit is the most ordinary messages that a stream may hold.
const MaxStreamCredit = 100_000

// Consume asks for a standing flow of messages.
type Consume struct {
	Topic, Group, Consumer string
	Lane                   string // "" is [DefaultLane]
	Wants
	// Mailboxes is the whole subscription, and Start rewinds those that are new
	// to it.
	Mailboxes []string
	Start     mailbox.Position
	// Resumed says that the consumer had a stream before. Its list then evicts
	// nobody, since it may have lost a mailbox without hearing of it, and Start is
	// not applied again, however long it was away.
	Resumed bool
	// Credit is how many ordinary messages the consumer holds at most. Settling
	// one makes room for the next, in the same write.
	Credit int
	// Holding lists the receipts that it has from earlier streams. Its other
	// leases were lost on the way, and go back at no cost.
	Holding []string
}

// CheckConsume refuses what [Broker.Consume] would at once, for a caller that must know
// before it waits for the topic.
func (b *Broker) CheckConsume(ctx context.Context, req Consume) error {
	_, err := b.admitStream(ctx, &req)
	return err
}

// admitStream replaces the names in req with those that the broker keeps.
func (b *Broker) admitStream(ctx context.Context, req *Consume) (declaration, error) {
	declared, err := req.check()
	if err != nil {
		return declared, err
	}
	who := Member{Topic: req.Topic, Group: req.Group, Consumer: req.Consumer, Lane: req.Lane}
	_, err = b.admitToTake(ctx, &who, req.Mailboxes, &declared)
	req.Group, req.Consumer = who.Group, who.Consumer
	return declared, err
}

func (req *Consume) check() (declaration, error) {
	declared, err := declare(&Member{Lane: req.Lane}, &req.Wants)
	return declared, cmp.Or(err,
		checkConsumerName(req.Consumer), CheckGroupName(req.Group), checkSubscription(req.Mailboxes),
		checkCount(fault.InvalidArgument, "the most messages in flight", req.Credit, 1, MaxStreamCredit),
		checkCount(fault.InvalidArgument, "the number of receipts held", len(req.Holding), 0, 2*MaxStreamCredit),
	)
}

// A Stream pushes a consumer its messages. The broker renews their leases while
// the stream is open and the consumer calls, by [Broker.Heartbeat] if need be.
type Stream struct {
	broker    *Broker
	group     *group
	consumer  string
	source    source
	overruled *Rule
}

// A source is a stream's [tap], which may be on another node.
type source interface {
	next(context.Context) (drawn, error)
	pause()
	close()
}

// Consume opens a stream, in place of any that the consumer has. It waits for a
// topic as [Broker.Receive] does.
func (b *Broker) Consume(ctx context.Context, req Consume) (*Stream, error) {
	declared, err := b.admitStream(ctx, &req)
	if err != nil {
		return nil, err
	}
	g, err := b.joinGroup(ctx, req.Topic, req.Group, req.Mailboxes, math.MaxInt64)
	if g == nil || b.serving.Err() != nil {
		return nil, cmp.Or(err, errDraining)
	}
	job := tapJob{Consumer: req.Consumer, Declared: declared, Action: Replace, Mailboxes: req.Mailboxes, Start: req.Start, Credit: req.Credit}
	if req.Resumed {
		job.Action, job.Start = Resync, mailbox.Position{}
	}
	if isDLQ(req.Topic) {
		job.Credit = min(job.Credit, dlqBatch)
	}
	for _, text := range req.Holding {
		if r, ok := b.receipts.parse(text); ok && r.group == g.id() {
			job.Holding = append(job.Holding, r.Receipt)
		}
	}
	s := &Stream{broker: b, group: g, consumer: req.Consumer}
	if b.node == nil {
		s.source, err = b.openTap(ctx, g.desk.Load(), &job)
	} else {
		s.source, err = b.node.openTap(ctx, g, &job)
	}
	if err != nil {
		return nil, err
	}
	s.overruled = declared.overruled(g.record.Load())
	return s, nil
}

// Overruled returns the lane's stored rule, if the consumer brought another.
func (s *Stream) Overruled() *Rule { return s.overruled }

// Pushed is what a stream has for its consumer.
type Pushed struct {
	Received
	// Revoked has leases that ended other than by an ack, a nack or a suspend. They
	// may be among the deliveries, so the consumer is told of them after those.
	Revoked []Revoked
}

// Revoked names a lease that is over.
type Revoked struct {
	Mailbox string // the Strand of its delivery
	Receipt string
	// Lapsed says that it ran out, as a superseded or evicted one does and any at max_hold,
	// or went back with an earlier one that did. Otherwise someone ended it.
	Lapsed bool
}

// Next waits until there is something to push. Each mailbox's deliveries are in order,
// and control messages may be among them. If ctx has ended already, it still returns
// all that has been handed out. Any error but ctx's ends the stream.
func (s *Stream) Next(ctx context.Context) (pushed Pushed, err error) {
	got, err := s.source.next(ctx)
	if err != nil {
		return Pushed{}, err
	}
	for _, r := range got.Revoked {
		lease := receipt{s.group.id(), shard.Receipt{Mailbox: r.Mailbox, Offset: r.Offset, Serial: r.Serial}}
		pushed.Revoked = append(pushed.Revoked, Revoked{r.Mailbox, s.broker.receipts.format(lease), r.Lapsed})
	}
	pushed.Evicted = got.Evicted
	pushed.Deliveries, err = s.broker.deliveries(context.WithoutCancel(ctx), s.group, s.consumer, got.Handouts)
	return pushed, err
}

// Pause stops ordinary messages for good, for a consumer that is finishing what
// it has. Control messages still come.
func (s *Stream) Pause() { s.source.pause() }

// Close ends the stream. Unless the consumer has left, it has a few seconds to
// open another before its leases lapse.
func (s *Stream) Close() { s.source.close() }
