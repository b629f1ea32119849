// Package pebblestore keeps a store in one folder: a journal that all shards
// share, and their rows in Pebble. docs/storage.md describes the files.
//
// The journal is the only thing a caller waits for. Pebble runs without a log
// of its own, so a checkpoint becomes durable when a memtable is flushed, and
// only then may the journal files that it covers be dropped.
package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cubbymq/cubby/internal/store"
)

const (
	defaultMemory = 64 << 20
	minMemory     = 1 << 20
)

// Options says how to open a store. The zero value is the default.
type Options struct {
	// FS is the file system. Nil means the real disk.
	FS vfs.FS
	// Shards must match an existing store's. Zero means the stored number, or
	// 16 for a new store.
	Shards int
	// Instance is the id of a new store. Empty means a random one. An existing
	// store keeps its own.
	Instance string
	// Memory is the size of Pebble's cache and memtables. Zero means 64 MiB.
	Memory int64
	// Reserve is the free space below which CheckSpace fails. Zero means
	// 256 MiB, or a twentieth of the disk if that is less.
	Reserve int64
	// SegmentBytes is the size of a journal file. Zero means 8 MiB, or a
	// sixty-fourth of the disk if that is less.
	SegmentBytes int64
	// Logger takes reports of failures and repairs. Nil discards them.
	Logger *slog.Logger
}

// A Store is an open data folder.
type Store struct {
	info    store.Info
	lock    io.Closer
	space   *space
	table   *table
	journal *journal
	catalog *catalog
	keeper  *housekeeper
	witness *witness

	mu     sync.Mutex
	open   []bool     // by shard: whether a handle is out
	tails  [][][]byte // by shard: the records that Open read, until they are replayed
	closed bool
}

var _ store.Store = (*Store)(nil)

// Open opens the store in dir, making it if the folder is missing or empty.
func Open(dir string, opts Options) (*Store, error) {
	s, err := open(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("open the data folder %q: %w", dir, classify(err))
	}
	return s, nil
}

func open(dir string, opts Options) (_ *Store, err error) {
	if err := store.CheckShards(opts.Shards); err != nil {
		return nil, err
	}
	if opts.Memory < 0 || opts.Reserve < 0 || opts.SegmentBytes < 0 {
		return nil, errors.New("the memory, reserve and journal file size cannot be negative")
	}
	opts.Memory = max(cmp.Or(opts.Memory, defaultMemory), minMemory)
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}

	root, lock, err := claimFolder(opts.FS, dir)
	if err != nil {
		return nil, err
	}
	s := &Store{lock: lock}
	defer func() {
		if err != nil {
			_ = s.release()
		}
	}()
	chores := newSignal()
	if s.space, err = newSpace(root, opts.Reserve, chores); err != nil {
		return nil, err
	}
	opts.SegmentBytes = cmp.Or(opts.SegmentBytes, min(defaultSegmentBytes, s.space.total/64))

	env := &environment{root: root, opts: opts, log: opts.Logger, space: s.space, chores: chores}
	id, err := loadOrCreate(env)
	if err != nil {
		return nil, err
	}
	s.info = store.Info{Instance: id.Instance, Shards: id.Shards}
	s.open = make([]bool, id.streams())
	if s.witness, err = readWitness(env, id.Salt); err != nil {
		return nil, err
	}
	env.witness = s.witness
	if s.table, err = openTable(env, id.streams()); err != nil {
		return nil, err
	}
	flushed, _ := s.table.positions()
	if s.journal, s.tails, err = openJournal(env, id.Salt, flushed); err != nil {
		return nil, err
	}
	s.catalog = newCatalog(s)
	if _, _, err = s.LoadCatalog(context.Background()); err != nil {
		return nil, err
	}
	s.table.engine.trust(id.streams())
	s.witness.start()
	s.keeper = startHousekeeper(env, s.table, s.journal)
	return s, nil
}

// An environment is what the parts of a store share.
type environment struct {
	root    folder
	opts    Options
	log     *slog.Logger
	space   *space
	chores  signal // wakes the housekeeper
	witness *witness
}

// Info implements store.Store.
func (s *Store) Info() store.Info { return s.info }

// CheckSpace implements store.Store.
func (s *Store) CheckSpace() error { return s.space.check() }

// OpenShard implements store.Store.
func (s *Store) OpenShard(ctx context.Context, id int) (store.Shard, error) {
	if err := s.info.CheckShard(id); err != nil {
		return nil, err
	}
	h, err := s.openStream(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("open shard %d: %w", id, err)
	}
	return h, nil
}

// ScanShard implements store.Store. Its caller may be slow, so it gives way, and
// fails, when Pebble has to be reopened or closed.
func (s *Store) ScanShard(ctx context.Context, id int, visit func(key, value []byte) error) error {
	if err := cmp.Or(s.info.CheckShard(id), ctx.Err()); err != nil {
		return err
	}
	var stopped error
	err := s.table.scanAll(id, func(key, value []byte) bool {
		if stopped = ctx.Err(); stopped == nil && s.table.wanted.Load() {
			stopped = fmt.Errorf("scan shard %d: the rows are being closed, or reopened after a failed write", id)
		}
		if stopped == nil {
			stopped = visit(key, value)
		}
		return stopped == nil
	})
	return cmp.Or(stopped, err)
}

// openStream opens a shard, or the catalog, which is kept as one more of them.
func (s *Store) openStream(ctx context.Context, id int) (*shard, error) {
	if err := s.claim(id); err != nil {
		return nil, err
	}
	files, err := s.journal.settle(ctx)
	if err != nil {
		s.unclaim(id)
		return nil, err
	}
	return newShard(s, id, files), nil
}

func (s *Store) claim(id int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return store.ErrClosed
	}
	if s.open[id] {
		return errors.New("it is already open")
	}
	s.open[id] = true
	return nil
}

func (s *Store) unclaim(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[id] = false
}

// takeTail returns the records that Open read for a shard, the first time.
func (s *Store) takeTail(id int) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	tail := s.tails[id]
	s.tails[id] = nil
	return tail
}

// Close implements store.Store. It flushes the checkpoints so that the next
// start is quick. A failure to do so is only logged, as the journal has it all.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return store.ErrClosed
	}
	s.keeper.finish()
	return s.release()
}

// release closes whichever parts were opened.
func (s *Store) release() error {
	var errs []error
	if s.journal != nil {
		errs = append(errs, s.journal.close())
	}
	if s.table != nil {
		errs = append(errs, s.table.close())
	}
	if s.witness != nil {
		s.witness.close()
	}
	return errors.Join(append(errs, s.lock.Close())...)
}
