package shard

import (
	"errors"
	"slices"

	"github.com/google/btree"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/store"
)

// rows holds the changes to the table that no finished checkpoint has, other
// than those to heads and chunks, which the cache holds.
type rows struct {
	changed *btree.BTreeG[rowChange]
	cleared []clearing
	// round numbers the checkpoint that will take changes made now.
	round int
}

type rowChange struct {
	key   string
	value []byte // nil deletes
	round int
}

type clearing struct {
	store.Span
	round int
}

func newRows() rows { return rows{changed: newChanges()} }

func newChanges() *btree.BTreeG[rowChange] {
	return btree.NewG(16, func(a, b rowChange) bool { return a.key < b.key })
}

// putRow sets a row, or deletes it if value is nil.
func (e *loop) putRow(k key, value []byte) {
	e.rows.changed.ReplaceOrInsert(rowChange{string(k), value, e.rows.round})
	e.unsaved(96 + len(k) + len(value))
}

// clearRows deletes the rows that start with prefix.
func (e *loop) clearRows(prefix key) { e.clearSpan(prefix.span()) }

func (e *loop) clearSpan(span store.Span) {
	var changes []rowChange
	e.rows.changed.AscendRange(rowChange{key: string(span.Start)}, rowChange{key: string(span.End)}, func(c rowChange) bool {
		changes = append(changes, c)
		return true
	})
	for _, change := range changes {
		e.rows.changed.Delete(change)
	}
	e.rows.cleared = append(e.rows.cleared, clearing{span, e.rows.round})
	// Each lookup goes through the clearings, so they count as heavy.
	e.unsaved(4 << 10)
}

// lookup returns a row's value, and false if only the table knows it.
func (r *rows) lookup(k key) ([]byte, bool) {
	if change, ok := r.changed.Get(rowChange{key: string(k)}); ok {
		return change.value, true
	}
	return nil, isCleared(r.cleared, k)
}

func isCleared(cleared []clearing, k []byte) bool {
	return slices.ContainsFunc(cleared, func(c clearing) bool {
		return string(c.Start) <= string(k) && string(k) < string(c.End)
	})
}

// take adds this round's changes to a checkpoint, and begins the next round.
func (r *rows) take(writes *store.Writes) {
	for _, c := range r.cleared {
		if c.round == r.round {
			writes.Clear = append(writes.Clear, c.Span)
		}
	}
	r.changed.Ascend(func(c rowChange) bool {
		if c.round == r.round {
			writes.Rows = append(writes.Rows, store.Row{Key: []byte(c.key), Value: c.value})
		}
		return true
	})
	r.round++
}

// saved forgets the changes that a checkpoint has now written.
func (r *rows) saved() {
	r.cleared = slices.DeleteFunc(r.cleared, func(c clearing) bool { return c.round < r.round })
	left := newChanges()
	r.changed.Ascend(func(c rowChange) bool {
		if c.round == r.round {
			left.ReplaceOrInsert(c)
		}
		return true
	})
	r.changed = left
}

// A view is a span of the table with the unsaved changes laid over it. It may be
// read off the loop.
type view struct {
	span    store.Span
	changed *btree.BTreeG[rowChange]
	cleared []clearing
}

// fewChanges is how many a view copies. With more in its span it shares the whole tree, which
// takes no time, but keeps every unsaved row until the view goes, and makes later changes copy nodes.
const fewChanges = 32

func (r *rows) view(span store.Span) view {
	changed := newChanges()
	r.changed.AscendRange(rowChange{key: string(span.Start)}, rowChange{key: string(span.End)}, func(c rowChange) bool {
		changed.ReplaceOrInsert(c)
		return changed.Len() <= fewChanges
	})
	if changed.Len() > fewChanges {
		changed = r.changed.Clone()
	}
	return view{span, changed, slices.Clone(r.cleared)}
}

// read is scan for a visit that can fail, as on a damaged row.
func (v view) read(table store.Table, visit func(key, value []byte) (more bool, err error)) error {
	var failure error
	err := v.scan(table, func(k, value []byte) (more bool) {
		more, failure = visit(k, value)
		return more && failure == nil
	})
	return errors.Join(err, failure)
}

// scan is [store.Table.Scan] over the view.
func (v view) scan(table store.Table, visit func(key, value []byte) bool) error {
	next, end, more := string(v.span.Start), string(v.span.End), true
	// catchUp visits the changes from next up to k, and reports whether k was among them.
	catchUp := func(k []byte) (replaced bool) {
		if !more || next > string(k) {
			return false
		}
		from := next
		next = end
		v.changed.AscendRange(rowChange{key: from}, rowChange{key: end}, func(c rowChange) bool {
			if c.key > string(k) {
				next = c.key
				return false
			}
			replaced, more = c.key == string(k), c.value == nil || visit([]byte(c.key), c.value)
			return more
		})
		return replaced
	}
	err := table.Scan(v.span, func(k, value []byte) bool {
		if replaced := catchUp(k); more && !replaced && !isCleared(v.cleared, k) {
			more = visit(k, value)
		}
		return more
	})
	if err == nil {
		catchUp(v.span.End)
	}
	return err
}

// decodeRow reads a row's value by its layout.
func decodeRow(k, value []byte, layout func(*codec.Coder)) error {
	if err := codec.Decode(value, layout); err != nil {
		return damaged(k, err)
	}
	return nil
}
