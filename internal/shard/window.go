package shard

import (
	"errors"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// A topic can be a window on the dead letters of the groups that have one name. Its
// queue gets a stub for each letter: a message with the letter's id, tag and
// properties, for filters to see, whose body says where the letter is. A group indexes its letters by time for this, and
// notes how far the window has been shown them.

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
	// newest is when the latest letter died. The window has those up to upTo.
	newest, upTo mailbox.Time
	window       TopicID
	busy         bool
}

func (s *showing) code(c *codec.Coder) {
	codec.Fixed(c, &s.newest)
	codec.Fixed(c, &s.upTo)
	codec.Uint(c, &s.window)
}

// indexLetter leaves out those of a window's own groups, which could go round for ever.
func (e *loop) indexLetter(g *group, id LetterID, letter *mailbox.DeadLetter) {
	content, err := letter.Message.Content.Unpack()
	if err != nil || g.topic.WindowOn != "" {
		return
	}
	stub := mailbox.Content{ID: content.ID, Tag: content.Tag, Properties: content.Properties, Body: codec.Encode((&Stub{g.ID, id}).Code)}
	e.putRow(g.letterIndexKey(id), stub.Pack())
	if g.showing.newest = id.At; e.live && e.windows[g.Name] != nil {
		e.deferred = append(e.deferred, func() { e.show(g) })
	}
}

// show brings a group's window up to date, if it has one.
func (e *loop) show(g *group) {
	s, window := &g.showing, e.windows[g.Name]
	if window == nil || s.busy || g.retired {
		return
	}
	from, upTo := s.upTo, s.newest
	if s.window != window.ID {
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
		e.visit(window, e.Queue, task{call: job, group: g, run: func(b *box, _ int) bool {
			if done, _ := e.ensure(b, nil); !done { // a window has no quota
				return false
			}
			for _, stub := range stubs {
				e.step.Append(&mailbox.Draft{Content: stub})
			}
			e.record(entry{kind: lettersShown, topic: window.ID, group: g.ID, letters: LetterID{At: upTo}})
			return true
		}})
		e.finish(job)
	})
}

// scanStubs returns a page of an index, and the time up to which that is complete.
func scanStubs(table store.Table, index view, newest mailbox.Time) (stubs []mailbox.Packed, upTo mailbox.Time, err error) {
	var damage error
	var last mailbox.Time
	upTo = newest
	err = index.scan(table, func(k, value []byte) bool {
		var stub Stub
		content, err := mailbox.Packed(value).Unpack()
		if damage = errors.Join(err, decodeRow(k, content.Body, stub.Code)); damage != nil || stub.Letter.At > newest {
			return false
		}
		if len(stubs) >= showPage && stub.Letter.At > last {
			upTo = last
			return false
		}
		stubs, last = append(stubs, append(mailbox.Packed(nil), value...)), stub.Letter.At
		return true
	})
	return stubs, upTo, errors.Join(err, damage)
}
