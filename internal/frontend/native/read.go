package native

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// readBytes is about how much one Read call sends. That and one more message fit
// the client's window, so a reader that stalls cannot hold up a shutdown.
const readBytes = 1 << 20

// Read follows a mailbox.
func (s *Service) Read(req *cubbypb.ReadRequest, stream cubbypb.Broker_ReadServer) error {
	return s.run(stream.Context(), func(ctx context.Context) error {
		from, err := position(req.From)
		if err != nil {
			return err
		}
		reader, err := s.broker.Follow(ctx, req.Topic, req.Mailbox, from)
		if err != nil {
			// The reader of a topic that is yet to come calls again once it is there.
			next := resumeAt(broker.AwaitedStart(from))
			tell := func() error { return stream.Send(&cubbypb.ReadResponse{Stored: newStored(), Next: next}) }
			return cmp.Or(s.broker.AwaitTopic(ctx, req.Topic, err, tell), io.EOF)
		}
		for sent, wait := 0, time.Duration(0); sent < readBytes; wait = broker.MaxWait {
			stretch, err := reader.Next(ctx, wait)
			if err != nil {
				return err
			}
			resp := &cubbypb.ReadResponse{Stored: newStored(), Next: &cubbypb.Position{Kind: cubbypb.Position_OFFSET, N: stretch.Next}}
			if stretch.Next == 0 && from.Kind != mailbox.AtOffset {
				// The mailbox has had no message, and its first may have any offset.
				resp.Next.Kind = cubbypb.Position_OLDEST
			}
			if stretch.Gap != nil {
				resp.GapFrom, resp.GapTo = stretch.Gap.From, stretch.Gap.To
			}
			for i := range stretch.Messages {
				sent += addStored(resp.Stored, &stretch.Messages[i])
			}
			if err := stream.Send(resp); err != nil {
				return err
			}
		}
		return io.EOF
	})
}

// resumeAt encodes an offset, or the oldest message.
func resumeAt(p mailbox.Position) *cubbypb.Position {
	if p.Kind == mailbox.AtOffset {
		return &cubbypb.Position{Kind: cubbypb.Position_OFFSET, N: p.N}
	}
	return &cubbypb.Position{Kind: cubbypb.Position_OLDEST}
}
