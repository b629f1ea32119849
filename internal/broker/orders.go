package broker

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// Properties that give the broker an order, as the fields of [Orders] and a request id do. They
// are obeyed and removed.
const (
	PropertySupersede = "cubby_supersede"
	PropertySteer     = "cubby_steer"
	PropertyThrough   = "cubby_through"
	PropertyIfIdle    = "cubby_if_idle"
	PropertyTTL       = "cubby_ttl"
	PropertyFence     = "cubby_fence"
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

// The bounds of a ttl.
const (
	MinTTL = time.Millisecond
	MaxTTL = maxAge
)

// Orders say how a message is to be sent. All are optional.
type Orders struct {
	// Supersede or Steer makes it a control message for a group, or with "*" for every group.
	Supersede, Steer string
	// Through is the last offset that a supersede cancels.
	Through *uint64
	// IfIdle refuses it while that group has an unsettled message in the mailbox.
	IfIdle string
	// Fence refuses it if that receipt is stale or superseded.
	Fence string
	// TTL is how long it is worth delivering, from when it is sent or due.
	TTL *time.Duration
}

// audience returns whom a control message is for, or "" for an ordinary one.
func (o *Orders) audience() string { return cmp.Or(o.Supersede, o.Steer) }

// needsOrder returns the name of an order that an unordered topic cannot obey, or "".
func (o *Orders) needsOrder() string {
	switch {
	case o.Supersede != "":
		return "supersede"
	case o.Steer != "":
		return "steer"
	case o.IfIdle != "":
		return "if_idle"
	case o.Fence != "":
		return "fence"
	default:
		return ""
	}
}

func (o *Orders) check() error {
	switch audience := o.audience(); {
	case o.Supersede != "" && o.Steer != "":
		return fault.New(fault.InvalidArgument, "a message can be a supersede or a steer, not both")
	case o.Through != nil && o.Supersede == "":
		return fault.New(fault.InvalidArgument, "through is only for a supersede")
	case audience != "" && audience != Wildcard && CheckGroupName(audience) != nil:
		return CheckGroupName(audience)
	case o.IfIdle != "" && CheckGroupName(o.IfIdle) != nil:
		return fault.New(fault.InvalidGroup, "if_idle: %v", CheckGroupName(o.IfIdle))
	case o.TTL != nil:
		return checkDuration(fault.InvalidArgument, "ttl", *o.TTL, MinTTL, MaxTTL)
	default:
		return nil
	}
}

// takeOrders moves the orders among m's properties to its fields.
func (m *Outgoing) takeOrders() error {
	var kept []mailbox.Property
	for _, given := range m.Properties {
		p := mailbox.Property{Key: given.Key, Value: plaintext.Trim(given.Value)}
		var err error
		switch p.Key {
		case PropertySupersede:
			err = takeText(p, &m.Supersede)
		case PropertySteer:
			err = takeText(p, &m.Steer)
		case PropertyIfIdle:
			err = takeText(p, &m.IfIdle)
		case PropertyFence:
			err = takeText(p, &m.Fence)
		case PropertyRequestID:
			err = takeText(given, &m.RequestID)
		case PropertyThrough:
			err = takeValue(p, &m.Through, "an offset", func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) })
		case PropertyTTL:
			err = takeValue(p, &m.TTL, "a duration such as 30s", duration.Parse)
		case PropertyOffset, PropertyReceipt, PropertyControl, PropertyBoundary, PropertyID, PropertyAttempt:
		case lane.Property:
			kept = append(kept, p)
		default:
			kept, err = append(kept, given), checkSpelling(p.Key)
		}
		if err != nil {
			return err
		}
	}
	m.Properties = kept
	return nil
}

// mayBeOrder is a quick test of whether takeOrders has anything to do with a property.
func mayBeOrder(p mailbox.Property) bool {
	const prefix = "cubby"
	key := plaintext.Trim(p.Key)
	return len(key) > len(prefix) && strings.EqualFold(key[:len(prefix)], prefix)
}

var respelling = strings.NewReplacer("-", "_", "supercede", "supersede")

// checkSpelling refuses a name that is all but an order's. Left as a plain property, it would
// have a stop wait in the queue, or a condition go unchecked.
func checkSpelling(key string) error {
	switch meant := respelling.Replace(plaintext.Keyword(key)); meant {
	case PropertySupersede, PropertySteer, PropertyThrough, PropertyIfIdle, PropertyTTL, PropertyFence, PropertyRequestID, lane.Property:
		return fault.New(fault.InvalidProperty, "property %s would not be obeyed; spell it %s", quote(key), meant)
	default:
		return nil
	}
}

func takeText(p mailbox.Property, order *string) error {
	if p.Value == "" {
		return fault.New(fault.InvalidProperty, "property %s needs a value", p.Key)
	}
	if *order != "" && *order != p.Value {
		return fault.New(fault.InvalidProperty, "property %s says %s, but the message also says %s", p.Key, quote(p.Value), quote(*order))
	}
	*order = p.Value
	return nil
}

func takeValue[T comparable](p mailbox.Property, order **T, want string, parse func(string) (T, error)) error {
	value, err := parse(p.Value)
	if err != nil {
		return fault.New(fault.InvalidProperty, "property %s must be %s, not %s", p.Key, want, quote(p.Value))
	}
	if *order != nil && **order != value {
		return fault.New(fault.InvalidProperty, "property %s says %s, but the message also says %v", p.Key, quote(p.Value), **order)
	}
	*order = &value
	return nil
}

// permit refuses a vetted message that is not the caller's to send, and returns its meter.
func (b *Broker) permit(c *access.Caller, topic string, m *Outgoing) (access.Meter, error) {
	scope := access.Scope{Topic: topic, Mailbox: cmp.Or(m.Mailbox, access.All), Group: m.audience()}
	meter, right := access.Messages, access.Send
	if scope.Group != "" {
		meter, right = access.Controls, access.Supersede
	}
	err := c.Need(right, scope)
	if scope.Group = m.IfIdle; err == nil && m.IfIdle != "" {
		err = c.Need(right, scope)
	}
	if err == nil && m.Fence != "" {
		err = b.permitFence(c, m.Fence)
	}
	return meter, err
}

// draft returns m as a shard takes it, with the id of its audience.
func (m *Outgoing) draft(audience mailbox.GroupID) mailbox.Draft {
	switch {
	case m.Steer != "":
		return mailbox.NewControl(&m.Content, m.RequestID, mailbox.Steer, audience, 0)
	case m.Through != nil:
		return mailbox.NewControl(&m.Content, m.RequestID, mailbox.Supersede, audience, min(*m.Through, math.MaxUint64-1)+1)
	case m.Supersede != "":
		return mailbox.NewControl(&m.Content, m.RequestID, mailbox.Supersede, audience, 0)
	default:
		return mailbox.NewDraft(&m.Content, m.RequestID)
	}
}
