package cluster

import (
	"context"
	"sync/atomic"
	"time"
)

// A lease is the node's own reckoning of its row in the store. It is counted from before
// each renewal was asked for, so it ends no later than the store's.
type lease struct {
	origin time.Time
	until  atomic.Int64 // since origin
	// trouble is why the last renewal failed, or nil.
	trouble atomic.Pointer[error]

	// unbroken ends when the lease does. What the node holds, it holds under that.
	unbroken context.Context
	lapse    context.CancelFunc
	timer    *time.Timer
	// After a lapse, the others may have been away just as long, and are as likely to
	// be back. So until calmUntil, shares are worked out as if expected nodes were there.
	calmUntil time.Duration
	expected  int
}

func (l *lease) now() time.Duration { return time.Since(l.origin) }

func (l *lease) holds() bool { return l.now() < time.Duration(l.until.Load()) }

// extend reports whether the lease had lapsed, or is the first.
func (l *lease) extend(running context.Context, until time.Duration) (afresh bool) {
	if afresh = l.timer == nil || !l.timer.Stop() || !l.holds(); afresh {
		if l.lapse != nil {
			l.lapse()
		}
		l.unbroken, l.lapse = context.WithCancel(running)
	}
	l.until.Store(int64(until))
	l.timer = time.AfterFunc(until-l.now(), l.lapse)
	return afresh
}

func (l *lease) expects() int {
	if l.now() < l.calmUntil {
		return l.expected
	}
	return 0
}
