package rocketmq

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

const (
	// replyTime is left between the end of a poll and the caller's deadline.
	replyTime = time.Second
	// clientCallTime is what clients add to their poll time to make a deadline.
	clientCallTime = 3 * time.Second
)

// receiveOK is shared by all responses, which only read it.
var receiveOK = &pb.ReceiveMessageResponse{Content: &pb.ReceiveMessageResponse_Status{Status: statusOK}}

// ReceiveMessage is one long poll over all of the caller's mailboxes, whichever
// queue it names. Finding nothing is a success.
func (s *Service) ReceiveMessage(req *pb.ReceiveMessageRequest, stream pb.MessagingService_ReceiveMessageServer) error {
	deliveries, err := s.receive(stream.Context(), req)
	if err != nil {
		return stream.Send(&pb.ReceiveMessageResponse{Content: &pb.ReceiveMessageResponse_Status{Status: s.status(err)}})
	}
	for i := range deliveries {
		message := delivered(req.GetMessageQueue().GetTopic(), &deliveries[i], req.GetAutoRenew())
		if err := stream.Send(&pb.ReceiveMessageResponse{Content: &pb.ReceiveMessageResponse_Message{Message: message}}); err != nil {
			return err
		}
	}
	if len(deliveries) > 0 {
		// Without this item the Python client throws away the whole response.
		now := &pb.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}
		if err := stream.Send(&pb.ReceiveMessageResponse{Content: now}); err != nil {
			return err
		}
	}
	return stream.Send(receiveOK)
}

func (s *Service) receive(ctx context.Context, req *pb.ReceiveMessageRequest) ([]broker.Delivery, error) {
	who, err := member(ctx, req.GetMessageQueue().GetTopic(), req.GetGroup())
	if err != nil {
		return nil, err
	}
	poll := broker.Receive{Member: who, Wait: pollTime(ctx, req), RequestID: req.GetAttemptId()}
	if poll.Filter, err = filterOf(req.GetFilterExpression()); err != nil {
		return nil, err
	}
	asked := min(int(req.GetBatchSize()), broker.MaxBatch)
	switch poll.Push = req.GetAutoRenew(); {
	case !poll.Push:
		poll.Max, poll.Lease = asked, req.GetInvisibleDuration().AsDuration()
	case s.mayBeOrdered(ctx, who.Topic):
		poll.Max = orderedBatch // whatever it asks for, since Python ignores the settings
	default:
		poll.Max = max(asked, 1)
	}
	// Evictions go out on the Telemetry stream instead.
	received, err := s.broker.Receive(ctx, poll)
	return received.Deliveries, access.Explain(ctx, err)
}

func filterOf(filter *pb.FilterExpression) (broker.Filter, error) {
	switch filter.GetType() {
	case pb.FilterType_FILTER_TYPE_UNSPECIFIED, pb.FilterType_TAG:
		return broker.Filter{Tags: filter.GetExpression()}, nil
	case pb.FilterType_SQL:
		return broker.Filter{SQL: filter.GetExpression()}, nil
	default:
		return broker.Filter{}, refuse(pb.Code_ILLEGAL_FILTER_EXPRESSION, "unknown filter type %d: use TAG or SQL", filter.GetType())
	}
}

// pollTime is how long to wait, such that the answer still meets the deadline.
// Some simple consumers state their wait only through that deadline.
func pollTime(ctx context.Context, req *pb.ReceiveMessageRequest) time.Duration {
	wait := req.GetLongPollingTimeout().AsDuration()
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		if req.GetLongPollingTimeout() == nil {
			wait = left - clientCallTime
		}
		wait = min(wait, left-replyTime)
	}
	return min(max(wait, 0), broker.MaxWait)
}
