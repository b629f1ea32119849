package faults

import "time"

// A History is all that was seen of one topic. Each of its groups takes every mailbox,
// with a window of one, and each supersede is for every group. Times are on one clock.
type History struct {
	Groups     []string
	Sends      []Send
	Deliveries []Delivery
	// Stored is what the mailboxes held at the end, once the groups had drained them.
	Stored []Message
	// Commits is the database's own record, in order.
	Commits []Commit
}

// A Message is an entry of a mailbox. No two sends have the same body.
type Message struct {
	Mailbox string
	Offset  uint64
	Body    string
	// Control marks a supersede, whose offset is its boundary.
	Control bool
}

// An Outcome is what a client learned of a call, after any retries.
type Outcome string

// The outcomes.
const (
	Unknown Outcome = ""
	Done    Outcome = "done"
	// Refused is a promise that nothing was changed. For a verdict it means "stale".
	Refused Outcome = "refused"
)

// A Call lasts from the start of its first try to the end of its last.
type Call struct {
	Began, Ended time.Duration
	Outcome      Outcome
}

// A Send is a send or a supersede. It has an offset if it is done.
type Send struct {
	Message
	Call
	// Writer may have several sends under way, which must be stored in the order they began.
	Writer string
	// InFlight has the bodies of the messages that a supersede said were with a consumer.
	InFlight []string
}

// A Delivery is one lease of a message, and the verdict on it.
type Delivery struct {
	Message
	Group, Consumer string
	// The lease began between Asked and Got, and cannot have lapsed before Until. A stream
	// knows only Got.
	Asked, Got, Until time.Duration
	// Ack says whether the verdict was an ack or a nack.
	Ack     bool
	Verdict Call
}

// A Commit is a change that a node made to a shard in the database.
type Commit struct {
	Shard int
	Node  string
	// Opens says that the node became the shard's writer. Any other commit wrote to Table.
	Opens bool
	Table string
}
