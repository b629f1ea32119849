package wire

import "time"

// GroupPatch is the request of PUT G.
type GroupPatch struct {
	Start       Setting[string]      `json:"start,omitzero" doc:"oldest (the default), or end to skip what was sent before the group was made."`
	Window      Setting[int]         `json:"window,omitzero" doc:"Messages in flight per mailbox. The default is 1."`
	Exclusive   Setting[bool]        `json:"exclusive,omitzero" doc:"The newest named subscriber of a mailbox evicts the others. The default is false."`
	Wildcard    Setting[bool]        `json:"wildcard,omitzero" doc:"Every consumer is subscribed to *. The default is false."`
	Lease       Setting[Duration]    `json:"lease,omitzero" doc:"How long a delivery is held: 1s to 12h. The default is 60s."`
	MaxHold     Setting[Duration]    `json:"max_hold,omitzero" doc:"When the broker stops renewing a push consumer's lease. The default is 3h."`
	MaxInFlight Setting[int]         `json:"max_in_flight,omitzero" doc:"Ordinary messages per push consumer. The default is 16."`
	MaxAttempts Setting[int]         `json:"max_attempts,omitzero" doc:"Attempts before a message is dead-lettered. The default is 17."`
	Backoff     Setting[[]Duration]  `json:"backoff,omitzero" doc:"Retry delays, the last one repeating. The default is 1s, 5s, 10s, 30s, and on an unordered topic goes on up to 2h."`
	Lanes       Setting[[]RulePatch] `json:"lanes,omitzero" doc:"Replaces all the rules. The first that takes a message picks its lane. The default is none."`
}

// A Group is a group's settings and figures.
type Group struct {
	Name        string      `json:"name" doc:"The group's name."`
	Topic       string      `json:"topic" doc:"Its topic."`
	CreatedAt   time.Time   `json:"created_at" doc:"When it was created."`
	Start       string      `json:"start" enum:"oldest,end" doc:"With end, it skips what was sent before it was made."`
	Window      int         `json:"window" doc:"Messages in flight per mailbox."`
	Exclusive   bool        `json:"exclusive" doc:"Whether the newest named subscriber of a mailbox evicts the others."`
	Wildcard    bool        `json:"wildcard" doc:"Whether every consumer is subscribed to *."`
	Lease       Duration    `json:"lease" doc:"How long a delivery is held."`
	MaxHold     Duration    `json:"max_hold" doc:"When the broker stops renewing a push consumer's lease."`
	MaxInFlight int         `json:"max_in_flight" doc:"Ordinary messages per push consumer."`
	MaxAttempts int         `json:"max_attempts" doc:"Attempts before a message is dead-lettered."`
	Backoff     []Duration  `json:"backoff" doc:"Retry delays, the last one repeating."`
	Lanes       []NamedRule `json:"lanes" doc:"The rules, of which the first that takes a message picks its lane."`

	Backlog        int64    `json:"backlog" doc:"Unsettled messages, those in flight included."`
	ReadyMailboxes int64    `json:"ready_mailboxes" doc:"Mailboxes that have work and nothing in flight; on an unordered topic, ready messages."`
	InFlight       int64    `json:"in_flight" doc:"Messages leased now."`
	OldestReadyAge Duration `json:"oldest_ready_age" doc:"How long the longest-waiting ready mailbox has waited."`
	DeadLetters    int64    `json:"dead_letters" doc:"Dead letters stored now."`
	Consumers      int      `json:"consumers" doc:"Consumers present now."`
	Delivered      int64    `json:"delivered" doc:"Deliveries ever made."`
	Acked          int64    `json:"acked" doc:"Deliveries ever acked."`
	Nacked         int64    `json:"nacked" doc:"Deliveries ever nacked."`
	Lapsed         int64    `json:"lapsed" doc:"Leases that ever ran out."`
	Superseded     int64    `json:"superseded" doc:"Messages ever skipped by a supersede."`
	Skipped        int64    `json:"skipped" doc:"Messages ever skipped by an operator or a start option."`
	Filtered       int64    `json:"filtered" doc:"Messages ever rejected by a filter."`
	Expired        int64    `json:"expired" doc:"Messages ever skipped because their ttl had passed."`
	DeadLettered   int64    `json:"dead_lettered" doc:"Messages ever dead-lettered."`
}

// GroupList is the reply of GET T/groups.
type GroupList struct {
	Groups []Group `json:"groups" doc:"One page of groups."`
	Page
}

// A Consumer is a member of a group.
type Consumer struct {
	Name          string    `json:"name" doc:"The consumer's name."`
	Lane          string    `json:"lane" doc:"Its lane."`
	Push          bool      `json:"push" doc:"Whether the broker renews its leases."`
	Wildcard      bool      `json:"wildcard" doc:"Whether it is subscribed to *."`
	Subscriptions int       `json:"subscriptions" doc:"How many mailboxes it names."`
	InFlight      int       `json:"in_flight" doc:"Messages that it holds."`
	LastSeen      time.Time `json:"last_seen" doc:"When it last called."`
}

// ConsumerList is the reply of GET G/consumers.
type ConsumerList struct {
	Consumers []Consumer `json:"consumers" doc:"One page of consumers."`
	Page
}
