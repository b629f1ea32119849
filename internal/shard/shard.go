// Package shard runs one slice of the mailboxes: a single-writer loop over a
// bounded cache, a journal and a table.
//
// The loop takes a batch of commands, lets the mailbox rules turn them into
// events, and appends those to the journal as one record. Replies and
// deliveries leave only when that record is durable, while the loop works on
// the next batch. Checkpoints copy what changed to the table in the background.
//
// Commands and their results are plain values; see [Start].
package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// Of returns which of n shards a mailbox belongs to. The topic and anything
// after a ~ play no part, so related mailboxes commit together. Stored data
// depends on this function.
func Of(name string, n int) int {
	parent, _, _ := strings.Cut(name, "~")
	return int(xxhash.Sum64String(parent) % uint64(n))
}

// A Host is what shards share. Its methods are called from their loops, so they
// must not wait for a shard.
type Host interface {
	// Catalog returns every topic and group, for a shard that is opening.
	Catalog() Configure
	// Pool returns a group's consumers.
	Pool(mailbox.GroupID) *credit.Pool
	// IsOpen reports whether every shard has been opened once. Until then, plans lack
	// the consumers of those that have not, and delivery waits for [Resume].
	IsOpen() bool
	// Plan returns a group's latest plan.
	Plan(mailbox.GroupID) *lane.Plan
	// Census returns the count of a topic's mailboxes on all shards.
	Census(TopicID) *atomic.Int64
}

// Config is what a shard is opened with.
type Config struct {
	ID     int
	Queue  string // its name from [QueueNames]
	Store  store.Store
	Host   Host
	Memory int // bytes of cache
	Logger *slog.Logger
}

// reopenDelay is the pause between tries to reopen a shard that failed.
const reopenDelay = 250 * time.Millisecond

// A Shard is the handle of a loop. After a storage failure it throws its memory
// away and loads again, refusing commands meanwhile.
type Shard struct {
	config  Config
	inbox   atomic.Pointer[inbox]
	stop    context.CancelFunc
	stopped chan struct{}
	err     error // of the last loop's shutdown
}

// Open recovers a shard and starts it.
func Open(ctx context.Context, config Config) (*Shard, error) {
	config.Logger = config.Logger.With("shard", config.ID)
	s := &Shard{config: config, stopped: make(chan struct{})}
	first, err := s.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("open shard %d: %w", config.ID, err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.supervise(ctx, first)
	return s, nil
}

func (s *Shard) open(ctx context.Context) (*loop, error) {
	journal, err := s.config.Store.OpenShard(ctx, s.config.ID)
	if err != nil {
		return nil, err
	}
	e := newLoop(s.config, journal)
	if err := e.recover(); err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	// In this order, a change to the catalog is either read here or arrives as
	// a command.
	s.inbox.Store(e.inbox)
	e.goLive(s.config.Host.Catalog())
	return e, nil
}

func (s *Shard) supervise(ctx context.Context, e *loop) {
	defer close(s.stopped)
	for e != nil {
		err := e.run(ctx)
		if ctx.Err() != nil {
			s.err = err
			return
		}
		s.config.Logger.Error("shard stopped, and will reload", "error", err)
		e = s.reopen(ctx, err)
	}
}

func (s *Shard) reopen(ctx context.Context, cause error) *loop {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(reopenDelay):
		}
		e, err := s.open(ctx)
		if err == nil {
			s.config.Logger.Info("shard reloaded")
			return e
		}
		if err.Error() != cause.Error() {
			s.config.Logger.Error("shard cannot reload yet", "error", err)
		}
		cause = err
	}
}

// Ready returns why the shard is refusing commands, or nil.
func (s *Shard) Ready() error { return s.inbox.Load().refusal() }

// Close writes a last checkpoint and stops the shard.
func (s *Shard) Close() error {
	s.stop()
	<-s.stopped
	return s.err
}

var errStopping = errors.New("the broker is stopping")

// unavailable words a storage failure for a command that it kept from starting.
func unavailable(cause error) error {
	if errors.Is(cause, store.ErrNoSpace) {
		return fault.New(fault.DiskFull, "the broker's disk is full, and nothing was changed; retry when there is space")
	}
	return fault.New(fault.Unavailable, "storage is unavailable, and nothing was changed; retry shortly: %v", cause)
}

// uncertain words a storage failure for a command that had started.
func uncertain(cause error) error {
	const advice = "this request may or may not have taken effect, so retry it with the same ids"
	if errors.Is(cause, store.ErrNoSpace) {
		return fault.New(fault.DiskFull, "the broker's disk is full; %s when there is space", advice)
	}
	return fault.New(fault.OutcomeUnknown, "%s: %v", advice, cause)
}
