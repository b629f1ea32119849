package httpapi

import (
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) receive(c *call, req *wire.Receive) (reply wire.Received, err error) {
	ask := broker.Receive{
		Member:    broker.Member{Topic: c.topic(), Group: c.group(), Consumer: req.Consumer, Lane: req.Lane},
		Wants:     broker.Wants{Filter: broker.Filter(req.Filter)},
		Mailboxes: req.Mailboxes,
		Max:       1,
		Wait:      time.Duration(req.Wait),
		RequestID: req.RequestID,
	}
	if req.Mailboxes == nil {
		ask.Mailboxes = []string{broker.Wildcard}
	}
	if req.Max != nil {
		ask.Max = *req.Max
	}
	if ask.Lease, err = leaseOf(req.Lease); err != nil {
		return reply, err
	}
	if req.Start != "" {
		if ask.Start, err = wire.ParsePosition(string(req.Start)); err != nil {
			return reply, err
		}
	}
	if req.Rule != nil {
		ask.Rule = new(rulePatchOf(*req.Rule))
	}
	received, err := a.broker.Receive(c.ctx, ask)
	reply = wire.Received{Messages: convertAll(received.Deliveries, deliveryReply), Evicted: received.Evicted}
	if received.Overruled != nil {
		reply.Overruled = new(ruleReply(*received.Overruled))
	}
	return reply, err
}

func deliveryReply(delivery broker.Delivery) wire.Delivery {
	reply := wire.Delivery{
		Message:    messageReply(delivery.Message),
		Attempt:    delivery.Attempt,
		Receipt:    delivery.Receipt,
		LeaseUntil: delivery.LeaseUntil.UTC(),
	}
	if from := delivery.Origin; from != nil {
		reply.Origin = &wire.Origin{
			Topic: from.Topic, Mailbox: from.Mailbox, Offset: from.Offset,
			Reason: from.Reason, Attempts: from.Attempts, DeadAt: from.DeadAt.UTC(),
		}
	}
	return reply
}

// leaseOf refuses an explicit 0s, which the broker would take for "the group's".
func leaseOf(lease *wire.Duration) (time.Duration, error) {
	switch {
	case lease == nil:
		return 0, nil
	case *lease == 0:
		return 0, fault.New(fault.InvalidLease, "a lease lasts %v to %v; leave it out to get the group's",
			wire.Duration(broker.MinLease), wire.Duration(broker.MaxLease))
	default:
		return time.Duration(*lease), nil
	}
}

func (a *api) ack(c *call, req *wire.Ack) (wire.Results, error) {
	return results(a.settle(c, broker.Settle{Action: broker.Ack, Receipts: req.Receipts}))
}

func (a *api) nack(c *call, req *wire.Nack) (wire.Results, error) {
	delay := (*time.Duration)(req.Delay)
	return results(a.settle(c, broker.Settle{Action: broker.Nack, Receipts: req.Receipts, Delay: delay, Reason: req.Reason}))
}

func (a *api) suspend(c *call, req *wire.Suspend) (wire.Results, error) {
	delay := (*time.Duration)(req.Delay)
	return results(a.settle(c, broker.Settle{Action: broker.Suspend, Receipts: req.Receipts, Delay: delay}))
}

func (a *api) reject(c *call, req *wire.Reject) (wire.Results, error) {
	return results(a.settle(c, broker.Settle{Action: broker.Reject, Receipts: req.Receipts, Reason: req.Reason}))
}

func (a *api) extend(c *call, req *wire.Extend) (reply wire.ExtendResults, err error) {
	lease, err := leaseOf(req.Lease)
	if err != nil {
		return reply, err
	}
	outcomes, err := a.settle(c, broker.Settle{Action: broker.Extend, Receipts: req.Receipts, Lease: lease})
	reply.Results = convertAll(outcomes, func(outcome broker.Outcome) wire.ExtendResult {
		return wire.ExtendResult{Result: result(outcome), Evicted: outcome.Evicted, LeaseUntil: outcome.LeaseUntil.UTC()}
	})
	return reply, err
}

func (a *api) settle(c *call, req broker.Settle) ([]broker.Outcome, error) {
	if req.Receipts == nil {
		return nil, missing("receipts", "a list of receipts")
	}
	req.Topic, req.Group = c.topic(), c.group()
	return a.broker.Settle(c.ctx, req)
}

func results(outcomes []broker.Outcome, err error) (wire.Results, error) {
	return wire.Results{Results: convertAll(outcomes, result)}, err
}

func result(outcome broker.Outcome) wire.Result {
	status := wire.StatusOK
	if outcome.Stale {
		status = wire.StatusStale
	}
	return wire.Result{Status: status, Superseded: outcome.Superseded}
}
