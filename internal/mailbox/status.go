package mailbox

import (
	"slices"

	"github.com/cubbymq/cubby/internal/codec"
)

// A Status is what has become of a message for one group. Its number is stored.
type Status uint8

// The statuses.
const (
	IsAcked Status = iota
	IsQueued
	IsInFlight
	IsSuperseded
	IsSkipped
	IsFiltered
	IsDead
	IsExpired
	IsWithdrawn
)

// A Span gives the offsets From up to, but not including, To a status for one group. In a list,
// a later span overrules an earlier one, and an offset that none covers is acked. So a healthy
// mailbox needs none.
type Span struct {
	Group    GroupID
	From, To uint64
	Status   Status
}

// Spans is a list of them.
type Spans []Span

// Code is the stored layout of spans.
func (spans *Spans) Code(c *codec.Coder) {
	codec.Slice(c, spans, func(c *codec.Coder, s *Span) {
		codec.Uint(c, &s.Group)
		codec.Uint(c, &s.From)
		length := s.To - s.From
		if codec.Uint(c, &length); c.Reading() {
			s.To = s.From + length
		}
		codec.Uint(c, &s.Status)
	})
}

// Within returns the spans that touch the offsets from up to to.
func (spans Spans) Within(from, to uint64) Spans {
	return slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.To <= from || s.From >= to })
}

func (spans Spans) end() (end uint64) {
	for _, s := range spans {
		end = max(end, s.To)
	}
	return end
}

// Paint sets a group's statuses, of which the first is for the offset from.
func (spans Spans) Paint(group GroupID, from uint64, statuses []Status) {
	for _, s := range spans {
		for offset := max(s.From, from); s.Group == group && offset < min(s.To, from+uint64(len(statuses))); offset++ {
			statuses[offset-from] = s.Status
		}
	}
}

// maxRecentSpans is how many spans a head has before they move to a row.
const maxRecentSpans = 16

// A history says why messages were settled other than by an ack.
type history struct {
	recent Spans
	// pages numbers the rows, which have an End from low to high.
	pages, low, high uint64
}

// A Page is spans that have moved out of a head. They are all below its End.
type Page struct {
	End, Number uint64
	Spans       Spans
}

func (h *history) isEmpty() bool { return h == nil || len(h.recent) == 0 && h.high == 0 }

func (h *history) spans() Spans {
	if h == nil {
		return nil
	}
	return h.recent
}

func (h *history) code(c *codec.Coder) {
	h.recent.Code(c)
	codec.Uint(c, &h.pages)
	codec.Uint(c, &h.low)
	codec.Uint(c, &h.high)
}

// note records a status. The messages of an unordered topic have none.
func (s *Step) note(group GroupID, from, to uint64, status Status) {
	if from >= to || s.Topic.Layout == Queue || s.Topic.Layout == Ticket {
		return
	}
	h := made(&s.Box.history)
	for i, last := range slices.Backward(h.recent) {
		if last.Group != group {
			continue
		}
		if last.Status != status || last.To != from {
			break
		}
		h.recent[i].To = to
		return
	}
	if len(h.recent) == maxRecentSpans {
		if h.pages, h.high = h.pages+1, max(s.Box.End, h.high, h.recent.end()); h.low == 0 {
			h.low = h.high
		}
		s.Effects.Pages, h.recent = append(s.Effects.Pages, Page{h.high, h.pages, h.recent}), nil
	}
	h.recent = append(h.recent, Span{group, from, to, status})
}

// forgetBelow drops the history of messages that are gone.
func (s *Step) forgetBelow(offset uint64) {
	h := s.Box.history
	if h == nil {
		return
	}
	h.recent = slices.DeleteFunc(h.recent, func(span Span) bool { return span.To <= offset })
	if h.high == 0 || h.low > offset {
		return
	}
	if s.Effects.Forgotten, h.low = offset, offset+1; h.high <= offset {
		h.pages, h.low, h.high = 0, 0, 0
	}
}

// HasPages reports whether some page may have a span that ends above an offset.
func (m *Mailbox) HasPages(above uint64) bool { return m.history != nil && m.history.high > above }

// Spans returns those that overrule the pages, for the offsets from up to to. They leave out that
// an ordinary message from a cursor's Next on is queued, unless it is withdrawn.
func (m *Mailbox) Spans(from, to uint64) Spans {
	spans := slices.Clone(m.history.spans())
	var withdrawn runs
	if o := m.outOfTurn; o != nil {
		withdrawn = slices.Concat(o.withdrawn.above(from), o.withdrawnSteers.above(from))
	}
	for i := range m.Cursors {
		c := &m.Cursors[i]
		for _, r := range withdrawn {
			if r.from < to {
				spans = append(spans, Span{c.Group, r.from, r.to, IsWithdrawn})
			}
		}
		for j := range c.Open {
			d, status := &c.Open[j], IsQueued
			if d.InFlight {
				status = IsInFlight
			}
			spans = append(spans, Span{c.Group, d.Offset, d.Offset + 1, status})
		}
	}
	return spans.Within(from, to)
}
