// Package pgstore keeps a store in one or more PostgreSQL databases, which the nodes of
// a cluster share. Each database has some of the shards, and the first also has the
// catalog and the roster.
package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/cubbymq/cubby/internal/store"
)

// Options are the choices made at [Open].
type Options struct {
	// Shards must match an existing store's. Zero means the stored number, or the
	// default for a new store.
	Shards int
	// Instance is the id of a new store. Empty means a random one.
	Instance string
	// AllowCommitLoss accepts a server whose settings would lose commits in a crash.
	AllowCommitLoss bool
	Logger          *slog.Logger
}

// A Store is a [store.Shared].
type Store struct {
	info      store.Info
	databases []*database
	writers   []*writer // one for each database

	mu sync.Mutex
	// terms has that of the latest claim of each shard, and open those that have a handle.
	terms map[int]uint64
	open  map[int]bool
}

var _ store.Shared = (*Store)(nil)

// Open opens the store in the databases at urls, and makes or migrates its schema if need
// be. They must be given in the same order every time.
func Open(ctx context.Context, urls []string, opts Options) (_ *Store, err error) {
	if err := store.CheckShards(opts.Shards); err != nil {
		return nil, err
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &Store{terms: map[int]uint64{}, open: map[int]bool{}}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	for _, url := range urls {
		db, err := newDatabase(url, opts)
		if err != nil {
			return nil, err
		}
		s.databases = append(s.databases, db)
	}
	if s.info, err = setUp(ctx, s.databases, opts); err != nil {
		return nil, err
	}
	for _, db := range s.databases {
		s.writers = append(s.writers, startWriter(db))
	}
	return s, nil
}

// Info is part of [store.Store].
func (s *Store) Info() store.Info { return s.info }

// first returns the database that has the catalog and the roster.
func (s *Store) first() *database { return s.databases[0] }

func (s *Store) part(shard int) int { return shard % len(s.databases) }

// OpenShard is part of [store.Store].
func (s *Store) OpenShard(ctx context.Context, id int) (store.Shard, error) {
	if err := s.info.CheckShard(id); err != nil {
		return nil, err
	}
	s.mu.Lock()
	term, isOpen := s.terms[id], s.open[id]
	s.open[id] = true
	s.mu.Unlock()
	if isOpen {
		return nil, fmt.Errorf("shard %d is open already", id)
	}

	h := &shard{id: id, db: s.databases[s.part(id)], writer: s.writers[s.part(id)]}
	h.forget = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, id)
	})
	if err := h.takeOver(ctx, term); err != nil {
		h.forget()
		return nil, err
	}
	return h, nil
}

// CheckSpace is part of [store.Store]. SQL cannot see the server's disk, so there is no
// reserve: a write that finds it full fails with [store.ErrNoSpace].
func (*Store) CheckSpace() error { return nil }

// Close is part of [store.Store].
func (s *Store) Close() error {
	for _, db := range s.databases {
		db.stop()
	}
	for _, w := range s.writers {
		w.workers.Wait()
	}
	for _, db := range s.databases {
		db.close()
	}
	return nil
}
