// Package broker is the one API behind every front end. It checks requests,
// keeps the catalog of topics and groups, and routes work to the shards.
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

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
	"github.com/cubbymq/cubby/internal/store"
)

// DefaultMemory is the size of the mailbox cache unless [Options] gives one.
const DefaultMemory = 192 << 20

// Options are a broker's settings.
type Options struct {
	// AutoCreate lets first use create topics and groups.
	AutoCreate bool
	// Memory is the bytes of cache, which the shards share equally.
	Memory int64
	// Logger may be nil.
	Logger *slog.Logger
}

// A Broker serves the mailboxes of one store.
type Broker struct {
	options  Options
	store    store.Store
	catalog  *catalog
	shards   []*shard.Shard
	queues   []string // by shard
	receipts receipts

	// serving ends with Drain, and running with Close.
	serving, running context.Context
	drain, stop      context.CancelFunc
	janitor          sync.WaitGroup

	mu        sync.Mutex
	onEvicted []func(Eviction)
}

var errDraining = fault.New(fault.Unavailable, "the broker is shutting down; retry shortly")

// Open recovers a store's catalog and shards. The caller closes the store after
// the broker.
func Open(ctx context.Context, st store.Store, options Options) (*Broker, error) {
	options.Memory = cmp.Or(options.Memory, DefaultMemory)
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	info := st.Info()
	b := &Broker{options: options, store: st, shards: make([]*shard.Shard, info.Shards), receipts: newReceipts(info.Instance)}
	b.queues = shard.QueueNames(info.Shards)
	b.running, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.serving, b.drain = context.WithCancel(b.running)

	var err error
	if b.catalog, err = loadCatalog(ctx, st, b.configureShards); err != nil {
		b.stop()
		return nil, err
	}
	err = b.inParallel(func(id int) (err error) {
		b.shards[id], err = shard.Open(ctx, shard.Config{
			ID: id, Queue: b.queues[id], Store: st, Host: b.catalog, Memory: int(options.Memory) / info.Shards, Logger: options.Logger,
		})
		return err
	})
	if err == nil {
		b.catalog.planAll()
		_, err = broadcast(ctx, b, shard.Resume{})
	}
	if err != nil {
		_ = b.Close() // the failure to open is the one worth reporting
		return nil, err
	}
	b.janitor.Go(b.keepHouse)
	return b, nil
}

// inParallel runs work for each shard, and returns the first error.
func (b *Broker) inParallel(work func(id int) error) error {
	errs := make([]error, len(b.shards))
	var wg sync.WaitGroup
	for id := range b.shards {
		wg.Go(func() { errs[id] = work(id) })
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// Drain ends every waiting receive and reader, and refuses new ones. Sends and
// acks go on, so that clients can finish what they have.
func (b *Broker) Drain() {
	b.drain()
	b.catalog.closePools(errDraining)
}

// Close stops the broker. Leases and subscriptions stay, for the next start.
func (b *Broker) Close() error {
	b.Drain()
	b.stop()
	err := b.inParallel(func(id int) error {
		if b.shards[id] == nil {
			return nil
		}
		return b.shards[id].Close()
	})
	b.janitor.Wait()
	return err
}

// Ready returns why the broker should be given no traffic, or nil. A full disk
// is no reason: consumers are what empties it.
func (b *Broker) Ready() error {
	if b.serving.Err() != nil {
		return errDraining
	}
	return b.shardsReady()
}

func (b *Broker) shardsReady() error {
	for _, s := range b.shards {
		if err := s.Ready(); err != nil {
			return err
		}
	}
	return nil
}

// Instance returns the id of the store.
func (b *Broker) Instance() string { return b.store.Info().Instance }

func (b *Broker) shardOf(name string) *shard.Shard { return b.shards[shard.Of(name, len(b.shards))] }

// broadcast runs a command on every shard, and returns the first error.
func broadcast[R any](ctx context.Context, b *Broker, command shard.Command[R]) ([]R, error) {
	futures := make([]*shard.Future[R], len(b.shards))
	for id, s := range b.shards {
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

// configureShards ignores a shard that is down, which reads the catalog when it
// opens again.
func (b *Broker) configureShards(change shard.Configure) {
	if _, err := broadcast(b.running, b, change); err != nil {
		b.options.Logger.Warn("a shard will get a change to the catalog when it reloads", "error", err)
	}
}

// checkSpace refuses what would take more of a disk that is nearly full.
func (b *Broker) checkSpace() error {
	err := b.store.CheckSpace()
	if errors.Is(err, store.ErrNoSpace) {
		return fault.New(fault.DiskFull, "sends are refused until there is space, while acks and deletes go on: %v", err)
	}
	return err
}
