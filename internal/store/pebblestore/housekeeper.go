package pebblestore

import "time"

const (
	// flushSegments is how many journal files a flush must free to be forced.
	// It bounds what a restart reads.
	flushSegments = 4
	// A checkpoint stays in memory this long at most, so that the disk space
	// of what it deletes comes back.
	maxPendingAge       = 30 * time.Second
	maxPendingAgeIfFull = time.Second
	// Once checkpoints have stopped coming for restingAfter, any that are worth a
	// file are flushed, which frees their memory and leaves a restart nothing to replay.
	// Pebble's cache is trimmed then too: the system has the same bytes, for as long as it has room.
	restingAfter = 4 * time.Second
	worthAFile   = 1 << 20
)

// A housekeeper flushes checkpoints, drops the journal files that they cover,
// and retries when either fails. With nothing pending it sets no timer.
type housekeeper struct {
	*environment
	table   *table
	journal *journal
	stop    chan struct{}
	stopped chan struct{}

	backoff  time.Duration // zero unless the last round failed
	failedAt time.Time
}

func startHousekeeper(env *environment, t *table, j *journal) *housekeeper {
	k := &housekeeper{environment: env, table: t, journal: j, stop: make(chan struct{}), stopped: make(chan struct{})}
	go k.run()
	return k
}

func (k *housekeeper) run() {
	defer close(k.stopped)
	for {
		var due <-chan time.Time
		if next := k.round(); !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-k.chores:
		case <-due:
		case <-k.stop:
			return
		}
	}
}

// round does what is due, and returns when to look again, or zero for never.
func (k *housekeeper) round() time.Time {
	b, err := k.table.review()
	if k.backoff > 0 {
		pause := k.backoff
		if b.awaited {
			pause = minBackoff
		}
		if retry := k.failedAt.Add(pause); time.Now().Before(retry) {
			return retry
		}
	}

	var deadline time.Time
	if !b.oldest.IsZero() {
		deadline = b.oldest.Add(maxPendingAge)
		if k.space.check() != nil {
			deadline = b.oldest.Add(maxPendingAgeIfFull)
		} else if rest := b.newest.Add(restingAfter); b.bytes >= worthAFile && rest.Before(deadline) {
			deadline = rest
		}
	}
	quiet := !deadline.IsZero() && !time.Now().Before(deadline)
	isResting := b.bytes >= worthAFile && time.Since(b.newest) >= restingAfter
	// What is on disk already is dropped first: the flush may need the room.
	dropErr := k.drop()
	_, applied := k.table.positions()
	long := dropErr == nil && len(k.journal.covered(applied)) >= flushSegments
	if quiet || long || b.full || b.broken {
		if err = k.table.flush(); err == nil {
			dropErr = k.drop()
		}
		k.chores.raise() // for the deadline of checkpoints made meanwhile
	}
	if err == nil {
		err = dropErr
	}
	if quiet || k.space.check() != nil {
		k.journal.trimSpares(1)
	}
	if quiet && err == nil {
		k.table.engine.compactor.quiet.raise()
		if isResting {
			k.table.engine.trimCache()
		}
	}
	if k.note(err); err != nil {
		return k.failedAt.Add(k.backoff)
	}
	return deadline
}

func (k *housekeeper) drop() error {
	flushed, _ := k.table.positions()
	return k.space.failed(k.journal.drop(flushed))
}

// note logs the start and the end of a run of failures, and paces the retries.
func (k *housekeeper) note(err error) {
	switch {
	case err != nil:
		if k.backoff == 0 {
			k.log.Error("cannot move the journal into rows; it is kept, and this will be retried", "error", err.Error())
		}
		k.backoff, k.failedAt = nextBackoff(k.backoff), time.Now()
	case k.backoff > 0:
		k.log.Info("the journal is being moved into rows again")
		k.backoff = 0
	}
}

// finish stops the housekeeper, and flushes one last time.
func (k *housekeeper) finish() {
	close(k.stop)
	<-k.stopped
	b, err := k.table.review()
	if !b.oldest.IsZero() {
		err = k.table.flush()
	}
	if err == nil {
		err = k.drop()
	}
	if err != nil {
		k.log.Warn("cannot move the journal into rows; the next start will replay it", "error", err.Error())
	}
}
