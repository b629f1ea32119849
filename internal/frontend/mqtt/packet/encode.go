package packet

import (
	"encoding/binary"
	"math"
	"math/bits"
	"unicode/utf8"
)

// begin adds a packet's first byte, and returns where its body starts.
func begin(buf []byte, first byte) (_ []byte, start int) {
	return append(buf, first), len(buf) + 1
}

// finish puts the length of buf[start:] in front of it.
func finish(buf []byte, start int) []byte {
	return insertVarint(buf, start, len(buf)-start)
}

func insertVarint(buf []byte, at, n int) []byte {
	end := len(buf)
	buf = binary.AppendUvarint(buf, uint64(n))
	copy(buf[at+len(buf)-end:], buf[at:end])
	binary.PutUvarint(buf[at:], uint64(n))
	return buf
}

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendUint16(buf []byte, n uint16) []byte { return binary.BigEndian.AppendUint16(buf, n) }

func appendBinary(buf, b []byte) []byte {
	b = b[:min(len(b), math.MaxUint16)]
	return append(appendUint16(buf, uint16(len(b))), b...)
}

func appendString(buf []byte, s string) []byte {
	if len(s) > math.MaxUint16 {
		end := math.MaxUint16
		for end > 0 && !utf8.RuneStart(s[end]) {
			end--
		}
		s = s[:end]
	}
	return append(appendUint16(buf, uint16(len(s))), s...)
}

// appendOutcome ends an ack or a DISCONNECT in its shortest form.
func appendOutcome(buf []byte, v Version, k Kind, r Reason, p *Properties) []byte {
	if v != V5 {
		return buf
	}
	start := len(buf)
	buf = p.append(append(buf, byte(r)), v, k)
	switch {
	case len(buf) > start+2:
		return buf
	case r != Success:
		return buf[:start+1]
	default:
		return buf[:start]
	}
}

// bit returns mask if set is true, and otherwise 0.
func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}
