package packet

import "encoding/binary"

// User is a user property. Keys may repeat, and order is kept.
type User struct{ Key, Value string }

// Properties holds the MQTT 5 properties of any packet. A zero or nil field is
// absent, so a property whose default is true is named for its opposite.
type Properties struct {
	// Of a message. Intervals are in seconds.
	PayloadIsText   bool
	MessageExpiry   *uint32
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	SubscriptionIDs []uint32 // a SUBSCRIBE has at most one
	TopicAlias      uint16
	WillDelay       uint32

	// Of a connection.
	SessionExpiry              *uint32
	ReceiveMaximum             uint16
	TopicAliasMaximum          uint16
	MaximumPacketSize          uint32
	AuthenticationMethod       string
	AuthenticationData         []byte
	NoProblemInformation       bool
	RequestResponseInformation bool

	// Of a server.
	ServerKeepAlive       *uint16
	AssignedClientID      string
	ResponseInformation   string
	ServerReference       string
	MaximumQoS            *byte
	NoRetain              bool
	NoWildcards           bool
	NoSubscriptionIDs     bool
	NoSharedSubscriptions bool

	ReasonString string
	User         []User
}

// A property is an identifier from MQTT 5, section 2.2.2.2.
type property byte

const (
	payloadFormat              property = 0x01
	messageExpiry              property = 0x02
	contentType                property = 0x03
	responseTopic              property = 0x08
	correlationData            property = 0x09
	subscriptionID             property = 0x0B
	sessionExpiry              property = 0x11
	assignedClientID           property = 0x12
	serverKeepAlive            property = 0x13
	authenticationMethod       property = 0x15
	authenticationData         property = 0x16
	requestProblemInformation  property = 0x17
	willDelay                  property = 0x18
	requestResponseInformation property = 0x19
	responseInformation        property = 0x1A
	serverReference            property = 0x1C
	reasonString               property = 0x1F
	receiveMaximum             property = 0x21
	topicAliasMaximum          property = 0x22
	topicAlias                 property = 0x23
	maximumQoS                 property = 0x24
	retainAvailable            property = 0x25
	userProperty               property = 0x26
	maximumPacketSize          property = 0x27
	wildcardsAvailable         property = 0x28
	subscriptionIDsAvailable   property = 0x29
	sharedAvailable            property = 0x2A
)

// carriers lists the packets that may have each property.
var carriers = [256]kinds{
	payloadFormat:              in(publish, will),
	messageExpiry:              in(publish, will),
	contentType:                in(publish, will),
	responseTopic:              in(publish, will),
	correlationData:            in(publish, will),
	subscriptionID:             in(publish, subscribe),
	sessionExpiry:              in(connect, connack, disconnect),
	assignedClientID:           in(connack),
	serverKeepAlive:            in(connack),
	authenticationMethod:       in(connect, connack, auth),
	authenticationData:         in(connect, connack, auth),
	requestProblemInformation:  in(connect),
	willDelay:                  in(will),
	requestResponseInformation: in(connect),
	responseInformation:        in(connack),
	serverReference:            in(connack, disconnect),
	reasonString:               in(connack, Puback, Pubrec, Pubrel, Pubcomp, suback, unsuback, disconnect, auth),
	receiveMaximum:             in(connect, connack),
	topicAliasMaximum:          in(connect, connack),
	topicAlias:                 in(publish),
	maximumQoS:                 in(connack),
	retainAvailable:            in(connack),
	userProperty:               ^in(pingreq, pingresp),
	maximumPacketSize:          in(connect, connack),
	wildcardsAvailable:         in(connack),
	subscriptionIDsAvailable:   in(connack),
	sharedAvailable:            in(connack),
}

// properties reads the property block of a packet or will, if the version has one.
func (d *decoder) properties(p *Properties, of Kind) {
	if d.version != V5 {
		return
	}
	block := d.take(d.varint())
	if len(block) == 0 {
		return
	}
	after := d.rest
	d.rest, d.copied = block, string(block)
	var seen uint64
	for n := 0; d.moreOf("properties", n); n++ {
		id := property(d.byte())
		repeats := id == userProperty || id == subscriptionID && of == publish
		switch {
		case !carriers[id].has(of):
			d.fail(MalformedPacket, "0x%02X is not a %v property", byte(id), of)
		case seen&(1<<id) != 0 && !repeats:
			d.fail(ProtocolError, "property 0x%02X appears twice", byte(id))
		default:
			seen |= 1 << id
			d.property(p, id)
		}
	}
	if p.AuthenticationData != nil && p.AuthenticationMethod == "" {
		d.fail(ProtocolError, "authentication data needs an authentication method")
	}
	if d.err == nil {
		d.rest, d.copied = after, ""
	}
}

func (d *decoder) property(p *Properties, id property) {
	switch id {
	case payloadFormat:
		p.PayloadIsText = d.flag(id)
	case messageExpiry:
		p.MessageExpiry = new(d.uint32())
	case contentType:
		p.ContentType = d.string()
	case responseTopic:
		p.ResponseTopic = d.topic("response topic")
	case correlationData:
		p.CorrelationData = d.binary()
	case subscriptionID:
		p.SubscriptionIDs = append(p.SubscriptionIDs, nonZero(d, uint32(d.varint()), ProtocolError, "subscription identifier"))
	case sessionExpiry:
		p.SessionExpiry = new(d.uint32())
	case assignedClientID:
		p.AssignedClientID = d.string()
	case serverKeepAlive:
		p.ServerKeepAlive = new(d.uint16())
	case authenticationMethod:
		p.AuthenticationMethod = d.string()
	case authenticationData:
		p.AuthenticationData = d.binary()
	case requestProblemInformation:
		p.NoProblemInformation = !d.flag(id)
	case willDelay:
		p.WillDelay = d.uint32()
	case requestResponseInformation:
		p.RequestResponseInformation = d.flag(id)
	case responseInformation:
		p.ResponseInformation = d.string()
	case serverReference:
		p.ServerReference = d.string()
	case reasonString:
		p.ReasonString = d.string()
	case receiveMaximum:
		p.ReceiveMaximum = nonZero(d, d.uint16(), ProtocolError, "receive maximum")
	case topicAliasMaximum:
		p.TopicAliasMaximum = d.uint16()
	case topicAlias:
		p.TopicAlias = nonZero(d, d.uint16(), TopicAliasInvalid, "topic alias")
	case maximumQoS:
		p.MaximumQoS = new(bit(d.flag(id), 1))
	case retainAvailable:
		p.NoRetain = !d.flag(id)
	case userProperty:
		if p.User == nil {
			p.User = make([]User, 0, 4)
		}
		p.User = append(p.User, User{d.string(), d.string()})
	case maximumPacketSize:
		p.MaximumPacketSize = nonZero(d, d.uint32(), ProtocolError, "maximum packet size")
	case wildcardsAvailable:
		p.NoWildcards = !d.flag(id)
	case subscriptionIDsAvailable:
		p.NoSubscriptionIDs = !d.flag(id)
	case sharedAvailable:
		p.NoSharedSubscriptions = !d.flag(id)
	}
}

func (d *decoder) flag(id property) bool {
	b := d.byte()
	if b > 1 {
		d.fail(ProtocolError, "property 0x%02X is %d, not 0 or 1", byte(id), b)
	}
	return b == 1
}

func nonZero[N uint16 | uint32](d *decoder, n N, reason Reason, what string) N {
	if n == 0 {
		d.fail(reason, "the %s is 0", what)
	}
	return n
}

// append adds the property block of a packet or will, if the version has one.
func (p *Properties) append(buf []byte, v Version, of Kind) []byte {
	if v != V5 {
		return buf
	}
	start := len(buf)
	put := func(id property, present bool) bool {
		if present = present && carriers[id].has(of); present {
			buf = append(buf, byte(id))
		}
		return present
	}
	putByte := func(id property, present bool, b byte) {
		if put(id, present) {
			buf = append(buf, b)
		}
	}
	put16 := func(id property, present bool, n uint16) {
		if put(id, present) {
			buf = appendUint16(buf, n)
		}
	}
	put32 := func(id property, present bool, n uint32) {
		if put(id, present) {
			buf = binary.BigEndian.AppendUint32(buf, n)
		}
	}
	putString := func(id property, s string) {
		if put(id, s != "") {
			buf = appendString(buf, s)
		}
	}
	putBinary := func(id property, b []byte) {
		if put(id, b != nil) {
			buf = appendBinary(buf, b)
		}
	}

	putByte(payloadFormat, p.PayloadIsText, 1)
	put32(messageExpiry, p.MessageExpiry != nil, orZero(p.MessageExpiry))
	putString(contentType, p.ContentType)
	putString(responseTopic, p.ResponseTopic)
	putBinary(correlationData, p.CorrelationData)
	for _, id := range p.SubscriptionIDs {
		if put(subscriptionID, true) {
			buf = binary.AppendUvarint(buf, uint64(id))
		}
	}
	put16(topicAlias, p.TopicAlias != 0, p.TopicAlias)
	put32(willDelay, p.WillDelay != 0, p.WillDelay)

	put32(sessionExpiry, p.SessionExpiry != nil, orZero(p.SessionExpiry))
	put16(receiveMaximum, p.ReceiveMaximum != 0, p.ReceiveMaximum)
	put16(topicAliasMaximum, p.TopicAliasMaximum != 0, p.TopicAliasMaximum)
	put32(maximumPacketSize, p.MaximumPacketSize != 0, p.MaximumPacketSize)
	putString(authenticationMethod, p.AuthenticationMethod)
	putBinary(authenticationData, p.AuthenticationData)
	putByte(requestProblemInformation, p.NoProblemInformation, 0)
	putByte(requestResponseInformation, p.RequestResponseInformation, 1)

	put16(serverKeepAlive, p.ServerKeepAlive != nil, orZero(p.ServerKeepAlive))
	putString(assignedClientID, p.AssignedClientID)
	putString(responseInformation, p.ResponseInformation)
	putString(serverReference, p.ServerReference)
	putByte(maximumQoS, p.MaximumQoS != nil, orZero(p.MaximumQoS))
	putByte(retainAvailable, p.NoRetain, 0)
	putByte(wildcardsAvailable, p.NoWildcards, 0)
	putByte(subscriptionIDsAvailable, p.NoSubscriptionIDs, 0)
	putByte(sharedAvailable, p.NoSharedSubscriptions, 0)

	putString(reasonString, p.ReasonString)
	for _, u := range p.User {
		buf = appendString(appendString(append(buf, byte(userProperty)), u.Key), u.Value)
	}
	return finish(buf, start)
}

func orZero[N any](p *N) (n N) {
	if p != nil {
		n = *p
	}
	return n
}
