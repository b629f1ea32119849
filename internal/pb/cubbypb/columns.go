// Package cubbypb is the native protocol: the code generated from
// proto/cubby/v1, and the handling of columns that both of its ends share.
package cubbypb

// Add appends an entry to c.
func Add[T string | []byte](c *Column, entry T) {
	c.Sizes, c.Data = append(c.Sizes, uint32(len(entry))), append(c.Data, entry...)
}

// Empty removes the entries and keeps their room.
func (c *Column) Empty() { c.Sizes, c.Data = c.Sizes[:0], c.Data[:0] }

// Has reports whether c is well formed and has n entries.
func (c *Column) Has(n int) bool {
	var total uint64
	for _, size := range c.GetSizes() {
		total += uint64(size)
	}
	return len(c.GetSizes()) == n && total == uint64(len(c.GetData()))
}

// HasAllOrNone is [Column.Has] for a column that may be left out.
func (c *Column) HasAllOrNone(n int) bool { return c.Has(0) || c.Has(n) }

// A Scanner walks a column that is well formed.
type Scanner[T string | []byte] struct {
	sizes []uint32
	data  T
}

// Strings returns a scanner whose entries share one copy of the column.
func (c *Column) Strings() Scanner[string] { return Scanner[string]{c.GetSizes(), string(c.GetData())} }

// Bytes returns a scanner whose entries share the column's memory.
func (c *Column) Bytes() Scanner[[]byte] { return Scanner[[]byte]{c.GetSizes(), c.GetData()} }

// Next returns the next entry.
func (s *Scanner[T]) Next() T {
	entry := s.data[:s.sizes[0]]
	s.sizes, s.data = s.sizes[1:], s.data[len(entry):]
	return entry
}

// NextOr is [Scanner.Next] for a column that may be left out.
func (s *Scanner[T]) NextOr(missing T) T {
	if len(s.sizes) == 0 {
		return missing
	}
	return s.Next()
}

// NewMessages returns an empty batch that can be added to.
func NewMessages() *Messages {
	return &Messages{Mailboxes: &Column{}, Ids: &Column{}, Bodies: &Column{}}
}

// Len returns the number of messages.
func (m *Messages) Len() int { return len(m.GetMailboxes().GetSizes()) }

// Add appends a message. It takes over extras, which may be nil.
func (m *Messages) Add(mailbox, id string, body []byte, extras *Extras) {
	if extras != nil {
		extras.Index = uint32(m.Len())
		m.Extras = append(m.Extras, extras)
	}
	Add(m.Mailboxes, mailbox)
	Add(m.Ids, id)
	Add(m.Bodies, body)
}

// Empty removes the messages and keeps their room.
func (m *Messages) Empty() {
	m.Mailboxes.Empty()
	m.Ids.Empty()
	m.Bodies.Empty()
	m.Extras = nil
}

// Has reports whether m is well formed and has n messages.
func (m *Messages) Has(n int) bool {
	last := int64(-1)
	for _, e := range m.GetExtras() {
		if int64(e.Index) <= last || len(e.Properties)%2 != 0 {
			return false
		}
		last = int64(e.Index)
	}
	return last < int64(n) && m.GetMailboxes().Has(n) && m.GetIds().Has(n) && m.GetBodies().Has(n)
}

// A MessageScanner walks a batch that is well formed.
type MessageScanner struct {
	mailboxes, ids Scanner[string]
	bodies         Scanner[[]byte]
	extras         []*Extras
	index          uint32
}

// Scan returns a scanner whose bodies share m's memory.
func (m *Messages) Scan() MessageScanner {
	return MessageScanner{
		mailboxes: m.GetMailboxes().Strings(), ids: m.GetIds().Strings(),
		bodies: m.GetBodies().Bytes(), extras: m.GetExtras(),
	}
}

// Next returns the next message. Appending to its body does not harm another's.
func (s *MessageScanner) Next() (mailbox, id string, body []byte, extras *Extras) {
	if len(s.extras) > 0 && s.extras[0].Index == s.index {
		extras, s.extras = s.extras[0], s.extras[1:]
	}
	s.index++
	body = s.bodies.Next()
	return s.mailboxes.Next(), s.ids.Next(), body[:len(body):len(body)], extras
}

// Has reports whether s is well formed and has n messages.
func (s *Stored) Has(n int) bool {
	return s.GetMessages().Has(n) && len(s.GetOffsets()) == n && len(s.GetSentAt()) == n
}
