package shard

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// checkpointAfter is the longest that a change waits for a checkpoint to start.
// A quiet shard must not keep the journal's files from being dropped.
const checkpointAfter = 3 * time.Second

// meta is the shard's own counters.
type meta struct {
	// highWater is above every offset of every mailbox deleted so far.
	highWater uint64
	stamp     mailbox.Time
	pages     uint64 // agenda pages ever written
}

func (m *meta) code(c *codec.Coder) {
	codec.Uint(c, &m.highWater)
	codec.Fixed(c, &m.stamp)
	codec.Uint(c, &m.pages)
}

// A saver tracks what the next checkpoint has to write.
type saver struct {
	dirty, saving []*box
	// since is when the first unsaved change was made, or zero.
	since mailbox.Time
	// pinned is the memory that unsaved changes hold, and pinnedBySaving that
	// which the running checkpoint will free.
	pinned, pinnedBySaving int
	journaled              int
	running                *snapshot
	// waiters are the calls of [Save] that the next checkpoint answers.
	waiters []*call
}

// unsaved notes a change that holds on to so many bytes until it is saved.
func (e *loop) unsaved(bytes int) {
	if e.saver.pinned += bytes; e.saver.since == 0 {
		e.saver.since = e.now
	}
}

// isBehind reports whether sends must wait for the running checkpoint.
func (e *loop) isBehind() bool {
	s := &e.saver
	return s.running != nil && s.pinned+s.pinnedBySaving > e.budget()
}

func (s *saver) next() mailbox.Time {
	if s.running != nil || s.since == 0 {
		return mailbox.Never
	}
	return s.since.Add(checkpointAfter)
}

func (e *loop) maybeCheckpoint() {
	s := &e.saver
	if s.running != nil || s.since == 0 {
		return
	}
	clockWentBack := e.now < s.since
	if max(s.pinned, s.journaled) >= e.budget()/3 || e.now >= s.next() || clockWentBack || len(s.waiters) > 0 {
		snap, waiters := e.snapshot(), s.waiters
		s.waiters = nil
		e.background(func() { snap.err = snap.write(e.journal) }, func() {
			e.endCheckpoint()
			e.answerSaves(waiters)
		})
	}
}

// endCheckpoint unpins what the running checkpoint has written.
func (e *loop) endCheckpoint() {
	s := &e.saver
	snap := s.running
	if snap.err != nil {
		e.fail(snap.err)
		return
	}
	e.rows.saved()
	for i := range snap.boxes {
		if i%prefetchMost == 0 {
			prefetchHeads(s.saving[i:min(i+prefetchMost, len(s.saving))])
		}
		saved := &snap.boxes[i]
		b := saved.box
		switch b.saving = false; {
		case b.topic.retired:
		case b.topic.Layout == mailbox.Ticket && !b.isPinned() && !b.lease.held:
			e.shelve(b) // it has waited for a whole checkpoint, or is gone
			e.evict(b)
		case b.steps == 1 && b.Exists && !b.isPinned() && !b.lease.held:
			// A pass over a great many mailboxes must not push out those in use.
			e.shelf.Put(e.shelf.keyOf(b.topic, b.Name), saved.head)
			e.evict(b)
		default:
			b.Saved(saved.end)
			e.account(b)
		}
	}
	s.running, s.saving, s.pinnedBySaving = nil, nil, 0
	snap.arena.free()
	e.unpause()
}

// lastCheckpoint leaves the next start nothing to replay. No worker is running.
func (e *loop) lastCheckpoint() error {
	if e.saver.running != nil {
		e.endCheckpoint()
	}
	if e.failure != nil || e.saver.since == 0 {
		return e.failure
	}
	return e.snapshot().write(e.journal)
}

// A snapshot is the shard's changes as of one journal position. It shares only
// messages with the loop, and those never change.
type snapshot struct {
	position store.Position
	durable  chan error
	writes   store.Writes
	boxes    []savedBox
	arena    *arena
	err      error
}

type savedBox struct {
	box *box
	// tail holds its new messages, which end at end. If it had stored some from
	// trimFrom on, those below trimTo are gone.
	tail                  []mailbox.Message
	end, trimFrom, trimTo uint64
	topic                 TopicID
	name                  string
	isTicket              bool // and so has no chunks
	// head is nil if the mailbox is gone.
	head, headKey []byte
}

// snapshot is taken between batches, when memory is exactly the journal's effect.
func (e *loop) snapshot() *snapshot {
	snap := &snapshot{position: e.position, durable: make(chan error, 1), arena: newArena()}
	e.journal.Append(nil, func(err error) { snap.durable <- err })

	s := &e.saver
	s.dirty = slices.DeleteFunc(s.dirty, func(b *box) bool { return b.topic.retired })
	for _, b := range s.dirty {
		e.fileLingering(b)
	}
	e.saveShardRows()
	e.rows.take(&snap.writes)
	snap.boxes = make([]savedBox, 0, len(s.dirty))
	for boxes := range slices.Chunk(s.dirty, prefetchMost) {
		prefetchHeads(boxes)
		for _, b := range boxes {
			snap.add(b)
		}
	}
	s.running, s.saving, s.dirty = snap, s.dirty, make([]*box, 0, len(s.dirty))
	s.pinnedBySaving, s.pinned, s.journaled, s.since = s.pinned, 0, 0, 0
	return snap
}

func (e *loop) saveShardRows() {
	// Most topics and groups have not changed, and those allocate nothing.
	scratch := codec.NewWriter(nil)
	saveIfChanged := func(rows func() key, id uint64, saved *[]byte) {
		row := scratch.Buffer()
		if scratch.Reset(row[:0]); !bytes.Equal(row, *saved) {
			*saved = bytes.Clone(row)
			e.putRow(rows().id(id), *saved)
		}
	}
	for _, t := range e.topics {
		t.code(scratch)
		saveIfChanged(topicRowsKey, uint64(t.ID), &t.saved)
	}
	for _, g := range e.groups {
		e.dropSpentLanes(g)
		g.code(scratch)
		saveIfChanged(groupRowsKey, uint64(g.ID), &g.saved)
		for l := range g.lists() {
			e.saveAgenda(l.list)
		}
	}
	e.saveAgenda(e.chores.agenda)
	e.saveLeaseTable()
	e.saveProducers()
	e.putRow(metaKey(), codec.Encode(e.meta.code))
}

// add does only what has to be done on the loop, which is to copy the head.
func (snap *snapshot) add(b *box) {
	saved := savedBox{box: b, topic: b.topic.ID, name: b.Name, tail: b.Log.Tail(), end: b.End, isTicket: b.topic.Layout == mailbox.Ticket}
	if b.stored {
		saved.trimFrom, saved.trimTo = b.storedFirst, b.First
	}
	if b.Exists {
		b.CodeHead(snap.arena.begin(0))
		saved.head = snap.arena.end()
	} else if b.stored {
		saved.trimTo = math.MaxUint64
	}
	b.dirty, b.saving, b.stored, b.storedFirst = false, true, b.Exists, b.First
	snap.boxes = append(snap.boxes, saved)
}

func (snap *snapshot) write(journal store.Shard) error {
	// Rows that are in order are quicker for the store to take.
	order, scratch := make([]*savedBox, len(snap.boxes)), make(key, 0, 256)
	for i := range order {
		b := &snap.boxes[i]
		order[i], b.headKey = b, snap.arena.clone(scratch.head(b.topic, b.name))
	}
	slices.SortFunc(order, func(a, b *savedBox) int { return bytes.Compare(a.headKey, b.headKey) })

	w := &snap.writes
	w.Rows = slices.Grow(w.Rows, 2*len(order))
	for _, b := range order {
		if b.head != nil || b.trimTo > b.trimFrom {
			w.Rows = append(w.Rows, store.Row{Key: b.headKey, Value: b.head})
		}
	}
	fetched := 0
	for i, b := range order {
		if i == fetched {
			fetched += prefetchTails(order[i:])
		}
		chunks := scratch.chunks(b.topic, b.name)
		if b.trimTo > b.trimFrom && !b.isTicket {
			w.Clear = append(w.Clear, store.Span{Start: chunks.fork().number(b.trimFrom), End: chunks.fork().number(b.trimTo)})
		}
		w.Rows = appendChunks(w.Rows, snap.arena, chunks, b.tail)
	}
	if err := <-snap.durable; err != nil {
		return err
	}
	return journal.Checkpoint(snap.position, snap.writes)
}
