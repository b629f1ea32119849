package mailbox

import (
	"bytes"

	"github.com/cubbymq/cubby/internal/codec"
)

// A Handout is a leased message, as its consumer gets it.
type Handout struct {
	Mailbox         string
	Message         Message
	Attempt         int
	Serial          uint64
	LeasedAt, Until Time
}

// Handout returns message as the holder of d gets it. A supersede tells the group's highest
// boundary, since it may have replaced one that went further.
func (m *Mailbox) Handout(c *Cursor, d *Delivery, message *Message) Handout {
	h := Handout{Mailbox: m.Name, Message: *message, Attempt: d.Attempt(), Serial: d.Serial, LeasedAt: d.LeasedAt, Until: d.Until}
	if message.Through != 0 {
		h.Message.Through = c.Floor
	}
	return h
}

func (h *Handout) code(c *codec.Coder) {
	codec.String(c, &h.Mailbox)
	h.Message.Code(c)
	codec.Int(c, &h.Attempt)
	codec.Uint(c, &h.Serial)
	codec.Fixed(c, &h.LeasedAt)
	codec.Fixed(c, &h.Until)
}

// MarshalBinary returns h as it travels between nodes, without the cost of reflection.
func (h *Handout) MarshalBinary() ([]byte, error) {
	c := codec.NewWriter(make([]byte, 0, len(h.Mailbox)+len(h.Message.Content)+64))
	h.code(c)
	return c.Buffer(), nil
}

// UnmarshalBinary undoes MarshalBinary.
func (h *Handout) UnmarshalBinary(data []byte) error { return codec.Decode(bytes.Clone(data), h.code) }
