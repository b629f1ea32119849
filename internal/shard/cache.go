package shard

import (
	"time"
	"unsafe"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// idleAfter is how long a mailbox that nobody touches stays in the cache.
const idleAfter = 5 * time.Second

// A box is a mailbox in memory, or the knowledge that there is none by its name.
type box struct {
	mailbox.Mailbox
	topic *topic

	// waiting has its tasks, in order, while a read for it is under way.
	waiting []task
	// fetched holds what was read for the first waiting task.
	fetched *fetched
	// prepared is the topic's version when the cursors were last brought up to
	// date with its groups.
	prepared uint64

	storedFirst uint64
	// stored says that the table has, or is about to have, a head for it, whose
	// first offset is storedFirst.
	stored bool
	// reading says that a read for it is under way, and headless that this is for its head,
	// so that nothing is known of it yet.
	reading, headless     bool
	dirty, saving, listed bool

	lease leaseSlot

	size         int
	steps        int // since it came into the cache
	usedAt       mailbox.Time
	older, newer *box
}

// A cache orders by last use the boxes that have memory to give back.
type cache struct {
	size           int
	oldest, newest *box
}

func (b *box) isPinned() bool { return b.dirty || b.saving || b.reading || len(b.waiting) > 0 }

// box returns the box of a mailbox, and starts to load it if the table may have it.
func (e *loop) box(t *topic, name string) *box {
	b := t.boxes[name]
	if b == nil {
		if b = e.newBox(t, name); !e.unshelve(b) && t.cold > 0 {
			e.loadHead(b)
		}
	}
	return b
}

func (e *loop) newBox(t *topic, name string) *box {
	b := &box{topic: t}
	b.Name = name
	t.boxes[name] = b
	return b
}

// account brings the cache up to date with a box that was used.
func (e *loop) account(b *box) {
	const overhead = int(unsafe.Sizeof(box{})) + 64 // and its map entry
	grown := overhead + b.Size() - b.size
	b.size += grown
	e.cache.size += grown
	if b.dirty && grown > 0 {
		e.unsaved(grown)
	}
	e.cache.unlist(b)
	if b.usedAt = e.now; !b.isPinned() {
		e.cache.list(b)
	}
}

// touch has the next checkpoint write b.
func (e *loop) touch(b *box) {
	if !b.dirty {
		b.dirty = true
		e.saver.dirty = append(e.saver.dirty, b)
		e.unsaved(b.size)
	}
}

func (c *cache) list(b *box) {
	b.listed, b.older = true, c.newest
	if c.newest != nil {
		c.newest.newer = b
	} else {
		c.oldest = b
	}
	c.newest = b
}

func (c *cache) unlist(b *box) {
	if !b.listed {
		return
	}
	if b.older != nil {
		b.older.newer = b.newer
	} else {
		c.oldest = b.newer
	}
	if b.newer != nil {
		b.newer.older = b.older
	} else {
		c.newest = b.older
	}
	b.listed, b.older, b.newer = false, nil, nil
}

// next returns when to drop idle boxes. It is a little late, to drop many at once.
func (c *cache) next() mailbox.Time {
	if c.oldest == nil {
		return mailbox.Never
	}
	return c.oldest.usedAt.Add(idleAfter + idleAfter/10)
}

// trimCache drops boxes that are idle or over the budget. One with a lease keeps
// its head, since the lease table bounds those.
func (e *loop) trimCache() {
	c := &e.cache
	for b := c.oldest; b != nil && (c.size > e.budget() || b.usedAt.Add(idleAfter) <= e.now); b = c.oldest {
		switch {
		case b.isPinned():
			c.unlist(b)
		case b.lease.held:
			b.Log.Shed()
			e.account(b)
			c.unlist(b)
		default:
			e.shelve(b)
			e.evict(b)
		}
	}
}

func (e *loop) evict(b *box) {
	e.cache.unlist(b)
	e.cache.size -= b.size
	if delete(b.topic.boxes, b.Name); len(b.topic.boxes) == 0 {
		b.topic.boxes = map[string]*box{} // an emptied map keeps its size
	}
}
