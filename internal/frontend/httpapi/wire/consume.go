package wire

import "time"

// Receive is the request of POST G/receive.
type Receive struct {
	Consumer  string     `json:"consumer,omitempty" doc:"A name that the caller picks and repeats. Control messages go to the name that holds the mailbox."`
	Mailboxes []string   `json:"mailboxes,omitzero" default:"[\"*\"]" doc:"Mailbox names, or * for any that has work, which is all that a topic other than lite takes. They replace the consumer's subscription."`
	Start     Position   `json:"start,omitempty" doc:"Rewinds each subscription that is new. Left out, it starts at the stored cursor."`
	Lane      string     `json:"lane,omitempty" doc:"The consumer's lane. Left out, it is default."`
	Filter    Filter     `json:"filter,omitzero" doc:"Must be that of the lane's other consumers. What it rejects is settled as filtered."`
	Rule      *RulePatch `json:"rule,omitzero" doc:"Stored as the lane's rule, unless it has one."`
	Max       *int       `json:"max,omitzero" default:"1" doc:"The most ordinary messages to return; 0 waits for control messages only."`
	Wait      Duration   `json:"wait,omitzero" doc:"How long to wait for a message: 0s (the default) to 5m."`
	Lease     *Duration  `json:"lease,omitzero" doc:"1s to 12h. Left out, it is the group's."`
	RequestID string     `json:"request_id,omitempty" doc:"A repeat gets the same deliveries while they are in flight."`
}

// Received is the reply to [Receive].
type Received struct {
	Messages  []Delivery `json:"messages" doc:"Ordinary messages, or one control message. Empty if the wait ran out."`
	Evicted   []string   `json:"evicted" doc:"Mailboxes that another consumer of an exclusive group took from this one."`
	Overruled *NamedRule `json:"overruled,omitzero" doc:"The lane's stored rule, if it differs from the one in the request. The stored one is in force."`
}

// A Delivery is a leased message.
type Delivery struct {
	Message
	Attempt    int       `json:"attempt" doc:"Counts from 1."`
	Receipt    string    `json:"receipt" doc:"Proves the lease to ack, nack, suspend, extend and reject."`
	LeaseUntil time.Time `json:"lease_until" doc:"When the message is handed out again, unless it is settled or extended."`
	Origin     *Origin   `json:"origin,omitzero" doc:"On a topic of dead letters: where the message died."`
}

// An Origin says where a message of a dead-letter topic died.
type Origin struct {
	Topic    string    `json:"topic" doc:"The topic that it was sent to."`
	Mailbox  string    `json:"mailbox" doc:"Its mailbox there."`
	Offset   uint64    `json:"offset" doc:"Its place in that mailbox."`
	Reason   string    `json:"reason" doc:"Why the group gave up."`
	Attempts int       `json:"attempts" doc:"How often it was delivered."`
	DeadAt   time.Time `json:"dead_at" doc:"When the group gave up."`
}

// Ack is the request of POST G/ack.
type Ack struct {
	Receipts []string `json:"receipts" doc:"Up to 1,000 receipts."`
}

// Nack is the request of POST G/nack.
type Nack struct {
	Receipts []string  `json:"receipts" doc:"Up to 1,000 receipts."`
	Delay    *Duration `json:"delay,omitzero" doc:"The wait before the retry; 0s is allowed. Left out, it is the group's backoff."`
	Reason   string    `json:"reason,omitempty" doc:"Kept if the message becomes a dead letter."`
}

// Suspend is the request of POST G/suspend.
type Suspend struct {
	Receipts []string  `json:"receipts" doc:"Up to 1,000 receipts."`
	Delay    *Duration `json:"delay,omitzero" doc:"The wait before the retry; 0s is allowed. Left out, it is the group's backoff."`
}

// Reject is the request of POST G/reject.
type Reject struct {
	Receipts []string `json:"receipts" doc:"Up to 1,000 receipts."`
	Reason   string   `json:"reason,omitempty" doc:"Kept with the dead letter."`
}

// Extend is the request of POST G/extend.
type Extend struct {
	Receipts []string  `json:"receipts" doc:"Up to 1,000 receipts."`
	Lease    *Duration `json:"lease,omitzero" doc:"The new lease, from now: 1s to 12h. Left out, it is the group's."`
}

// The statuses of a [Result].
const (
	StatusOK    = "ok"
	StatusStale = "stale"
)

// Results is the reply to [Ack], [Nack], [Suspend] and [Reject].
type Results struct {
	Results []Result `json:"results" doc:"One result per receipt, in order."`
}

// A Result is what became of one receipt.
type Result struct {
	Status     string `json:"status" enum:"ok,stale" doc:"A stale receipt changed nothing: its message was leased again, settled or rewound."`
	Superseded bool   `json:"superseded" doc:"Whether a supersede has passed the message, so that work on it should stop."`
}

// ExtendResults is the reply to [Extend].
type ExtendResults struct {
	Results []ExtendResult `json:"results" doc:"One result per receipt, in order."`
}

// An ExtendResult is what became of one lease.
type ExtendResult struct {
	Result
	Evicted    bool      `json:"evicted" doc:"Whether another consumer took the mailbox. An evicted or superseded lease is not extended."`
	LeaseUntil time.Time `json:"lease_until,omitzero" doc:"When the lease ends. Absent if it has ended."`
}
