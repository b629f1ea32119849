package shard

import (
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	sweepPage = 256
	// sweepPatience is how many pages a call waits for before it is answered.
	sweepPatience = 8
	// sweepDelay is well within the two seconds by which expiry may be late.
	sweepDelay = 500 * time.Millisecond
)

// A sweep visits every mailbox of a topic, a page at a time. A visit is all it
// takes, since each one prepares the mailbox and files it afresh. Checkpoints
// save its progress.
type sweep struct {
	active bool
	after  string
	// again asks for another pass, for a change made during this one.
	again bool

	// delayedAt is set while it has not begun, and waits for [sweepDelay] to pass.
	delayedAt mailbox.Time
	busy      bool
	waiters   []sweepWaiter
}

type sweepWaiter struct {
	call  *call
	pages int
}

func (s *sweep) code(c *codec.Coder) {
	codec.Flags(c, &s.active, &s.again)
	codec.String(c, &s.after)
}

// next returns when its next page is due.
func (s *sweep) next(now mailbox.Time) mailbox.Time {
	switch {
	case s.busy:
		return mailbox.Never
	case s.delayedAt == 0, s.delayedAt > now: // the clock may have gone back
		return now
	default:
		return s.delayedAt.Add(sweepDelay)
	}
}

func (e *loop) startSweep(t *topic) {
	if s := &t.sweep; t.Mailboxes > 0 {
		s.again, s.active, s.delayedAt = s.active && s.delayedAt == 0, true, 0
		e.sweeping[t] = struct{}{}
	}
}

// startSweepSoon is for a change that nobody waits for. A run of them shares one pass.
func (e *loop) startSweepSoon(t *topic) {
	switch s := &t.sweep; {
	case s.active:
		s.again = s.delayedAt == 0
	case t.Mailboxes > 0:
		e.startSweep(t)
		s.delayedAt = e.now
	}
}

func (e *loop) awaitSweep(t *topic, c *call) {
	if t.sweep.active {
		c.pending++
		t.sweep.waiters = append(t.sweep.waiters, sweepWaiter{c, sweepPatience})
	}
}

func (e *loop) nextSweep() mailbox.Time {
	next := mailbox.Never
	for t := range e.sweeping {
		next = min(next, t.sweep.next(e.now))
	}
	return next
}

func (e *loop) advanceSweeps() {
	for t := range e.sweeping {
		if t.sweep.next(e.now) <= e.now {
			e.sweepPage(t)
		}
	}
}

func (e *loop) sweepPage(t *topic) {
	t.sweep.busy, t.sweep.delayedAt = true, 0
	var found Listing[struct{}]
	page := &call{pending: 1}
	page.then = func() {
		if page.err != nil && !t.retired {
			e.fail(page.err)
		} else if !t.retired {
			e.endSweepPage(t, found.Reached)
		}
	}
	every := func(*mailbox.Mailbox) (struct{}, bool) { return struct{}{}, true }
	list(e, page, t, Range{After: t.sweep.after, Limit: sweepPage}, every, func(listing Listing[struct{}]) {
		found = listing
		for i := 0; i < len(found.Names) && !t.retired; i++ {
			e.visit(t, found.Names[i], task{call: page, run: passBy})
		}
	})
	e.finish(page)
}

// passBy is the task of a visit that is made for its own sake.
func passBy(*box, int) bool { return true }

func (e *loop) endSweepPage(t *topic, reached string) {
	s := &t.sweep
	s.busy, s.after = false, reached
	e.unsaved(0)
	if reached == "" && !s.again {
		e.endSweep(t)
		return
	}
	s.again = s.again && reached != ""
	for i := range s.waiters {
		if s.waiters[i].pages--; s.waiters[i].pages == 0 {
			e.finish(s.waiters[i].call)
		}
	}
	s.waiters = slices.DeleteFunc(s.waiters, func(w sweepWaiter) bool { return w.pages == 0 })
}

func (e *loop) endSweep(t *topic) {
	for _, w := range t.sweep.waiters {
		e.finish(w.call)
	}
	t.sweep = sweep{}
	delete(e.sweeping, t)
}
