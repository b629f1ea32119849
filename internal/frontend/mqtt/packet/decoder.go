package packet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf8"
)

const maxVarintSize = 4

// A decoder takes fields from the front of a packet's body. It keeps the first
// failure, and after one every field reads as zero.
type decoder struct {
	kind    Kind
	version Version
	rest    []byte
	err     *Error

	// copied, if set, is a copy of bytes that end where rest ends. Strings are
	// cut from it, and so share one allocation.
	copied string
}

func (d *decoder) fail(reason Reason, format string, args ...any) {
	if d.err == nil {
		d.err = &Error{reason, d.kind.String() + ": " + fmt.Sprintf(format, args...)}
	}
	d.rest = nil
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

// take returns the next n bytes without copying them, or nil if there are fewer.
func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail(MalformedPacket, "a field is cut short")
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) byte() byte {
	if b := d.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (d *decoder) uint16() uint16 {
	if b := d.take(2); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (d *decoder) uint32() uint32 {
	if b := d.take(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (d *decoder) varint() int {
	n, size := parseVarint(d.rest)
	if size == 0 {
		d.fail(MalformedPacket, "a variable byte integer is not valid")
	}
	d.take(size)
	return n
}

// parseVarint returns the variable byte integer that begins b, and its size.
// The size is 0 if it is unfinished, too long or padded (MQTT-1.5.5-1).
func parseVarint(b []byte) (n, size int) {
	value, size := binary.Uvarint(b[:min(len(b), maxVarintSize)])
	if size != varintSize(int(value)) {
		return 0, 0
	}
	return int(value), size
}

// binary returns a copy, which is not nil even if the field is empty.
func (d *decoder) binary() []byte {
	return bytes.Clone(d.take(int(d.uint16())))
}

// string enforces MQTT-1.5.4-1 and -2.
func (d *decoder) string() (s string) {
	field := d.take(int(d.uint16()))
	if d.copied == "" {
		s = string(field)
	} else {
		end := len(d.copied) - len(d.rest)
		s = d.copied[end-len(field) : end]
	}
	if !utf8.ValidString(s) {
		d.fail(MalformedPacket, "a string is not valid UTF-8")
	} else if strings.IndexByte(s, 0) >= 0 {
		d.fail(MalformedPacket, "a string contains U+0000")
	}
	return s
}

// topic reads a topic name or filter, which is never empty (MQTT-4.7.3-1).
func (d *decoder) topic(what string) string {
	s := d.string()
	if s == "" {
		d.fail(ProtocolError, "the %s is empty", what)
	}
	return s
}

func (d *decoder) id() uint16 {
	id := d.uint16()
	if id == 0 {
		d.fail(ProtocolError, "the packet identifier is 0")
	}
	return id
}

func (d *decoder) reason() Reason {
	r := Reason(d.byte())
	if !reasons[r].in.has(d.kind) {
		d.fail(ProtocolError, "the reason code cannot be %v", r)
	}
	return r
}

// outcome reads the reason code and properties that end an ack, a DISCONNECT
// or an AUTH. The sender may leave out the properties, or both.
func (d *decoder) outcome(p *Properties) (r Reason) {
	if d.version != V5 || !d.more() {
		return Success
	}
	if r = d.reason(); d.more() {
		d.properties(p, d.kind)
	}
	return r
}
