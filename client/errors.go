package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

var (
	// ErrClosed says that the client or the consumer was closed.
	ErrClosed = errors.New("cubby: closed")
	// ErrStale says that a delivery is no longer this consumer's: its message was
	// taken back, delivered again, settled or rewound.
	ErrStale = errors.New("cubby: the delivery is stale")
)

// The values of [Error.Code] that a program is likely to act on. There are others.
const (
	CodeInvalidArgument      = "invalid_argument"       // the call is wrong as it stands
	CodeInvalidFilter        = "invalid_filter"         // a filter or a rule's match does not compile
	CodeWrongTopicType       = "wrong_topic_type"       // a topic of that type does not do this
	CodeUnauthenticated      = "unauthenticated"        // the key or token is missing, wrong, revoked or expired
	CodeForbidden            = "forbidden"              // it is good, but has no grant for this
	CodeTopicNotFound        = "topic_not_found"        // the topic is missing and was not created
	CodeGroupNotFound        = "group_not_found"        // the group is missing, or was deleted
	CodeIDConflict           = "id_conflict"            // the id was used for a different message
	CodeEarlierRefused       = "earlier_refused"        // storing the message would have left a hole
	CodeReplaced             = "replaced"               // another consumer took this one's name
	CodeFilterConflict       = "filter_conflict"        // the lane's other consumers have another filter
	CodeTooLate              = "too_late"               // the message is past recalling, withdrawing or cancelling
	CodeBusy                 = "busy"                   // the group that IfIdle names has work in the mailbox
	CodeFenced               = "fenced"                 // the delivery that Fence names is stale or superseded
	CodeTooManySteers        = "too_many_steers"        // 64 are waiting in the mailbox
	CodeMessageNotFound      = "message_not_found"      // the mailbox stores nothing at that offset
	CodeMessageTooLarge      = "message_too_large"      // the message is over the size limit
	CodeMailboxFull          = "mailbox_full"           // the mailbox is at its quota
	CodeTooManyMailboxes     = "too_many_mailboxes"     // the topic is at its quota
	CodeTooManySubscriptions = "too_many_subscriptions" // the consumer names too many mailboxes
	CodeRateLimited          = "rate_limited"           // the key is at its rate_limit or max_connections
	CodeOverloaded           = "overloaded"             // the broker has too much to do
	CodeDiskFull             = "disk_full"              // the broker has no space
	CodeUnavailable          = "unavailable"            // nothing was done, and a retry is safe
	CodeOutcomeUnknown       = "outcome_unknown"        // it may or may not have been done
)

// An Error is a refusal by the broker, or a failure to reach it.
type Error struct {
	// Code is stable, and the same as in the HTTP API: "mailbox_full", for
	// example. A send that fails with "outcome_unknown" may have been stored; with
	// any other code it was not.
	Code    string
	Message string
	// Position is where an "invalid_filter" goes wrong, in characters from 1.
	Position int

	cause error
	// turnedAway says that the broker read nothing of the call.
	turnedAway bool
}

func (e *Error) Error() string { return "cubby: " + e.Message + " (" + e.Code + ")" }

// Unwrap returns what made the client stop trying, such as the error of a context.
func (e *Error) Unwrap() error { return e.cause }

func newError(code fault.Code, format string, args ...any) *Error {
	return &Error{Code: string(code), Message: fmt.Sprintf(format, args...)}
}

func refused(r *cubbypb.Refusal) *Error {
	return &Error{Code: r.Code, Message: r.Message, Position: int(r.Position)}
}

var errMalformed = newError(fault.Internal, "the broker's reply is malformed")

// gaveUp returns the error of a call that stopped trying because of cause. last,
// which may be nil, is how its latest try failed.
func gaveUp(code fault.Code, what string, cause, last error) *Error {
	e := newError(code, "%s: %v", what, cause)
	if last != nil {
		e.Message += "; the last try gave: " + asError(last).Message
	}
	e.cause = cause
	return e
}

// ended returns why ctx ended, as an error that matches both its Err and its cause.
func ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) || errors.Is(cause, ErrClosed) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}

// asError translates the failure of a gRPC call.
func asError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	s := status.Convert(err)
	var refusal *Error
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *cubbypb.Refusal:
			refusal = refused(detail)
		case *errdetails.ErrorInfo:
			if refusal != nil && detail.Reason == cubbypb.TurnedAway {
				refusal.turnedAway = true
			}
		}
	}
	if refusal != nil {
		return refusal
	}
	switch s.Code() {
	case codes.Unimplemented, codes.Unauthenticated, codes.PermissionDenied:
		return newError(fault.Unsupported, "the server does not take this client's calls; check that the address is a Cubby gRPC port: %s", s.Message())
	case codes.ResourceExhausted:
		return newError(fault.RequestTooLarge, "%s", s.Message())
	default:
		return newError(fault.Unavailable, "%s", s.Message())
	}
}

// passes reports whether trying again may help.
func (e *Error) passes() bool {
	code := fault.Code(e.Code)
	return code.Kind() == fault.KindUnavailable || code == fault.Overloaded
}

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second // well within the time that a consumer keeps its leases
)

// A pacer spaces out tries. Its zero value starts afresh.
type pacer struct{ pause time.Duration }

// wait returns after the next pause, or when ctx ends.
func (p *pacer) wait(ctx context.Context) {
	p.pause = min(max(2*p.pause, firstPause), longestPause)
	select {
	case <-time.After(p.pause/2 + rand.N(p.pause/2)):
	case <-ctx.Done():
	}
}
