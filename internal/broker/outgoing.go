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

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Properties that give the broker an order. They are obeyed and removed.
const (
	PropertySupersede = "cubby_supersede" // a group, or "*"
	PropertyRequestID = "cubby_request_id"
)

// Properties that the broker adds for stock clients. They are dropped from what
// is sent, so that a forwarded message cannot pass for a control message.
const (
	PropertyOffset   = "cubby_offset"
	PropertyReceipt  = "cubby_receipt"
	PropertyControl  = "cubby_control"
	PropertyBoundary = "cubby_boundary"
	PropertyID       = "cubby_id"
	PropertyAttempt  = "cubby_attempt"
)

// unsupportedOrders are refused, since ignoring an order is worse.
var unsupportedOrders = []string{"cubby_steer", "cubby_through", "cubby_if_idle", "cubby_ttl", "cubby_fence"}

// An Outgoing is a message to send. An empty ID is filled in.
type Outgoing struct {
	Mailbox   string // "" on an unordered topic
	RequestID string
	// Type is that of the topic it is for. Without it, the other fields tell, which they
	// cannot for a transaction, a priority of 0 or a delay of none, or to create a FIFO topic.
	Type TopicType
	// Delay is another way to give DeliverAt.
	Delay time.Duration
	mailbox.Content
}

// CheckOutgoingFor refuses a message that a topic of type t would not take. A topic
// that is missing has the type "", and gets the one that is returned.
func CheckOutgoingFor(t TopicType, m Outgoing) (TopicType, error) {
	supersede, err := m.vet("")
	t = cmp.Or(t, m.kind())
	return t, cmp.Or(err, t.check(), m.checkType(t, supersede))
}

// vet checks m and takes its orders out of its properties. It returns whom m
// supersedes for, given what the request itself said: a group, "*", or "".
func (m *Outgoing) vet(supersede string) (string, error) {
	if err := m.checkContent(); err != nil {
		return "", err
	}
	if slices.ContainsFunc(m.Properties, func(p mailbox.Property) bool { return strings.HasPrefix(p.Key, "cubby_") }) {
		if err := m.takeOrders(&supersede); err != nil {
			return "", err
		}
	}
	if supersede != "" && supersede != Wildcard {
		if err := CheckGroupName(supersede); err != nil {
			return "", err
		}
	}
	if supersede != "" {
		m.RequestID = cmp.Or(m.RequestID, m.ID)
	}
	return supersede, cmp.Or(checkOptionalID("message id", m.ID), checkOptionalID("request id", m.RequestID))
}

// permit refuses a vetted message that is not the caller's to send, and returns its meter.
func (m *Outgoing) permit(c *access.Caller, topic, supersede string) (access.Meter, error) {
	scope := access.Scope{Topic: topic, Mailbox: cmp.Or(m.Mailbox, access.All), Group: supersede}
	if supersede != "" {
		return access.Controls, c.Need(access.Supersede, scope)
	}
	return access.Messages, c.Need(access.Send, scope)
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
		if err := checkLabel(fault.InvalidKey, "key", key, MaxPropertyBytes); err != nil {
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

func (m *Outgoing) takeOrders(supersede *string) error {
	var kept []mailbox.Property
	for _, p := range m.Properties {
		var order *string
		switch p.Key {
		case PropertySupersede:
			order = supersede
		case PropertyRequestID:
			order = &m.RequestID
		case PropertyOffset, PropertyReceipt, PropertyControl, PropertyBoundary, PropertyID, PropertyAttempt:
			continue
		default:
			if slices.Contains(unsupportedOrders, p.Key) {
				return fault.New(fault.Unsupported, "property %s is an order that this broker does not support", p.Key)
			}
			kept = append(kept, p)
			continue
		}
		if p.Value == "" {
			return fault.New(fault.InvalidProperty, "property %s needs a value", p.Key)
		}
		if *order != "" && *order != p.Value {
			return fault.New(fault.InvalidProperty, "property %s says %s, but the message also says %s", p.Key, quote(p.Value), quote(*order))
		}
		*order = p.Value
	}
	m.Properties = kept
	return nil
}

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
