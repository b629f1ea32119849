package client

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/cubbymq/cubby/internal/fault"
)

// Sent says where a message was stored.
type Sent struct {
	ID     string
	Offset uint64
	// Duplicate says that it had been stored before, by an earlier send or by a
	// try whose answer was lost.
	Duplicate bool
	// Queue is the mailbox that an unordered topic picked for it.
	Queue string
	// Handle is set instead of Queue and Offset if it is held, for [Client.Recall],
	// [Client.Commit] or [Client.Rollback].
	Handle string
}

// A waiter turns a callback into a wait.
type waiter struct {
	sent     Sent
	err      error
	answered chan struct{}
	done     func(Sent, error)
}

var waiters = sync.Pool{New: func() any {
	w := &waiter{answered: make(chan struct{}, 1)}
	w.done = func(sent Sent, err error) {
		w.sent, w.err = sent, err
		w.answered <- struct{}{}
	}
	return w
}}

// Send adds m to a topic, and returns once it is durable. Concurrent sends
// share requests. If the connection is lost the message is sent again, without
// making a duplicate, for up to two minutes.
//
// If ctx ends before the message has left, it is not sent. If it ends later, the
// error has the code "outcome_unknown".
func (c *Client) Send(ctx context.Context, topic string, m Message) (Sent, error) {
	w := waiters.Get().(*waiter)
	number, err := c.sender.add(ctx, topic, &m, w.done)
	if err != nil {
		waiters.Put(w)
		return Sent{}, err
	}
	select {
	case <-w.answered:
	case <-ctx.Done():
		if len(w.answered) == 0 {
			return Sent{}, c.sender.withdraw(number, ended(ctx))
		}
		<-w.answered
	}
	defer waiters.Put(w)
	return w.sent, w.err
}

// SendAsync queues a copy of m and returns. It waits, until ctx ends, only while
// 32,768 messages or 32 MiB are pending. If it returns nil, done gets the result.
// A message that is too large is refused at once, and if done is nil, Flush reports that too.
//
// Calls of done come in the order of the sends, one at a time, and hold up later
// results: done must not wait for this client. It may be nil, and then
// [Client.Flush] reports a failure.
//
// When a message is refused, so is every later one for its mailbox that was given
// to the client before the refusal was reported, with the code "earlier_refused".
// If done is nil, the mailbox refuses every send after a failure until Flush has
// returned an error. So do all mailboxes once 4,096 are in that state. None of this
// applies to messages with no mailbox, which have no order to keep.
func (c *Client) SendAsync(ctx context.Context, topic string, m Message, done func(Sent, error)) error {
	_, err := c.sender.add(ctx, topic, &m, done)
	return err
}

// Flush waits until every earlier send has had its result. It returns the first
// failure, since the last Flush, of a send that had no callback, and the mailboxes
// of such sends then take messages again.
func (c *Client) Flush(ctx context.Context) error { return c.sender.flush(ctx) }

// insist repeats a call that takes effect once, until it is answered or ctx ends.
// The error is then that of ifReached if a try may have reached the broker.
func insist[Req, Resp any](
	ctx context.Context, call func(context.Context, Req, ...grpc.CallOption) (*Resp, error), req Req,
	giveUp, ifReached func(cause, last error) *Error,
) (*Resp, error) {
	var (
		last     error
		doubtful bool
	)
	for pace := (pacer{}); ctx.Err() == nil; pace.wait(ctx) {
		var reached peer.Peer
		resp, err := call(ctx, req, grpc.Peer(&reached))
		if err == nil {
			return resp, nil
		}
		e := asError(err)
		if !e.passes() || e.Code == string(fault.DiskFull) {
			if doubtful && e.turnedAway { // which says nothing of the try before
				return nil, ifReached(e, nil)
			}
			return nil, e
		}
		if last = err; reached.Addr != nil && !e.turnedAway {
			giveUp, doubtful = ifReached, true
		}
	}
	return nil, giveUp(ended(ctx), last)
}

func notSent(cause, last error) *Error {
	return gaveUp(fault.Unavailable, "the message was not sent", cause, last)
}

func unanswered(cause, last error) *Error {
	return gaveUp(fault.OutcomeUnknown, "the message may or may not have been stored", cause, last)
}
