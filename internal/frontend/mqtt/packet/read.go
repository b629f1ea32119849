package packet

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// firstAllocation is the most that a packet's header alone can make Read allocate.
const firstAllocation = 16 << 10

// maxListed bounds a packet's filters, and its properties. Each takes a few bytes to send, and
// far more to keep and to answer.
const maxListed = 10_000

// Read returns the next packet, whose byte slices are the caller's. A CONNECT
// names its own version, so for that packet v is ignored.
//
// A packet of more than limit bytes, header included, is refused unread. A
// large packet's buffer grows only as its bytes arrive.
//
// A bad packet yields an *Error. If it is a CONNECT of a known version, a
// *Connect holding only that version comes with the error, so that the refusal
// can be written in it. Errors from r pass through, except that the stream's
// end within a packet is io.ErrUnexpectedEOF.
func Read(r *bufio.Reader, v Version, limit int) (Packet, error) {
	return ReadWithin(r, v, limit, func(int) error { return nil })
}

// ReadWithin is [Read], but calls grow before it enlarges a packet's first buffer by so many
// bytes. An error from that passes through.
func ReadWithin(r *bufio.Reader, v Version, limit int, grow func(bytes int) error) (Packet, error) {
	first, err := r.ReadByte()
	if err != nil {
		return nil, err
	}
	kind := Kind(first >> 4)
	switch {
	case kind == 0, kind == auth && v != V5:
		return nil, &Error{MalformedPacket, fmt.Sprintf("packet type %d is reserved", byte(kind))}
	case kind != publish && first != kind.firstByte():
		return nil, &Error{MalformedPacket, fmt.Sprintf("%v: reserved flags are %04b", kind, first&0x0F)}
	}
	length, err := readLength(r)
	if err != nil {
		return nil, withinPacket(err)
	}
	if size := 1 + varintSize(length) + length; size > limit {
		return nil, &Error{PacketTooLarge, fmt.Sprintf("%v: %d bytes, and the limit is %d", kind, size, limit)}
	}

	// Only a PUBLISH keeps its body, as the payload. The others are decoded in
	// the reader's buffer when they fit.
	var body []byte
	if kind != publish && length <= r.Size() {
		if body, err = r.Peek(length); err == nil {
			_, err = r.Discard(length)
		}
	} else {
		body, err = readBody(r, length, grow)
	}
	if err != nil {
		return nil, withinPacket(err)
	}
	return decode(first, body, v)
}

func withinPacket(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func readLength(r *bufio.Reader) (int, error) {
	var digits [maxVarintSize]byte
	for i := range digits {
		digit, err := r.ReadByte()
		if err != nil {
			return 0, err
		}
		if digits[i] = digit; digit < 0x80 {
			break
		}
	}
	length, size := parseVarint(digits[:])
	if size == 0 {
		return 0, &Error{MalformedPacket, "the remaining length is not a valid variable byte integer"}
	}
	return length, nil
}

// readBody doubles its buffer as it fills, and ends with no spare capacity.
func readBody(r io.Reader, length int, grow func(int) error) ([]byte, error) {
	var body []byte
	for len(body) < length {
		size := min(length, max(firstAllocation, 2*len(body)))
		if len(body) > 0 {
			if err := grow(size - len(body)); err != nil {
				return nil, err
			}
		}
		grown := make([]byte, size)
		if _, err := io.ReadFull(r, grown[copy(grown, body):]); err != nil {
			return nil, err
		}
		body = grown
	}
	return body, nil
}

// moreOf is more for a list that has n items so far.
func (d *decoder) moreOf(what string, n int) bool {
	if n >= maxListed && d.more() {
		d.fail(PacketTooLarge, "it has more than %d %s", maxListed, what)
	}
	return d.more()
}

func decode(first byte, body []byte, v Version) (Packet, error) {
	d := decoder{kind: Kind(first >> 4), version: v, rest: body}
	var p Packet
	switch d.kind {
	case connect:
		p = d.connect()
	case connack:
		p = d.connack()
	case publish:
		p = d.publish(first)
	case Puback, Pubrec, Pubrel, Pubcomp:
		p = d.ack()
	case subscribe:
		p = d.subscribe()
	case suback:
		p = d.suback()
	case unsubscribe:
		p = d.unsubscribe()
	case unsuback:
		p = d.unsuback()
	case pingreq:
		p = &Pingreq{}
	case pingresp:
		p = &Pingresp{}
	case disconnect:
		p = d.disconnect()
	case auth:
		p = d.auth()
	}
	if d.more() {
		d.fail(MalformedPacket, "%d bytes follow the last field", len(d.rest))
	}
	if d.err == nil {
		return p, nil
	}
	if c, ok := p.(*Connect); ok && c.Version != 0 {
		return &Connect{Version: c.Version}, d.err
	}
	return nil, d.err
}
