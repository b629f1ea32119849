package pgstore

import (
	"errors"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/store"
)

const (
	// maxCommitBytes is the size at which a commit takes no further record.
	maxCommitBytes = 4 << 20
	// maxLinger is how long an unhurried record waits for another to share a commit with.
	maxLinger = 2 * time.Millisecond
	// vacuumBytes is how much is journaled between two vacuums. Autovacuum comes once a
	// minute, by when a busy journal would be gigabytes of dead rows.
	vacuumBytes = 32 << 20
)

// An entry is a record or, without one, a barrier.
type entry struct {
	from     *shard
	position store.Position
	record   []byte
	done     func(error)
}

// A writer commits the records of all of a database's shards together: each time, whatever
// was queued during the commit before.
type writer struct {
	db          *database
	due, vacuum chan struct{}
	linger      *time.Timer
	workers     sync.WaitGroup

	mu    sync.Mutex
	queue []entry
}

func startWriter(db *database) *writer {
	w := &writer{db: db, due: make(chan struct{}, 1), vacuum: make(chan struct{}, 1)}
	w.linger = time.AfterFunc(maxLinger, w.hurry)
	w.workers.Go(w.keepWriting)
	w.workers.Go(w.keepVacuuming)
	return w
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await reports whether c was signalled before the store was closed.
func (w *writer) await(c chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-w.db.running.Done():
		return false
	}
}

func (w *writer) hurry() { signal(w.due) }

func (w *writer) enqueue(e entry, unhurried bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue = append(w.queue, e); !unhurried {
		w.hurry()
	} else if len(w.queue) == 1 {
		w.linger.Reset(maxLinger)
	}
}

// take swaps the queue for an empty one.
func (w *writer) take(empty []entry) []entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.linger.Stop()
	select {
	case <-w.due:
	default:
	}
	taken := w.queue
	w.queue = empty
	return taken
}

func (w *writer) keepWriting() {
	var batch []entry
	for unvacuumed := 0; w.await(w.due); clear(batch) {
		batch = w.take(batch[:0])
		for rest := batch; len(rest) > 0; {
			n, size := 0, 0
			for ; n < len(rest) && size < maxCommitBytes; n++ {
				size += len(rest[n].record)
			}
			if err := w.db.commit(rest[:n], size); err != nil {
				// What has queued up meanwhile would only wait as long again.
				rest = append(rest, w.take(nil)...)
				for n = 0; n < len(rest); n++ {
					_ = rest[n].from.fail(err)
				}
			}
			for _, e := range rest[:n] {
				e.done(e.from.failed())
				e.from.appends.Done()
			}
			if rest, unvacuumed = rest[n:], unvacuumed+size; unvacuumed >= vacuumBytes {
				unvacuumed = 0
				signal(w.vacuum)
			}
		}
	}
}

func (w *writer) keepVacuuming() {
	for w.await(w.vacuum) {
		err := w.db.call(w.db.running, w.db.checkpoints, time.Hour, w.db.patiently(exec(`VACUUM (SKIP_LOCKED) cubby.journal`)))
		if err != nil && !errors.Is(err, store.ErrClosed) && w.db.running.Err() == nil {
			w.db.log.Warn("the journal was not vacuumed", "error", err)
		}
	}
}
