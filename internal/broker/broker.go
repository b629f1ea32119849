// Package broker is the one API behind every front end. It checks requests and rights,
// keeps the catalog of topics, groups and keys, and routes work to the shards.
//
// A method returns only once what it reports is durable. Every refusal is a
// [fault.Error]; a context that ends gives its own error, and the request may
// then still take effect.
package broker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/cluster"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
	"github.com/cubbymq/cubby/internal/store"
)

// defaultMemory is the size of the mailbox cache unless [Options] gives one.
const defaultMemory = 192 << 20

// Options are a broker's settings.
type Options struct {
	// AutoCreate lets first use create topics and groups.
	AutoCreate bool
	// Memory is the bytes of cache, which the shards share equally.
	Memory int64
	// RootSecret turns access control on. OldRootSecret is the one that it replaces, if any.
	RootSecret, OldRootSecret string
	// Logger may be nil.
	Logger *slog.Logger
	// Cluster, if set, makes the broker one node of several. Its Store is the broker's.
	Cluster *cluster.Config
}

// A Broker serves the mailboxes of one store.
type Broker struct {
	options Options
	store   store.Store
	catalog *catalog
	// shards has the way to each, and local those that are open when they are here.
	shards   []shard.Port
	local    []*shard.Shard
	queues   []string // by shard
	receipts receipts
	openedAt time.Time
	// runID is for one machine. transients counts the names that are tied to the run.
	runID      string
	transients atomic.Uint64
	// node is nil unless the broker is in a cluster.
	node *node
	// reclaims bounds the calls of reclaim that are under way.
	reclaims chan struct{}

	// serving ends with Drain, and running with Close.
	serving, running context.Context
	drain, stop      context.CancelFunc
	janitor          sync.WaitGroup

	mu        sync.Mutex
	onEvicted []func(Eviction)
}

var errDraining = fault.New(fault.Unavailable, "the broker is shutting down; retry shortly")

// Open recovers a store's catalog and shards. In a cluster it joins, and its share of
// the shards follows. The caller closes the store after the broker.
func Open(ctx context.Context, st store.Store, options Options) (*Broker, error) {
	options.Memory = cmp.Or(options.Memory, defaultMemory)
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	info := st.Info()
	b := &Broker{
		options: options, store: st, queues: shard.QueueNames(info.Shards), receipts: newReceipts(info.Instance),
		openedAt: time.Now(), runID: newID(), reclaims: make(chan struct{}, maxReclaims),
	}
	keys := access.NewKeyring(info.Instance, options.RootSecret, options.OldRootSecret)
	var err error
	if b.catalog, err = loadCatalog(ctx, st, keys, b.configureShards, options.Cluster != nil); err != nil {
		return nil, err
	}
	if err := keys.Err(); err != nil {
		return nil, err
	}
	b.catalog.log = b.options.Logger
	b.running, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.serving, b.drain = context.WithCancel(b.running)
	if options.Cluster != nil {
		err = b.join(ctx)
	} else {
		err = b.openShards(ctx)
	}
	if err == nil && options.OldRootSecret != "" {
		err = b.followRootSecret(ctx)
	}
	if err != nil {
		_ = b.Close() // the failure to open is the one worth reporting
		return nil, err
	}
	b.warnOfPauses()
	b.janitor.Go(b.keepHouse)
	return b, nil
}

// makeShards leaves them closed. among is nil on one machine.
func (b *Broker) makeShards(among shard.Cluster) {
	for id, queue := range b.queues {
		b.local = append(b.local, shard.New(shard.Config{
			ID: id, Queue: queue, Store: b.store, Host: b.catalog, Cluster: among,
			Memory: int(b.options.Memory) / len(b.queues), Logger: b.options.Logger,
		}))
	}
}

func (b *Broker) openShards(ctx context.Context) error {
	b.makeShards(nil)
	for _, s := range b.local {
		b.shards = append(b.shards, s)
	}
	if err := b.inParallel(func(s *shard.Shard) error { return s.Open(ctx) }); err != nil {
		return err
	}
	b.planAll()
	_, err := broadcast(ctx, b, shard.Resume{})
	if err == nil {
		b.dismissSilent() // the transient consumers of the last run
	}
	return err
}

// inParallel runs work for each local shard, and returns the first error.
func (b *Broker) inParallel(work func(*shard.Shard) error) error {
	errs := make([]error, len(b.local))
	var wg sync.WaitGroup
	for id, s := range b.local {
		wg.Go(func() { errs[id] = work(s) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// Drain ends every waiting receive and reader, and refuses new ones. Sends and
// acks go on, so that clients can finish what they have. A node of a cluster also
// starts to hand its shards over.
func (b *Broker) Drain() {
	if b.drain(); b.node != nil {
		b.node.Leave()
	} else {
		b.catalog.closePools(errDraining)
	}
}

// Close stops the broker. Leases and subscriptions stay, for the next start.
func (b *Broker) Close() (err error) {
	if b.Drain(); b.node != nil {
		err = b.node.Close()
	}
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	err = cmp.Or(err, b.inParallel((*shard.Shard).Close))
	b.janitor.Wait()
	return err
}

// Ready returns why the broker should be given no traffic, or nil. A full disk
// is no reason: consumers are what empties it.
func (b *Broker) Ready() error {
	switch {
	case b.serving.Err() != nil:
		return errDraining
	case b.catalog.keys.Err() != nil:
		return b.catalog.keys.Err()
	case b.node != nil:
		return b.node.Ready()
	default:
		return b.shardsReady()
	}
}

func (b *Broker) shardsReady() error {
	for _, s := range b.local {
		if err := s.Ready(); err != nil {
			return err
		}
	}
	return nil
}

// Instance returns the id of the store.
func (b *Broker) Instance() string { return b.store.Info().Instance }

func (b *Broker) shardOf(name string) shard.Port { return b.shards[shard.Of(name, len(b.shards))] }

// broadcast runs a command on every shard, and returns the first error.
func broadcast[R any](ctx context.Context, b *Broker, command shard.Command[R]) ([]R, error) {
	return runOn(ctx, b.shards, command)
}

func runOn[P shard.Port, R any](ctx context.Context, shards []P, command shard.Command[R]) ([]R, error) {
	futures := make([]*shard.Future[R], len(shards))
	for id, s := range shards {
		futures[id] = shard.Start(s, command)
	}
	results := make([]R, len(futures))
	var first error
	for id, f := range futures {
		var err error
		results[id], err = f.Wait(ctx)
		first = cmp.Or(first, err)
	}
	return results, first
}

// tellLocal gives the shards that are open here something that any other will ask its
// host for when it opens.
func (b *Broker) tellLocal(news shard.Command[shard.Done]) {
	if _, err := runOn(b.running, b.local, news); err != nil && !fault.IsMoving(err) {
		b.options.Logger.Debug("a shard will get a change when it reloads", "change", shard.NameOf(news), "error", err)
	}
}

func (b *Broker) configureShards(change shard.Configure) {
	if b.node != nil {
		b.node.regroup(change)
	}
	b.tellLocal(change)
}

// CheckSpace returns the refusal for whatever would take more of a disk that is nearly full.
func (b *Broker) CheckSpace() error {
	err := b.store.CheckSpace()
	if errors.Is(err, store.ErrNoSpace) {
		return fault.New(fault.DiskFull, "sends are refused until there is space, while acks and deletes go on: %v", err)
	}
	return err
}

func now() mailbox.Time { return mailbox.TimeOf(time.Now()) }
