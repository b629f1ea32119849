package native

import (
	"cmp"
	"context"
	"io"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

var endings = map[cubbypb.EndHoldRequest_Ending]func(*broker.Broker, context.Context, string, string) (string, error){
	cubbypb.EndHoldRequest_RECALL:   (*broker.Broker).Recall,
	cubbypb.EndHoldRequest_COMMIT:   (*broker.Broker).Commit,
	cubbypb.EndHoldRequest_ROLLBACK: (*broker.Broker).Rollback,
}

// EndHold recalls, commits or rolls back a held message.
func (s *Service) EndHold(ctx context.Context, req *cubbypb.EndHoldRequest) (*cubbypb.EndHoldResponse, error) {
	end, known := endings[req.Ending]
	if !known {
		return nil, s.status(malformed("it has an unknown ending"))
	}
	if _, err := end(s.broker, ctx, req.Topic, req.Handle); err != nil {
		return nil, s.status(err)
	}
	return &cubbypb.EndHoldResponse{}, nil
}

// AwaitCheck waits for an open transaction.
func (s *Service) AwaitCheck(ctx context.Context, req *cubbypb.AwaitCheckRequest) (*cubbypb.AwaitCheckResponse, error) {
	caller, err := s.broker.Caller(ctx)
	if err != nil {
		return nil, s.status(err)
	}
	ctx, release, err := caller.Tether(ctx)
	if err != nil {
		return nil, s.status(err)
	}
	defer release()
	var held *broker.HeldMessage
	err = s.run(ctx, func(ctx context.Context) (err error) {
		for held == nil && err == nil {
			held, err = s.broker.NextCheck(ctx, req.Topic, broker.MaxWait)
		}
		return cmp.Or(err, io.EOF)
	})
	if err != nil {
		return nil, err
	}
	resp := &cubbypb.AwaitCheckResponse{Held: newStored(), Handle: held.Handle}
	addStored(resp.Held, &broker.Message{SentAt: held.SentAt, Content: held.Content})
	return resp, nil
}
