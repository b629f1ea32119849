package client

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// The values of [Message.Control].
const (
	ControlSupersede = "supersede" // it cancels what is below its boundary
	ControlSteer     = "steer"     // it cancels nothing
)

// A TopicType says how a topic arranges and delivers its messages. It never changes.
type TopicType string

// The types. Only the first two are ordered.
const (
	TypeLite        TopicType = "lite"        // consumers take mailboxes by name, or all
	TypeFIFO        TopicType = "fifo"        // consumers take all, and a name may be any text
	TypeNormal      TopicType = "normal"      // no mailboxes and no order
	TypePriority    TopicType = "priority"    // normal, the highest priority first
	TypeDelay       TopicType = "delay"       // normal, once a message is due
	TypeTransaction TopicType = "transaction" // normal, once a message is committed
)

// A Message is one entry of a mailbox.
//
// Messages that arrive together share memory. Copy the body or a string of one
// that you keep for long.
type Message struct {
	// Mailbox is left empty in a send to an unordered topic. A message that comes from
	// one has the name of its queue here.
	Mailbox    string
	Body       []byte
	Properties map[string]string
	// ID is made up if it is empty. Sending an id that is among the mailbox's last
	// 32 returns the first result.
	ID   string
	Tag  string
	Keys []string
	// RequestID makes a send safe to repeat for 24 hours. It is not delivered.
	RequestID string

	// TTL has the message skipped instead of delivered once that long has passed since it
	// was stored, or fell due. Zero is no limit. It is delivered as ExpiresAt.
	TTL time.Duration
	// IfIdle names a group. The message is refused as "busy" while that group has an
	// unsettled message in the mailbox. It is not delivered.
	IfIdle string
	// Fence is a [Delivery.Receipt]. The message is refused as "fenced" if that delivery is
	// stale or superseded. Its mailbox, in any topic, must have the name of the delivery's,
	// or be a child of it, as "a~b" is of "a". It is not delivered.
	Fence string

	// Type is that of the topic, which is created with it if it is missing. Without it
	// the other fields tell, but they cannot ask for a transaction or a delay of none,
	// nor create a FIFO topic. It is not delivered.
	Type TopicType
	// Delay or DeliverAt holds a message of a delay topic, for up to 30 days. It is
	// delivered with DeliverAt alone.
	Delay     time.Duration
	DeliverAt time.Time
	// Priority is from 0 to 9, on a priority topic.
	Priority int

	// The rest is set on messages that come from the broker, and ignored in a send.

	Offset uint64
	SentAt time.Time
	// ExpiresAt is zero unless the message has a TTL.
	ExpiresAt time.Time
	// Control is "" for an ordinary message, [ControlSupersede] or [ControlSteer].
	Control string
	// Boundary is set on a supersede: the messages below it are cancelled.
	Boundary uint64
}

// maxNameBytes is far more than the broker allows for a message's names and ids
// together. It is the broker that words the refusal of any shorter ones.
const maxNameBytes = 16 << 10

// prepare returns the parts of m that have no column, or nil, and m's size. It
// refuses what would be too large for a stream.
func (m *Message) prepare(topic string) (*cubbypb.Extras, int, error) {
	if len(m.Properties) > cubbypb.MaxProperties || len(m.Keys) > cubbypb.MaxProperties {
		return nil, 0, newError(fault.PropertiesTooLarge, "the message has %d properties and %d keys; the limit is %d of each",
			len(m.Properties), len(m.Keys), cubbypb.MaxProperties)
	}
	size, names := len(m.Body)+len(m.Tag), len(topic)+len(m.Mailbox)+len(m.ID)+len(m.RequestID)+len(m.Type)+len(m.IfIdle)+len(m.Fence)
	var extras *cubbypb.Extras
	if m.Tag != "" || m.RequestID != "" || len(m.Keys) > 0 || len(m.Properties) > 0 ||
		m.Type != "" || m.Delay != 0 || !m.DeliverAt.IsZero() || m.Priority != 0 || m.TTL != 0 || m.IfIdle != "" || m.Fence != "" {
		extras = &cubbypb.Extras{
			Tag: m.Tag, RequestId: m.RequestID, Keys: slices.Clone(m.Keys),
			TopicType: string(m.Type), Delay: int64(m.Delay), Priority: int64(m.Priority),
			Ttl: int64(m.TTL), IfIdle: m.IfIdle, Fence: m.Fence,
		}
		if !m.DeliverAt.IsZero() { // Sub does not wrap round, as UnixNano would
			extras.DeliverAt = max(int64(m.DeliverAt.Sub(time.Unix(0, 0))), 1)
		}
		for _, key := range m.Keys {
			size += len(key)
		}
		keys := make([]string, 0, 8)
		for key := range m.Properties {
			keys = append(keys, key)
		}
		slices.Sort(keys)
		extras.Properties = make([]string, 0, 2*len(keys))
		for _, key := range keys {
			value := m.Properties[key]
			extras.Properties, size = append(extras.Properties, key, value), size+len(key)+len(value)
		}
	}
	switch {
	case size > cubbypb.MaxMessageBytes:
		return nil, 0, newError(fault.MessageTooLarge, "the message has %d bytes; the limit is %d", size, cubbypb.MaxMessageBytes)
	case names > maxNameBytes:
		return nil, 0, newError(fault.InvalidArgument, "the topic, mailbox and ids come to %d bytes; none may have more than 255", names)
	}
	return extras, size + names, nil
}

// decode sets m to the scanner's next message, which is the ith of stored.
func (m *Message) decode(scanner *cubbypb.MessageScanner, stored *cubbypb.Stored, i int) {
	var extras *cubbypb.Extras
	m.Mailbox, m.ID, m.Body, extras = scanner.Next()
	m.Offset, m.SentAt = stored.Offsets[i], time.Unix(0, stored.SentAt[i])
	if extras == nil {
		return
	}
	m.Tag, m.Keys, m.Control, m.Boundary = extras.Tag, extras.Keys, extras.Control, extras.Boundary
	if m.Priority = int(extras.Priority); extras.DeliverAt != 0 {
		m.DeliverAt = time.Unix(0, extras.DeliverAt)
	}
	if extras.ExpiresAt != 0 {
		m.ExpiresAt = time.Unix(0, extras.ExpiresAt)
	}
	if len(extras.Properties) > 0 {
		m.Properties = make(map[string]string, len(extras.Properties)/2)
		for pair := range slices.Chunk(extras.Properties, 2) {
			m.Properties[pair[0]] = pair[1]
		}
	}
}

// A Position is a place in a mailbox. One outside the stored messages means the
// nearest end. The zero Position is the stored cursor for a consumer, and the
// oldest message for a reader.
type Position struct {
	kind cubbypb.Position_Kind
	n    uint64
	time time.Time
}

// Oldest is the oldest stored message.
func Oldest() Position { return Position{kind: cubbypb.Position_OLDEST} }

// End is just after the newest message.
func End() Position { return Position{kind: cubbypb.Position_END} }

// AtOffset is the message with that offset.
func AtOffset(offset uint64) Position { return Position{kind: cubbypb.Position_OFFSET, n: offset} }

// Last is n messages before the end.
func Last(n uint64) Position { return Position{kind: cubbypb.Position_LAST, n: n} }

// Since is the first message sent at or after t.
func Since(t time.Time) Position { return Position{kind: cubbypb.Position_TIME, time: t} }

func (p Position) encode() *cubbypb.Position {
	if p.kind == cubbypb.Position_TIME {
		return &cubbypb.Position{Kind: p.kind, Seconds: p.time.Unix(), Nanos: uint32(p.time.Nanosecond())}
	}
	return &cubbypb.Position{Kind: p.kind, N: p.n}
}
