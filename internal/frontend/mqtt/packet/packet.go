// Package packet reads and writes the packets of MQTT 5 and MQTT 3.1.1, in
// both directions.
//
// Read refuses whatever the standards forbid within one packet. Rules that
// need more than the packet are left to the caller: who may send what and
// when, and the syntax of topic names and filters.
package packet

import "fmt"

// Version is the protocol level that a CONNECT names.
type Version byte

// The versions that this package speaks.
const (
	V311 Version = 4
	V5   Version = 5
)

// Packet is a pointer to one of this package's packet structs.
type Packet interface {
	// Append adds the encoded packet to buf, and allocates only if buf has no
	// room. It leaves out properties that the version or the packet does not
	// allow, and cuts a string or binary field at 65,535 bytes. It checks
	// nothing else.
	Append(buf []byte, v Version) []byte
}

// Error says why a packet was refused. The connection cannot be read further.
type Error struct {
	Reason Reason // the code for the CONNACK or DISCONNECT that answers it
	Text   string
}

func (e *Error) Error() string { return fmt.Sprintf("%v: %s", e.Reason, e.Text) }

// Kind is a packet's type: the high four bits of its first byte.
type Kind byte

// The kinds of Ack.
const (
	Puback  Kind = 4
	Pubrec  Kind = 5
	Pubrel  Kind = 6
	Pubcomp Kind = 7
)

const (
	connect     Kind = 1
	connack     Kind = 2
	publish     Kind = 3
	subscribe   Kind = 8
	suback      Kind = 9
	unsubscribe Kind = 10
	unsuback    Kind = 11
	pingreq     Kind = 12
	pingresp    Kind = 13
	disconnect  Kind = 14
	auth        Kind = 15

	// will is no packet, but has a set of properties of its own.
	will Kind = 16
)

var kindNames = [...]string{
	"reserved packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH", "will",
}

func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return fmt.Sprintf("packet type %d", byte(k))
}

// firstByte is how every packet of this kind begins. Only PUBLISH adds flags.
func (k Kind) firstByte() byte {
	if k == Pubrel || k == subscribe || k == unsubscribe {
		return byte(k)<<4 | 0x02
	}
	return byte(k) << 4
}

// kinds is a set of Kind.
type kinds uint32

func in(members ...Kind) (set kinds) {
	for _, k := range members {
		set |= 1 << k
	}
	return set
}

func (set kinds) has(k Kind) bool { return set&(1<<k) != 0 }
