package shard

import (
	"encoding/binary"

	"github.com/google/btree"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

const (
	// agendaFront is how many items stay in memory across a checkpoint.
	agendaFront = 64
	agendaPage  = 512
)

// An agenda is a list of mailboxes in order of time that may be far larger than
// memory. New items and the earliest ones are in memory; each checkpoint moves
// the rest to pages, which come back as their time comes up.
//
// Items are hints. A mailbox's head notes the time under which it is filed, and
// an item that disagrees is dropped when its turn comes, so nothing is ever
// searched for or moved. Heads and agendas are saved together, and replay files
// mailboxes just as live work does, so agendas need no journal entries.
type agenda struct {
	prefix key
	near   *btree.BTreeG[item]
	// horizon is the time of the earliest item in a page.
	horizon mailbox.Time
	loading bool
	changed bool
}

type item struct {
	at    mailbox.Time
	topic TopicID
	name  string
}

func (a item) before(b item) bool {
	if a.at != b.at {
		return a.at < b.at
	}
	return a.topic < b.topic || a.topic == b.topic && a.name < b.name
}

func codeItems(c *codec.Coder, items *[]item) {
	codec.Len(c, items)
	var last mailbox.Time
	for i := range *items {
		it := &(*items)[i]
		step := it.at - last
		codec.Int(c, &step)
		it.at = last + step
		last = it.at
		codec.Uint(c, &it.topic)
		codec.String(c, &it.name)
	}
}

func newAgenda(prefix key) *agenda {
	return &agenda{prefix: prefix.fork(), near: btree.NewG(16, item.before), horizon: mailbox.Never}
}

func (a *agenda) frontKey() key { return a.prefix.text("f") }
func (a *agenda) pagesKey() key { return a.prefix.text("p") }

func (e *loop) file(a *agenda, it item) {
	a.near.ReplaceOrInsert(it)
	a.changed = true
	e.unsaved(48)
}

func (e *loop) unfile(a *agenda, it item) {
	if first, _ := a.near.Min(); first == it { // as it nearly always is, which saves the search
		a.near.DeleteMin()
	} else {
		a.near.Delete(it)
	}
	a.changed = true
	e.unsaved(0)
}

// next returns the time of the earliest item, or Never.
func (a *agenda) next() mailbox.Time {
	if first, ok := a.near.Min(); ok {
		return min(first.at, a.horizon)
	}
	return a.horizon
}

// front appends up to n of the earliest items to items. It returns none if the
// agenda is empty, or a page must be loaded first.
func (a *agenda) front(items []item, n int) []item {
	a.near.Ascend(func(it item) bool {
		if it.at > a.horizon {
			return false
		}
		items = append(items, it)
		return len(items) < n
	})
	return items
}

// loadPage brings the earliest page into memory, and then calls done.
func (e *loop) loadPage(a *agenda, done func()) {
	a.loading = true
	prefix := a.pagesKey()
	pages := e.rows.view(prefix.spanFrom(prefix.fork().number(uint64(a.horizon))))
	var first key
	var items []item
	horizon := mailbox.Never
	e.load(func(table store.Table) error {
		return pages.read(table, func(k, value []byte) (bool, error) {
			if first != nil {
				horizon = mailbox.Time(binary.BigEndian.Uint64(k[len(prefix):]))
				return false, nil
			}
			first = append(first, k...)
			return true, decodeRow(k, value, func(c *codec.Coder) { codeItems(c, &items) })
		})
	}, func() {
		for _, it := range items {
			e.file(a, it)
		}
		if first != nil {
			e.putRow(first, nil)
		}
		a.loading, a.changed, a.horizon = false, true, horizon
		done()
	})
}

// saveAgenda turns what is in memory into rows, for a checkpoint.
func (e *loop) saveAgenda(a *agenda) {
	if !a.changed {
		return
	}
	a.changed = false
	items := make([]item, 0, a.near.Len())
	a.near.Ascend(func(it item) bool {
		items = append(items, it)
		return true
	})
	// A page that is being loaded brings a horizon that must stay true.
	if len(items) > 2*agendaFront && !a.loading {
		a.horizon = min(a.horizon, items[agendaFront].at)
		for rest := items[agendaFront:]; len(rest) > 0; {
			page := takeBatch(&rest, agendaPage)
			e.meta.pages++
			k := a.pagesKey().number(uint64(page[0].at)).number(e.meta.pages)
			e.putRow(k, codec.Encode(func(c *codec.Coder) { codeItems(c, &page) }))
		}
		items = items[:agendaFront]
		a.setFront(items)
	}
	e.putRow(a.frontKey(), codec.Encode(func(c *codec.Coder) { a.codeFront(c, &items) }))
}

func (a *agenda) codeFront(c *codec.Coder, items *[]item) {
	codec.Fixed(c, &a.horizon)
	codeItems(c, items)
}

func (a *agenda) setFront(items []item) {
	a.near.Clear(false)
	for _, it := range items {
		a.near.ReplaceOrInsert(it)
	}
}

// restore takes the front of the agenda from its row, if it has one.
func (a *agenda) restore(row []byte) error {
	if row == nil {
		return nil
	}
	var items []item
	err := decodeRow(a.frontKey(), row, func(c *codec.Coder) { a.codeFront(c, &items) })
	a.setFront(items)
	return err
}
