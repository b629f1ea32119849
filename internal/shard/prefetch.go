package shard

import (
	"runtime"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// A busy shard spends much of its time waiting for main memory, since each
// mailbox and each message is somewhere else. Reading a whole batch's worth in a
// tight loop first lets those waits overlap. Nothing here changes any state.

// prefetchLeast is the smallest batch that gains anything, and prefetchMost
// about the largest that stays in the processor's cache.
const prefetchLeast, prefetchMost = 4, 256

// prefetchLine reads ahead what serving the next mailboxes of a line will.
func (e *loop) prefetchLine(l *line) {
	d := &e.dispatcher
	d.items = l.front(d.items[:0], lookAhead)
	e.prefetchBoxes(l.topic, l.group, len(d.items), func(i int) string { return d.items[i].name })
}

// prefetchBoxes reads ahead what visits to n mailboxes will, for a group if there is one.
func (e *loop) prefetchBoxes(t *topic, g *group, n int, name func(i int) string) {
	if n < prefetchLeast {
		return
	}
	var boxes [prefetchMost]*box
	var tags [prefetchMost]uint32
	cached, shelved := boxes[:0], tags[:0]
	for i := range min(n, prefetchMost) {
		if b := t.boxes[name(i)]; b != nil {
			cached = append(cached, b)
		} else {
			shelved = append(shelved, e.shelf.Tag(e.shelf.keyOf(t, name(i))))
		}
	}
	prefetchHeads(cached)
	if g != nil {
		sum := 0
		for _, b := range cached {
			sum += b.PrefetchNext(g.ID)
		}
		runtime.KeepAlive(sum)
	}
	e.shelf.Prefetch(shelved)
}

func prefetchHeads(boxes []*box) {
	sum := 0
	for _, b := range boxes {
		sum += len(b.Name) + int(b.FirstAt) + len(b.Cursors) + len(b.Log.Tail()) + len(b.waiting) + b.size
	}
	for _, b := range boxes {
		sum += b.Prefetch()
	}
	runtime.KeepAlive(sum)
}

// prefetchTails reads ahead the messages of the first boxes, and returns how many
// boxes that covers.
func prefetchTails(boxes []*savedBox) (n int) {
	var tails [prefetchMost][]mailbox.Message
	sum := 0
	for messages := 0; n < len(boxes) && messages < prefetchMost; n++ {
		tail := boxes[n].tail
		tails[n], messages = tail[:min(len(tail), prefetchMost)], messages+max(len(tail), 1)
	}
	for _, tail := range tails[:n] {
		for i := range tail {
			sum += len(tail[i].Content)
		}
	}
	for _, tail := range tails[:n] {
		for i := range tail {
			sum += tail[i].Content.Prefetch()
		}
	}
	runtime.KeepAlive(sum)
	return n
}

func prefetchDrafts(messages []Addressed) {
	sum := 0
	for i := range min(len(messages), prefetchMost) {
		sum += messages[i].Content.Prefetch()
	}
	runtime.KeepAlive(sum)
}
