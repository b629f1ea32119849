package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
)

// redialPause is the time between a home's tries to reach a node.
const redialPause = 100 * time.Millisecond

// homeOrders go from a home to a node, which carries them out in the order of the fields.
type homeOrders struct {
	Shard          int
	Term           uint64
	CatalogVersion uint64
	Plans          map[mailbox.GroupID]*lane.Plan `cbor:",omitempty"`
	Credit         map[mailbox.GroupID]*credit.Orders
	// Sync asks for a report that has Synced set. One is asked for at a time.
	Sync bool
}

// A branchReport goes the other way.
type branchReport struct {
	CatalogVersion uint64
	Credit         map[mailbox.GroupID]*credit.Statement
	// Shards are those that the reports so far speak for, in order.
	Shards []int
	Synced bool
}

// A line is a home's end of one dialogue with a node's [branch].
type line struct {
	home *home
	// plans and orders have the desks for which there is something to send.
	plans, orders *worklist[*desk]

	mu      sync.Mutex
	lenders map[*desk]*credit.Lender
	live    []int
	// asked is closed when the sync that is under way is over, and wanted when the next is.
	asked, wanted chan struct{}
	closed        bool
}

func (h *home) keepLine(ctx context.Context, p *peer.Peer) {
	for {
		if stream, err := peer.Open[homeOrders, branchReport](ctx, p); err == nil {
			h.converse(ctx, p, stream)
		}
		select {
		case <-time.After(redialPause):
		case <-p.Context().Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

func (h *home) converse(ctx context.Context, p *peer.Peer, stream *peer.Stream[homeOrders, branchReport]) {
	ready := make(chan struct{}, 1)
	l := &line{home: h, plans: newWorklist[*desk](ready), orders: newWorklist[*desk](ready), lenders: map[*desk]*credit.Lender{}}
	h.mu.Lock()
	h.lines[l] = true
	h.mu.Unlock()
	for _, d := range h.allDesks() {
		if d.planning.announced.Load() {
			l.plans.add(d)
		}
	}
	l.askSync() // the first orders say who is calling

	ctx, hangUp := context.WithCancel(ctx)
	var sending sync.WaitGroup
	sending.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-ready:
				if orders := l.nextOrders(); orders != nil {
					_ = stream.Send(orders) // if this fails, so does Receive
				}
			}
		}
	})
	report, err := stream.Receive()
	for ; err == nil && h.node.CatchUp(ctx, report.CatalogVersion) == nil; report, err = stream.Receive() {
		l.takeReport(report)
	}
	hangUp()
	stream.Close()
	sending.Wait()
	l.close(fault.New(fault.Unavailable, "node %s stopped answering while it had messages for this consumer; retry shortly", p.ID))
}

// nextOrders returns nil if there is nothing to say.
func (l *line) nextOrders() *homeOrders {
	h := l.home
	orders := &homeOrders{Shard: h.Shard, Term: h.Term, Credit: map[mailbox.GroupID]*credit.Orders{}}
	// A sync covers what came before it was asked for, and a loan follows the plan that
	// its poll was opened under. Hence this order.
	l.mu.Lock()
	if orders.Sync = l.asked == nil && l.wanted != nil; orders.Sync {
		l.asked, l.wanted = l.wanted, nil
	}
	for _, d := range l.orders.take() {
		if lender := l.lenders[d]; lender != nil {
			if o := lender.Orders(); len(o.Loans)+len(o.Traits)+len(o.Recalls) > 0 {
				orders.Credit[d.id()] = &o
			}
		}
	}
	l.mu.Unlock()
	for _, d := range l.plans.take() {
		if orders.Plans == nil {
			orders.Plans = map[mailbox.GroupID]*lane.Plan{}
		}
		orders.Plans[d.id()] = d.planning.plan.Load()
	}
	if orders.CatalogVersion = h.node.CatalogVersion(); !orders.Sync && len(orders.Credit)+len(orders.Plans) == 0 {
		return nil
	}
	return orders
}

func (l *line) apply(d *desk, statement *credit.Statement) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.deleted.Load() {
		return
	}
	if l.lenders[d] == nil {
		l.lenders[d] = d.pool.Lend(func() { l.orders.add(d) })
	}
	l.lenders[d].Apply(statement, now())
	l.home.noteParted(d)
}

// writeOff ends the loans of the groups that have been deleted, which no node reports on.
func (l *line) writeOff() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for d, lender := range l.lenders {
		if d.deleted.Load() {
			lender.Close(noSuchGroup(d.name()), now())
			delete(l.lenders, d)
		}
	}
}

func (l *line) takeReport(report *branchReport) {
	h, catalog := l.home, l.home.node.broker.catalog
	l.mu.Lock()
	l.live = slices.DeleteFunc(slices.Clone(l.live), func(id int) bool {
		_, stays := slices.BinarySearch(report.Shards, id)
		return !stays
	})
	l.mu.Unlock()
	for id, statement := range report.Credit {
		if g := catalog.groupByID(id); g != nil {
			l.apply(h.desk(g), statement)
		}
	}
	if len(report.Credit) > 0 {
		catalog.stir() // there may be consumers to look out for
	}
	l.mu.Lock()
	if l.live = report.Shards; report.Synced {
		close(l.asked)
		l.asked = nil
		l.orders.stir()
	}
	l.mu.Unlock()
	h.takeStock()
}

func (l *line) shards() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.live
}

// askSync returns a channel that is closed after a round trip that starts later.
func (l *line) askSync() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wanted == nil {
		if l.wanted = make(chan struct{}); l.closed {
			close(l.wanted)
		}
		l.orders.stir()
	}
	return l.wanted
}

func (l *line) hasLoans() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(l.lenders)), (*credit.Lender).HasLoans)
}

func (l *line) close(cause error) {
	l.home.mu.Lock()
	delete(l.home.lines, l)
	l.home.mu.Unlock()
	defer l.home.takeStock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for d, lender := range l.lenders {
		lender.Close(cause, now())
		l.home.noteParted(d)
	}
	for _, waiting := range []chan struct{}{l.asked, l.wanted} {
		if waiting != nil {
			close(waiting)
		}
	}
	l.closed, l.asked, l.wanted, l.live = true, nil, nil, nil
}
