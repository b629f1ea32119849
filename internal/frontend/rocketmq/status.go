package rocketmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/cubbymq/cubby/internal/fault"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// statusOK is shared by all responses, which only read it.
var statusOK = &pb.Status{Code: pb.Code_OK}

// A refusal is a cause that only this protocol has.
type refusal struct {
	code    pb.Code
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(code pb.Code, format string, args ...any) error {
	return &refusal{code: code, message: fmt.Sprintf(format, args...)}
}

// recode gives a cause the code that it has in one particular call.
func recode(err error, cause fault.Code, code pb.Code) error {
	if fault.CodeOf(err) == cause {
		return &refusal{code: code, message: err.Error()}
	}
	return err
}

// status words the outcome of a call for the client.
func (s *Service) status(err error) *pb.Status {
	if err == nil {
		return statusOK
	}
	code := codeOf(err)
	if code == pb.Code_INTERNAL_ERROR {
		s.log.Error("RocketMQ call failed", "error", err)
		return &pb.Status{Code: code, Message: "internal error: see the broker's log"}
	}
	return &pb.Status{Code: code, Message: err.Error()}
}

func codeOf(err error) pb.Code {
	if own, ok := errors.AsType[*refusal](err); ok {
		return own.code
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return pb.Code_PROXY_TIMEOUT
	}
	cause := fault.CodeOf(err)
	if code, ok := codeByCause[cause]; ok {
		return code
	}
	return codeByKind[cause.Kind()]
}

// codeByCause holds the causes for which RocketMQ has a code of its own.
var codeByCause = map[fault.Code]pb.Code{
	fault.InvalidTopic:         pb.Code_ILLEGAL_TOPIC,
	fault.InvalidMailbox:       pb.Code_ILLEGAL_LITE_TOPIC,
	fault.InvalidGroup:         pb.Code_ILLEGAL_CONSUMER_GROUP,
	fault.InvalidLane:          pb.Code_ILLEGAL_CONSUMER_GROUP,
	fault.InvalidID:            pb.Code_ILLEGAL_MESSAGE_ID,
	fault.InvalidTag:           pb.Code_ILLEGAL_MESSAGE_TAG,
	fault.InvalidMessageKey:    pb.Code_ILLEGAL_MESSAGE_KEY,
	fault.InvalidProperty:      pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY,
	fault.InvalidLease:         pb.Code_ILLEGAL_INVISIBLE_TIME,
	fault.InvalidReceipt:       pb.Code_INVALID_RECEIPT_HANDLE,
	fault.InvalidFilter:        pb.Code_ILLEGAL_FILTER_EXPRESSION,
	fault.InvalidDelay:         pb.Code_ILLEGAL_DELIVERY_TIME,
	fault.WrongType:            pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE,
	fault.Unsupported:          pb.Code_UNSUPPORTED,
	fault.Unauthenticated:      pb.Code_UNAUTHORIZED,
	fault.TopicNotFound:        pb.Code_TOPIC_NOT_FOUND,
	fault.GroupNotFound:        pb.Code_CONSUMER_GROUP_NOT_FOUND,
	fault.IDConflict:           pb.Code_ILLEGAL_MESSAGE_ID,
	fault.FilterConflict:       pb.Code_ILLEGAL_FILTER_EXPRESSION,
	fault.MessageTooLarge:      pb.Code_MESSAGE_BODY_TOO_LARGE,
	fault.PropertiesTooLarge:   pb.Code_MESSAGE_PROPERTIES_TOO_LARGE,
	fault.MailboxFull:          pb.Code_LITE_TOPIC_QUOTA_EXCEEDED,
	fault.TooManySteers:        pb.Code_LITE_TOPIC_QUOTA_EXCEEDED,
	fault.TooManyMailboxes:     pb.Code_LITE_TOPIC_QUOTA_EXCEEDED,
	fault.TooManyGroups:        pb.Code_LITE_SUBSCRIPTION_QUOTA_EXCEEDED,
	fault.TooManyLanes:         pb.Code_ILLEGAL_CONSUMER_GROUP,
	fault.TooManySubscriptions: pb.Code_LITE_SUBSCRIPTION_QUOTA_EXCEEDED,
	fault.OutcomeUnknown:       pb.Code_MASTER_PERSISTENCE_TIMEOUT,
}

// codeByKind covers the rest. The protocol has a code for an unmet condition,
// but the clients do not know it and would report a conflict as "unsupported".
var codeByKind = map[fault.Kind]pb.Code{
	fault.KindInternal:    pb.Code_INTERNAL_ERROR,
	fault.KindInvalid:     pb.Code_BAD_REQUEST,
	fault.KindDenied:      pb.Code_FORBIDDEN,
	fault.KindNotFound:    pb.Code_NOT_FOUND,
	fault.KindConflict:    pb.Code_BAD_REQUEST,
	fault.KindTooLarge:    pb.Code_PAYLOAD_TOO_LARGE,
	fault.KindExhausted:   pb.Code_TOO_MANY_REQUESTS,
	fault.KindUnavailable: pb.Code_INTERNAL_SERVER_ERROR,
}

// overall is the status of a batch that has entries: theirs, if they agree.
func overall[E interface{ GetStatus() *pb.Status }](entries []E) *pb.Status {
	first := entries[0].GetStatus()
	for _, entry := range entries[1:] {
		if entry.GetStatus().GetCode() != first.GetCode() {
			return &pb.Status{Code: pb.Code_MULTIPLE_RESULTS, Message: "see the status of each entry"}
		}
	}
	return first
}
