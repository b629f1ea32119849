package rocketmq_test

import (
	"testing"

	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// A request with no fields and no headers gets a status, never a gRPC error.
func TestEveryCallAnswersAnEmptyRequest(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		status := func(res interface{ GetStatus() *pb.Status }, err error) *pb.Status {
			t.Helper()
			must(t, err)
			return res.GetStatus()
		}
		wantCode(t, status(f.rpc.QueryRoute(ctx, nil)), pb.Code_ILLEGAL_ACCESS_POINT)
		wantCode(t, status(f.rpc.QueryAssignment(ctx, nil)), pb.Code_ILLEGAL_CONSUMER_GROUP)
		wantCode(t, status(f.rpc.Heartbeat(ctx, nil)), pb.Code_OK)
		wantCode(t, status(f.rpc.NotifyClientTermination(ctx, nil)), pb.Code_OK)
		wantCode(t, status(f.rpc.SendMessage(ctx, nil)), pb.Code_BAD_REQUEST)
		wantCode(t, status(f.rpc.SyncLiteSubscription(ctx, nil)), pb.Code_CLIENT_ID_REQUIRED)
		wantCode(t, status(f.rpc.AckMessage(ctx, nil)), pb.Code_BAD_REQUEST)
		wantCode(t, status(f.rpc.ChangeInvisibleDuration(ctx, nil)), pb.Code_ILLEGAL_CONSUMER_GROUP)
		wantCode(t, status(f.rpc.ForwardMessageToDeadLetterQueue(ctx, nil)), pb.Code_ILLEGAL_CONSUMER_GROUP)
		wantCode(t, status(f.rpc.EndTransaction(ctx, nil)), pb.Code_BAD_REQUEST)
		wantCode(t, status(f.rpc.RecallMessage(ctx, nil)), pb.Code_ILLEGAL_TOPIC)
		receive, err := f.rpc.ReceiveMessage(ctx, nil)
		must(t, err)
		wantCode(t, status(receive.Recv()), pb.Code_CLIENT_ID_REQUIRED)

		wantCode(t, status(f.rpc.UpdateOffset(ctx, nil)), pb.Code_NOT_IMPLEMENTED)
		wantCode(t, status(f.rpc.GetOffset(ctx, nil)), pb.Code_NOT_IMPLEMENTED)
		wantCode(t, status(f.rpc.QueryOffset(ctx, nil)), pb.Code_NOT_IMPLEMENTED)
		pull, err := f.rpc.PullMessage(ctx, nil)
		must(t, err)
		wantCode(t, status(pull.Recv()), pb.Code_NOT_IMPLEMENTED)
	})
}
