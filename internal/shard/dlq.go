package shard

import (
	"errors"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// A DLQ is a topic that shows the dead letters of the groups that have one name. Its
// queue gets a stub for each letter: a message with the letter's id, tag and properties,
// for filters to see, whose body says where the letter is. A group indexes its letters
// by time for this, and notes how far the DLQ has been shown them.

// showPage is about how many stubs are appended at once.
const showPage = 256

// A Stub is the body of a message that stands for a dead letter.
type Stub struct {
	Group  mailbox.GroupID
	Letter LetterID
}

// Code is the stored layout of a stub.
func (s *Stub) Code(c *codec.Coder) {
	codec.Uint(c, &s.Group)
	s.Letter.Code(c)
}

type showing struct {
	// newest is when the latest letter died. The DLQ has those up to upTo.
	newest, upTo mailbox.Time
	dlq          TopicID
	busy         bool
}

func (s *showing) code(c *codec.Coder) {
	codec.Fixed(c, &s.newest)
	codec.Fixed(c, &s.upTo)
	codec.Uint(c, &s.dlq)
}

// indexLetter leaves out those of a DLQ's own groups, which could go round for ever.
func (e *loop) indexLetter(g *group, id LetterID, letter *mailbox.DeadLetter) {
	content, err := letter.Message.Content.Unpack()
	if err != nil || g.topic.DLQOf != "" {
		return
	}
	stub := mailbox.Content{ID: content.ID, Tag: content.Tag, Properties: content.Properties, Body: codec.Encode((&Stub{g.ID, id}).Code)}
	e.putRow(g.letterIndexKey(id), stub.Pack())
	if g.showing.newest = id.At; e.live && e.dlqs[g.Name] != nil {
		e.deferred = append(e.deferred, func() { e.show(g) })
	}
}

// show brings a group's DLQ up to date, if it has one.
func (e *loop) show(g *group) {
	s, dlq := &g.showing, e.dlqs[g.Name]
	if dlq == nil || s.busy || g.retired {
		return
	}
	from, upTo := s.upTo, s.newest
	if s.dlq != dlq.ID {
		from = 0
	}
	if from >= upTo {
		return
	}
	s.busy = true
	index := e.rows.view(g.letterIndex().spanFrom(g.letterIndex().number(uint64(from + 1))))
	var stubs []mailbox.Packed
	e.load(func(table store.Table) (err error) {
		stubs, upTo, err = scanStubs(table, index, upTo)
		return err
	}, func() {
		job := &call{pending: 1, then: func() {
			s.busy = false
			e.show(g)
		}}
		e.visit(dlq, e.Queue, task{call: job, group: g, run: func(b *box, _ int) bool {
			if done, _ := e.ensure(b, nil); !done { // a DLQ has no quota
				return false
			}
			for _, stub := range stubs {
				e.step.Append(&mailbox.Draft{Content: stub})
			}
			e.record(entry{kind: lettersShown, topic: dlq.ID, group: g.ID, letters: LetterID{At: upTo}})
			return true
		}})
		e.finish(job)
	})
}

// scanStubs returns a page of an index, and the time up to which that is complete.
func scanStubs(table store.Table, index view, newest mailbox.Time) (stubs []mailbox.Packed, upTo mailbox.Time, err error) {
	var last mailbox.Time
	upTo = newest
	err = index.read(table, func(k, value []byte) (bool, error) {
		var stub Stub
		content, err := mailbox.Packed(value).Unpack()
		if err = errors.Join(err, decodeRow(k, content.Body, stub.Code)); err != nil || stub.Letter.At > newest {
			return false, err
		}
		if len(stubs) >= showPage && stub.Letter.At > last {
			upTo = last
			return false, nil
		}
		stubs, last = append(stubs, append(mailbox.Packed(nil), value...)), stub.Letter.At
		return true, nil
	})
	return stubs, upTo, err
}
