package broker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	// MaxStreamCredit is the most ordinary messages that a stream may hold.
	MaxStreamCredit = 100_000
	// reconnectGrace is how long a consumer keeps its leases after its stream
	// breaks.
	reconnectGrace = 5 * time.Second
	// streamPoll is the poll ID that a consumer's streams take turns to own. Those
	// of receives are odd.
	streamPoll = 2
)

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

// Check refuses what [Broker.Consume] would at once, for a caller that must know
// before it waits for the topic.
func (req *Consume) Check() error {
	_, err := req.check()
	return err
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
	consumer  *credit.Consumer
	poll      *credit.Poll
	overruled *Rule
	// replaced ends when the consumer opens another stream.
	replaced context.Context
	disown   func()
}

// Consume opens a stream, in place of any that the consumer has. It waits for a
// topic as [Broker.Receive] does.
func (b *Broker) Consume(ctx context.Context, req Consume) (*Stream, error) {
	declared, err := req.check()
	if err != nil {
		return nil, err
	}
	g, err := b.joinGroup(ctx, req.Topic, req.Group, req.Mailboxes, math.MaxInt64)
	if g == nil {
		return nil, cmp.Or(err, errDraining)
	}
	s := &Stream{broker: b, group: g}
	if s.consumer, err = b.enterAs(ctx, g, req.Consumer, &declared); err != nil {
		return nil, err
	}
	if s.overruled = declared.overruled(g.record.Load()); isWindow(req.Topic) {
		req.Credit = min(req.Credit, windowBatch)
	}
	var replace context.CancelFunc
	s.replaced, replace = context.WithCancel(context.Background())
	if _, s.disown, err = s.consumer.Own(ctx, streamPoll, replace); err != nil {
		s.consumer.Exit(now())
		return nil, err
	}
	g.pool.Touch(req.Consumer, now()) // the stream before this one has just ended
	if err := s.open(ctx, &req); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Stream) open(ctx context.Context, req *Consume) (err error) {
	b, action, start := s.broker, Replace, req.Start
	if req.Resumed {
		action, start = Resync, mailbox.Position{}
	}
	if err := b.subscribe(ctx, s.group, s.consumer, action, req.Mailboxes, start); err != nil {
		return err
	}
	lost := shard.Undeliver{Group: s.group.id(), Consumer: req.Consumer, Except: map[shard.Receipt]bool{}}
	for _, text := range req.Holding {
		if r, ok := b.receipts.parse(text); ok && r.group == lost.Group {
			lost.Except[r.Receipt] = true
		}
	}
	if _, err := broadcast(ctx, b, lost); err != nil {
		return err
	}
	b.steer(s.group)
	s.poll, err = s.consumer.Open(credit.Request{Max: req.Credit, Waits: true, Push: true, Streams: true})
	return err
}

// Overruled returns the lane's stored rule, if the consumer brought another.
func (s *Stream) Overruled() *Rule { return s.overruled }

var errReplaced = fault.New(fault.Replaced, "another connection has taken this consumer's name")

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
}

// Next waits until there is something to push. Each mailbox's deliveries are in order,
// and control messages may be among them. An error ends the stream.
func (s *Stream) Next(ctx context.Context) (Pushed, error) {
	for {
		handouts, revoked, err := s.poll.Take()
		pushed := Pushed{Received: Received{Evicted: s.consumer.TakeEvictions()}}
		for _, r := range revoked {
			text := s.broker.receipts.format(receipt{s.group.id(), shard.Receipt(r)})
			pushed.Revoked = append(pushed.Revoked, Revoked{r.Mailbox, text})
		}
		if len(handouts)+len(revoked)+len(pushed.Evicted) > 0 {
			pushed.Deliveries, err = s.broker.deliveries(context.WithoutCancel(ctx), s.group, handouts)
			return pushed, err
		}
		switch {
		case s.group.deleted.Load():
			return Pushed{}, noSuchGroup(s.group.record.Load().name)
		case errors.Is(err, credit.ErrSealed) && s.broker.serving.Err() != nil:
			return Pushed{}, errDraining
		case errors.Is(err, credit.ErrSealed):
			return Pushed{}, fault.New(fault.Unavailable, "the consumer has left its group, or was silent for too long")
		case err != nil:
			return Pushed{}, err
		}
		select {
		case <-s.poll.Ready():
		case <-s.replaced.Done():
			return Pushed{}, errReplaced
		case <-ctx.Done():
			return Pushed{}, ctx.Err()
		}
	}
}

// Pause stops ordinary messages for good, for a consumer that is finishing what
// it has. Control messages still come.
func (s *Stream) Pause() { s.poll.Pause() }

// Close ends the stream. Unless the consumer has left, it has a few seconds to
// open another before its leases lapse.
func (s *Stream) Close() {
	if s.poll != nil {
		s.poll.Seal()
		<-s.poll.Done()
	}
	s.consumer.Break(now().Add(reconnectGrace))
	s.disown()
}

// AwaitTopic is for a call that failed with err. If that was for want of a topic
// which first use would create, it calls waiting, and returns nil once the topic
// exists. Otherwise it returns err.
func (b *Broker) AwaitTopic(ctx context.Context, name string, err error, waiting func() error) error {
	if !b.mayCreate(err) {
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
