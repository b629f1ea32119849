package broker

import (
	"slices"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/shard"
)

// enact carries out the changes that lead to a stored version.
func (c *catalog) enact(version uint64, changes ...*change) {
	c.begun.Store(version)
	for _, ch := range changes {
		if ch.keys != nil {
			if c.keys.Apply(ch.keys); c.keys.Err() != nil && c.log != nil {
				c.log.Error("this node refuses every client", "cause", c.keys.Err())
			}
			continue
		}
		c.configure(c.install(ch))
		c.publish(ch)
	}
	c.enacted.Store(version)
}

// install makes a change visible to shards, and returns it in their terms.
func (c *catalog) install(ch *change) (forShards shard.Configure) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := ch.topic; r != nil {
		if c.topicsByID[r.id] == nil {
			c.topicsByID[r.id] = &topic{groups: map[string]*group{}, checks: checks{gate: make(chan struct{}, 1)}}
		}
		c.topicsByID[r.id].record.Store(r)
		forShards.Topics = []shard.TopicSpec{r.spec()}
	}
	if r := ch.group; r != nil {
		g := c.groupsByID[r.id]
		if g == nil {
			g = c.addGroup(r)
		}
		g.record.Store(r)
		g.eachPool(g.configure)
		forShards.Groups = []shard.GroupSpec{r.spec()}
	}
	for _, g := range ch.dropGroups {
		name := g.name()
		g.deleted.Store(true)
		g.eachPool(func(pool *credit.Pool) { pool.Close(noSuchGroup(name)) })
		delete(c.groupsByID, g.id())
		delete(g.topic.groups, name)
		if c.groups[name] = slices.DeleteFunc(c.groups[name], func(other *group) bool { return other == g }); len(c.groups[name]) == 0 {
			delete(c.groups, name)
		}
		forShards.RetiredGroups = append(forShards.RetiredGroups, g.id())
	}
	if t := ch.dropTopic; t != nil {
		t.deleting.Store(true)
		delete(c.topicsByID, t.id())
		forShards.RetiredTopics = []shard.TopicID{t.id()}
	}
	return forShards
}

func (c *catalog) addGroup(r *groupRecord) *group {
	g := &group{topic: c.topicsByID[r.topic]}
	if c.groupsByID[r.id] = g; c.shared {
		g.supply = credit.NewBranch()
		g.plan.Store(r.provisionalPlan())
		c.stir() // its home may be here, and have a grace to count down
		return g
	}
	g.supply = credit.NewPool()
	if g.desk.Store(newDesk(g, g.supply, nil)); c.closed != nil {
		g.supply.Close(c.closed)
	}
	return g
}

func (g *group) eachPool(visit func(*credit.Pool)) {
	visit(g.supply)
	if d := g.desk.Load(); d != nil && d.pool != g.supply {
		visit(d.pool)
	}
}

func (g *group) configure(pool *credit.Pool) {
	if r := g.record.Load(); g.topic.kind().IsOrdered() {
		pool.Configure(r.Wildcard, r.MaxInFlight)
	} else {
		pool.Configure(r.Wildcard, unorderedInFlight)
	}
}

// publish makes a change visible by name.
func (c *catalog) publish(ch *change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := ch.topic; r != nil && c.topics[r.name] == nil {
		c.topics[r.name] = c.topicsByID[r.id]
		close(c.grown)
		c.grown = make(chan struct{})
	}
	if r := ch.group; r != nil {
		if g := c.groupsByID[r.id]; g.topic.groups[r.name] == nil {
			g.topic.groups[r.name] = g
			c.groups[r.name] = append(c.groups[r.name], g)
		}
	}
	if t := ch.dropTopic; t != nil {
		delete(c.topics, t.name())
	}
}
