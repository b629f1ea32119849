package broker

import (
	"time"

	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// The limits of a request.
const (
	// MaxMessageBytes is for a body with its properties, tag and keys. It leaves
	// room for the envelope in clients that take 4 MiB at a time.
	MaxMessageBytes  = 4<<20 - 4<<10
	MaxProperties    = 128      // and as many keys
	MaxPropertyBytes = 16 << 10 // properties, tag and keys together
	MaxBatch         = 1000     // messages or receipts
	MaxRequestBytes  = 16 << 20
	MaxSubscriptions = 100_000
	MaxMailboxName   = 128
	MaxTextBytes     = 1024 // of a description or a reason
	MaxPriority      = shard.Levels - 1
	MaxRules         = 64 // of a group
	MaxWait          = 5 * time.Minute
	MinLease         = time.Second
	MaxLease         = 12 * time.Hour
	// MaxItems and MaxObjects are counted before a request is decoded, since two bytes of it
	// can become hundreds in memory. Any request within the other limits is within these.
	MaxItems   = 500_000 // of all its lists and maps together
	MaxObjects = 50_000

	maxIDBytes = 255 // of a message id, request id or consumer name
	// unorderedInFlight is what a stock push consumer holds of an unordered topic. The
	// clients pause for a second whenever their cache of 1,024 fills.
	unorderedInFlight = 512
	maxTopics         = 10_000
	maxGroups         = 100_000
	maxAttempts       = 1_000_000
	maxBackoffs       = 64
	maxKeyLimit       = 1_000_000_000 // of a rate_limit or max_connections

	day           = duration.Day
	maxDelay      = 30 * day
	maxExpiration = 30 * day
	maxAge        = 3650 * day
)

func checkDuration(code fault.Code, field string, value, least, most time.Duration) error {
	if value < least || value > most {
		return fault.New(code, "%s must be from %s to %s, not %s",
			field, duration.Format(least), duration.Format(most), duration.Format(value))
	}
	return nil
}

func checkCount[T int | int64](code fault.Code, field string, value, least, most T) error {
	if value < least || value > most {
		return fault.New(code, "%s must be from %d to %d, not %d", field, least, most, value)
	}
	return nil
}

// checkLease passes zero, which means the group's lease.
func checkLease(lease time.Duration) error {
	if lease == 0 {
		return nil
	}
	return checkDuration(fault.InvalidLease, "lease", lease, MinLease, MaxLease)
}
