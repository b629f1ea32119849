// Package codec is the binary layout of everything the broker stores.
//
// A type describes its layout once, as a function that passes each field to a
// [Coder]. The same function then writes and reads it, so the two cannot drift
// apart.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that do not have the layout asked for.
var ErrMalformed = errors.New("malformed record")

// A Coder either appends fields to a buffer or reads them from one. After the
// first fault it reads nothing more, so callers check once, at the end.
type Coder struct {
	buf     []byte
	reading bool
	failed  bool
}

// NewWriter returns a Coder that appends to buf.
func NewWriter(buf []byte) *Coder { return &Coder{buf: buf} }

// NewReader returns a Coder that reads buf. Byte slices that it fills in share
// buf's memory; strings do not.
func NewReader(buf []byte) *Coder { return &Coder{buf: buf, reading: true} }

// Encode returns the fields that layout names, as bytes.
func Encode(layout func(*Coder)) []byte {
	c := NewWriter(nil)
	layout(c)
	return c.buf
}

// Decode fills in the fields that layout names, which must use up all of data.
func Decode(data []byte, layout func(*Coder)) error {
	c := NewReader(data)
	layout(c)
	return c.End()
}

// Reading reports whether c fills fields in.
func (c *Coder) Reading() bool { return c.reading }

// Buffer returns what was written, or what is left to read.
func (c *Coder) Buffer() []byte { return c.buf }

// Reset starts c over on buf, in the same direction.
func (c *Coder) Reset(buf []byte) { c.buf, c.failed = buf, false }

// Fail marks the input as malformed.
func (c *Coder) Fail() { c.buf, c.failed = nil, true }

// Err reports whether the input was malformed so far.
func (c *Coder) Err() error {
	if c.failed {
		return ErrMalformed
	}
	return nil
}

// End is Err for a reader that should have nothing left.
func (c *Coder) End() error {
	if len(c.buf) > 0 {
		c.Fail()
	}
	return c.Err()
}

// Uint codes an unsigned number in as few bytes as it needs.
func Uint[T ~uint8 | ~uint32 | ~uint64](c *Coder, v *T) {
	if !c.reading {
		if *v < 0x80 { // most are, and a plain append need not store the buffer's address again
			c.buf = append(c.buf, byte(*v))
		} else {
			c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		}
		return
	}
	x, n := binary.Uvarint(c.buf)
	if n <= 0 || uint64(T(x)) != x {
		c.Fail()
		return
	}
	*v, c.buf = T(x), c.buf[n:]
}

// Int codes a signed number in as few bytes as it needs.
func Int[T ~int | ~int64](c *Coder, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	x, n := binary.Varint(c.buf)
	if n <= 0 {
		c.Fail()
		return
	}
	*v, c.buf = T(x), c.buf[n:]
}

// Fixed codes a number in eight bytes, which suits hashes and times.
func Fixed[T ~int64 | ~uint64](c *Coder, v *T) {
	switch {
	case !c.reading:
		c.buf = binary.LittleEndian.AppendUint64(c.buf, uint64(*v))
	case len(c.buf) < 8:
		c.Fail()
	default:
		*v, c.buf = T(binary.LittleEndian.Uint64(c.buf)), c.buf[8:]
	}
}

// Flags codes booleans as the bits of one number. More may be added at the end
// of the list later: older data reads them as false.
func Flags(c *Coder, flags ...*bool) {
	var bits uint64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	Uint(c, &bits)
	if !c.reading {
		return
	}
	if bits>>len(flags) != 0 {
		c.Fail()
	}
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
}

// Bool codes one boolean.
func Bool(c *Coder, v *bool) { Flags(c, v) }

// length codes the size of something whose every unit takes at least a byte,
// so damaged input cannot ask for more memory than its own size.
func (c *Coder) length(n int) int {
	size := uint64(n)
	Uint(c, &size)
	if c.reading && (c.failed || size > uint64(len(c.buf))) {
		c.Fail()
		return 0
	}
	return int(size)
}

// Bytes codes a byte slice.
func Bytes[T ~[]byte](c *Coder, v *T) {
	n := c.length(len(*v))
	if c.reading {
		*v, c.buf = T(c.buf[:n:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// String codes a string.
func String[T ~string](c *Coder, v *T) {
	n := c.length(len(*v))
	if c.reading {
		*v, c.buf = T(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// Len codes the length of a slice, and makes it when reading. The caller then
// codes each element.
func Len[S ~[]T, T any](c *Coder, v *S) {
	n := c.length(len(*v))
	if !c.reading {
		return
	}
	*v = nil
	if n > 0 {
		*v = make(S, n)
	}
}

// Slice codes a slice whose elements have the given layout.
func Slice[S ~[]T, T any](c *Coder, v *S, layout func(*Coder, *T)) {
	Len(c, v)
	for i := range *v {
		layout(c, &(*v)[i])
	}
}

// Optional codes a pointer that may be nil.
func Optional[T any](c *Coder, v **T, layout func(*Coder, *T)) {
	present := *v != nil
	Bool(c, &present)
	if c.reading {
		*v = nil
		if present {
			*v = new(T)
		}
	}
	if present {
		layout(c, *v)
	}
}
