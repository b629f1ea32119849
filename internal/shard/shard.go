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
	"golang.org/x/time/rate"

	"github.com/cubbymq/cubby/internal/credit"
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
	// Refresh makes the catalog as new as any that the shard may have seen on another
	// node. It is called before a loop starts, and may wait for the others.
	Refresh(context.Context) error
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
	// Cluster is nil if every shard is on this machine.
	Cluster Cluster

	damageLog *rate.Sometimes
}

// logFailure reports whether it logged. Damage does not heal, and is met again by each
// try, so it is logged once a minute.
func (c *Config) logFailure(message string, err error) (logged bool) {
	log := func() {
		c.Logger.Error(message, "error", err)
		logged = true
	}
	if errors.Is(err, store.ErrCorrupt) {
		c.damageLog.Do(log)
	} else {
		log()
	}
	return logged
}

// A Cluster is what a shard needs of its host when others are on other nodes.
type Cluster interface {
	// Reserve adds up to wanted mailboxes to a topic's census, as far as quota allows
	// on all nodes together, and returns how many. It is called off the loop.
	Reserve(ctx context.Context, topic TopicID, wanted, quota int64) (int64, error)
	// Changed is called after [Shard.IsLive] has.
	Changed()
}

// reopenDelay is the pause between tries to reopen a shard that failed.
const reopenDelay = 250 * time.Millisecond

// A Shard is the handle of a loop. After a storage failure it throws its memory
// away and loads again, refusing commands meanwhile.
type Shard struct {
	config  Config
	inbox   atomic.Pointer[inbox]
	live    atomic.Bool
	stop    context.CancelFunc
	stopped chan struct{}
	err     error // of the last loop's shutdown
}

// New returns a shard that is closed. It may be opened and closed any number of
// times, by one goroutine at a time.
func New(config Config) *Shard {
	config.Logger = config.Logger.With("shard", config.ID)
	config.damageLog = &rate.Sometimes{Interval: time.Minute}
	s := &Shard{config: config}
	s.inbox.Store(closedInbox(config.unavailable(errStopping)))
	return s
}

// Open recovers a shard and starts it.
func (s *Shard) Open(ctx context.Context) error {
	first, err := s.open(ctx)
	if err != nil {
		return fmt.Errorf("open shard %d: %w", s.config.ID, err)
	}
	s.launch(context.WithoutCancel(ctx), first)
	return nil
}

// Launch is Open in the background, and keeps trying.
func (s *Shard) Launch() { s.launch(context.Background(), nil) }

func (s *Shard) launch(ctx context.Context, first *loop) {
	ctx, s.stop = context.WithCancel(ctx)
	s.stopped, s.err = make(chan struct{}), nil
	go s.supervise(ctx, first)
}

func (s *Shard) open(ctx context.Context) (*loop, error) {
	journal, err := s.config.Store.OpenShard(ctx, s.config.ID)
	if err != nil {
		return nil, err
	}
	e := newLoop(s.config, journal)
	if err = e.recover(); err == nil {
		// An older catalog would retire the topics that it lacks.
		err = s.config.Host.Refresh(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	// In this order, a change to the catalog is either read here or arrives as
	// a command.
	s.inbox.Store(e.inbox)
	e.goLive(s.config.Host.Catalog())
	s.setLive(true)
	return e, nil
}

func (s *Shard) setLive(live bool) {
	if s.live.Store(live); s.config.Cluster != nil {
		s.config.Cluster.Changed()
	}
}

func (s *Shard) supervise(ctx context.Context, e *loop) {
	defer close(s.stopped)
	defer func() { s.inbox.Store(closedInbox(s.config.unavailable(errStopping))) }()
	if e == nil {
		e = s.reopen(ctx, nil)
	}
	for e != nil {
		cause := e.run(ctx)
		s.setLive(false)
		if err := e.shutDown(cause); ctx.Err() != nil {
			s.err = err
			return
		}
		logged := s.config.logFailure("shard stopped, and will reload", cause)
		if e = s.reopen(ctx, cause); e != nil && logged {
			s.config.Logger.Info("shard reloaded")
		}
	}
}

// reopen returns nil if ctx ends first. With no cause, it is the first opening.
func (s *Shard) reopen(ctx context.Context, cause error) *loop {
	for {
		if cause != nil {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(reopenDelay):
			}
		}
		e, err := s.open(ctx)
		switch {
		case err == nil, ctx.Err() != nil:
			return e
		case cause == nil || err.Error() != cause.Error():
			s.config.logFailure("shard cannot load yet", err)
		}
		cause = err
		s.inbox.Store(closedInbox(s.config.unavailable(cause)))
	}
}

// Submit is part of [Port].
func (s *Shard) Submit(errand Errand) {
	c := errand.asCall()
	c.inbox = s.inbox.Load()
	// Once admitted, the call is the loop's.
	if err := c.inbox.admit(c); err != nil {
		errand.Answer(err)
	}
}

// Outwait is part of [Port].
func (*Shard) Outwait(context.Context, time.Time) bool { return false }

// Ready returns why the shard is refusing commands, or nil.
func (s *Shard) Ready() error { return s.inbox.Load().refusal() }

// IsLive reports whether the host knows of all its consumers, work and mailboxes.
func (s *Shard) IsLive() bool { return s.live.Load() }

// Close finishes the commands that have begun, writes a last checkpoint and stops
// the shard, unless it is closed already.
func (s *Shard) Close() error {
	if s.stop == nil {
		return nil
	}
	s.stop()
	<-s.stopped
	s.stop = nil
	return s.err
}
