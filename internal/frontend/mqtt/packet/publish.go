package packet

// The flags of a PUBLISH.
const (
	retainFlag = 0x01
	qosShift   = 1
	dupFlag    = 0x08
)

// Publish carries a message.
type Publish struct {
	Topic      string // empty only with a topic alias
	ID         uint16 // absent at QoS 0
	QoS        byte
	Retain     bool
	Dup        bool
	Properties Properties
	Payload    []byte // Read gives nil for an empty one
}

// Append implements Packet.
func (p *Publish) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, publish.firstByte()|bit(p.Dup, dupFlag)|p.QoS<<qosShift|bit(p.Retain, retainFlag))
	buf = appendString(buf, p.Topic)
	if p.QoS > 0 {
		buf = appendUint16(buf, p.ID)
	}
	buf = p.Properties.append(buf, v, publish)
	// The length goes in first, so that the payload is not moved to make room.
	buf = insertVarint(buf, start, len(buf)-start+len(p.Payload))
	return append(buf, p.Payload...)
}

func (d *decoder) publish(flags byte) *Publish {
	p := &Publish{QoS: flags >> qosShift & 3, Retain: flags&retainFlag != 0, Dup: flags&dupFlag != 0}
	switch {
	case p.QoS == 3:
		d.fail(MalformedPacket, "the QoS is 3")
	case p.QoS == 0 && p.Dup:
		d.fail(MalformedPacket, "DUP is set at QoS 0")
	}
	p.Topic = d.string()
	if p.QoS > 0 {
		p.ID = d.id()
	}
	d.properties(&p.Properties, publish)
	if p.Topic == "" && p.Properties.TopicAlias == 0 {
		d.fail(ProtocolError, "the topic name is empty")
	}
	if d.more() {
		p.Payload = d.take(len(d.rest))
	}
	return p
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP. In 3.1.1 it has only the ID.
type Ack struct {
	Kind       Kind
	ID         uint16
	Reason     Reason
	Properties Properties
}

// Append implements Packet.
func (a *Ack) Append(buf []byte, v Version) []byte {
	buf, start := begin(buf, a.Kind.firstByte())
	buf = appendUint16(buf, a.ID)
	return finish(appendOutcome(buf, v, a.Kind, a.Reason, &a.Properties), start)
}

func (d *decoder) ack() *Ack {
	a := &Ack{Kind: d.kind, ID: d.id()}
	a.Reason = d.outcome(&a.Properties)
	return a
}
