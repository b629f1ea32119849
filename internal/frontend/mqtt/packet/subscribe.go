package packet

import "strings"

// The options of a subscription. 3.1.1 has only the QoS.
const (
	qosOption               = 0x03
	noLocalOption           = 0x04
	retainAsPublishedOption = 0x08
	retainHandlingShift     = 4
	reservedOptions         = 0xC0
)

// Subscription is a topic filter with its options.
type Subscription struct {
	Filter            string
	QoS               byte
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    byte // send retained messages: 0 always, 1 if the subscription is new, 2 never
}

// Subscribe asks for one or more subscriptions.
type Subscribe struct {
	ID            uint16
	Properties    Properties
	Subscriptions []Subscription
}

// Append implements Packet.
func (p *Subscribe) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, subscribe.firstByte())
	buf = p.Properties.append(appendUint16(buf, p.ID), v, subscribe)
	for _, s := range p.Subscriptions {
		options := s.QoS
		if v == V5 {
			options |= bit(s.NoLocal, noLocalOption) | bit(s.RetainAsPublished, retainAsPublishedOption) |
				s.RetainHandling<<retainHandlingShift
		}
		buf = append(appendString(buf, s.Filter), options)
	}
	return finish(buf, start)
}

func (d *decoder) subscribe() *Subscribe {
	p := &Subscribe{ID: d.id()}
	d.properties(&p.Properties, subscribe)
	d.wantList("topic filter")
	for d.moreOf("filters", len(p.Subscriptions)) {
		p.Subscriptions = append(p.Subscriptions, d.subscription())
	}
	return p
}

func (d *decoder) subscription() Subscription {
	filter, options := d.topic("topic filter"), d.byte()
	s := Subscription{
		Filter:            filter,
		QoS:               options & qosOption,
		NoLocal:           options&noLocalOption != 0,
		RetainAsPublished: options&retainAsPublishedOption != 0,
		RetainHandling:    options >> retainHandlingShift & 3,
	}
	switch {
	case options&reservedOptions != 0, d.version != V5 && options&^qosOption != 0:
		d.fail(MalformedPacket, "reserved options are set")
	case s.QoS == 3:
		d.fail(ProtocolError, "the QoS is 3")
	case s.RetainHandling == 3:
		d.fail(ProtocolError, "retain handling is 3")
	case s.NoLocal && strings.HasPrefix(filter, "$share/"): // MQTT-3.8.3-4
		d.fail(ProtocolError, "a shared subscription cannot have No Local")
	}
	return s
}

// Suback answers a Subscribe with a granted QoS or a failure for each
// subscription. In 3.1.1 any failure is 0x80.
type Suback struct {
	ID         uint16
	Properties Properties
	Reasons    []Reason
}

// Append implements Packet.
func (p *Suback) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, suback.firstByte())
	buf = p.Properties.append(appendUint16(buf, p.ID), v, suback)
	for _, r := range p.Reasons {
		if v != V5 {
			r = min(r, UnspecifiedError)
		}
		buf = append(buf, byte(r))
	}
	return finish(buf, start)
}

func (d *decoder) suback() *Suback {
	p := &Suback{ID: d.id()}
	d.properties(&p.Properties, suback)
	p.Reasons = d.reasons()
	return p
}

// Unsubscribe ends one or more subscriptions.
type Unsubscribe struct {
	ID         uint16
	Properties Properties
	Filters    []string
}

// Append implements Packet.
func (p *Unsubscribe) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, unsubscribe.firstByte())
	buf = p.Properties.append(appendUint16(buf, p.ID), v, unsubscribe)
	for _, filter := range p.Filters {
		buf = appendString(buf, filter)
	}
	return finish(buf, start)
}

func (d *decoder) unsubscribe() *Unsubscribe {
	p := &Unsubscribe{ID: d.id()}
	d.properties(&p.Properties, unsubscribe)
	d.wantList("topic filter")
	for d.moreOf("filters", len(p.Filters)) {
		p.Filters = append(p.Filters, d.topic("topic filter"))
	}
	return p
}

// Unsuback answers an Unsubscribe. In 3.1.1 it has only the ID.
type Unsuback struct {
	ID         uint16
	Properties Properties
	Reasons    []Reason
}

// Append implements Packet.
func (p *Unsuback) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, unsuback.firstByte())
	buf = p.Properties.append(appendUint16(buf, p.ID), v, unsuback)
	if v == V5 {
		for _, r := range p.Reasons {
			buf = append(buf, byte(r))
		}
	}
	return finish(buf, start)
}

func (d *decoder) unsuback() *Unsuback {
	p := &Unsuback{ID: d.id()}
	if d.version == V5 {
		d.properties(&p.Properties, unsuback)
		p.Reasons = d.reasons()
	}
	return p
}

func (d *decoder) reasons() (list []Reason) {
	d.wantList("reason code")
	for d.more() {
		r := d.reason()
		if d.version != V5 && r > UnspecifiedError {
			d.fail(ProtocolError, "return code 0x%02X is reserved", byte(r))
		}
		list = append(list, r)
	}
	return list
}

func (d *decoder) wantList(of string) {
	if !d.more() {
		d.fail(ProtocolError, "there is no %s", of)
	}
}
