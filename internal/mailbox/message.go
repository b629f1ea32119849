package mailbox

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/filter"
)

// A Property is one entry of a message's ordered list. A key may repeat.
type Property struct{ Key, Value string }

// Content is what a sender supplies.
type Content struct {
	ID         string
	Tag        string
	Keys       []string
	Properties []Property
	Body       []byte
	// DeliverAt is for a delay topic, and Priority for a priority topic.
	DeliverAt Time
	Priority  int
	// ExpiresAt, if set, is when it is no longer worth delivering.
	ExpiresAt Time
	// These are MQTT 5's, and only carried. IsText is its payload format indicator.
	ContentType, ResponseTopic string
	CorrelationData            []byte
	IsText                     bool
}

func (m *Content) hasEnvelope() bool { return m.envelopeBytes() > 0 || m.IsText }

func (m *Content) envelopeBytes() int {
	return len(m.ContentType) + len(m.ResponseTopic) + len(m.CorrelationData)
}

func (m *Content) codeEnvelope(c *codec.Coder) {
	codec.String(c, &m.ContentType)
	codec.String(c, &m.ResponseTopic)
	codec.Bytes(c, &m.CorrelationData)
	codec.Bool(c, &m.IsText)
}

// Label is part of [filter.Labels]. Of a repeated property it returns the last,
// which is the one that clients with a map of them see.
func (m *Content) Label(name string) (string, bool) {
	if name == filter.TagProperty {
		return m.Tag, m.Tag != ""
	}
	for _, p := range slices.Backward(m.Properties) {
		if p.Key == name {
			return p.Value, true
		}
	}
	return "", false
}

// Packed is [Content] as it is stored. It is made once, before the shard sees
// it, and never changed, so it is shared freely. Quotas count its length.
type Packed []byte

func (m *Content) code(c *codec.Coder) {
	codec.String(c, &m.ID)
	hasTag, hasKeys, hasProperties := m.Tag != "", len(m.Keys) > 0, len(m.Properties) > 0
	hasTime, hasPriority, hasEnvelope := m.DeliverAt != 0, m.Priority != 0, m.hasEnvelope()
	expires := m.ExpiresAt != 0
	codec.Flags(c, &hasTag, &hasKeys, &hasProperties, &hasTime, &hasPriority, &hasEnvelope, &expires)
	if expires { // first, for Packed.ExpiresAt
		codec.Fixed(c, &m.ExpiresAt)
	}
	if hasTime {
		codec.Fixed(c, &m.DeliverAt)
	}
	if hasPriority {
		codec.Int(c, &m.Priority)
	}
	if hasTag {
		codec.String(c, &m.Tag)
	}
	if hasKeys {
		codec.Len(c, &m.Keys)
		for i := range m.Keys {
			codec.String(c, &m.Keys[i])
		}
	}
	if hasProperties {
		codec.Len(c, &m.Properties)
		for i := range m.Properties {
			codec.String(c, &m.Properties[i].Key)
			codec.String(c, &m.Properties[i].Value)
		}
	}
	if hasEnvelope {
		m.codeEnvelope(c)
	}
	codec.Bytes(c, &m.Body)
}

// LabelBytes returns the length of the tag, keys and properties together, MQTT's included.
func (m *Content) LabelBytes() int {
	n := len(m.Tag) + m.envelopeBytes()
	for _, key := range m.Keys {
		n += len(key)
	}
	for _, p := range m.Properties {
		n += len(p.Key) + len(p.Value)
	}
	return n
}

// Pack returns m as it is stored.
func (m *Content) Pack() Packed {
	// Whatever room is left over stays in memory with the message.
	size := len(m.ID) + len(m.Body) + 7 // with their lengths, and the flags
	if labels := m.LabelBytes(); labels > 0 || m.DeliverAt != 0 || m.ExpiresAt != 0 || m.Priority != 0 || m.IsText {
		size += labels + 2*(len(m.Keys)+2*len(m.Properties)) + 32
	}
	c := codec.NewWriter(make([]byte, 0, size))
	m.code(c)
	return c.Buffer()
}

// Unpack returns the content, whose body and correlation data share p's memory.
func (p Packed) Unpack() (Content, error) {
	var m Content
	c := codec.NewReader(p)
	m.code(c)
	return m, c.End()
}

// ID returns the message id without unpacking the rest.
func (p Packed) ID() string {
	size, n := binary.Uvarint(p)
	if n <= 0 || size > uint64(len(p)-n) {
		return ""
	}
	return string(p[n : n+int(size)])
}

// ExpiresAt returns that field without unpacking the rest.
func (p Packed) ExpiresAt() (at Time) {
	const expires = 1 << 6 // among the flags
	size, n := binary.Uvarint(p)
	if n > 0 && size < uint64(len(p)-n) && p[n+int(size)]&expires != 0 {
		codec.Fixed(codec.NewReader(p[n+int(size)+1:]), &at)
	}
	return at
}

// expiredAt reports whether the message has outlived its ttl by a time.
func (p Packed) expiredAt(now Time) bool {
	at := p.ExpiresAt()
	return at != 0 && at <= now
}

// A Kind tells ordinary messages from control messages.
type Kind uint8

// The kinds of message.
const (
	Ordinary Kind = iota
	Supersede
	Steer
)

// A Message is one entry of a mailbox's log.
type Message struct {
	Offset uint64
	// SentAt never falls within a mailbox, even if the clock does.
	SentAt Time
	Kind   Kind
	// Audience is the only group that gets the message, or zero for all.
	Audience GroupID
	// Through is, for a supersede that names the last message to cancel, one past that.
	Through uint64
	Content Packed
}

// Boundary returns the offset below which a supersede cancels.
func (m *Message) Boundary() uint64 { return cmp.Or(m.Through, m.Offset) }

// Code is the stored layout of a message.
func (m *Message) Code(c *codec.Coder) {
	codec.Uint(c, &m.Offset)
	codec.Fixed(c, &m.SentAt)
	if codec.Uint(c, &m.Kind); m.Kind != Ordinary {
		codec.Uint(c, &m.Through)
	}
	codec.Uint(c, &m.Audience)
	codec.Bytes(c, &m.Content)
}

// Size estimates the memory that m holds.
func (m *Message) Size() int { return 80 + len(m.Content) }

func (m *Message) isFor(group GroupID) bool { return m.Audience == 0 || m.Audience == group }

func (m *Message) hasTurn(group GroupID) bool { return m.Kind == Ordinary && m.isFor(group) }

// A DeadLetter is a message that a group gave up on. It is a copy, so it
// outlasts the mailbox.
type DeadLetter struct {
	Message  Message
	Reason   string
	Attempts int
	At       Time
}

// Code is the stored layout of a dead letter.
func (d *DeadLetter) Code(c *codec.Coder) {
	d.Message.Code(c)
	codec.String(c, &d.Reason)
	codec.Int(c, &d.Attempts)
	codec.Fixed(c, &d.At)
}
