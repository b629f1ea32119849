package broker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

// A branch is a node's end of one dialogue with a [home]. It speaks for the shards that
// are here, in the groups that have their desks there.
type branch struct {
	node  *node
	shard int
	term  uint64
	// hangUp ends it, and over is closed when it has let go of every pool.
	hangUp context.CancelFunc
	over   chan struct{}
	// pending has the groups that have something to report.
	pending *worklist[mailbox.GroupID]
	synced  atomic.Bool

	mu        sync.Mutex
	borrowers map[mailbox.GroupID]borrower
}

type borrower struct {
	*credit.Borrower
	group *group
}

func (n *node) serveBranch(ctx context.Context, stream *peer.Stream[branchReport, homeOrders]) {
	orders, err := stream.Receive()
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	br := &branch{
		node: n, shard: orders.Shard, term: orders.Term, hangUp: hangUp, over: make(chan struct{}),
		pending: newWorklist[mailbox.GroupID](make(chan struct{}, 1)), borrowers: map[mailbox.GroupID]borrower{},
	}
	if !n.admit(br) {
		return
	}
	defer br.close()
	for _, g := range n.broker.catalog.allGroups() {
		br.adopt(g)
	}

	// Both end with the dialogue, and after close neither can change anything.
	inbox := make(chan *homeOrders)
	go func() {
		defer hangUp()
		for next, err := stream.Receive(); err == nil; next, err = stream.Receive() {
			select {
			case inbox <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	go br.report(ctx, stream)
	for br.obey(ctx, orders) == nil {
		select {
		case orders = <-inbox:
		case <-ctx.Done():
			return
		}
	}
}

// admit puts br in place of the branch before it, unless that has a newer home.
func (n *node) admit(br *branch) bool {
	n.mu.Lock()
	before := n.branches[br.shard]
	if before != nil && before.term > br.term {
		n.mu.Unlock()
		return false
	}
	n.branches[br.shard] = br
	n.mu.Unlock()
	if before != nil {
		before.hangUp()
		<-before.over
	}
	return true
}

func (br *branch) close() {
	br.mu.Lock()
	defer br.mu.Unlock()
	for _, b := range br.borrowers {
		b.Close()
	}
	br.borrowers = nil
	close(br.over)
}

// adopt starts to borrow for a group, if its desk is at this branch's home.
func (br *branch) adopt(g *group) {
	br.mu.Lock()
	defer br.mu.Unlock()
	id := g.id()
	if _, ok := br.borrowers[id]; !ok && br.borrowers != nil && br.node.homeShard(uint64(id)) == br.shard {
		br.borrowers[id] = borrower{g.supply.Borrow(func() { br.pending.add(id) }), g}
	}
}

func (br *branch) borrower(id mailbox.GroupID) (b borrower, ok bool) {
	br.mu.Lock()
	defer br.mu.Unlock()
	b, ok = br.borrowers[id]
	return b, ok
}

func (br *branch) dropDeleted() {
	br.mu.Lock()
	defer br.mu.Unlock()
	maps.DeleteFunc(br.borrowers, func(_ mailbox.GroupID, b borrower) bool { return b.group.deleted.Load() })
}

func (br *branch) obey(ctx context.Context, orders *homeOrders) error {
	b := br.node.broker
	if err := br.node.CatchUp(ctx, orders.CatalogVersion); err != nil {
		return err
	}
	for id, plan := range orders.Plans {
		if g := b.catalog.groupByID(id); g != nil {
			b.follow(g, plan)
		}
	}
	var looking []*shard.Future[shard.Done]
	for id, credit := range orders.Credit {
		to, ok := br.borrower(id)
		if !ok {
			continue
		}
		for _, consumer := range to.Obey(credit, now()) {
			for _, s := range b.local {
				looking = append(looking, shard.Start(s, shard.Reoffer{Group: id, Consumer: consumer}))
			}
		}
	}
	for _, f := range looking {
		_, _ = f.Wait(ctx) // a shard that is down looks when it opens
	}
	if orders.Sync {
		br.synced.Store(true)
		br.pending.stir()
	}
	return nil
}

func (br *branch) report(ctx context.Context, stream *peer.Stream[branchReport, homeOrders]) {
	for {
		select {
		case <-br.pending.ready:
		case <-ctx.Done():
			return
		}
		// These two come first, so that the statements cover what they speak of.
		report := &branchReport{Synced: br.synced.Swap(false), Shards: br.node.liveShards(), Credit: map[mailbox.GroupID]*credit.Statement{}}
		for _, id := range br.pending.take() {
			if from, ok := br.borrower(id); ok {
				report.Credit[id] = new(from.Statement(now()))
			}
		}
		report.Shards = slices.DeleteFunc(report.Shards, func(id int) bool { return !br.node.broker.local[id].IsLive() })
		if report.CatalogVersion = br.node.CatalogVersion(); stream.Send(report) != nil {
			return
		}
	}
}
