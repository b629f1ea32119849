package wire

import "time"

// PolicyPatch changes how long messages stay and how many fit. It is the
// request of PUT M, where null means the topic's value, and part of [TopicPatch].
type PolicyPatch struct {
	AutoDelete         Setting[bool]     `json:"auto_delete,omitzero" doc:"Delete a mailbox once it is idle. A topic's default is true."`
	Expiration         Setting[Duration] `json:"expiration,omitzero" doc:"How long without a write is idle: 1s to 30d. A topic's default is 60m."`
	Retention          Setting[Duration] `json:"retention,omitzero" doc:"Older messages are removed; 0s keeps them for ever. A topic's default is 72h."`
	KeepUnsettled      Setting[Duration] `json:"keep_unsettled,omitzero" doc:"An unsettled message holds off expiry and retention until it is this old. A topic's default is 7d."`
	MaxMailboxMessages Setting[int64]    `json:"max_mailbox_messages,omitzero" doc:"The most messages in a mailbox. 0, a topic's default, is no quota."`
	MaxMailboxBytes    Setting[int64]    `json:"max_mailbox_bytes,omitzero" doc:"The most bytes in a mailbox. 0, a topic's default, is no quota."`
}

// A Policy says how long messages stay and how many fit.
type Policy struct {
	AutoDelete         bool     `json:"auto_delete" doc:"Whether an idle mailbox is deleted."`
	Expiration         Duration `json:"expiration" doc:"How long without a write is idle."`
	Retention          Duration `json:"retention" doc:"Older messages are removed; 0s keeps them for ever."`
	KeepUnsettled      Duration `json:"keep_unsettled" doc:"An unsettled message holds off expiry and retention until it is this old."`
	MaxMailboxMessages *int64   `json:"max_mailbox_messages" doc:"The most messages in a mailbox, or null."`
	MaxMailboxBytes    *int64   `json:"max_mailbox_bytes" doc:"The most bytes in a mailbox, or null."`
}

// TopicPatch is the request of PUT T.
type TopicPatch struct {
	Type        Setting[string] `json:"type,omitzero" doc:"lite (the default), normal, fifo, delay, priority or transaction. It cannot change."`
	Description Setting[string] `json:"description,omitzero" doc:"Free text."`
	PolicyPatch
	MaxMailboxes Setting[int64] `json:"max_mailboxes,omitzero" doc:"The most mailboxes in the topic. 0, the default, is no quota."`
	ExpiryPaused Setting[bool]  `json:"expiry_paused,omitzero" doc:"Remove nothing for its age: no idle mailbox, old message or open transaction. A restore sets it."`
}

// A Topic is a topic's settings and figures.
type Topic struct {
	Name        string    `json:"name" doc:"The topic's name."`
	State       string    `json:"state" enum:"active,deleting" doc:"Whether it is in use or on its way out."`
	Instance    string    `json:"instance" doc:"The id of the store."`
	CreatedAt   time.Time `json:"created_at" doc:"When it was created."`
	Type        string    `json:"type" enum:"lite,normal,fifo,delay,priority,transaction" doc:"The kind of topic."`
	Description string    `json:"description" doc:"Free text."`
	Policy
	MaxMailboxes *int64 `json:"max_mailboxes" doc:"The most mailboxes in the topic, or null."`
	ExpiryPaused bool   `json:"expiry_paused" doc:"Whether nothing is being removed for its age."`
	*TopicFigures
}

// TopicFigures are left out for a caller that has only some of the topic's mailboxes.
type TopicFigures struct {
	Mailboxes             int64 `json:"mailboxes" doc:"Mailboxes that exist now."`
	Messages              int64 `json:"messages" doc:"Messages stored now."`
	Bytes                 int64 `json:"bytes" doc:"Bytes stored now."`
	Held                  int64 `json:"held" doc:"Messages that are delayed or in an open transaction now. They are not among messages."`
	Sent                  int64 `json:"sent" doc:"Messages ever accepted."`
	SentBytes             int64 `json:"sent_bytes" doc:"Bytes ever accepted."`
	Supersedes            int64 `json:"supersedes" doc:"Supersedes ever accepted."`
	Steers                int64 `json:"steers" doc:"Steers ever accepted."`
	Withdrawn             int64 `json:"withdrawn" doc:"Messages ever withdrawn."`
	ExpiredMailboxes      int64 `json:"expired_mailboxes" doc:"Mailboxes ever deleted for being idle."`
	LostToExpiry          int64 `json:"lost_to_expiry" doc:"Unsettled messages ever removed by expiry."`
	LostToRetention       int64 `json:"lost_to_retention" doc:"Unsettled messages ever removed by retention."`
	LostToDeletion        int64 `json:"lost_to_deletion" doc:"Unsettled messages ever removed by deleting their mailbox."`
	Recalled              int64 `json:"recalled" doc:"Delayed messages ever recalled."`
	RolledBack            int64 `json:"rolled_back" doc:"Transactions ever rolled back."`
	AbandonedTransactions int64 `json:"abandoned_transactions" doc:"Transactions ever given up for staying open."`
}

// TopicList is the reply of GET /v1/topics.
type TopicList struct {
	Topics []Topic `json:"topics" doc:"One page of topics."`
	Page
}

// A Mailbox is a mailbox's figures and the settings in force for it.
type Mailbox struct {
	Name        string    `json:"name" doc:"The mailbox's name."`
	FirstOffset uint64    `json:"first_offset" doc:"The offset of the oldest stored message."`
	NextOffset  uint64    `json:"next_offset" doc:"The offset that the next message will get."`
	Messages    uint64    `json:"messages" doc:"Messages stored now."`
	Bytes       int64     `json:"bytes" doc:"Bytes stored now."`
	CreatedAt   time.Time `json:"created_at" doc:"When it was created."`
	LastWrite   time.Time `json:"last_write" doc:"Expiry counts from this time."`
	Policy
	Overrides []string `json:"overrides" doc:"The settings that are this mailbox's own; the rest follow the topic."`
}

// MailboxDetails is the reply of PUT and GET M.
type MailboxDetails struct {
	Mailbox
	Groups []Cursor `json:"groups" doc:"Where each of its groups stands."`
}

// MailboxList is the reply of GET T/mailboxes.
type MailboxList struct {
	Mailboxes []Mailbox `json:"mailboxes" doc:"One page of mailboxes."`
	Page
}
