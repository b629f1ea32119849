package client

import (
	"context"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// Recall withdraws a delayed message by its [Sent.Handle], or fails with the code
// "too_late" if it has fallen due. Like [Client.Commit] and [Client.Rollback] it is
// retried as a send is, and may be repeated for a day, by any client.
func (c *Client) Recall(ctx context.Context, topic, handle string) error {
	return c.endHold(ctx, topic, handle, cubbypb.EndHoldRequest_RECALL)
}

// Commit lets a transaction's message be delivered. It fails with the code
// "too_late" if the transaction has ended otherwise.
func (c *Client) Commit(ctx context.Context, topic, handle string) error {
	return c.endHold(ctx, topic, handle, cubbypb.EndHoldRequest_COMMIT)
}

// Rollback drops a transaction's message. It fails with the code "too_late" if the
// transaction has ended otherwise.
func (c *Client) Rollback(ctx context.Context, topic, handle string) error {
	return c.endHold(ctx, topic, handle, cubbypb.EndHoldRequest_ROLLBACK)
}

func (c *Client) endHold(ctx context.Context, topic, handle string, ending cubbypb.EndHoldRequest_Ending) error {
	ctx, release := c.bind(ctx)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, c.sender.patience)
	defer cancel()
	_, err := insist(ctx, c.broker.EndHold, &cubbypb.EndHoldRequest{Topic: topic, Handle: handle, Ending: ending},
		unreached,
		func(cause, last error) *Error {
			return gaveUp(fault.OutcomeUnknown, "the message may or may not still be held", cause, last)
		})
	return err
}

// A Check asks how a transaction ended. [Client.Commit] or [Client.Rollback] answers it.
type Check struct {
	Message
	Handle string
}

// AwaitCheck waits, across lost connections, for a transaction of the topic that has
// been open for some seconds, whoever sent it. Each check goes to one caller, and
// comes again within a minute if the transaction stays open. A program that sends
// transactions calls this in a loop.
func (c *Client) AwaitCheck(ctx context.Context, topic string) (Check, error) {
	ctx, release := c.bind(ctx)
	defer release()
	none := func(cause, last error) *Error { return gaveUp(fault.Unavailable, "no check came", cause, last) }
	resp, err := insist(ctx, c.broker.AwaitCheck, &cubbypb.AwaitCheckRequest{Topic: topic}, none, none)
	if err != nil {
		return Check{}, err
	}
	if !resp.Held.Has(1) {
		return Check{}, errMalformed
	}
	check, scanner := Check{Handle: resp.Handle}, resp.Held.Messages.Scan()
	check.decode(&scanner, resp.Held, 0)
	return check, nil
}
