package mailbox

import (
	"bytes"

	"github.com/cubbymq/cubby/internal/codec"
)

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
