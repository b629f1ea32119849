package shard

import (
	"sync"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// The loop never reads the table itself. It queues reads, and at the end of a
// turn each of three readers that is free takes a batch: one looks up single
// rows, one scans for mailboxes' own needs, and one for listings and readers,
// which therefore cannot hold up delivery.

const (
	maxGetBatch  = 1024
	maxScanBatch = 32
	// maxReadAhead is the most that is loaded beyond a message that is needed.
	maxReadAhead = 64 << 10
)

type getter struct {
	queue []get
	busy  bool
}

type get struct {
	key  key
	done func(value []byte) error
}

type scanner struct {
	queue []scan
	busy  bool
}

type scan struct {
	read func(store.Table) error
	done func(error)
}

func (e *loop) startReads() {
	e.startGets()
	e.startScans(&e.loads)
	e.startScans(&e.queries)
}

func (e *loop) startGets() {
	g := &e.gets
	if g.busy || len(g.queue) == 0 {
		return
	}
	batch := takeBatch(&g.queue, maxGetBatch)
	g.busy = true
	var values [][]byte
	var err error
	e.background(func() {
		keys := make([][]byte, len(batch))
		for i := range batch {
			keys[i] = batch[i].key
		}
		values, err = e.journal.Get(keys)
	}, func() {
		g.busy = false
		for i := 0; i < len(batch) && err == nil; i++ {
			err = batch[i].done(values[i])
		}
		if err != nil {
			e.fail(err)
		}
	})
}

func (e *loop) startScans(s *scanner) {
	if s.busy || len(s.queue) == 0 {
		return
	}
	batch := takeBatch(&s.queue, maxScanBatch)
	s.busy = true
	errs := make([]error, len(batch))
	e.background(func() {
		var reading sync.WaitGroup
		for i := range batch {
			if read := func() { errs[i] = batch[i].read(e.journal) }; e.Cluster == nil {
				read()
			} else { // a shared store is far away, and can then take them in one trip
				reading.Go(read)
			}
		}
		reading.Wait()
	}, func() {
		s.busy = false
		for i := range batch {
			batch[i].done(errs[i])
		}
	})
}

func takeBatch[T any](queue *[]T, limit int) []T {
	batch := *queue
	if len(batch) <= limit {
		*queue = nil
		return batch
	}
	*queue = batch[limit:]
	return batch[:limit]
}

// load reads something that the shard cannot go on without.
func (e *loop) load(read func(store.Table) error, done func()) {
	e.loads.queue = append(e.loads.queue, scan{read, func(err error) {
		if err != nil {
			e.fail(err)
		} else {
			done()
		}
	}})
}

// query reads something for a call, which alone fails if that does.
func (e *loop) query(c *call, read func(store.Table) error, done func()) {
	e.queries.queue = append(e.queries.queue, scan{read, e.awaitRead(c, done)})
}

// awaitRead keeps c open until the function that it returns is told how a read ended.
func (e *loop) awaitRead(c *call, done func()) func(error) {
	c.pending++
	return func(err error) {
		if err != nil {
			e.logFailure("read failed", err)
			c.fail(unavailable(err))
		} else {
			done()
		}
		e.finish(c)
	}
}

// loadFor is load on behalf of b's first task, which is tried again afterwards.
// Nothing changes b in between.
func (e *loop) loadFor(b *box, read func(store.Table) error, done func()) {
	b.reading = true
	e.load(read, func() {
		done()
		e.resume(b)
	})
}

func (e *loop) loadHead(b *box) {
	b.reading, b.headless = true, true
	k := headKey(b.topic.ID, b.Name)
	e.gets.queue = append(e.gets.queue, get{k, func(value []byte) error {
		err := b.loaded(k, value)
		if b.headless = false; err == nil {
			e.resume(b)
		}
		return err
	}})
}

// loaded takes in what the table has for b, if anything.
func (b *box) loaded(k key, head []byte) error {
	if head != nil {
		b.topic.cold--
	}
	return b.decode(k, head)
}

func (b *box) decode(k key, head []byte) error {
	if head == nil {
		return nil
	}
	c := codec.NewReader(head)
	if b.CodeHead(c); c.End() != nil {
		return damaged(k, c.Err())
	}
	b.stored, b.storedFirst = true, b.First
	return nil
}

// storedEnd returns where the messages that only the table has end.
func (b *box) storedEnd() uint64 {
	if tail := b.Log.Tail(); len(tail) > 0 {
		return tail[0].Offset
	}
	return b.End
}

// loadMissing loads the message that a rule asked for. It returns false, for the
// task to return.
func (e *loop) loadMissing(b *box) bool {
	// The more mailboxes are at work, the less each may read ahead.
	readAhead := min(e.budget()/4/(e.leases.count+e.dispatcher.ready+1), maxReadAhead)
	if b.topic.Layout == mailbox.Queue {
		readAhead = maxReadAhead
	}
	t, name := b.origin()
	prefix, offset, end := chunksKey(t.ID, name), e.step.Missing, b.storedEnd()
	run := b.borrowed()
	e.loadFor(b, func(table store.Table) (err error) {
		if run == nil {
			run, err = readMessages(table, prefix, offset, end, readAhead)
		}
		return err
	}, func() { b.Log.Keep(run) })
	return false
}

// fetched is what has been read for one task.
type fetched struct {
	rows      map[string][]byte
	times     map[mailbox.Time]uint64
	due       *HeldPage
	admission *admission
	// idleBelow is how far a search for an unsettled message has got.
	idleBelow uint64
}

func (b *box) results() *fetched {
	if b.fetched == nil {
		b.fetched = &fetched{rows: map[string][]byte{}, times: map[mailbox.Time]uint64{}}
	}
	return b.fetched
}

// row returns one of the rows that belong to b, or false while it is fetched.
func (e *loop) row(b *box, k key) ([]byte, bool) {
	if value, ok := e.rows.lookup(k); ok {
		return value, true
	}
	if value, ok := b.results().rows[string(k)]; ok {
		return value, true
	}
	b.reading = true
	e.gets.queue = append(e.gets.queue, get{k, func(value []byte) error {
		b.results().rows[string(k)] = value
		e.resume(b)
		return nil
	}})
	return nil, false
}

// resolve returns the offset of a position, or false while it is searched for.
func (e *loop) resolve(b *box, p mailbox.Position) (uint64, bool) {
	if offset, ok := b.Resolve(p); ok {
		return offset, true
	}
	t := mailbox.TimeOf(p.Time)
	if offset, ok := b.results().times[t]; ok {
		return offset, true
	}
	prefix, first, end := chunksKey(b.topic.ID, b.Name), b.First, b.storedEnd()
	var offset uint64
	e.loadFor(b, func(table store.Table) (err error) {
		offset, err = searchTime(table, prefix, first, end, t)
		return err
	}, func() { b.results().times[t] = offset })
	return 0, false
}
