package pebblestore

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cubbymq/cubby/internal/store"
)

// maxSublevels is the depth of Pebble's top level at which checkpoints wait
// for a running compaction, since every read has to search each sublevel.
const maxSublevels = 40

// A table holds the rows of all streams, and knows which checkpoints are durable.
//
// It keeps each checkpoint's batch until that is flushed. So when Pebble has to
// be reopened, the rows come back exactly as they were, and no handle notices.
type table struct {
	*environment
	wanted atomic.Bool // the engine is to be replaced, so long scans must end

	mu      sync.Mutex
	changed sync.Cond
	engine  *engine // nil if there is none; only the housekeeper replaces it
	absent  error   // why there is none
	users   int     // of the engine
	swap    swapState

	applied, flushed []stamp // by stream
	pending          []pendingBatch
	pendingBytes     int64
	// The first reviewed of pending were not on disk when flushed was reviewedAt.
	reviewed   int
	reviewedAt []stamp

	crowded  bool  // Pebble's top level is too deep
	waiters  int   // checkpoints that wait for a flush
	attempts int   // flushes tried so far
	flushErr error // of the last of them
}

type swapState int

const (
	swapNone    swapState = iota
	swapWanted            // as soon as the engine has no user
	swapRunning           // new users wait
)

// A pendingBatch is a checkpoint that is only in memory.
type pendingBatch struct {
	stream int
	serial uint64
	data   []byte
	made   time.Time
	// copied says that Pebble has no reference to data.
	copied bool
}

// cost counts a batch's bookkeeping too, so that tiny ones are bounded as well.
func (b pendingBatch) cost() int64 { return int64(cap(b.data)) + 64 }

func openTable(env *environment, streams int) (*table, error) {
	e, err := openEngine(env)
	if err != nil {
		return nil, err
	}
	stamps, err := flushedStamps(e.db, streams)
	if have, had := countCheckpoints(stamps), env.witness.found.checkpoints; err == nil && have < had {
		err = corruptf("the MANIFEST in %s has lost its end: it leads to %d checkpoints, of %d that were synced", env.root.path(rowsDir), have, had)
	}
	if err != nil {
		_ = e.close()
		return nil, err
	}
	t := &table{environment: env, engine: e, applied: stamps, flushed: slices.Clone(stamps)}
	t.changed.L = &t.mu
	return t, nil
}

// positions returns each stream's last durable checkpoint, and its last of all.
func (t *table) positions() (flushed, applied []store.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	flushed, applied = make([]store.Position, len(t.applied)), make([]store.Position, len(t.applied))
	for stream := range t.applied {
		flushed[stream], applied[stream] = t.flushed[stream].at, t.applied[stream].at
	}
	return flushed, applied
}

// acquire returns the database, which stays open until release. Unlike a read
// lock it may be nested, as when a scan's visitor reads.
func (t *table) acquire() (*pebble.DB, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.swap == swapRunning {
		t.changed.Wait()
	}
	if t.engine == nil {
		return nil, t.absent
	}
	t.users++
	return t.engine.db, nil
}

func (t *table) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.users--; t.users == 0 && t.swap == swapWanted {
		t.swap = swapRunning
		t.changed.Broadcast()
	}
}

// replaceEngine runs replace while nobody uses the engine, and installs its
// result: an engine, or the reason why there is none.
func (t *table) replaceEngine(replace func() (*engine, error)) error {
	t.wanted.Store(true)
	t.mu.Lock()
	for t.swap = swapWanted; t.users > 0; {
		t.changed.Wait()
	}
	t.swap = swapRunning
	t.mu.Unlock()
	t.wanted.Store(false)

	e, err := replace()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.engine, t.absent, t.swap = e, err, swapNone
	t.changed.Broadcast()
	return err
}

func (t *table) read(opts *pebble.IterOptions, use func(*pebble.Iterator) error) error {
	db, err := t.acquire()
	if err != nil {
		return err
	}
	defer t.release()
	return iterate(db, opts, use)
}

// admit waits until there is room in memory for another checkpoint. It fails
// if a flush that could have made room fails.
func (t *table) admit() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for first := t.attempts; t.engine != nil && (t.full() || t.crowded); {
		if t.attempts > first && t.flushErr != nil {
			return t.flushErr
		}
		t.waiters++
		t.chores.raise()
		t.changed.Wait()
		t.waiters--
	}
	return nil
}

func (t *table) full() bool { return t.pendingBytes > 2*memtableBytes(t.opts) }

// checkpoint applies writes. Calls for one stream come one at a time.
func (t *table) checkpoint(stream int, at store.Position, writes store.Writes) error {
	db, err := t.acquire()
	if err != nil {
		return err
	}
	defer t.release()
	t.mu.Lock()
	last := t.applied[stream]
	t.mu.Unlock()
	if at < last.at {
		return fmt.Errorf("a checkpoint at %d is behind the last one, at %d", at, last.at)
	}

	next := stamp{at: at, serial: last.serial + 1}
	batch, err := buildBatch(db, stream, next, writes)
	if err != nil {
		return err
	}
	// The batch is never closed, because that would hand its bytes to another.
	kept := pendingBatch{stream: stream, serial: next.serial, data: batch.Repr(), made: time.Now()}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	kept.copied = !batch.Empty() // Pebble takes over the bytes of a large one

	t.mu.Lock()
	defer t.mu.Unlock()
	t.applied[stream] = next
	t.pending = append(t.pending, kept)
	t.pendingBytes += kept.cost()
	t.chores.raise()
	return nil
}

// A backlog is what the housekeeper needs to know to decide on a flush.
type backlog struct {
	// oldest and newest are of the checkpoints in memory, or zero if there are none.
	oldest, newest time.Time
	bytes          int64

	full    bool
	awaited bool // a checkpoint is waiting
	broken  bool // Pebble needs another try
}

// review takes note of what Pebble has flushed and compacted. Like flush, it is
// called only by the housekeeper.
func (t *table) review() (backlog, error) {
	var stamps []stamp
	var err error
	broken, crowded := true, false
	if e := t.engine; e != nil {
		stamps, err = flushedStamps(e.db, len(t.flushed))
		// The order matters: the stamps are on disk only if the guard was
		// still attached after they were read.
		stalled, detached := e.guard.state()
		if err != nil || detached != nil {
			stamps = nil
		}
		broken = stalled != nil || detached != nil
		crowded = e.compactor.running.Load() && e.db.Metrics().Levels[0].Sublevels >= maxSublevels
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	copy(t.flushed, stamps)
	t.witness.noteRows(t.flushed)
	before := t.pendingBytes
	if !slices.Equal(t.reviewedAt, t.flushed) {
		t.reviewed, t.reviewedAt = 0, slices.Clone(t.flushed)
	}
	kept := slices.DeleteFunc(t.pending[t.reviewed:], func(b pendingBatch) bool {
		durable := b.serial <= t.flushed[b.stream].serial
		if durable {
			if t.pendingBytes -= b.cost(); b.copied {
				recycleBatchBytes(b.data)
			}
		}
		return durable
	})
	t.reviewed += len(kept)
	t.pending = t.pending[:t.reviewed]
	if t.pendingBytes < before || t.crowded != crowded {
		t.crowded = crowded
		t.changed.Broadcast()
	}
	b := backlog{bytes: t.pendingBytes, full: t.full(), awaited: t.waiters > 0, broken: broken}
	if len(t.pending) > 0 {
		b.oldest, b.newest = t.pending[0].made, t.pending[len(t.pending)-1].made
	}
	return b, err
}

// flush makes every checkpoint so far durable, reopening Pebble if need be.
func (t *table) flush() error {
	err := t.reattach()
	if err == nil {
		err = t.engine.flush()
	}
	if _, reviewErr := t.review(); err == nil {
		err = reviewErr
	}
	if err != nil {
		err = fmt.Errorf("write rows: %w", t.space.failed(err))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempts++
	t.flushErr = err
	t.changed.Broadcast()
	return err
}

// reattach reopens Pebble if its guard has detached.
func (t *table) reattach() error {
	old := t.engine
	if old != nil {
		if _, detached := old.guard.state(); detached == nil {
			return nil
		}
		// The old engine still serves reads: keep it while the disk refuses
		// the only writes that opening needs.
		if err := persistManifests(t.root.sub(rowsDir)); err != nil {
			return err
		}
	}
	return t.replaceEngine(func() (*engine, error) {
		if old != nil {
			if err := old.close(); err != nil {
				t.log.Warn("Pebble did not close cleanly", "error", err.Error())
			}
		}
		e, err := openEngine(t.environment)
		if err != nil {
			return nil, fmt.Errorf("reopen the rows: %w", classify(err))
		}
		e.trust(len(t.flushed))
		if err := t.restore(e.db); err != nil {
			_ = e.close()
			return nil, fmt.Errorf("restore the rows: %w", err)
		}
		return e, nil
	})
}

// restore applies the pending checkpoints again. Some may be on disk after all,
// so they go in as one batch, and no flush can catch the rows halfway.
func (t *table) restore(db *pebble.DB) error {
	all := db.NewBatch()
	defer all.Close()
	for _, b := range t.pending {
		var one pebble.Batch
		if err := cmp.Or(one.SetRepr(b.data), all.Apply(&one, nil)); err != nil {
			return err
		}
	}
	return all.Commit(pebble.NoSync)
}

func (t *table) close() (err error) {
	_ = t.replaceEngine(func() (*engine, error) {
		if t.engine != nil {
			err = t.engine.close()
		}
		return nil, store.ErrClosed
	})
	return err
}
