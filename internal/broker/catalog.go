package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
	"github.com/cubbymq/cubby/internal/store"
)

// A catalog is the topics and groups. A change is stored, then given to every
// shard, and only then found by name, so no request reaches a shard ahead of
// the topic that it is for.
type catalog struct {
	store     store.Store
	configure func(shard.Configure)

	// editing is held for the whole of a change, and guards the next fields.
	editing chan struct{}
	version uint64
	lastID  uint64
	// doubtful is a change whose write failed, and may yet have been stored.
	doubtful *change

	mu         sync.RWMutex
	topics     map[string]*topic
	groups     map[string][]*group // by name, on any topic
	topicsByID map[shard.TopicID]*topic
	groupsByID map[mailbox.GroupID]*group
	// grown is closed, and replaced, when a topic is created.
	grown  chan struct{}
	closed error

	open atomic.Bool
	// stirred tells the janitor that there may be something to do.
	stirred chan struct{}
}

// A topic is the catalog's entry for one. Its record is replaced, never changed.
type topic struct {
	record   atomic.Pointer[topicRecord]
	deleting atomic.Bool
	census   atomic.Int64
	groups   map[string]*group // guarded by the catalog's mu
	checks   checks
}

func (t *topic) id() shard.TopicID { return t.record.Load().id }

// A group is the catalog's entry for one, and its consumers.
type group struct {
	record   atomic.Pointer[groupRecord]
	deleted  atomic.Bool
	topic    *topic
	pool     *credit.Pool
	steering steering
}

func (g *group) id() mailbox.GroupID { return g.record.Load().id }

// A change is one atomic edit of the catalog.
type change struct {
	topic      *topicRecord
	group      *groupRecord
	dropTopic  *topic
	dropGroups []*group
}

func loadCatalog(ctx context.Context, st store.Store, configure func(shard.Configure)) (*catalog, error) {
	rows, version, err := st.LoadCatalog(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the catalog: %w", err)
	}
	c := &catalog{
		store: st, configure: configure, version: version,
		editing: make(chan struct{}, 1), grown: make(chan struct{}), stirred: make(chan struct{}, 1),
		topics: map[string]*topic{}, groups: map[string][]*group{},
		topicsByID: map[shard.TopicID]*topic{}, groupsByID: map[mailbox.GroupID]*group{},
	}
	for _, row := range rows {
		if err := c.loadRow(row); err != nil {
			return nil, fmt.Errorf("%w: catalog row %q: %w", store.ErrCorrupt, row.Key, err)
		}
	}
	return c, nil
}

// loadRow relies on the order of the keys: topics come before groups.
func (c *catalog) loadRow(row store.Row) (err error) {
	var ch change
	switch row.Key[0] {
	case lastIDRow:
		return codec.Decode(row.Value, c.codeLastID)
	case topicRow:
		ch.topic = &topicRecord{}
		err = codec.Decode(row.Value, ch.topic.code)
	case groupRow:
		ch.group = &groupRecord{}
		if err = codec.Decode(row.Value, ch.group.code); c.topicsByID[ch.group.topic] == nil {
			return codec.ErrMalformed
		}
	default:
		return codec.ErrMalformed
	}
	if err == nil {
		c.install(&ch)
		c.publish(&ch)
	}
	return err
}

func (c *catalog) codeLastID(coder *codec.Coder) { codec.Uint(coder, &c.lastID) }

// newID is called while editing.
func (c *catalog) newID() uint64 {
	c.lastID++
	return c.lastID
}

// edit makes the change that plan returns, if any. No other change is made in
// between.
func (c *catalog) edit(ctx context.Context, plan func() (*change, error)) error {
	select {
	case c.editing <- struct{}{}:
		defer func() { <-c.editing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// A caller that gives up must not leave a change half made.
	ctx = context.WithoutCancel(ctx)
	if err := c.settleDoubt(ctx); err != nil {
		return catalogFault(fault.Unavailable, "nothing was changed", err)
	}
	ch, err := plan()
	if ch == nil || err != nil {
		return err
	}
	if err := c.store.UpdateCatalog(ctx, c.version, c.writes(ch)); err != nil {
		c.doubtful = ch
		c.stir()
		return catalogFault(fault.OutcomeUnknown, "the change may or may not have been made", err)
	}
	c.enact(ch)
	return nil
}

func catalogFault(code fault.Code, outcome string, cause error) error {
	if errors.Is(cause, store.ErrNoSpace) {
		code = fault.DiskFull
	}
	return fault.New(code, "the catalog cannot be written, and %s; retry shortly: %v", outcome, cause)
}

func (c *catalog) settleDoubt(ctx context.Context) error {
	if c.doubtful == nil {
		return nil
	}
	_, version, err := c.store.LoadCatalog(ctx)
	if err != nil {
		return err
	}
	if version > c.version {
		c.enact(c.doubtful)
	}
	c.doubtful = nil
	return nil
}

func (c *catalog) writes(ch *change) store.Writes {
	rows := []store.Row{{Key: []byte{lastIDRow}, Value: codec.Encode(c.codeLastID)}}
	if ch.topic != nil {
		rows = append(rows, store.Row{Key: ch.topic.key(), Value: codec.Encode(ch.topic.code)})
	}
	if ch.group != nil {
		rows = append(rows, store.Row{Key: ch.group.key(), Value: codec.Encode(ch.group.code)})
	}
	if ch.dropTopic != nil {
		rows = append(rows, store.Row{Key: ch.dropTopic.record.Load().key()})
	}
	for _, g := range ch.dropGroups {
		rows = append(rows, store.Row{Key: g.record.Load().key()})
	}
	return store.Writes{Rows: rows}
}

// enact carries out a change that is stored.
func (c *catalog) enact(ch *change) {
	c.version++
	c.configure(c.install(ch))
	c.publish(ch)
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
			g = &group{topic: c.topicsByID[r.topic], pool: credit.NewPool(), steering: steering{gate: make(chan struct{}, 1)}}
			if c.groupsByID[r.id] = g; c.closed != nil {
				g.pool.Close(c.closed)
			}
		}
		g.record.Store(r)
		if g.topic.kind().IsOrdered() {
			g.pool.Configure(r.Wildcard, r.MaxInFlight)
		} else {
			g.pool.Configure(r.Wildcard, unorderedInFlight)
		}
		forShards.Groups = []shard.GroupSpec{r.spec()}
	}
	for _, g := range ch.dropGroups {
		name := g.record.Load().name
		g.deleted.Store(true)
		g.pool.Close(noSuchGroup(name))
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
		delete(c.topics, t.record.Load().name)
	}
}

// topic returns a topic, or nil and a channel that is closed when there may be one.
func (c *catalog) topic(name string) (*topic, <-chan struct{}) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.topics[name], c.grown
}

func (c *catalog) group(t *topic, name string) *group {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return t.groups[name]
}

func (c *catalog) groupByID(id mailbox.GroupID) *group {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.groupsByID[id]
}

func (c *catalog) allTopics() map[string]*topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.topics)
}

func (c *catalog) groupsOf(t *topic) map[string]*group {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(t.groups)
}

func (c *catalog) groupsNamed(name string) []*group {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.groups[name])
}

func (c *catalog) allGroups() []*group {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.groupsByID))
}

func (c *catalog) closePools(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = cause
	for _, g := range c.groupsByID {
		g.pool.Close(cause)
	}
}

func (c *catalog) stir() {
	select {
	case c.stirred <- struct{}{}:
	default:
	}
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
		return g.pool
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
