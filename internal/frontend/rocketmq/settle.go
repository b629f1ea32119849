package rocketmq

import (
	"context"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// listenerFailed is what a dead letter says of a push consumer's last attempt.
const listenerFailed = "the consumer's listener failed"

var (
	statusStale = &pb.Status{
		Code:    pb.Code_INVALID_RECEIPT_HANDLE,
		Message: "the receipt is stale: its message has since been delivered again, settled or rewound",
	}
	statusEvicted = &pb.Status{
		Code:    pb.Code_INVALID_RECEIPT_HANDLE,
		Message: "the lease was not extended: another consumer has taken the mailbox",
	}
)

// AckMessage settles deliveries.
func (s *Service) AckMessage(ctx context.Context, req *pb.AckMessageRequest) (*pb.AckMessageResponse, error) {
	if len(req.GetEntries()) == 0 {
		return &pb.AckMessageResponse{Status: s.status(refuse(pb.Code_BAD_REQUEST, "the request holds no receipt handle"))}, nil
	}
	receipts := make([]string, len(req.GetEntries()))
	for i, entry := range req.GetEntries() {
		receipts[i] = parseHandle(entry.GetReceiptHandle()).receipt
	}
	outcomes, err := s.settle(ctx, req, broker.Settle{Action: broker.Ack, Receipts: receipts})
	if err != nil {
		return &pb.AckMessageResponse{Status: s.settleRefusal(err)}, nil
	}
	entries := make([]*pb.AckMessageResultEntry, len(outcomes))
	for i, entry := range req.GetEntries() {
		entries[i] = &pb.AckMessageResultEntry{
			MessageId:     entry.GetMessageId(),
			ReceiptHandle: entry.GetReceiptHandle(),
			Status:        outcomeStatus(broker.Ack, outcomes[i]),
		}
	}
	return &pb.AckMessageResponse{Status: overall(entries), Entries: entries}, nil
}

// ChangeInvisibleDuration keeps a delivery longer or hands it back. The handle
// stays the same, and is returned even with a refusal because clients store it
// before they look at the status.
func (s *Service) ChangeInvisibleDuration(ctx context.Context, req *pb.ChangeInvisibleDurationRequest) (*pb.ChangeInvisibleDurationResponse, error) {
	change := changeFor(req)
	res := &pb.ChangeInvisibleDurationResponse{ReceiptHandle: req.GetReceiptHandle()}
	if outcomes, err := s.settle(ctx, req, change); err != nil {
		res.Status = s.settleRefusal(err)
	} else {
		res.Status = outcomeStatus(change.Action, outcomes[0])
	}
	return res, nil
}

// changeFor works out what a consumer means by a new invisible duration.
func changeFor(req *pb.ChangeInvisibleDurationRequest) broker.Settle {
	held := parseHandle(req.GetReceiptHandle())
	duration := req.GetInvisibleDuration().AsDuration()
	change := broker.Settle{Receipts: []string{held.receipt}}
	switch {
	case held.push && req.GetSuspend():
		// A refusal would only be repeated, so the delay is brought into range.
		change.Action, change.Delay = broker.Suspend, new(min(max(duration, 0), broker.MaxLease))
	case held.push:
		// Its listener failed. The group's backoff applies, not the client's.
		change.Action, change.Reason = broker.Nack, listenerFailed
	case duration >= broker.MinLease:
		// It may still be working, so it stays the holder and gets any control message.
		change.Action, change.Lease = broker.Extend, duration
	case req.GetSuspend():
		change.Action, change.Delay = broker.Suspend, &duration
	default:
		change.Action, change.Delay = broker.Nack, &duration
	}
	return change
}

// ForwardMessageToDeadLetterQueue is a nack. Push consumers are told to try
// once, so this is how those that keep order report any failure; the broker counts
// the attempts. Clients repeat the call until it succeeds, so a useless receipt is
// a success.
func (s *Service) ForwardMessageToDeadLetterQueue(ctx context.Context, req *pb.ForwardMessageToDeadLetterQueueRequest) (*pb.ForwardMessageToDeadLetterQueueResponse, error) {
	_, err := s.settle(ctx, req, broker.Settle{
		Action:   broker.Nack,
		Receipts: []string{parseHandle(req.GetReceiptHandle()).receipt},
		Reason:   listenerFailed,
	})
	if uselessReceipt(err) {
		err = nil
	}
	return &pb.ForwardMessageToDeadLetterQueueResponse{Status: s.status(err)}, nil
}

// A groupCall is a request that names a group of a topic.
type groupCall interface {
	GetTopic() *pb.Resource
	GetGroup() *pb.Resource
}

// settle applies change to the caller's group. A receipt works from any lane.
func (s *Service) settle(ctx context.Context, call groupCall, change broker.Settle) ([]broker.Outcome, error) {
	group, _, err := broker.SplitLane(call.GetGroup().GetName())
	if err != nil {
		return nil, err
	}
	change.Topic, change.Group = call.GetTopic().GetName(), group
	return s.broker.Settle(ctx, change)
}

func outcomeStatus(action broker.Action, outcome broker.Outcome) *pb.Status {
	switch {
	case outcome.Superseded: // however late, the worker did nothing wrong
		return statusOK
	case outcome.Stale:
		return statusStale
	case outcome.Evicted && action == broker.Extend:
		return statusEvicted
	default:
		return statusOK
	}
}

// settleRefusal reports a useless receipt with the only refusal that makes a
// push consumer stop repeating the call.
func (s *Service) settleRefusal(err error) *pb.Status {
	if uselessReceipt(err) {
		return &pb.Status{Code: pb.Code_INVALID_RECEIPT_HANDLE, Message: err.Error()}
	}
	return s.status(err)
}

// uselessReceipt reports whether err says that a receipt will never work: it
// is another store's, or its topic or group has been deleted.
func uselessReceipt(err error) bool {
	cause := fault.CodeOf(err)
	return cause == fault.InvalidReceipt || cause.Kind() == fault.KindNotFound
}
