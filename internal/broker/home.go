package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/store"
)

const (
	// homePatience is how long a new home waits to hear of every shard's consumers. A
	// plan made without them would take their lanes for empty.
	homePatience = 2 * time.Second
	// longestMove is how long a push consumer's room stays taken by its leases on a shard
	// that nobody serves. Given back sooner, it would fill the worker kept for a supersede.
	longestMove = 30 * time.Second
	// lastLoans is how long one that is closing waits for what has been leased.
	lastLoans = 200 * time.Millisecond
)

var errHomeMoving = fault.Moving("the group's consumers are moving to another node, and nothing was changed; retry shortly")

// A home comes with a shard, and has the desks of the groups whose ids fall to it. It has
// a [line] to every node, this one included, over which it lends its consumers' room.
// Nothing of it is stored: the next one learns it all from the nodes, as after a restart.
type home struct {
	store.Tenure
	node   *node
	tenure context.Context
	// ready is closed once it serves.
	ready     chan struct{}
	makeReady func()
	// counting is the lock for the census of the topics whose ids fall to it.
	counting chan struct{}

	mu    sync.Mutex
	desks map[*group]*desk
	lines map[*line]bool
	// parted has the desks whose consumers have leases on shards that are moving.
	parted map[*desk]*time.Timer
}

// Reside is part of [cluster.Host].
func (n *node) Reside(ctx context.Context, tenure store.Tenure) {
	h := &home{
		Tenure: tenure, node: n, tenure: ctx, ready: make(chan struct{}), counting: make(chan struct{}, 1),
		desks: map[*group]*desk{}, lines: map[*line]bool{}, parted: map[*desk]*time.Timer{},
	}
	h.makeReady = sync.OnceFunc(func() {
		close(h.ready)
		n.broker.catalog.stir()
	})
	defer time.AfterFunc(homePatience, h.makeReady).Stop()
	n.homes[tenure.Shard].Store(h)

	connected, disconnect := context.WithCancel(context.Background())
	var lines sync.WaitGroup
	for called := []*peer.Peer(nil); ctx.Err() == nil; {
		v := n.View()
		for _, p := range v.Peers() {
			if !slices.Contains(called, p) {
				lines.Go(func() { h.keepLine(connected, p) })
			}
		}
		called = v.Peers()
		select {
		case <-v.Changed():
		case <-ctx.Done():
		}
	}
	n.homes[tenure.Shard].Store(nil)
	h.close()
	disconnect()
	lines.Wait()
	h.forgetParted()
}

func (h *home) close() {
	for _, d := range h.allDesks() {
		d.pool.Close(errHomeMoving)
		d.desk.CompareAndSwap(d, nil)
	}
	for since := time.Now(); slices.ContainsFunc(h.allLines(), (*line).hasLoans) && time.Since(since) < lastLoans; {
		time.Sleep(lastLoans / 50)
	}
}

func (h *home) isReady() bool {
	select {
	case <-h.ready:
		return true
	default:
		return false
	}
}

// desk returns that of a group whose home this is.
func (h *home) desk(g *group) *desk {
	h.mu.Lock()
	defer h.mu.Unlock()
	if d := h.desks[g]; d != nil {
		return d
	}
	d := newDesk(g, credit.NewPool(), h)
	if h.tenure.Err() != nil {
		d.pool.Close(errHomeMoving)
		h.desks[g] = d
		return d
	}
	// Under this lock, a change to the group is either seen here or finds the desk.
	c := h.node.broker.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	if g.configure(d.pool); g.deleted.Load() {
		d.pool.Close(noSuchGroup(g.name()))
		return d
	}
	g.desk.Store(d)
	h.desks[g] = d
	return d
}

// dropDeleted forgets the groups that have been deleted.
func (h *home) dropDeleted() {
	h.mu.Lock()
	maps.DeleteFunc(h.desks, func(g *group, _ *desk) bool { return g.deleted.Load() })
	h.mu.Unlock()
	for _, l := range h.allLines() {
		l.writeOff()
	}
}

func (h *home) allDesks() []*desk {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.desks))
}

func (h *home) allLines() []*line {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.lines))
}

// coverage returns why some shard's consumers and work are unknown here, or nil.
func (h *home) coverage() error {
	heard := make([]bool, len(h.node.homes))
	for _, l := range h.allLines() {
		for _, id := range l.shards() {
			heard[id] = true
		}
	}
	if id := slices.Index(heard, false); id >= 0 {
		return fault.Moving("shard %d is not being served, so there may be messages in it; retry shortly", id)
	}
	return nil
}

// takeStock follows any change in which shards are heard from.
func (h *home) takeStock() {
	h.mu.Lock()
	isWaiting := len(h.parted) > 0 || !h.isReady()
	h.mu.Unlock()
	if isWaiting && h.coverage() == nil {
		h.makeReady()
		h.forgetParted()
	}
}

func (h *home) noteParted(d *desk) {
	if d.pool.HasParted() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.parted[d] == nil {
			h.parted[d] = time.AfterFunc(longestMove, h.forgetParted)
		}
	}
}

func (h *home) forgetParted() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for d, timer := range h.parted {
		timer.Stop()
		d.pool.ForgetParted()
	}
	clear(h.parted)
}

// sync returns once each node has carried out what it had been told, and has told what it
// knew, or else has been cut off.
func (h *home) sync(ctx context.Context) error {
	var waits []<-chan struct{}
	for _, l := range h.allLines() {
		waits = append(waits, l.askSync())
	}
	for _, synced := range waits {
		select {
		case <-synced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if h.tenure.Err() != nil {
		return errHomeMoving
	}
	return nil
}

// announcePlan returns once every node follows the desk's plan. One that is cut off gets
// it first when it is back.
func (h *home) announcePlan(d *desk) {
	for _, l := range h.allLines() {
		l.plans.add(d)
	}
	_ = h.sync(h.tenure) // fails only if the desk is closed, and then no poll opens
}
