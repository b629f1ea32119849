package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// A GapError says that a reader has missed the offsets From up to, but not
// including, To, because they are no longer stored.
type GapError struct{ From, To uint64 }

func (g *GapError) Error() string {
	return fmt.Sprintf("cubby: the messages from offset %d up to %d are no longer stored", g.From, g.To)
}

// Read yields a mailbox's stored messages and then its new ones, control messages
// included, and consumes nothing. It waits for a mailbox that does not exist, and
// for a topic that the broker would create on first use. After a lost connection it
// goes on where it was.
//
// After a [*GapError] the caller may carry on. Any other error, such as the end of
// ctx, is the last thing yielded.
func (c *Client) Read(ctx context.Context, topic, mailbox string, from Position) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		ctx, release := c.bind(ctx)
		defer release()
		r := reader{c.broker, &cubbypb.ReadRequest{Topic: topic, Mailbox: mailbox, From: from.encode()}, yield, pacer{}, false}
		for {
			switch err := r.follow(ctx); {
			case err == nil:
				return
			case ctx.Err() != nil:
				yield(Message{}, ended(ctx))
				return
			case errors.Is(err, io.EOF): // the broker sends a portion at a time
			case asError(err).passes(), r.begun && asError(err).Code == CodeRateLimited:
				r.pace.wait(ctx)
			default:
				yield(Message{}, asError(err))
				return
			}
		}
	}
}

type reader struct {
	broker cubbypb.BrokerClient
	next   *cubbypb.ReadRequest
	yield  func(Message, error) bool
	pace   pacer
	begun  bool // after which its key's limits only slow it
}

// follow runs one stream. It returns nil if the caller has had enough.
func (r *reader) follow(ctx context.Context) error {
	stream, err := r.broker.Read(ctx, r.next)
	if err != nil {
		return err
	}
	for {
		resp, err := stream.Recv()
		if err != nil {
			return err
		}
		n := len(resp.Stored.GetOffsets())
		if !resp.Stored.Has(n) || resp.Next == nil {
			return errMalformed
		}
		r.next.From, r.pace, r.begun = resp.Next, pacer{}, true
		if resp.GapTo > resp.GapFrom && !r.yield(Message{}, &GapError{resp.GapFrom, resp.GapTo}) {
			return nil
		}
		scanner := resp.Stored.GetMessages().Scan()
		for i := range n {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			var m Message
			if m.decode(&scanner, resp.Stored, i); !r.yield(m, nil) {
				return nil
			}
		}
	}
}
