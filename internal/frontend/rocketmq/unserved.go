package rocketmq

import (
	"context"

	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

var noPull = &pb.Status{
	Code:    pb.Code_NOT_IMPLEMENTED,
	Message: "Cubby does not serve pull consumers: use a push or simple consumer",
}

// PullMessage is not served.
func (*Service) PullMessage(_ *pb.PullMessageRequest, stream pb.MessagingService_PullMessageServer) error {
	return stream.Send(&pb.PullMessageResponse{Content: &pb.PullMessageResponse_Status{Status: noPull}})
}

// UpdateOffset is not served.
func (*Service) UpdateOffset(context.Context, *pb.UpdateOffsetRequest) (*pb.UpdateOffsetResponse, error) {
	return &pb.UpdateOffsetResponse{Status: noPull}, nil
}

// GetOffset is not served.
func (*Service) GetOffset(context.Context, *pb.GetOffsetRequest) (*pb.GetOffsetResponse, error) {
	return &pb.GetOffsetResponse{Status: noPull}, nil
}

// QueryOffset is not served.
func (*Service) QueryOffset(context.Context, *pb.QueryOffsetRequest) (*pb.QueryOffsetResponse, error) {
	return &pb.QueryOffsetResponse{Status: noPull}, nil
}
