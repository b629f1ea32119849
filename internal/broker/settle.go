package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// An Action is what a consumer does with a delivery.
type Action = mailbox.Action

// The actions.
const (
	Ack     = mailbox.Ack
	Nack    = mailbox.Nack
	Suspend = mailbox.Suspend
	Extend  = mailbox.Extend
	Reject  = mailbox.Reject
)

// Settle is one action on several deliveries of a group.
type Settle struct {
	Topic, Group string
	Action       Action
	Receipts     []string
	Delay        *time.Duration // of Nack and Suspend; nil means the group's backoff
	Lease        time.Duration  // of Extend; 0 means the group's
	Reason       string         // kept if the message becomes a dead letter
	// Unhurried lets the answer wait a moment, to share the sync of a send. What
	// the action makes deliverable never waits.
	Unhurried bool
}

// An Outcome is what came of one receipt.
type Outcome struct {
	Stale      bool      // the receipt no longer works, and nothing changed
	Superseded bool      // its message is below the group's boundary
	Evicted    bool      // its holder lost the mailbox, so it is not extended
	LeaseUntil time.Time // after Extend
}

func (req *Settle) check() error {
	if len(req.Receipts) > MaxBatch {
		return fault.New(fault.RequestTooLarge, "the request has %d receipts; the limit is %d", len(req.Receipts), MaxBatch)
	}
	if len(req.Receipts) == 0 {
		return fault.New(fault.InvalidArgument, "there are no receipts")
	}
	var delay error
	if req.Delay != nil {
		delay = checkDuration(fault.InvalidArgument, "delay", *req.Delay, 0, maxDelay)
	}
	return cmp.Or(delay, checkLease(req.Lease), checkText(fault.InvalidArgument, "reason", req.Reason))
}

// Settle returns an outcome for each receipt. If one of them was not made by
// this store, it refuses them all.
func (b *Broker) Settle(ctx context.Context, req Settle) ([]Outcome, error) {
	s, err := b.StartSettle(ctx, req)
	if err != nil {
		return nil, err
	}
	return s.Wait(ctx)
}

// A Settling is a [Settle] on its way.
type Settling struct {
	replies  gathering[shard.Receipt, mailbox.Outcome]
	outcomes []Outcome
}

// StartSettle is Settle for a caller that has more to do meanwhile. Calls take
// effect in the order in which they were started.
func (b *Broker) StartSettle(ctx context.Context, req Settle) (*Settling, error) {
	c, group, err := b.admit(ctx, req.Topic, req.Group, nil)
	if err != nil {
		return nil, err
	}
	if req.Group = group; isDLQ(req.Topic) || c.May(access.Consume, access.Scope{Topic: req.Topic, Mailbox: access.All, Group: group}) {
		c = access.Anyone
	}
	return b.startSettle(c, req)
}

func (b *Broker) startSettle(c *access.Caller, req Settle) (*Settling, error) {
	g, missing := b.findGroup(req.Topic, req.Group)
	if err := cmp.Or(req.check(), b.checkReceipts(c, &req), missing); err != nil {
		return nil, err
	}
	s := &Settling{outcomes: make([]Outcome, len(req.Receipts))}
	leases := newSpread[shard.Receipt](b, len(req.Receipts))
	for i, text := range req.Receipts {
		switch r, ok := b.receipts.parse(text); {
		case !ok:
			return nil, fault.New(fault.InvalidReceipt, "%s is not a receipt from this broker; pass a delivery's receipt unchanged", quote(text))
		case r.group != g.id():
			s.outcomes[i].Stale = true
		default:
			leases.add(r.Mailbox, i, r.Receipt)
		}
	}
	verdict := mailbox.Verdict{Action: req.Action, Delay: req.Delay, Term: req.Lease, Reason: req.Reason}
	s.replies = startSpread(leases, func(_ int, receipts []shard.Receipt) shard.Command[[]mailbox.Outcome] {
		return shard.Settle{Group: g.id(), Verdict: verdict, Receipts: receipts, Unhurried: req.Unhurried}
	})
	return s, nil
}

// Wait returns the outcomes once they are durable.
func (s *Settling) Wait(ctx context.Context) ([]Outcome, error) {
	var failure error
	err := s.replies.wait(ctx, func(i int, _ *shard.Receipt, out *mailbox.Outcome, err error) {
		if err != nil {
			failure = err
			return
		}
		s.outcomes[i] = Outcome{Stale: out.Stale, Superseded: out.Superseded, Evicted: out.Evicted, LeaseUntil: out.Until.Std()}
	})
	if err = cmp.Or(err, failure); err != nil {
		return nil, err
	}
	return s.outcomes, nil
}
