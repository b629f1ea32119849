package mailbox

import (
	"github.com/cubbymq/cubby/internal/codec"
)

// headLayout is the first field of a stored head, so that later layouts can
// sit beside this one.
const headLayout uint8 = 1

// CodeHead is the stored layout of a mailbox that exists, without its messages.
func (m *Mailbox) CodeHead(c *codec.Coder) {
	layout := headLayout
	if codec.Uint(c, &layout); layout != headLayout {
		c.Fail()
	}
	codec.Uint(c, &m.Base)
	codec.Uint(c, &m.First)
	codec.Uint(c, &m.End)
	codec.Int(c, &m.Bytes)
	codec.Fixed(c, &m.CreatedAt)
	m.codeTime(c, &m.LastWrite)
	m.codeTime(c, &m.FirstAt)
	codec.Uint(c, &m.Floor)
	codec.Uint(c, &m.Stop)
	codec.Uint(c, &m.Special)
	for i := range m.Filed {
		m.codeTime(c, &m.Filed[i])
	}
	m.codeExtras(c)
	codec.Bytes(c, &m.recent)
	codec.Len(c, &m.Cursors)
	for i := range m.Cursors {
		m.codeCursor(c, &m.Cursors[i])
	}
	if c.Reading() {
		// A mailbox is most often loaded to be sent to.
		m.Exists, m.recent = true, append(make(recentIDs, 0, len(m.recent)+recentWidth), m.recent...)
		if uint64(len(m.recent)) != min(m.End-m.Base, recentCount)*recentWidth {
			c.Fail()
		}
	}
}

// codeExtras is for what few mailboxes have.
func (m *Mailbox) codeExtras(c *codec.Coder) {
	overrides, holds, hasHistory, outOfTurn := m.Overrides != nil, m.holding != nil, !m.history.isEmpty(), m.outOfTurn.entries() > 0
	if codec.Flags(c, &overrides, &holds, &hasHistory, &outOfTurn); overrides {
		codec.Optional(c, &m.Overrides, codeOverrides)
	}
	if holds {
		codec.Optional(c, &m.holding, func(c *codec.Coder, h *Holding) { h.code(c) })
	}
	if hasHistory {
		made(&m.history).code(c)
	}
	if outOfTurn {
		m.codeOutOfTurn(c)
	}
}

func (m *Mailbox) codeCursor(c *codec.Coder, cur *Cursor) {
	codec.Uint(c, &cur.Group)
	codec.Uint(c, &cur.Next)
	codec.Uint(c, &cur.Floor)
	codec.Uint(c, &cur.Stop)
	m.codeTime(c, &cur.Since)
	codec.String(c, &cur.Last)
	codec.Uint(c, &cur.Epoch)
	cur.receipts.code(c)
	for i := range cur.Listed {
		m.codeTime(c, &cur.Listed[i])
	}
	cur.Sorted.code(c)
	codec.Len(c, &cur.Open)
	for i := range cur.Open {
		d := &cur.Open[i]
		expires := d.ExpiresAt != 0
		if codec.Flags(c, &d.Control, &d.InFlight, &d.Evicted, &d.Paid, &d.Lapsed, &expires); expires {
			m.codeTime(c, &d.ExpiresAt)
		}
		codec.Uint(c, &d.Offset)
		m.codeTime(c, &d.SentAt)
		codec.String(c, &d.ID)
		d.code(c)
		codec.Uint(c, &d.Serial)
		m.codeTime(c, &d.LeasedAt)
		codec.Int(c, &d.Failures)
		m.codeTime(c, &d.RetryAt)
	}
}

func (l *Lease) code(c *codec.Coder) {
	codec.Flags(c, &l.Renewed, &l.Alone)
	codec.String(c, &l.Holder)
	codeLane(c, &l.Lane)
	codec.Int(c, &l.Term)
	codec.Uint(c, &l.Poll)
}

// codeTime stores a time by how it differs from CreatedAt, which is short for
// the many that are close to it, and stores none as 0.
func (m *Mailbox) codeTime(c *codec.Coder, t *Time) {
	var stored uint64
	if *t != 0 {
		stored = uint64(*t^m.CreatedAt) + 1
	}
	if codec.Uint(c, &stored); c.Reading() && stored != 0 {
		*t = Time(stored-1) ^ m.CreatedAt
	}
}
