package native

import (
	"context"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// Steer sends a control message that cancels nothing.
func (s *Service) Steer(ctx context.Context, req *cubbypb.SteerRequest) (*cubbypb.SteerResponse, error) {
	control, err := appendOutgoing(nil, req.Control, 1)
	if err != nil {
		return nil, s.status(err)
	}
	sent, err := s.broker.Steer(ctx, req.Topic, req.Group, control[0])
	if err != nil {
		return nil, s.status(err)
	}
	return &cubbypb.SteerResponse{Id: sent.ID, Offset: sent.Offset, Duplicate: sent.Duplicate}, nil
}

// Withdraw skips a queued message for every group.
func (s *Service) Withdraw(ctx context.Context, req *cubbypb.WithdrawRequest) (*cubbypb.WithdrawResponse, error) {
	if err := s.broker.Withdraw(ctx, req.Topic, req.Mailbox, req.Offset); err != nil {
		return nil, s.status(err)
	}
	return &cubbypb.WithdrawResponse{}, nil
}

// Status says what has become of a message, by group.
func (s *Service) Status(ctx context.Context, req *cubbypb.StatusRequest) (*cubbypb.StatusResponse, error) {
	message, err := s.broker.Message(ctx, req.Topic, req.Mailbox, req.Offset)
	if err != nil {
		return nil, s.status(err)
	}
	statuses, err := s.broker.Statuses(ctx, req.Topic, req.Mailbox, []broker.Message{message})
	if err != nil {
		return nil, s.status(err)
	}
	resp := &cubbypb.StatusResponse{States: make(map[string]string, len(statuses[0]))}
	for group, status := range statuses[0] {
		resp.States[group] = string(status)
	}
	return resp, nil
}
