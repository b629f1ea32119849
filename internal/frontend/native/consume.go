package native

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// responseBytes is the size at which a batch of deliveries is cut.
const responseBytes = 512 << 10

// A consuming is one Consume stream. One loop takes requests, one answers them,
// and one delivers.
type consuming struct {
	*Service
	stream  cubbypb.Broker_ConsumeServer
	sending sync.Mutex
	member  broker.Member
	source  *broker.Stream

	// answers finish the requests, in order.
	answers chan func(context.Context) error
	// rounds holds the way to make the delivering loop catch up.
	rounds chan round
	batch  *cubbypb.Deliveries // reused
}

// A round is a spell of delivering. Once it has been ended, it sends whatever is
// ready and closes over.
type round struct {
	end  context.CancelFunc
	over chan struct{}
}

// Consume serves one connection of a consumer.
func (s *Service) Consume(stream cubbypb.Broker_ConsumeServer) error {
	c := &consuming{
		Service: s, stream: stream,
		answers: make(chan func(context.Context) error, maxUnanswered), rounds: make(chan round, 1),
		batch: &cubbypb.Deliveries{Stored: newStored(), Receipts: &cubbypb.Column{}, Strands: &cubbypb.Column{}},
	}
	var first *cubbypb.ConsumeRequest
	received := make(chan error, 1)
	s.loops.Go(func() {
		var err error
		first, err = stream.Recv()
		received <- err
	})
	select {
	case err := <-received:
		if err != nil {
			return s.status(err)
		}
	case <-stream.Context().Done():
		return s.status(context.Cause(stream.Context()))
	case <-s.serving.Done():
		return s.status(errDraining)
	}
	return s.status(access.Explain(stream.Context(), c.serve(stream.Context(), first.GetOpen())))
}

func (c *consuming) serve(ctx context.Context, open *cubbypb.Open) error {
	if open == nil {
		return malformed("a stream starts with Open")
	}
	start, err := position(open.Start)
	if err != nil {
		return err
	}
	who := open.Member
	c.member = broker.Member{Topic: who.GetTopic(), Group: who.GetGroup(), Consumer: who.GetConsumer(), Lane: who.GetLane()}
	req := broker.Consume{
		Topic: c.member.Topic, Group: c.member.Group, Consumer: c.member.Consumer, Lane: c.member.Lane,
		Wants:     broker.Wants{Filter: broker.Filter{Tags: open.TagFilter, SQL: open.SqlFilter}, Rule: rulePatch(open.Rule)},
		Mailboxes: open.Mailboxes, Start: start, Resumed: open.Resumed, Credit: int(open.Credit), Holding: open.Holding,
	}
	switch kind, err := c.broker.Route(ctx, req.Topic); {
	case err != nil:
		return err
	case kind == "" && !broker.HasNamed(req.Mailboxes):
		return c.awaitTopic(ctx, &req)
	case kind == broker.Lite && open.Implied:
		return fault.New(fault.InvalidArgument, `topic %q is of type lite, so the subscription must name its mailboxes, or "*" for all`, req.Topic)
	}
	if c.source, err = c.broker.Consume(ctx, req); err != nil {
		return err
	}
	defer c.source.Close()
	if err := c.sendOpened(&cubbypb.Opened{Overruled: encodeRule(c.source.Overruled())}); err != nil {
		return err
	}
	return c.run(ctx, c.take, c.answer, c.deliver)
}

func (c *consuming) sendOpened(opened *cubbypb.Opened) error {
	return c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Opened{Opened: opened}})
}

func (c *consuming) send(resp *cubbypb.ConsumeResponse) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.stream.Send(resp)
}

func (c *consuming) deliver(ctx context.Context) error {
	for ctx.Err() == nil {
		waiting, end := context.WithCancel(ctx)
		over := make(chan struct{})
		c.rounds <- round{end, over}
		for ended := false; !ended; {
			ended = waiting.Err() != nil
			received, err := c.source.Next(waiting)
			if err != nil && !errors.Is(err, context.Canceled) {
				return err
			}
			if err := c.forward(received); err != nil {
				return err
			}
		}
		close(over)
	}
	return ctx.Err()
}

// catchUp returns once all that the broker has handed out so far has been sent.
func (c *consuming) catchUp(ctx context.Context) error {
	select {
	case r := <-c.rounds:
		r.end()
		select {
		case <-r.over:
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *consuming) forward(received broker.Pushed) error {
	batch, bytes := c.batch, 0
	for i := range received.Deliveries {
		bytes += addDelivery(batch, &received.Deliveries[i])
		if bytes < responseBytes && len(batch.Attempts) < broker.MaxBatch && i+1 < len(received.Deliveries) {
			continue
		}
		if err := c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Deliveries{Deliveries: batch}}); err != nil {
			return err
		}
		stored := batch.Stored
		stored.Messages.Empty()
		batch.Receipts.Empty()
		batch.Strands.Empty()
		stored.Offsets, stored.SentAt = stored.Offsets[:0], stored.SentAt[:0]
		batch.Attempts, batch.Origins, bytes = batch.Attempts[:0], nil, 0
	}
	for some := range slices.Chunk(received.Revoked, broker.MaxBatch) {
		revoked := &cubbypb.Revoked{Strands: &cubbypb.Column{}, Receipts: &cubbypb.Column{}}
		for _, r := range some {
			cubbypb.Add(revoked.Strands, r.Mailbox)
			cubbypb.Add(revoked.Receipts, r.Receipt)
		}
		if err := c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Revoked{Revoked: revoked}}); err != nil {
			return err
		}
	}
	if len(received.Evicted) == 0 {
		return nil
	}
	return c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Evicted{Evicted: &cubbypb.Evicted{Mailboxes: received.Evicted}}})
}

// Leave removes a consumer, if it is there.
func (s *Service) Leave(ctx context.Context, who *cubbypb.Member) (*cubbypb.LeaveResponse, error) {
	if who.Topic == "" {
		return nil, s.status(malformed("it names no topic"))
	}
	if err := s.broker.Leave(ctx, who.Topic, who.Group, who.Consumer); err != nil && fault.CodeOf(err).Kind() != fault.KindNotFound {
		return nil, s.status(err)
	}
	return &cubbypb.LeaveResponse{}, nil
}
