package client

import (
	"time"

	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

const defaultMaxInFlight = 64

// AllMailboxes is the name that subscribes to every mailbox of a topic.
const AllMailboxes = "*"

// A Subscription says what a consumer takes.
type Subscription struct {
	// Topic may be "%DLQ%" and a group's name, for that group's dead letters.
	Topic, Group string
	// Mailboxes names the mailboxes to take, or has [AllMailboxes]. A lite topic needs
	// it. The other types are always taken whole, so there it may be empty.
	Mailboxes []string
	// Name tells the consumer from the others of its group, and is made up if it
	// is empty. A consumer ends when another takes its name.
	Name string
	// Start moves the group's cursor in Mailboxes, once, when the consumer starts.
	// It does not apply to those that a reused Name still subscribes to.
	Start Position
	// MaxInFlight is the most ordinary messages that the consumer holds, and so
	// the most that it works on at once. The default is 64.
	MaxInFlight int
	// ManualAck leaves each delivery unsettled when its handler returns nil,
	// until one of its methods settles it. An error still nacks it.
	ManualAck bool
	// OnEvicted, if set, hears of each mailbox that a newer consumer of an
	// exclusive group has taken. It must not wait for this consumer.
	OnEvicted func(mailbox string)

	// TagFilter, such as "paid || shipped", or SQLFilter, such as "total > 100", says
	// which of its lane's messages the consumer wants. The rest are settled as filtered.
	// All the consumers of a lane must have the same filter, or all none.
	TagFilter, SQLFilter string
	// Lane is the part of its group that the consumer joins. "" is "default".
	Lane string
	// Rule, if set, is stored when the consumer starts, unless its lane has one.
	Rule *Rule
	// OnOverruled, if set, hears of a stored rule that differs from Rule, and so won.
	// It is called before any handler, and must not wait for this consumer.
	OnOverruled func(stored Rule)
}

// A Rule says which messages a lane takes. It needs Match, Percent or both.
type Rule struct {
	// Match is an SQL92 condition on a message's properties and tag.
	Match string
	// Percent is the share of the matches, such as new(5.0). Nil is 100.
	Percent *float64
	// Fallback says what becomes of the lane's messages once it has had no consumer
	// for Grace: [FallbackDefault], as when it is empty, [FallbackHold] or [FallbackDeadLetter].
	Fallback string
	// Grace is 30 seconds if it is nil.
	Grace *time.Duration
}

// encode returns a copy that shares no memory with r, which may be nil.
// The values of [Rule.Fallback].
const (
	FallbackDefault    = "default"     // the default lane takes them
	FallbackHold       = "hold"        // they wait
	FallbackDeadLetter = "dead_letter" // they become dead letters
)

func (r *Rule) encode() *cubbypb.Rule {
	if r == nil {
		return nil
	}
	encoded := &cubbypb.Rule{Match: r.Match, Fallback: r.Fallback}
	if r.Percent != nil {
		encoded.Percent = new(*r.Percent)
	}
	if r.Grace != nil {
		encoded.Grace = new(int64(*r.Grace))
	}
	return encoded
}

func decodeRule(r *cubbypb.Rule) Rule {
	return Rule{Match: r.Match, Percent: new(r.GetPercent()), Fallback: r.Fallback, Grace: new(time.Duration(r.GetGrace()))}
}
