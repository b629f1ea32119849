package native

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

var errOpenAlready = malformed("the stream is open already")

// take starts each request of a consumer, and leaves its end to answer.
func (c *consuming) take(ctx context.Context) error {
	for {
		req, err := c.stream.Recv()
		if errors.Is(err, io.EOF) {
			close(c.answers)
			return nil
		}
		if err != nil {
			return err
		}
		var answer func(context.Context) error
		switch r := req.Request.(type) {
		case nil:
			c.broker.Heartbeat(ctx, c.member.Group, c.member.Consumer)
			continue
		case *cubbypb.ConsumeRequest_Settle:
			answer, err = c.settle(ctx, r.Settle)
		case *cubbypb.ConsumeRequest_Change:
			answer, err = c.change(ctx, r.Change)
		default:
			err = errOpenAlready
		}
		if err != nil {
			return err
		}
		select {
		case c.answers <- answer:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *consuming) answer(ctx context.Context) error {
	for {
		select {
		case answer, open := <-c.answers:
			if !open {
				return io.EOF
			}
			if err := answer(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var actions = map[cubbypb.Settle_Action]broker.Action{
	cubbypb.Settle_ACK:     broker.Ack,
	cubbypb.Settle_NACK:    broker.Nack,
	cubbypb.Settle_SUSPEND: broker.Suspend,
	cubbypb.Settle_REJECT:  broker.Reject,
}

func checkSettle(req *cubbypb.Settle) error {
	_, known := actions[req.GetAction()]
	n := len(req.GetReceipts().GetSizes())
	if !known || n > broker.MaxBatch || !req.GetReceipts().Has(n) {
		return malformed("it has an unknown action, too many receipts, or sizes that do not add up")
	}
	return nil
}

func (c *consuming) settle(ctx context.Context, req *cubbypb.Settle) (answer func(context.Context) error, err error) {
	if err := checkSettle(req); err != nil {
		return nil, err
	}
	action, n := actions[req.GetAction()], len(req.GetReceipts().GetSizes())
	verdict := broker.Settle{
		Topic: c.member.Topic, Group: c.member.Group, Action: action, Reason: req.Reason,
		Receipts: make([]string, n), Unhurried: true,
	}
	takesBack := action == broker.Nack || action == broker.Suspend
	if takesBack && req.Delay >= 0 {
		verdict.Delay = new(time.Duration(req.Delay))
	}
	receipts := req.Receipts.Strings()
	for i := range n {
		verdict.Receipts[i] = receipts.Next()
	}
	wait, err := c.startSettle(ctx, verdict)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		outcomes, err := wait(ctx)
		if err == nil && takesBack {
			err = c.catchUp(ctx)
		}
		if err != nil {
			return err
		}
		settled := &cubbypb.Settled{Count: uint32(n)}
		for i := range outcomes {
			if outcomes[i].Stale {
				settled.Stale = append(settled.Stale, uint32(i))
			}
		}
		return c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Settled{Settled: settled}})
	}, nil
}

type awaitOutcomes func(context.Context) ([]broker.Outcome, error)

// startSettle counts another store's receipts as stale. A consumer has some if
// the broker came back with a new data folder, and they must not spoil the rest.
func (c *consuming) startSettle(ctx context.Context, verdict broker.Settle) (awaitOutcomes, error) {
	settling, err := c.broker.StartSettle(ctx, verdict)
	if err == nil {
		return settling.Wait, nil
	}
	if fault.CodeOf(err) != fault.InvalidReceipt {
		return nil, err
	}
	receipts := verdict.Receipts
	each := make([]*broker.Settling, len(receipts))
	for i := range receipts {
		verdict.Receipts = receipts[i : i+1]
		if each[i], err = c.broker.StartSettle(ctx, verdict); err != nil && fault.CodeOf(err) != fault.InvalidReceipt {
			return nil, err
		}
	}
	return func(ctx context.Context) (outcomes []broker.Outcome, err error) {
		for _, settling := range each {
			one := []broker.Outcome{{Stale: true}}
			if settling != nil {
				if one, err = settling.Wait(ctx); err != nil {
					return nil, err
				}
			}
			outcomes = append(outcomes, one...)
		}
		return outcomes, nil
	}, nil
}

// change is done before the next request is read, so that a stream holds one list
// of names at a time.
func (c *consuming) change(ctx context.Context, req *cubbypb.Change) (answer func(context.Context) error, err error) {
	if req.GetPause() {
		c.source.Pause()
	}
	changed, err := c.subscribe(ctx, req)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		if err := c.catchUp(ctx); err != nil {
			return err
		}
		return c.send(&cubbypb.ConsumeResponse{Response: &cubbypb.ConsumeResponse_Changed{Changed: changed}})
	}, nil
}

// subscribe returns an error only for what should end the stream.
func (c *consuming) subscribe(ctx context.Context, req *cubbypb.Change) (*cubbypb.Changed, error) {
	action := broker.Add
	if req.GetRemove() {
		action = broker.Remove
	}
	switch err := c.broker.Subscribe(ctx, c.member, action, req.GetMailboxes(), mailbox.Position{}); {
	case err == nil:
		return &cubbypb.Changed{}, nil
	case ctx.Err() != nil || fault.CodeOf(err).Kind() == fault.KindUnavailable:
		return nil, err
	default:
		return &cubbypb.Changed{Refusal: c.refusal(err)}, nil
	}
}
