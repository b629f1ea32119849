package native

import (
	"cmp"
	"context"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

var errTopicMade = fault.New(fault.Unavailable, "the topic exists now; open the stream again")

// awaitTopic serves a consumer that names no mailbox of a topic that is yet to come.
// It may not fix the topic's type, and its program may be about to send, so it is
// told that it waits. Its client keeps the subscription, and opens another stream.
func (c *consuming) awaitTopic(ctx context.Context, req *broker.Consume) error {
	if err := c.broker.CheckConsume(ctx, *req); err != nil {
		return err
	}
	if err := c.sendOpened(&cubbypb.Opened{Waiting: true}); err != nil {
		return err
	}
	return c.run(ctx, c.answerMeanwhile, func(ctx context.Context) error {
		_, err := c.broker.Topic(ctx, req.Topic)
		return cmp.Or(c.broker.AwaitTopic(ctx, req.Topic, err, func() error { return nil }), errTopicMade)
	})
}

func (c *consuming) answerMeanwhile(ctx context.Context) error {
	for {
		req, err := c.stream.Recv()
		if err != nil {
			return err
		}
		switch r := req.Request.(type) {
		case nil:
		case *cubbypb.ConsumeRequest_Settle:
			err = c.settleMeanwhile(r.Settle)
		case *cubbypb.ConsumeRequest_Change:
			err = c.changeMeanwhile(ctx, r.Change)
		default:
			err = errOpenAlready
		}
		if err != nil {
			return err
		}
	}
}

// settleMeanwhile answers for receipts that have outlived their topic.
func (c *consuming) settleMeanwhile(req *cubbypb.Settle) error {
	if err := checkSettle(req); err != nil {
		return err
	}
	settled := &cubbypb.Settled{Count: uint32(len(req.GetReceipts().GetSizes()))}
	for i := range settled.Count {
		settled.Stale = append(settled.Stale, i)
	}
	return c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Settled{Settled: settled}})
}

// changeMeanwhile makes the topic, as a lite one, only for a subscription by name.
func (c *consuming) changeMeanwhile(ctx context.Context, req *cubbypb.Change) (err error) {
	changed := &cubbypb.Changed{}
	if broker.HasNamed(req.GetMailboxes()) {
		if changed, err = c.subscribe(ctx, req); err != nil {
			return err
		}
	}
	return c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Changed{Changed: changed}})
}
