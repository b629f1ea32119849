// Package fault is the vocabulary of refusals. The core picks a [Code] and
// words the cause; each front end maps codes to its protocol once.
package fault

import (
	"errors"
	"fmt"
)

// A Code names a cause. Its text is part of the HTTP API and never changes.
type Code string

// The causes, in the order of their [Kind].
const (
	InvalidArgument   Code = "invalid_argument"
	InvalidTopic      Code = "invalid_topic"
	InvalidMailbox    Code = "invalid_mailbox"
	InvalidGroup      Code = "invalid_group"
	InvalidConsumer   Code = "invalid_consumer"
	InvalidID         Code = "invalid_id"
	InvalidTag        Code = "invalid_tag"
	InvalidMessageKey Code = "invalid_message_key"
	InvalidProperty   Code = "invalid_property"
	InvalidLease      Code = "invalid_lease"
	InvalidReceipt    Code = "invalid_receipt"
	InvalidSetting    Code = "invalid_setting"
	InvalidFilter     Code = "invalid_filter"
	InvalidLane       Code = "invalid_lane"
	InvalidDelay      Code = "invalid_delay"
	InvalidHandle     Code = "invalid_handle"
	InvalidGrant      Code = "invalid_grant"
	WrongType         Code = "wrong_topic_type"
	Unsupported       Code = "unsupported"

	Unauthenticated Code = "unauthenticated"
	Forbidden       Code = "forbidden"

	TopicNotFound    Code = "topic_not_found"
	GroupNotFound    Code = "group_not_found"
	MailboxNotFound  Code = "mailbox_not_found"
	MessageNotFound  Code = "message_not_found"
	ConsumerNotFound Code = "consumer_not_found"
	LaneNotFound     Code = "lane_not_found"
	KeyNotFound      Code = "key_not_found"

	IDConflict     Code = "id_conflict"
	TopicHasGroups Code = "topic_has_groups"
	NothingToDo    Code = "nothing_to_release"
	EarlierRefused Code = "earlier_refused"
	Replaced       Code = "replaced"
	FilterConflict Code = "filter_conflict"
	TooLate        Code = "too_late"
	Busy           Code = "busy"
	Fenced         Code = "fenced"
	KeyExists      Code = "key_exists"

	MessageTooLarge    Code = "message_too_large"
	PropertiesTooLarge Code = "properties_too_large"
	RequestTooLarge    Code = "request_too_large"

	MailboxFull          Code = "mailbox_full"
	TooManyMailboxes     Code = "too_many_mailboxes"
	TooManyGroups        Code = "too_many_groups"
	TooManyLanes         Code = "too_many_lanes"
	TooManySubscriptions Code = "too_many_subscriptions"
	TooManySteers        Code = "too_many_steers"
	TooManyKeys          Code = "too_many_keys"
	RateLimited          Code = "rate_limited"
	Overloaded           Code = "overloaded"

	DiskFull Code = "disk_full"
	// Unavailable means that nothing was changed and a retry is safe.
	Unavailable Code = "unavailable"
	// OutcomeUnknown means that the change may or may not have been stored.
	OutcomeUnknown Code = "outcome_unknown"

	Internal Code = "internal"
)

// A Kind sorts codes by what the caller should do next.
type Kind uint8

// The kinds of refusal.
const (
	KindInternal    Kind = iota // report it
	KindInvalid                 // correct the request
	KindDenied                  // get a key that may do it
	KindNotFound                // create what it names
	KindConflict                // look at the current state
	KindTooLarge                // send less
	KindExhausted               // wait, or raise a quota
	KindUnavailable             // retry later
)

// Kind returns the family that c belongs to.
func (c Code) Kind() Kind {
	switch c {
	case InvalidArgument, InvalidTopic, InvalidMailbox, InvalidGroup, InvalidConsumer, InvalidID,
		InvalidTag, InvalidMessageKey, InvalidProperty, InvalidLease, InvalidReceipt, InvalidSetting,
		InvalidFilter, InvalidLane, InvalidDelay, InvalidHandle, InvalidGrant, WrongType, Unsupported:
		return KindInvalid
	case Unauthenticated, Forbidden:
		return KindDenied
	case TopicNotFound, GroupNotFound, MailboxNotFound, MessageNotFound, ConsumerNotFound, LaneNotFound, KeyNotFound:
		return KindNotFound
	case IDConflict, TopicHasGroups, NothingToDo, EarlierRefused, Replaced, FilterConflict, TooLate, Busy, Fenced, KeyExists:
		return KindConflict
	case MessageTooLarge, PropertiesTooLarge, RequestTooLarge:
		return KindTooLarge
	case MailboxFull, TooManyMailboxes, TooManyGroups, TooManyLanes, TooManySubscriptions, TooManySteers, TooManyKeys, RateLimited, Overloaded:
		return KindExhausted
	case DiskFull, Unavailable, OutcomeUnknown:
		return KindUnavailable
	default:
		return KindInternal
	}
}

// An Error is a refusal. It is a plain value, so it can travel between nodes.
type Error struct {
	Code    Code
	Message string
	// Groups names the groups that are in the way of a [TopicHasGroups].
	Groups []string
	// Position is where an [InvalidFilter] goes wrong, in characters from 1.
	Position int
	// Moved marks an [Unavailable] whose shard is changing hands, so that the same
	// request is likely to work in a moment.
	Moved bool
}

func (e *Error) Error() string { return e.Message }

// New returns a refusal. Format users' text with %q, so that it stays text.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the refusal inside err. It returns [Internal] for
// any other error, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return Internal
}

// Moving returns the refusal for something that is on its way to another node.
func Moving(format string, args ...any) error {
	return &Error{Code: Unavailable, Message: fmt.Sprintf(format, args...), Moved: true}
}

// IsMoving reports whether err came from [Moving].
func IsMoving(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Moved
}

// Flatten returns any error as a value that can travel, and nil for nil.
func Flatten(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok || err == nil {
		return refusal
	}
	return &Error{Code: Internal, Message: err.Error()}
}

// Err undoes [Flatten].
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return e
}
