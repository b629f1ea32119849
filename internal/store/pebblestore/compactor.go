package pebblestore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// minGarbage is the least deleted data that is worth a compaction of its own.
	minGarbage = 256 << 10
	// statsDelay gives Pebble time to estimate what new tombstones cover.
	statsDelay = time.Second
)

// A compactor schedules Pebble's compactions, one at a time. Unlike Pebble's
// own scheduler it pauses after a failure, and does not tick while idle.
type compactor struct {
	*environment
	wanted   signal // Pebble has a compaction waiting
	finished signal
	quiet    signal // the store has little to do
	running  atomic.Bool
	failing  atomic.Bool

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

func newCompactor(env *environment) *compactor {
	c := &compactor{environment: env, wanted: newSignal(), finished: newSignal(), quiet: newSignal()}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Pebble panics if it is told to start a compaction that was asked for and then called off. So
// reclaim gives up only once grant has ended, and asks for one at a time, since a failure calls
// off any that were asked for together.
func (c *compactor) start(db *pebble.DB, streams int) {
	granting, done := context.WithCancel(context.Background())
	c.workers.Go(func() {
		defer done()
		c.grant(db)
	})
	c.workers.Go(func() { c.reclaim(granting, db, streams) })
	c.quiet.raise()
}

func (c *compactor) stop() {
	c.cancel()
	c.workers.Wait()
}

func (c *compactor) await(s signal) bool {
	select {
	case <-s:
		return c.ctx.Err() == nil
	case <-c.ctx.Done():
		return false
	}
}

// grant starts compactions until Pebble has none left. Only then does Pebble
// call TrySchedule again.
func (c *compactor) grant(db *pebble.DB) {
	var backoff time.Duration
	for c.await(c.wanted) {
		for c.runOne(db) {
			if !c.failing.Load() {
				backoff = 0
			} else if backoff = nextBackoff(backoff); !sleep(backoff, c.ctx.Done()) {
				return
			}
		}
	}
}

// runOne reports whether there was a compaction to run.
func (c *compactor) runOne(db *pebble.DB) bool {
	c.space.startCompaction()
	c.running.Store(true)
	defer c.chores.raise() // checkpoints may be waiting for this
	defer c.running.Store(false)
	return db.Schedule(c) && c.await(c.finished)
}

// ended is Pebble's report of a compaction, or of the rewrite of a blob file.
func (c *compactor) ended(err error) {
	failed := err != nil && !errors.Is(err, pebble.ErrCancelledCompaction)
	if !c.failing.Swap(failed) && failed {
		c.log.Error("compactions are failing, and will be retried", "error", err.Error())
	}
}

// reclaim compacts everything when the store is quiet and a quarter of it is
// deleted data. Pebble would wait for more writes to push the tombstones down.
func (c *compactor) reclaim(granting context.Context, db *pebble.DB, streams int) {
	for c.await(c.quiet) && sleep(statsDelay, c.ctx.Done()) {
		m := db.Metrics()
		// BlobFiles.Local leaves out the files of an earlier run, and wraps round when those go.
		size := m.Table.Local.LiveSize + m.BlobFiles.ValueSize
		var err error
		if garbage(m) >= max(minGarbage, size/4) {
			for stream := 0; stream < streams && err == nil; stream++ {
				for _, span := range wholeStream(stream) {
					err = errors.Join(err, db.Compact(granting, span.Start, span.End, false))
				}
			}
		}
		estimating := !m.Table.InitialStatsCollectionComplete || m.Table.PendingStatsCollectionCount > 0
		if err != nil || (estimating && size >= minGarbage) {
			c.quiet.raise()
		}
	}
}

// garbage estimates how much deleted data is on disk. Pebble's figures leave
// out what a tombstone covers in the top level, so all of that is suspect. Below
// it they count only tables, so those get their share of the blob files.
func garbage(m *pebble.Metrics) uint64 {
	if m.Keys.TombstoneCount == 0 {
		return 0
	}
	top := uint64(m.Levels[0].AggregateSize())
	below := m.Table.Garbage.PointDeletionsBytesEstimate + m.Table.Garbage.RangeDeletionsBytesEstimate
	share := float64(below) / float64(max(m.Table.Local.LiveSize, 1))
	return top + below + uint64(min(share, 1)*float64(m.BlobFiles.ValueSize))
}

// TrySchedule implements pebble.CompactionScheduler. It leaves every start to grant.
func (c *compactor) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	c.wanted.raise()
	return false, nil
}

// Done implements pebble.CompactionGrantHandle.
func (c *compactor) Done() { c.finished.raise() }

// The rest of those two interfaces is of no use here.

func (*compactor) Register(int, pebble.DBForCompaction)              {}
func (*compactor) Unregister()                                       {}
func (*compactor) UpdateGetAllowedWithoutPermission()                {}
func (*compactor) Started()                                          {}
func (*compactor) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactor) CumulativeStats(pebble.CompactionGrantHandleStats) {}
