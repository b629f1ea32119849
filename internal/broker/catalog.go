package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
	"github.com/cubbymq/cubby/internal/store"
)

// A catalog is the topics, groups and keys. A change is stored, then given to every
// shard that is here, and only then found by name, so no request reaches a shard
// ahead of the topic that it is for.
type catalog struct {
	store     store.Store
	keys      *access.Keyring
	configure func(shard.Configure)
	log       *slog.Logger // nil while it is first loaded

	// shared says that other nodes have it too, and spread, which is then set, has them
	// catch up with a version. lapsed refuses while this node has lost touch with the store.
	shared bool
	spread func(ctx context.Context, version uint64)
	lapsed func() error

	// editing is held for the whole of a change, and guards the next two fields.
	editing chan struct{}
	lastID  uint64
	// stale says that the store may have a change that is not here.
	stale bool
	// begun is the version that is being carried out, and enacted the last that has been.
	begun, enacted atomic.Uint64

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
func (t *topic) name() string      { return t.record.Load().name }

// A group is the catalog's entry for one.
type group struct {
	record  atomic.Pointer[groupRecord]
	deleted atomic.Bool
	topic   *topic
	// The shards that are here take room from supply, and follow plan.
	supply *credit.Pool
	plan   atomic.Pointer[lane.Plan]
	// desk is nil unless this node is the group's home.
	desk atomic.Pointer[desk]
}

func (g *group) id() mailbox.GroupID { return g.record.Load().id }
func (g *group) name() string        { return g.record.Load().name }

// A change is one atomic edit of the catalog.
type change struct {
	topic      *topicRecord
	group      *groupRecord
	dropTopic  *topic
	dropGroups []*group
	keys       []access.Row
}

func loadCatalog(ctx context.Context, st store.Store, keys *access.Keyring, configure func(shard.Configure), shared bool) (*catalog, error) {
	c := &catalog{
		store: st, keys: keys, configure: func(shard.Configure) {}, shared: shared, lapsed: func() error { return nil },
		editing: make(chan struct{}, 1), grown: make(chan struct{}), stirred: make(chan struct{}, 1),
		topics: map[string]*topic{}, groups: map[string][]*group{},
		topicsByID: map[shard.TopicID]*topic{}, groupsByID: map[mailbox.GroupID]*group{},
	}
	c.open.Store(shared) // a node's shards get no room until their groups' homes are ready
	if err := c.reload(ctx); err != nil {
		return nil, fmt.Errorf("load the catalog: %w", err)
	}
	c.configure = configure
	return c, nil
}

func (c *catalog) codeLastID(coder *codec.Coder) { codec.Uint(coder, &c.lastID) }

// newID is called while editing.
func (c *catalog) newID() uint64 {
	c.lastID++
	return c.lastID
}

func (c *catalog) lock(ctx context.Context) error {
	select {
	case c.editing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *catalog) unlock() { <-c.editing }

// edit makes the change that plan returns, if any, and returns once every node has it.
// No other change is made in between: if another node got one in, plan is called again.
func (c *catalog) edit(ctx context.Context, plan func() (*change, error)) error {
	if err := c.lapsed(); err != nil {
		return err
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	// A caller that gives up must not leave a change half made.
	lasting, before := context.WithoutCancel(ctx), c.enacted.Load()
	err := c.tryEdit(lasting, plan)
	for errors.Is(err, store.ErrConflict) {
		if err = ctx.Err(); err == nil {
			err = c.tryEdit(lasting, plan)
		}
	}
	after := c.enacted.Load()
	if c.unlock(); c.shared && after > before {
		c.spread(lasting, after)
	}
	return err
}

func (c *catalog) tryEdit(ctx context.Context, plan func() (*change, error)) error {
	// Each edit that has queued up would otherwise wait out a silent store in its turn.
	if err := c.lapsed(); err != nil {
		return err
	}
	if c.stale {
		if err := c.reload(ctx); err != nil {
			return catalogFault(fault.Unavailable, "nothing was changed", err)
		}
	}
	ch, err := plan()
	if ch == nil || err != nil {
		return err
	}
	version := c.enacted.Load()
	if err := c.store.UpdateCatalog(ctx, version, c.writes(ch)); err != nil {
		if c.stale = true; errors.Is(err, store.ErrConflict) {
			return err
		}
		c.stir()
		return catalogFault(fault.OutcomeUnknown, "the change may or may not have been made", err)
	}
	c.enact(version+1, ch)
	return nil
}

func catalogFault(code fault.Code, outcome string, cause error) error {
	if errors.Is(cause, store.ErrNoSpace) {
		code = fault.DiskFull
	}
	return fault.New(code, "the catalog cannot be written, and %s; retry shortly: %v", outcome, cause)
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
	for _, row := range ch.keys {
		rows = append(rows, store.Row{Key: append([]byte{keyRow}, row.ID...), Value: row.Value})
	}
	return store.Writes{Rows: rows}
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

// topicsNamed is allTopics if no name is given.
func (c *catalog) topicsNamed(names []string) map[string]*topic {
	if len(names) == 0 {
		return c.allTopics()
	}
	topics := map[string]*topic{}
	for _, name := range names {
		if t, _ := c.topic(name); t != nil {
			topics[name] = t
		}
	}
	return topics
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
		g.supply.Close(cause)
	}
}

func (c *catalog) stir() {
	select {
	case c.stirred <- struct{}{}:
	default:
	}
}
