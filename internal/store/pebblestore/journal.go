package pebblestore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/store"
)

const (
	// maxFrameBytes is the size at which a frame takes no further record.
	maxFrameBytes = 4 << 20
	// maxRecordBytes keeps a frame's length within its field.
	maxRecordBytes = 1 << 30
	// maxLinger is how long an unhurried record waits for another to share a sync with.
	maxLinger = 2 * time.Millisecond
)

// A journal gathers the records of all streams into shared syncs. Its one
// goroutine, the syncer, writes whatever was queued during the previous sync.
type journal struct {
	*archive
	salt    uint64
	stopped chan struct{}
	reading chan struct{} // a lock, so that rereading holds one file in memory

	mu     sync.Mutex
	queued sync.Cond
	queue  []entry
	// due says that the queue is to be written now. Until then, linger is running
	// if there is anything in it.
	due, closed bool
	linger      *time.Timer

	// These belong to the syncer.
	writer  *writer
	frame   []byte
	next    []store.Position // by stream: its position if the frame is written
	failing bool
}

// An appender is one handle's way into the journal.
type appender struct {
	stream      int
	durable     atomic.Uint64 // the stream's position
	outstanding atomic.Int64  // entries whose done has not returned
	// err is the first failure. The syncer owns it while entries are outstanding.
	err error
}

// An entry is a record or, without one, a barrier.
type entry struct {
	from      *appender
	record    []byte
	done      func(error)
	unhurried bool
}

func startJournal(w *writer) *journal {
	j := &journal{
		archive: w.archive, salt: w.salt, writer: w, next: slices.Clone(w.current.last),
		stopped: make(chan struct{}), reading: make(chan struct{}, 1),
	}
	j.queued.L = &j.mu
	j.linger = time.AfterFunc(maxLinger, j.hurry)
	j.linger.Stop()
	go j.run()
	return j
}

// append queues a record. A barrier with nothing to wait for is done at once.
func (j *journal) append(e entry) {
	if len(e.record) == 0 && e.from.outstanding.Load() == 0 {
		e.done(e.from.err)
		return
	}
	j.enqueue(e)
}

func (j *journal) hurry() {
	j.mu.Lock()
	j.due = len(j.queue) > 0
	j.mu.Unlock()
	j.queued.Signal()
}

func (j *journal) enqueue(e entry) {
	j.mu.Lock()
	if j.closed {
		j.mu.Unlock()
		<-j.stopped
		e.done(store.ErrClosed)
		return
	}
	e.from.outstanding.Add(1)
	if e.unhurried && len(j.queue) == 0 {
		j.linger.Reset(maxLinger)
	}
	j.queue, j.due = append(j.queue, e), j.due || !e.unhurried
	j.mu.Unlock()
	if !e.unhurried {
		j.queued.Signal()
	}
}

// settle makes sure that no failed write can turn up later, and returns the
// journal's files, oldest first.
func (j *journal) settle(ctx context.Context) ([]segment, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var files []segment
	result := make(chan error, 1)
	j.enqueue(entry{from: &appender{}, done: func(err error) {
		if err == nil { // so this is the syncer
			err = j.explain(j.writer.settle())
			current := j.writer.current
			current.last = slices.Clone(current.last)
			files = append(j.segments(), current)
		}
		result <- err
	}})
	select {
	case err := <-result:
		return files, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (j *journal) run() {
	defer close(j.stopped)
	var batch []entry
	for {
		j.mu.Lock()
		for !j.due && !j.closed {
			j.queued.Wait()
		}
		batch, j.queue, j.due = j.queue, batch[:0], false
		j.linger.Stop()
		j.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for rest := batch; len(rest) > 0; {
			n := j.gather(rest)
			j.report(rest[:n], j.commit())
			rest = rest[n:]
		}
		clear(batch)
	}
}

// gather builds a frame from the first entries, and returns how many it covers.
// An entry that fails its handle goes alone, so those before it are unaffected.
func (j *journal) gather(entries []entry) int {
	j.frame = beginFrame(j.frame, recordsFrame)
	for i, e := range entries {
		switch {
		case len(e.record) == 0 || e.from.err != nil:
		case i > 0 && len(j.frame)+len(e.record) > maxFrameBytes:
			return i
		case len(e.record) > maxRecordBytes:
			e.from.err = fmt.Errorf("a journal record of %d bytes is over the limit of %d", len(e.record), maxRecordBytes)
			return 1
		default:
			j.next[e.from.stream]++
			j.frame = appendRecord(j.frame, e.from.stream, j.next[e.from.stream], e.record)
		}
	}
	return len(entries)
}

func (j *journal) commit() error {
	if len(j.frame) == headerSize {
		return nil
	}
	err := j.explain(j.writer.append(j.frame, j.next))
	if cap(j.frame) > 2*maxFrameBytes {
		j.frame = nil
	}
	switch {
	case err != nil && !j.failing:
		j.log.Error("journal writes are failing", "error", err)
	case err == nil && j.failing:
		j.log.Info("journal writes work again")
	}
	if j.failing = err != nil; j.failing {
		copy(j.next, j.writer.current.last)
	} else {
		j.witness.noteJournal(j.writer.current)
	}
	return err
}

// report tells each entry its fate. A failed frame fails only the handles that
// had a record in it.
func (j *journal) report(entries []entry, err error) {
	for _, e := range entries {
		if len(e.record) > 0 && e.from.err == nil {
			e.from.err = err
			e.from.durable.Store(uint64(j.next[e.from.stream]))
		}
		e.done(e.from.err)
		e.from.outstanding.Add(-1)
	}
}

func (j *journal) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write the journal: %w", j.space.failed(err))
}

// close finishes what is queued, and stops the syncer.
func (j *journal) close() error {
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	j.queued.Signal()
	<-j.stopped
	j.trimSpares(0)
	return j.writer.file.Close()
}
