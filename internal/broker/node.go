package broker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/cluster"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

// newsTimeout bounds the wait for a node to take news that it will get anyway, later.
const newsTimeout = 3 * time.Second

// A node is what a broker has besides when it is in a cluster.
type node struct {
	*cluster.Node
	broker *Broker
	// homes has, by shard, those that are here.
	homes []atomic.Pointer[home]
	// stirring says that the branches are about to hear of a change.
	stirring atomic.Bool

	mu sync.Mutex
	// branches has, by shard, the one for the newest home that has called.
	branches []*branch
}

func (b *Broker) join(ctx context.Context) (err error) {
	n := &node{broker: b, homes: make([]atomic.Pointer[home], len(b.queues)), branches: make([]*branch, len(b.queues))}
	b.makeShards(n)
	if n.Node, err = cluster.New(*b.options.Cluster, n, b.local, b.options.Logger); err != nil {
		return err
	}
	for id := range b.local {
		b.shards = append(b.shards, n.Port(id))
	}
	b.node, b.catalog.spread, b.catalog.lapsed = n, n.spread, n.Lapsed
	n.serve()
	b.janitor.Go(n.followCatalog)
	return n.Join(ctx)
}

// serve lists what one node's broker may ask of another's.
func (n *node) serve() {
	serveDeskJob(n, receiveJob{})
	serveDeskJob(n, subscribeJob{})
	serveDeskJob(n, heartbeatJob{})
	serveDeskJob(n, leaveJob{})
	serveDeskJob(n, consumersJob{})
	serveDeskJob(n, overviewJob{})
	peer.Handle(n.Server(), n.serveTap)
	peer.Handle(n.Server(), n.serveBranch)
	peer.Handle(n.Server(), n.serveCensusLock)
	peer.Answer(n.Server(), n.answerCount)
	peer.Answer(n.Server(), n.answerOverviews)
	peer.Answer(n.Server(), n.answerCheck)
	peer.Answer(n.Server(), func(ctx context.Context, news catalogNews) (struct{}, error) {
		return struct{}{}, n.CatchUp(ctx, news.Version)
	})
	peer.Answer(n.Server(), func(_ context.Context, news evictionNews) (struct{}, error) {
		n.broker.notify(news.Evictions)
		return struct{}{}, nil
	})
}

type (
	catalogNews  struct{ Version uint64 }
	evictionNews struct{ Evictions []Eviction }
)

// tellAll is for news that a node which misses it can do without, or gets another way.
func tellAll[Q any](ctx context.Context, n *node, news Q) {
	ctx, cancel := context.WithTimeout(ctx, newsTimeout)
	defer cancel()
	n.View().Tell(ctx, func(ctx context.Context, p *peer.Peer) { _, _ = peer.Call[Q, struct{}](ctx, p, news) })
}

func (n *node) spread(ctx context.Context, version uint64) { tellAll(ctx, n, catalogNews{version}) }

// followCatalog picks up the changes that the node was not told of.
func (n *node) followCatalog() {
	for running := n.broker.running; running.Err() == nil; {
		v := n.View()
		var retry <-chan time.Time
		if n.CatchUp(running, v.CatalogVersion) != nil {
			retry = time.After(time.Second)
		}
		select {
		case <-v.Changed():
		case <-retry:
		case <-running.Done():
		}
	}
}

// CatalogVersion is part of [cluster.Host].
func (n *node) CatalogVersion() uint64 { return n.broker.catalog.begun.Load() }

// CatchUp is part of [cluster.Host].
func (n *node) CatchUp(ctx context.Context, version uint64) error {
	return n.broker.catalog.catchUp(ctx, version)
}

// homeShard returns the shard whose owner is home to a topic or a group.
func (n *node) homeShard(id uint64) int { return int(id % uint64(len(n.homes))) }

// homeOf returns the home of a topic or a group, or nil if it is not here.
func (n *node) homeOf(id uint64) *home { return n.homes[n.homeShard(id)].Load() }

func (n *node) atHome(ctx context.Context, id uint64, call func(*peer.Peer) error) error {
	return n.AtOwner(ctx, n.homeShard(id), call)
}

// findHome is for a call from a node that has a version of the catalog.
func (n *node) findHome(ctx context.Context, id, version uint64) (*home, error) {
	if h := n.homeOf(id); h != nil && h.isReady() {
		return h, n.CatchUp(ctx, version)
	}
	return nil, errHomeMoving
}

func (n *node) findDesk(ctx context.Context, id mailbox.GroupID, version uint64) (*desk, error) {
	h, err := n.findHome(ctx, uint64(id), version)
	if err != nil {
		return nil, err
	}
	if g := n.broker.catalog.groupByID(id); g != nil {
		return h.desk(g), nil
	}
	return nil, fault.New(fault.GroupNotFound, "the group has been deleted")
}

// regroup has the homes and branches follow a change to the catalog.
func (n *node) regroup(change shard.Configure) {
	n.mu.Lock()
	branches := slices.Clone(n.branches)
	n.mu.Unlock()
	for _, spec := range change.Groups {
		if br := branches[n.homeShard(uint64(spec.ID))]; br != nil {
			br.adopt(n.broker.catalog.groupByID(spec.ID))
		}
	}
	for id := 0; id < len(branches) && len(change.RetiredGroups) > 0; id++ {
		if br := branches[id]; br != nil {
			br.dropDeleted()
		}
		if h := n.homes[id].Load(); h != nil {
			h.dropDeleted()
		}
	}
}

// liveShards returns the ids of the shards that are open here.
func (n *node) liveShards() (ids []int) {
	for id, s := range n.broker.local {
		if s.IsLive() {
			ids = append(ids, id)
		}
	}
	return ids
}

// Changed is part of [shard.Cluster]. There is a branch for each shard, so with many the
// changes of a moment are reported together.
func (n *node) Changed() {
	if delay := time.Duration(len(n.homes)/64) * 10 * time.Millisecond; delay == 0 {
		n.stirBranches()
	} else if !n.stirring.Swap(true) {
		time.AfterFunc(delay, n.stirBranches)
	}
}

func (n *node) stirBranches() {
	n.stirring.Store(false)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, br := range n.branches {
		if br != nil {
			br.pending.stir()
		}
	}
}
