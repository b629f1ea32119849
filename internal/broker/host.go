package broker

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// Refresh is part of [shard.Host].
func (c *catalog) Refresh(ctx context.Context) error {
	if !c.shared {
		return nil
	}
	return c.catchUp(ctx, math.MaxUint64)
}

// Catalog is part of [shard.Host].
func (c *catalog) Catalog() (all shard.Configure) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, t := range c.topicsByID {
		all.Topics = append(all.Topics, t.record.Load().spec())
	}
	for _, g := range c.groupsByID {
		all.Groups = append(all.Groups, g.record.Load().spec())
	}
	return all
}

// Pool is part of [shard.Host]. A group that was deleted a moment ago gets a
// pool that nobody joins.
func (c *catalog) Pool(id mailbox.GroupID) *credit.Pool {
	c.stir() // the shard may be about to bring consumers back
	if g := c.groupByID(id); g != nil {
		return g.supply
	}
	return credit.NewPool()
}

// Census is part of [shard.Host].
func (c *catalog) Census(id shard.TopicID) *atomic.Int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.topicsByID[id]; t != nil {
		return &t.census
	}
	return new(atomic.Int64)
}

// Plan is part of [shard.Host].
func (c *catalog) Plan(id mailbox.GroupID) *lane.Plan {
	if g := c.groupByID(id); g != nil {
		return g.plan.Load()
	}
	return nil
}

// IsOpen is part of [shard.Host].
func (c *catalog) IsOpen() bool { return c.open.Load() }
