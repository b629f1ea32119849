package broker

import (
	"cmp"
	"encoding/base32"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// An Outgoing is a message to send. An empty ID is filled in.
type Outgoing struct {
	Mailbox   string // "" on an unordered topic
	RequestID string
	// Type is that of the topic it is for. Without it, the other fields tell, which they
	// cannot for a transaction, a priority of 0 or a delay of none, or to create a FIFO topic.
	Type TopicType
	// Delay is another way to give DeliverAt.
	Delay time.Duration
	Orders
	mailbox.Content
}

// askedTime stands for the schedule as it was given, which a retry must repeat.
func (m *Outgoing) askedTime() mailbox.Time { return m.DeliverAt.Add(m.Delay) }

// vet takes m's orders out of its properties, and checks it.
func (m *Outgoing) vet() error {
	if slices.ContainsFunc(m.Properties, mayBeOrder) {
		if err := m.takeOrders(); err != nil {
			return err
		}
	}
	if m.Supersede != "" {
		m.RequestID = cmp.Or(m.RequestID, m.ID)
	}
	return cmp.Or(m.checkContent(), m.check(), checkOptionalID("message id", m.ID), checkOptionalID("request id", m.RequestID))
}

func (m *Outgoing) checkContent() error {
	switch labels := m.LabelBytes(); {
	case len(m.Properties) > MaxProperties || len(m.Keys) > MaxProperties:
		return fault.New(fault.PropertiesTooLarge, "the message has %d properties and %d keys; the limit is %d of each",
			len(m.Properties), len(m.Keys), MaxProperties)
	case labels > MaxPropertyBytes:
		return fault.New(fault.PropertiesTooLarge, "properties, tag and keys come to %d bytes; the limit is %d", labels, MaxPropertyBytes)
	case labels+len(m.Body) > MaxMessageBytes:
		return fault.New(fault.MessageTooLarge, "the message has %d bytes; the limit is %d", labels+len(m.Body), MaxMessageBytes)
	case labels+len(m.Keys)+len(m.Properties) == 0:
		return nil
	case strings.Contains(m.Tag, "|"):
		return fault.New(fault.InvalidTag, "tag %s may not contain |, which separates tags in a filter", quote(m.Tag))
	case !isMQTTText(m.ContentType) || !isMQTTText(m.ResponseTopic):
		return fault.New(fault.InvalidProperty, "the content type and the response topic must be UTF-8 text with no zero byte")
	case strings.ContainsAny(m.ResponseTopic, "+#"):
		return fault.New(fault.InvalidProperty, "response topic %s may not contain the wildcards + and #", quote(m.ResponseTopic))
	case m.Tag != "":
		if err := checkLabel(fault.InvalidTag, "tag", m.Tag, MaxPropertyBytes); err != nil {
			return err
		}
	}
	for _, key := range m.Keys {
		if err := checkLabel(fault.InvalidMessageKey, "key", key, MaxPropertyBytes); err != nil {
			return err
		}
	}
	for _, p := range m.Properties {
		if err := checkLabel(fault.InvalidProperty, "property name", p.Key, MaxPropertyBytes); err != nil {
			return err
		}
		if !utf8.ValidString(p.Value) {
			return fault.New(fault.InvalidProperty, "the value of property %s must be UTF-8 text", quote(p.Key))
		}
	}
	return nil
}

func isMQTTText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// newID returns a message id, which has to be unique, not secret.
func newID() string { return formatID(rand.Uint64(), rand.Uint64()) }

// formatID writes all of high and the low 56 bits of low as text.
func formatID(high, low uint64) string {
	var bits [16]byte
	var text [24]byte
	binary.BigEndian.PutUint64(bits[:], high)
	binary.BigEndian.PutUint64(bits[8:], low<<8)
	base32.HexEncoding.Encode(text[:], bits[:15])
	return string(text[:])
}
