package shard

import (
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// Statuses asks what has become of the messages From up to, but not including, To.
type Statuses struct {
	Topic    TopicID
	Mailbox  string
	From, To uint64
}

// A History is the result of [Statuses].
type History struct {
	// First is the lowest offset that it speaks for.
	First uint64
	// Next has each group's next offset.
	Next  map[mailbox.GroupID]uint64
	Spans mailbox.Spans
}

func (cmd Statuses) run(e *loop, c *call, result *History) {
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	e.visit(t, cmd.Mailbox, task{call: c, run: func(b *box, _ int) bool {
		*result = History{First: b.First, Next: map[mailbox.GroupID]uint64{}, Spans: b.Spans(cmd.From, cmd.To)}
		for i := range b.Cursors {
			result.Next[b.Cursors[i].Group] = b.Cursors[i].Next
		}
		if !b.HasPages(cmd.From) {
			return true
		}
		prefix := historyKey(t.ID, b.Name)
		pages := e.rows.view(prefix.spanFrom(prefix.fork().number(cmd.From + 1)))
		var earlier mailbox.Spans
		e.query(c, func(table store.Table) error {
			return pages.read(table, func(k, value []byte) (bool, error) {
				var spans mailbox.Spans
				if err := decodeRow(k, value, spans.Code); err != nil {
					return false, err
				}
				earlier = append(earlier, spans.Within(cmd.From, cmd.To)...)
				return true, nil
			})
		}, func() { result.Spans = append(earlier, result.Spans...) })
		return true
	}})
}

// keepHistory stores the pages that a step has made, and drops those that it has outlived.
func (e *loop) keepHistory(b *box) {
	effects := &e.step.Effects
	for _, page := range effects.Pages {
		if b.Exists && page.End > b.First {
			e.putRow(historyKey(b.topic.ID, b.Name).number(page.End).number(page.Number), codec.Encode(page.Spans.Code))
		}
	}
	if effects.Forgotten > 0 {
		prefix := historyKey(b.topic.ID, b.Name)
		e.clearSpan(store.Span{Start: prefix, End: prefix.fork().number(effects.Forgotten + 1)})
	}
}
