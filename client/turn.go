package client

import (
	"cmp"
	"context"
	"crypto/rand"

	"google.golang.org/grpc"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// Superseded says what a supersede did.
type Superseded struct {
	Sent
	// Boundary is the offset below which messages are cancelled, and Skipped is how
	// many of those will never be delivered.
	Boundary, Skipped uint64
	// InFlight has the ids of those that a consumer had already.
	InFlight []string
}

// A SupersedeOption changes what [Client.Supersede] does.
type SupersedeOption interface {
	apply(*cubbypb.SupersedeRequest)
}

type through uint64

func (t through) apply(req *cubbypb.SupersedeRequest) { req.Through = new(uint64(t)) }

// Through cancels the message at that offset and those before it, and keeps the later ones,
// so that a late stop cannot kill the next turn. The supersede fails with the code "too_late"
// if that message has settled.
func Through(offset uint64) SupersedeOption { return through(offset) }

// Supersede skips what is queued in control's mailbox, and delivers control ahead
// of everything, even while a handler is busy with that mailbox. It does so for
// one group, or for all if group is "".
//
// It follows this client's earlier sends to the mailbox, and waits for no others.
// It is retried like a send, and takes effect once.
func (c *Client) Supersede(ctx context.Context, topic, group string, control Message, opts ...SupersedeOption) (Superseded, error) {
	messages, err := encodeControl(topic, &control)
	if err != nil {
		return Superseded{}, err
	}
	req := &cubbypb.SupersedeRequest{Topic: topic, Group: group, Control: messages}
	for _, opt := range opts {
		opt.apply(req)
	}
	resp, err := follow(ctx, c, address{topic, control.Mailbox}, c.broker.Supersede, req, notSent, unanswered)
	if err != nil {
		return Superseded{}, err
	}
	sent := Sent{ID: resp.Id, Offset: resp.Offset, Duplicate: resp.Duplicate}
	return Superseded{sent, resp.Boundary, resp.Skipped, resp.InFlight}, nil
}

// Steer is [Client.Supersede] for a control message that skips and cancels nothing, such as
// a hint for the running turn. A mailbox's steers are handled one at a time, in order.
func (c *Client) Steer(ctx context.Context, topic, group string, control Message) (Sent, error) {
	messages, err := encodeControl(topic, &control)
	if err != nil {
		return Sent{}, err
	}
	req := &cubbypb.SteerRequest{Topic: topic, Group: group, Control: messages}
	resp, err := follow(ctx, c, address{topic, control.Mailbox}, c.broker.Steer, req, notSent, unanswered)
	if err != nil {
		return Sent{}, err
	}
	return Sent{ID: resp.Id, Offset: resp.Offset, Duplicate: resp.Duplicate}, nil
}

// encodeControl gives control the ids by which the broker knows a retry.
func encodeControl(topic string, control *Message) (*cubbypb.Messages, error) {
	control.ID = cmp.Or(control.ID, rand.Text())
	control.RequestID = cmp.Or(control.RequestID, control.ID)
	extras, _, err := control.prepare(topic)
	if err != nil {
		return nil, err
	}
	messages := cubbypb.NewMessages()
	messages.Add(control.Mailbox, control.ID, control.Body, extras)
	return messages, nil
}

// Withdraw skips one queued message for every group. It fails with the code "too_late" once
// any group has the message in flight or has settled it. It may be repeated.
func (c *Client) Withdraw(ctx context.Context, topic, mailbox string, offset uint64) error {
	req := &cubbypb.WithdrawRequest{Topic: topic, Mailbox: mailbox, Offset: offset}
	_, err := follow(ctx, c, address{topic, mailbox}, c.broker.Withdraw, req, unreached, func(cause, last error) *Error {
		return gaveUp(fault.OutcomeUnknown, "the message may or may not have been withdrawn", cause, last)
	})
	return err
}

// A State is what has become of a message for one group.
type State string

// The states. All but the first two are settled.
const (
	StateQueued     State = "queued" // also while it awaits a retry
	StateInFlight   State = "in_flight"
	StateAcked      State = "acked"
	StateSuperseded State = "superseded"
	StateWithdrawn  State = "withdrawn"
	StateExpired    State = "expired"
	StateFiltered   State = "filtered"
	StateSkipped    State = "skipped" // by an operator or a start position
	StateDead       State = "dead"
)

// Status returns a message's state for each of its mailbox's groups that it is meant for.
func (c *Client) Status(ctx context.Context, topic, mailbox string, offset uint64) (map[string]State, error) {
	req := &cubbypb.StatusRequest{Topic: topic, Mailbox: mailbox, Offset: offset}
	resp, err := follow(ctx, c, address{topic, mailbox}, c.broker.Status, req, unreached, unreached)
	if err != nil {
		return nil, err
	}
	states := make(map[string]State, len(resp.States))
	for group, state := range resp.States {
		states[group] = State(state)
	}
	return states, nil
}

// follow insists on a call once the client's earlier sends to a mailbox have had their results.
func follow[Req, Resp any](
	ctx context.Context, c *Client, to address, call func(context.Context, Req, ...grpc.CallOption) (*Resp, error), req Req,
	giveUp, ifReached func(cause, last error) *Error,
) (*Resp, error) {
	ctx, release := c.bind(ctx)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, c.sender.patience)
	defer cancel()
	if c.sender.awaitMailbox(ctx, to) != nil {
		return nil, giveUp(ended(ctx), c.sender.trouble())
	}
	return insist(ctx, call, req, giveUp, ifReached)
}

func unreached(cause, last error) *Error {
	return gaveUp(fault.Unavailable, "the broker was not reached", cause, last)
}
