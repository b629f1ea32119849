package shard

import (
	"errors"
	"fmt"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

var errStopping = errors.New("the broker is stopping")

// unavailable is the function of that name, for a cause that may be a change of owner.
func (c *Config) unavailable(cause error) error {
	if c.Cluster != nil && errors.Is(cause, errStopping) || errors.Is(cause, store.ErrFenced) {
		return fault.Moving("shard %d is moving to another node, and nothing was changed; retry shortly", c.ID)
	}
	return unavailable(cause)
}

// unavailable words a storage failure for a command that it kept from starting.
func unavailable(cause error) error {
	if fault.CodeOf(cause) == fault.Unavailable {
		return cause
	}
	if errors.Is(cause, store.ErrNoSpace) {
		return fault.New(fault.DiskFull, "the broker's disk is full, and nothing was changed; retry when there is space")
	}
	return fault.New(fault.Unavailable, "storage is unavailable, and nothing was changed; retry shortly: %v", cause)
}

// uncertain words a storage failure for a command that had started.
func uncertain(cause error) error {
	const advice = "this request may or may not have taken effect, so retry it with the same ids"
	if errors.Is(cause, store.ErrNoSpace) {
		return fault.New(fault.DiskFull, "the broker's disk is full; %s when there is space", advice)
	}
	return fault.New(fault.OutcomeUnknown, "%s: %v", advice, cause)
}

// damaged reports a row that is missing or cannot be decoded.
func damaged(k []byte, cause error) error {
	return fmt.Errorf("%w: row %q: %w", store.ErrCorrupt, k, cause)
}

var (
	errTopicGone = fault.New(fault.TopicNotFound, "the topic has been deleted")
	errGroupGone = fault.New(fault.GroupNotFound, "the group has been deleted")
)

func tooManyGroups(name string) error {
	return fault.New(fault.TooManyGroups, "mailbox %q already has %d groups", name, mailbox.MaxGroups)
}
