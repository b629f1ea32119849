package shard

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// A LetterID names one of a group's dead letters. A message can die more than
// once, after a rewind, so its offset is not enough.
type LetterID struct {
	Mailbox string
	Offset  uint64
	At      mailbox.Time
}

// Code is the layout of an id, in the journal and in page tokens.
func (id *LetterID) Code(c *codec.Coder) {
	codec.String(c, &id.Mailbox)
	codec.Uint(c, &id.Offset)
	codec.Int(c, &id.At)
}

// Compare orders ids as their rows are ordered.
func (id LetterID) Compare(other LetterID) int {
	return cmp.Or(strings.Compare(id.Mailbox, other.Mailbox), cmp.Compare(id.Offset, other.Offset), cmp.Compare(id.At, other.At))
}

// A Letter is a dead letter and its id.
type Letter struct {
	ID LetterID
	mailbox.DeadLetter
}

func (e *loop) bury(g *group, name string, letter *mailbox.DeadLetter) {
	g.DeadLetters++
	id := LetterID{name, letter.Message.Offset, letter.At}
	e.putRow(g.letterKey(id), codec.Encode(letter.Code))
	e.indexLetter(g, id, letter)
}

func (e *loop) purge(g *group, id LetterID, count int64) {
	if g.DeadLetters -= count; id.At == 0 {
		e.clearRows(g.lettersKey().name(id.Mailbox))
		g.hasStrayStubs = true
	} else {
		e.putRow(g.letterKey(id), nil)
		e.putRow(g.letterIndexKey(id), nil)
	}
	if g.hasStrayStubs && g.DeadLetters == 0 {
		e.clearRows(g.letterIndex())
		g.hasStrayStubs = false
	}
}

// Letters lists a group's dead letters in order of id.
type Letters struct {
	Group mailbox.GroupID
	// Mailbox, unless it is "", and Offset, unless it is nil, narrow the list.
	Mailbox string
	Offset  *uint64
	After   LetterID
	// Limit and MaxBytes end the page.
	Limit, MaxBytes int
}

// A LetterPage is the result of [Letters].
type LetterPage struct {
	Letters []Letter
	More    bool
}

func (cmd Letters) run(e *loop, c *call, page *LetterPage) {
	g := e.group(c, cmd.Group)
	if g == nil || g.DeadLetters == 0 {
		return
	}
	prefix := g.lettersKey()
	skip := len(prefix)
	if cmd.Mailbox != "" {
		if prefix = prefix.name(cmd.Mailbox); cmd.Offset != nil {
			prefix = prefix.number(*cmd.Offset)
		}
	}
	span := prefix.spanFrom(append(g.letterKey(cmd.After), 0))
	if string(span.Start) >= string(span.End) {
		return
	}
	letters := e.rows.view(span)
	e.query(c, func(table store.Table) error {
		return letters.read(table, func(k, value []byte) (bool, error) {
			if page.More = len(page.Letters) == cmd.Limit || cmd.MaxBytes <= 0; page.More {
				return false, nil
			}
			var letter Letter
			if err := decodeRow(k, slices.Clone(value), letter.Code); err != nil {
				return false, err
			}
			name, _, _ := strings.Cut(string(k[skip:]), "\x00")
			letter.ID = LetterID{name, letter.Message.Offset, letter.At}
			page.Letters = append(page.Letters, letter)
			cmd.MaxBytes -= len(value)
			return true, nil
		})
	}, func() {})
}

// Exhume removes dead letters, and with Redrive sends each back to the end of
// its mailbox in the same write. Its result is how many there were.
type Exhume struct {
	Group   mailbox.GroupID
	Letters []LetterID
	Redrive bool
}

func (cmd Exhume) run(e *loop, c *call, count *int) {
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	exhume := func(b *box, i int) bool {
		k := g.letterKey(cmd.Letters[i])
		row, ok := e.row(b, k)
		if row == nil || c.err != nil {
			return ok
		}
		if cmd.Redrive {
			if done, err := e.redrive(b, g, k, row); !done || err != nil {
				c.fail(err)
				return done
			}
		}
		e.record(entry{kind: lettersPurged, group: g.ID, letters: cmd.Letters[i], count: 1})
		*count++
		return true
	}
	for i, id := range cmd.Letters {
		e.visit(g.topic, id.Mailbox, task{call: c, group: g, item: i, run: exhume})
	}
}

func (e *loop) redrive(b *box, g *group, k key, row []byte) (done bool, err error) {
	var letter mailbox.DeadLetter
	if err := decodeRow(k, row, letter.Code); err != nil {
		return true, err
	}
	draft := mailbox.Redraft(&letter, g.ID)
	return e.accept(b, &draft, new(mailbox.Accepted))
}

// countLetters has b's task wait until counts says how many dead letters each
// group has from b.
func (e *loop) countLetters(b *box, counts map[*group]int64) (waiting bool) {
	views := map[*group]view{}
	for _, g := range b.topic.groups {
		if g.DeadLetters > 0 {
			views[g] = e.rows.view(g.lettersKey().name(b.Name).span())
		}
	}
	if len(views) == 0 {
		return false
	}
	e.loadFor(b, func(table store.Table) (err error) {
		for g, letters := range views {
			err = errors.Join(err, letters.scan(table, func(_, _ []byte) bool {
				counts[g]++
				return true
			}))
		}
		return err
	}, func() {})
	return true
}
