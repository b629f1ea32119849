package wire

import "time"

// A HeldMessage waits for its time or for its transaction.
type HeldMessage struct {
	ID     string `json:"id" doc:"The message's id."`
	Handle string `json:"handle" doc:"Names it to recall, commit and rollback."`
	Payload
	Properties map[string]string `json:"properties" doc:"The sender's properties."`
	Tag        string            `json:"tag" doc:"The sender's label, or empty."`
	Keys       []string          `json:"keys" doc:"The sender's keys."`
	SentAt     time.Time         `json:"sent_at" doc:"When the broker accepted it."`
	DeliverAt  time.Time         `json:"deliver_at,omitzero" doc:"On a delay topic: when it is due."`
	AbandonAt  time.Time         `json:"abandon_at,omitzero" doc:"On a transaction topic: when it is given up, if it is still open."`
}

// HeldList is the reply of GET T/held.
type HeldList struct {
	Messages []HeldMessage `json:"messages" doc:"One page of held messages, the soonest due or the oldest transaction first."`
	Page
}

// EndHold is the request of POST T/recall, T/commit and T/rollback.
type EndHold struct {
	Handle string `json:"handle" doc:"From the send, the list of held messages or a check."`
}

// Ended is the reply to [EndHold].
type Ended struct {
	ID string `json:"id" doc:"The message's id."`
}

// AwaitCheck is the request of POST T/checks.
type AwaitCheck struct {
	Wait Duration `json:"wait,omitzero" doc:"How long to wait for a check: 0s (the default) to 5m."`
}

// Checks is the reply to [AwaitCheck].
type Checks struct {
	Messages []HeldMessage `json:"messages" doc:"An open transaction to commit or roll back. Empty if the wait ran out."`
}
