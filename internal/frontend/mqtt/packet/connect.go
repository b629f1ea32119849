package packet

import "cmp"

const protocolName = "MQTT"

// The flags of a CONNECT.
const (
	reservedFlag   = 0x01
	cleanStartFlag = 0x02
	willFlag       = 0x04
	willQoSShift   = 3
	willRetainFlag = 0x20
	passwordFlag   = 0x40
	userNameFlag   = 0x80
)

// Connect opens a connection.
type Connect struct {
	Version    Version
	CleanStart bool
	KeepAlive  uint16 // seconds
	ClientID   string
	Properties Properties
	Will       *Publish
	UserName   *string
	Password   []byte // nil if absent
}

// Append implements Packet. It uses v only if c names no version.
func (c *Connect) Append(buf []byte, v Version) []byte {
	v = cmp.Or(c.Version, v)
	flags := bit(c.CleanStart, cleanStartFlag) | bit(c.UserName != nil, userNameFlag) | bit(c.Password != nil, passwordFlag)
	if c.Will != nil {
		flags |= willFlag | c.Will.QoS<<willQoSShift | bit(c.Will.Retain, willRetainFlag)
	}
	buf, start := begin(buf, connect.firstByte())
	buf = append(appendString(buf, protocolName), byte(v), flags)
	buf = appendUint16(buf, c.KeepAlive)
	buf = c.Properties.append(buf, v, connect)
	buf = appendString(buf, c.ClientID)
	if c.Will != nil {
		buf = c.Will.Properties.append(buf, v, will)
		buf = appendBinary(appendString(buf, c.Will.Topic), c.Will.Payload)
	}
	if c.UserName != nil {
		buf = appendString(buf, *c.UserName)
	}
	if c.Password != nil {
		buf = appendBinary(buf, c.Password)
	}
	return finish(buf, start)
}

func (d *decoder) connect() *Connect {
	c := &Connect{}
	name, level := d.take(int(d.uint16())), Version(d.byte())
	if string(name) != protocolName || level != V311 && level != V5 {
		d.fail(UnsupportedProtocolVersion, "protocol %.16q level %d is neither MQTT 5 nor MQTT 3.1.1", name, level)
		return c
	}
	c.Version, d.version = level, level

	flags := d.byte()
	willQoS, willRetain := flags>>willQoSShift&3, flags&willRetainFlag != 0
	switch {
	case flags&reservedFlag != 0:
		d.fail(MalformedPacket, "the reserved flag is set")
	case willQoS == 3:
		d.fail(MalformedPacket, "the will's QoS is 3")
	case flags&willFlag == 0 && (willQoS != 0 || willRetain):
		d.fail(MalformedPacket, "will QoS or will retain is set without a will")
	case level == V311 && flags&(userNameFlag|passwordFlag) == passwordFlag:
		d.fail(MalformedPacket, "a password needs a user name in MQTT 3.1.1")
	}
	c.CleanStart = flags&cleanStartFlag != 0
	c.KeepAlive = d.uint16()
	d.properties(&c.Properties, connect)
	c.ClientID = d.string()
	if flags&willFlag != 0 {
		c.Will = &Publish{QoS: willQoS, Retain: willRetain}
		d.properties(&c.Will.Properties, will)
		c.Will.Topic = d.topic("will topic")
		if payload := d.binary(); len(payload) > 0 {
			c.Will.Payload = payload
		}
	}
	if flags&userNameFlag != 0 {
		c.UserName = new(d.string())
	}
	if flags&passwordFlag != 0 {
		c.Password = d.binary()
	}
	return c
}

// Connack answers a Connect. In 3.1.1 the reason becomes the nearest return code.
type Connack struct {
	SessionPresent bool
	Reason         Reason
	Properties     Properties
}

// Append implements Packet.
func (c *Connack) Append(buf []byte, v Version) []byte {
	code := byte(c.Reason)
	if v != V5 {
		code = c.Reason.returnCode()
	}
	buf, start := begin(buf, connack.firstByte())
	buf = append(buf, bit(c.SessionPresent, 1), code)
	return finish(c.Properties.append(buf, v, connack), start)
}

func (d *decoder) connack() *Connack {
	flags := d.byte()
	if flags > 1 {
		d.fail(MalformedPacket, "reserved flags are set")
	}
	c := &Connack{SessionPresent: flags == 1}
	if d.version == V5 {
		c.Reason = d.reason()
	} else if code := d.byte(); int(code) < len(returnCodes) {
		c.Reason = returnCodes[code]
	} else {
		d.fail(ProtocolError, "return code %d is reserved", code)
	}
	if c.SessionPresent && c.Reason != Success {
		d.fail(ProtocolError, "a refusal cannot have a session present")
	}
	d.properties(&c.Properties, connack)
	return c
}

// Pingreq asks for a sign of life.
type Pingreq struct{}

// Append implements Packet.
func (*Pingreq) Append(buf []byte, _ Version) []byte { return append(buf, pingreq.firstByte(), 0) }

// Pingresp answers a Pingreq.
type Pingresp struct{}

// Append implements Packet.
func (*Pingresp) Append(buf []byte, _ Version) []byte { return append(buf, pingresp.firstByte(), 0) }

// Disconnect ends a connection. In 3.1.1 it is empty, and only a client sends it.
type Disconnect struct {
	Reason     Reason
	Properties Properties
}

// Append implements Packet.
func (p *Disconnect) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, disconnect.firstByte())
	return finish(appendOutcome(buf, v, disconnect, p.Reason, &p.Properties), start)
}

func (d *decoder) disconnect() *Disconnect {
	p := &Disconnect{}
	p.Reason = d.outcome(&p.Properties)
	return p
}

// Auth is a step of extended authentication, which only MQTT 5 has.
type Auth struct {
	Reason     Reason
	Properties Properties
}

// Append implements Packet.
func (a *Auth) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, auth.firstByte())
	return finish(appendOutcome(buf, v, auth, a.Reason, &a.Properties), start)
}

func (d *decoder) auth() *Auth {
	a := &Auth{}
	if d.more() {
		if a.Reason = d.outcome(&a.Properties); a.Properties.AuthenticationMethod == "" {
			d.fail(ProtocolError, "the authentication method is missing")
		}
	}
	return a
}
