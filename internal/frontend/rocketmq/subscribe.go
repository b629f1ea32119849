package rocketmq

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/grpcgate"
	"github.com/cubbymq/cubby/internal/mailbox"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// SyncLiteSubscription changes the caller's set of mailboxes.
func (s *Service) SyncLiteSubscription(ctx context.Context, req *pb.SyncLiteSubscriptionRequest) (*pb.SyncLiteSubscriptionResponse, error) {
	return &pb.SyncLiteSubscriptionResponse{Status: s.status(s.subscribe(ctx, req))}, nil
}

func (s *Service) subscribe(ctx context.Context, req *pb.SyncLiteSubscriptionRequest) error {
	who, err := member(ctx, req.GetTopic(), req.GetGroup())
	if err != nil {
		return err
	}
	// A topic that cannot be found is left to Subscribe, which may not need it.
	if kind, err := s.broker.Route(ctx, who.Topic); err == nil && kind != "" && kind != broker.Lite {
		return refuse(pb.Code_ILLEGAL_TOPIC, "topic %q is of type %s, which has no lite topics: use a plain push or simple consumer", who.Topic, kind)
	}
	names := req.GetLiteTopicSet()
	switch req.GetAction() {
	case pb.LiteSubscriptionAction_PARTIAL_ADD:
		start, err := position(req.GetOffsetOption())
		if err != nil {
			return err
		}
		return s.broker.Subscribe(ctx, who, broker.Add, addedNames(ctx, names), start)
	case pb.LiteSubscriptionAction_PARTIAL_REMOVE:
		return s.broker.Subscribe(ctx, who, broker.Remove, names, mailbox.Position{})
	case pb.LiteSubscriptionAction_COMPLETE_ADD:
		return s.broker.Subscribe(ctx, who, broker.Resync, names, mailbox.Position{})
	case pb.LiteSubscriptionAction_COMPLETE_REMOVE:
		return s.broker.Subscribe(ctx, who, broker.Replace, nil, mailbox.Position{})
	default:
		return refuse(pb.Code_BAD_REQUEST, "unknown subscription action %d", req.GetAction())
	}
}

// addedNames mends a fault of the Python client 5.1.2, which sends the name it
// adds as a list of its characters. That client adds one name per call, so
// such a list can mean nothing else.
func addedNames(ctx context.Context, names []string) []string {
	isWord := func(name string) bool { return utf8.RuneCountInString(name) != 1 }
	if len(names) < 2 || slices.ContainsFunc(names, isWord) || grpcgate.Header(ctx, headerLanguage) != languagePython {
		return names
	}
	return []string{strings.Join(names, "")}
}

func position(option *pb.OffsetOption) (mailbox.Position, error) {
	if option.GetOffset() < 0 || option.GetTailN() < 0 || option.GetTimestamp() < 0 {
		return mailbox.Position{}, refuse(pb.Code_ILLEGAL_OFFSET, "an offset option cannot be negative")
	}
	switch choice := option.GetOffsetType().(type) {
	case *pb.OffsetOption_Offset:
		return mailbox.Position{Kind: mailbox.AtOffset, N: uint64(choice.Offset)}, nil
	case *pb.OffsetOption_TailN:
		return mailbox.Position{Kind: mailbox.AtLast, N: uint64(choice.TailN)}, nil
	case *pb.OffsetOption_Timestamp:
		return mailbox.Position{Kind: mailbox.AtTime, Time: time.UnixMilli(choice.Timestamp)}, nil
	}
	switch option.GetPolicy() {
	case pb.OffsetOption_LAST: // also when there is no option
		return mailbox.Position{Kind: mailbox.AtCursor}, nil
	case pb.OffsetOption_MIN:
		return mailbox.Position{Kind: mailbox.AtOldest}, nil
	case pb.OffsetOption_MAX:
		return mailbox.Position{Kind: mailbox.AtEnd}, nil
	default:
		return mailbox.Position{}, refuse(pb.Code_ILLEGAL_OFFSET, "unknown offset policy %d", option.GetPolicy())
	}
}
