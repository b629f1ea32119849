package client

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// Backoff is the delay of a nack or a suspend that means the group's backoff.
const Backoff time.Duration = -1

// A SupersededError is the cause with which a handler's context is cancelled when
// its message has been superseded.
type SupersededError struct {
	// Control is the control message, which also gets a handler call of its own.
	Control Message
}

func (e *SupersededError) Error() string {
	return fmt.Sprintf("cubby: superseded by message %q at offset %d", e.Control.ID, e.Control.Offset)
}

// An Origin says where and why a dead letter died.
type Origin struct {
	Topic, Mailbox string
	Offset         uint64
	Reason         string
	Attempts       int
	DeadAt         time.Time
}

// A Delivery is a message that is leased to a consumer.
//
// Ack, Nack, Suspend and Reject give the verdict on it, and only the first call
// counts. They may be called from any goroutine, also after the handler has
// returned. They do not wait: verdicts are queued, and share requests.
type Delivery struct {
	Message
	// Attempt counts from 1.
	Attempt int
	// Origin is set on a topic of dead letters.
	Origin *Origin

	consumer *Consumer
	receipt  string
	// These are copies, since a handler may change the message.
	offset  uint64
	control string

	// The rest is under the consumer's lock.

	box       *box // nil once the consumer no longer holds it
	returnsTo *box // set if it has been among that box's returning
	// hasTurn says that it is ready or running, and started that it has reached the
	// handler. settled says that it has a verdict or can have none, and concluded
	// that outcome is final. overtaken says that its turn holds up no other.
	hasTurn, started, settled, concluded bool
	overtaken                            bool
	verdict                              verdict
	outcome                              error
	conclusion                           chan struct{} // made by the first to wait
	// ctx is made when the handler first needs it, or when it is cancelled.
	ctx atomic.Pointer[cancellable]
}

type verdict struct {
	action cubbypb.Settle_Action
	delay  time.Duration
	reason string
}

func newVerdict(action cubbypb.Settle_Action, delay time.Duration, reason string) verdict {
	reason = strings.ToValidUTF8(reason[:min(len(reason), cubbypb.MaxReasonBytes)], "")
	return verdict{action, min(max(delay, Backoff), cubbypb.MaxDelay), reason}
}

// takesBack reports whether the broker also takes back the mailbox's later
// messages that are in flight.
func (v verdict) takesBack() bool {
	return v.action == cubbypb.Settle_NACK || v.action == cubbypb.Settle_SUSPEND
}

// Receipt returns the proof of this lease, for use as a [Message.Fence].
func (d *Delivery) Receipt() string { return d.receipt }

// Ack settles the message.
func (d *Delivery) Ack() { d.settle(verdict{action: cubbypb.Settle_ACK}) }

// Nack has the message delivered again after a delay of up to 30 days, or after
// [Backoff], at the cost of an attempt. On an ordered topic the mailbox's later
// messages wait, and those that the consumer holds become stale.
func (d *Delivery) Nack(delay time.Duration) { d.settle(newVerdict(cubbypb.Settle_NACK, delay, "")) }

// Suspend is [Delivery.Nack] at no cost in attempts.
func (d *Delivery) Suspend(delay time.Duration) {
	d.settle(newVerdict(cubbypb.Settle_SUSPEND, delay, ""))
}

// Reject makes the message a dead letter, which keeps 1 KiB of the reason.
func (d *Delivery) Reject(reason string) { d.settle(newVerdict(cubbypb.Settle_REJECT, 0, reason)) }

func (d *Delivery) settle(v verdict) {
	c := d.consumer
	if c == nil {
		return // made by a test of a handler
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settle(d, v)
}

// Wait returns nil once the delivery has a verdict and that is durable. It returns
// [ErrStale] if the verdict came too late to count.
func (d *Delivery) Wait(ctx context.Context) error {
	c := d.consumer
	if c == nil {
		return nil
	}
	c.mu.Lock()
	if d.concluded {
		defer c.mu.Unlock()
		return d.outcome
	}
	if d.conclusion == nil {
		d.conclusion = make(chan struct{})
	}
	conclusion := d.conclusion
	c.mu.Unlock()
	select {
	case <-conclusion:
		return d.outcome
	case <-ctx.Done():
		return gaveUp(fault.OutcomeUnknown, "the verdict is not confirmed yet", ended(ctx), c.trouble())
	}
}

// conclude sets what Wait returns, unless that is set.
func (d *Delivery) conclude(outcome error) {
	if d.concluded {
		return
	}
	d.concluded, d.outcome = true, outcome
	if d.conclusion != nil {
		close(d.conclusion)
	}
}

type cancellable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (d *Delivery) context() *cancellable {
	if d.ctx.Load() == nil {
		made := &cancellable{}
		made.Context, made.cancel = context.WithCancelCause(d.consumer.values)
		d.ctx.CompareAndSwap(nil, made)
	}
	return d.ctx.Load()
}

// A handlerContext is a delivery's context. It costs nothing until it is used.
type handlerContext struct{ d *Delivery }

func (handlerContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (h handlerContext) Done() <-chan struct{}     { return h.d.context().Done() }
func (h handlerContext) Value(key any) any         { return h.d.context().Value(key) }

func (h handlerContext) Err() error {
	if made := h.d.ctx.Load(); made != nil {
		return made.Err()
	}
	return nil
}
