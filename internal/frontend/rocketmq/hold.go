package rocketmq

import (
	"context"

	"github.com/cubbymq/cubby/internal/fault"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// RecallMessage withdraws a delayed message that is not yet due.
func (s *Service) RecallMessage(ctx context.Context, req *pb.RecallMessageRequest) (*pb.RecallMessageResponse, error) {
	id, err := s.broker.Recall(ctx, req.GetTopic().GetName(), req.GetRecallHandle())
	return &pb.RecallMessageResponse{Status: s.status(err), MessageId: id}, nil
}

// EndTransaction commits or rolls back, whether or not the broker has asked.
func (s *Service) EndTransaction(ctx context.Context, req *pb.EndTransactionRequest) (*pb.EndTransactionResponse, error) {
	var err error
	switch resolution := req.GetResolution(); {
	case resolution == pb.TransactionResolution_COMMIT:
		_, err = s.broker.Commit(ctx, req.GetTopic().GetName(), req.GetTransactionId())
	case resolution == pb.TransactionResolution_ROLLBACK:
		_, err = s.broker.Rollback(ctx, req.GetTopic().GetName(), req.GetTransactionId())
	case resolution == pb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED && req.GetSource() == pb.TransactionSource_SOURCE_SERVER_CHECK:
		// Python's answer when its checker does not know yet. It will be asked again.
	default:
		err = refuse(pb.Code_BAD_REQUEST, "a transaction ends with COMMIT or ROLLBACK, not %s", resolution)
	}
	return &pb.EndTransactionResponse{Status: s.status(recode(err, fault.InvalidHandle, pb.Code_INVALID_TRANSACTION_ID))}, nil
}
