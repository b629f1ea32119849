package wire

import (
	"time"
	"unicode/utf8"
)

// A Payload is a message's bytes, in one of two spellings.
type Payload struct {
	Body       *string `json:"body,omitzero" doc:"The body as text. Never together with body_base64."`
	BodyBase64 []byte  `json:"body_base64,omitzero" doc:"The body in standard base64. Replies use it only when the body is not UTF-8."`
}

// NewPayload spells body as text if it is UTF-8, and in base64 otherwise.
func NewPayload(body []byte) Payload {
	if utf8.Valid(body) {
		return Payload{Body: new(string(body))}
	}
	return Payload{BodyBase64: body}
}

// Bytes returns the body, whichever way it is spelled.
func (p Payload) Bytes() []byte {
	if p.Body != nil {
		return []byte(*p.Body)
	}
	return p.BodyBase64
}

// An Envelope is what MQTT 5 knows of a message besides its properties.
type Envelope struct {
	ContentType     string `json:"content_type,omitempty" doc:"The body's type, such as a MIME type."`
	ResponseTopic   string `json:"response_topic,omitempty" doc:"The MQTT topic name to answer to."`
	CorrelationData []byte `json:"correlation_data_base64,omitempty" doc:"What the answer should carry back, in standard base64."`
}

// Send is the request of POST M/messages.
type Send struct {
	Payload
	Properties map[string]string `json:"properties,omitempty" doc:"Up to 128 text properties."`
	ID         string            `json:"id,omitempty" doc:"The message's id, made up if left out. One among the mailbox's last 32 is a duplicate."`
	Tag        string            `json:"tag,omitempty" doc:"A label."`
	Keys       []string          `json:"keys,omitempty" doc:"The sender's own keys."`
	RequestID  string            `json:"request_id,omitempty" doc:"Makes a retry safe: for 24 hours, a repeat gets the first result."`
	Envelope

	TTL    *Duration `json:"ttl,omitzero" doc:"Once this time has passed, the message is skipped instead of delivered."`
	IfIdle *string   `json:"if_idle,omitzero" doc:"A group. The message is refused as busy while that has an unsettled message in the mailbox."`
	Fence  *string   `json:"fence,omitzero" doc:"A receipt, of a mailbox with this one's name or its parent's. The message is refused as fenced if that delivery is stale or superseded."`

	DeliverAt   *time.Time `json:"deliver_at,omitzero" doc:"For a delay topic: when to deliver it, up to 30 days ahead. Never together with delay."`
	Delay       *Duration  `json:"delay,omitzero" doc:"For a delay topic: how long to hold it, 0s to 30d."`
	Priority    *int       `json:"priority,omitzero" doc:"For a priority topic: 0 (the default) to 9, which goes first."`
	Transaction bool       `json:"transaction,omitzero" doc:"For a transaction topic: hold it until it is committed."`
}

// Sent is the reply to [Send]. It has either a Place or a Handle.
type Sent struct {
	ID string `json:"id" doc:"The message's id."`
	*Place
	Handle    string `json:"handle,omitempty" doc:"Present if the message is held: names it to recall, commit and rollback."`
	Duplicate bool   `json:"duplicate" doc:"Whether this repeats an earlier send, and so stored nothing."`
	// Cut is set if the property cubby_supersede made the send a supersede.
	*Cut
}

// A Place is where a message was stored.
type Place struct {
	Mailbox string `json:"mailbox,omitempty" doc:"On an unordered topic: the queue that it was put in. Absent if it is held."`
	Offset  uint64 `json:"offset" doc:"Its place in the mailbox. Absent if it is held."`
}

// SendBatch is the request of POST T/messages: a list of messages, or the fields of one.
type SendBatch struct {
	Messages []BatchMessage `json:"messages,omitzero" doc:"Up to 1,000 messages. Without it, the other fields are one message."`
	BatchMessage
}

// A BatchMessage is a [Send] that names its mailbox, if its topic is ordered.
type BatchMessage struct {
	Mailbox string `json:"mailbox,omitempty" doc:"The mailbox to send to. Only lite and FIFO topics take one."`
	Send
}

// BatchResults is the reply to [SendBatch]. It has Results for a list, and otherwise Sent.
type BatchResults struct {
	Results []BatchResult `json:"results,omitzero" doc:"For a list: one result per message, in order. The other fields are then absent."`
	*Sent
}

// A BatchResult has either Sent or Error.
type BatchResult struct {
	*Sent
	Error *Problem `json:"error,omitzero" doc:"Why this message was refused. The other fields are then absent."`
}

// Supersede is the request of POST M/supersede: the control message.
type Supersede struct {
	Send
	Group   string  `json:"group,omitempty" doc:"The group whose queue is cut. Left out or *, it is every group, present and future."`
	Through *uint64 `json:"through,omitzero" doc:"The last offset to cancel; later messages are kept. Refused as too_late if that one has settled."`
}

// Steer is the request of POST M/steer: the control message.
type Steer struct {
	Send
	Group string `json:"group,omitempty" doc:"The group that gets it. Left out or *, it is every group."`
}

// Withdrawn is the reply of POST M/messages/{offset}/withdraw. It is a [MessageStatus] if the
// caller may read the message.
type Withdrawn struct {
	Offset uint64 `json:"offset" doc:"The message's place in the mailbox."`
	*Message
	States map[string]string `json:"states" doc:"Its state for each group. For a caller that may not read the mailbox it is empty, and only offset is given besides."`
}

// Superseded is the reply to [Supersede].
type Superseded struct {
	ID        string `json:"id" doc:"The control message's id."`
	Offset    uint64 `json:"offset" doc:"Its place in the mailbox."`
	Duplicate bool   `json:"duplicate" doc:"Whether this repeats an earlier supersede, and so did nothing."`
	Cut
}

// A Cut is what a supersede did to the queue.
type Cut struct {
	Boundary uint64   `json:"boundary" doc:"Of a supersede: nothing below this offset is delivered again."`
	Skipped  uint64   `json:"skipped" doc:"Of a supersede: how many offsets it skipped."`
	InFlight []string `json:"in_flight" doc:"Of a supersede: the ids of the messages that were being worked on."`
}

// A Message is a stored message. It is also the data of an event.
type Message struct {
	ID      string `json:"id" doc:"The message's id."`
	Mailbox string `json:"mailbox" doc:"The mailbox that holds it."`
	Offset  uint64 `json:"offset" doc:"Its place in the mailbox. Offsets are consecutive and never reused."`
	Payload
	Properties map[string]string `json:"properties" doc:"The sender's properties."`
	Tag        string            `json:"tag" doc:"The sender's label, or empty."`
	Keys       []string          `json:"keys" doc:"The sender's keys."`
	SentAt     time.Time         `json:"sent_at" doc:"When the broker accepted it."`
	DeliverAt  time.Time         `json:"deliver_at,omitzero" doc:"On a delay topic: when it was due."`
	ExpiresAt  time.Time         `json:"expires_at,omitzero" doc:"If it has a ttl: when that has passed."`
	Priority   int               `json:"priority,omitzero" doc:"On a priority topic, unless it is 0."`
	Control    string            `json:"control,omitempty" enum:"supersede,steer" doc:"Present on a control message."`
	Boundary   *uint64           `json:"boundary,omitzero" doc:"Present on a supersede. Drop any ordinary delivery of this mailbox with a lower offset."`
	Envelope
}

// MessageList is the reply of GET M/messages.
type MessageList struct {
	Messages []Message `json:"messages" doc:"Stored messages, oldest first."`
	Gap      *Gap      `json:"gap,omitzero" doc:"Present if the offset asked for is no longer stored."`
	Next     *uint64   `json:"next" doc:"Pass it as from to get the next page. Null on the last page."`
}

// A Gap is a run of offsets that a reader asked for and that are not stored. It
// is also the data of a gap event.
type Gap struct {
	From uint64 `json:"from" doc:"The first missing offset."`
	To   uint64 `json:"to" doc:"The offset at which reading goes on."`
}

// MessageStatus is the reply of GET M/messages/{offset}.
type MessageStatus struct {
	Message
	States map[string]string `json:"states" doc:"For each of the mailbox's groups: queued, in_flight, acked, superseded, withdrawn, expired, skipped, filtered or dead. Empty on an unordered topic."`
}
