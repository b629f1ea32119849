package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/store"
)

var (
	// ErrNotEmpty refuses a store that has anything to lose.
	ErrNotEmpty = errors.New("the store is not empty")
	// ErrUnfinished is part of every failure that may have left a store half restored.
	ErrUnfinished = errors.New("the restore did not finish")
)

// An Opener opens the store to restore into, making it with this identity if there is none.
type Opener func(ctx context.Context, identity store.Info) (store.Store, error)

// catalogBatch is how many rows of the catalog are written at once.
const catalogBatch = 1000

// everything is the span of all keys that a broker makes.
var everything = []store.Span{{Start: []byte{0}, End: bytes.Repeat([]byte{0xff}, 32)}}

// Restore loads a backup into a store that is empty, or that an earlier restore left
// unfinished. It pauses expiry on every topic, and returns how many there are.
//
// The first write marks the store so that no broker serves it, and the last removes
// the mark. In between the store is closed, opened again and read back: a checkpoint
// is not promised to be durable, and here no journal stands behind it.
func Restore(ctx context.Context, from *Reader, open Opener) (topics int, err error) {
	r := &restore{from: from}
	err = r.using(ctx, open, r.load)
	if err == nil {
		err = r.using(ctx, open, r.finish)
	}
	if err != nil && r.marked {
		return 0, fmt.Errorf("%w: %w", ErrUnfinished, err)
	}
	return r.topics, err
}

type restore struct {
	from  *Reader
	batch Batch // the next to be stored

	marked  bool
	version uint64      // of the store's catalog
	digests []digest    // of the rows that each shard was given
	catalog []store.Row // which a broker keeps in memory too
	topics  int
}

func (r *restore) using(ctx context.Context, open Opener, use func(context.Context, store.Store) error) error {
	st, err := open(ctx, store.Info{Instance: r.from.Instance, Shards: r.from.Shards})
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, st), st.Close())
}

func (r *restore) load(ctx context.Context, st store.Store) error {
	if err := r.checkEmpty(ctx, st); err != nil {
		return err
	}
	if shared, ok := st.(store.Shared); ok {
		leave, err := occupy(ctx, shared)
		if err != nil {
			return err
		}
		defer leave()
	}
	r.marked = true
	mark := store.Row{Key: []byte(broker.RestoreMark), Value: []byte{1}}
	if err := r.update(ctx, st, store.Writes{Clear: everything, Rows: []store.Row{mark}}); err != nil {
		return err
	}

	if err := r.advance(ctx); err != nil {
		return err
	}
	for id := range r.from.Shards {
		if err := r.loadShard(ctx, st, id); err != nil {
			return err
		}
	}
	return r.readCatalog(ctx)
}

// checkEmpty goes by the catalog: once a store has had a topic, that has a row for good.
func (r *restore) checkEmpty(ctx context.Context, st store.Store) error {
	rows, version, err := st.LoadCatalog(ctx)
	r.version = version
	switch info := st.Info(); {
	case err != nil:
		return err
	case len(rows) > 0 && string(rows[0].Key) != broker.RestoreMark:
		return fmt.Errorf("%w: restore into a new folder or database", ErrNotEmpty)
	case info.Instance != r.from.Instance || info.Shards != r.from.Shards:
		return fmt.Errorf("%w: it was set up for another broker, and its id cannot change; restore into a folder or database that no broker has used", ErrNotEmpty)
	}
	return nil
}

// occupy takes every shard of a shared store, unless a node is using it. Restores all
// join at one address, so a later one replaces an earlier one and fences it off. That
// needs no lease, which is therefore never renewed.
func occupy(ctx context.Context, st store.Shared) (leave func(), err error) {
	const lease = time.Minute
	self := store.Node{ID: "restore-" + rand.Text(), Address: "restore", Leaving: true}
	if err := st.Join(ctx, self, lease); err != nil {
		return nil, err
	}
	leave = func() { _ = st.Leave(context.WithoutCancel(ctx), self.ID) } // or else the lease runs out
	shards := make([]int, st.Info().Shards)
	for id := range shards {
		shards[id] = id
	}
	roster, err := st.Renew(ctx, self, lease)
	if err == nil && len(roster.Nodes) > 1 {
		err = fmt.Errorf("%w: stop every node first", store.ErrLocked)
	}
	if err == nil {
		_, err = st.Claim(ctx, self.ID, shards)
	}
	if err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

func (r *restore) update(ctx context.Context, st store.Store, writes store.Writes) error {
	err := st.UpdateCatalog(ctx, r.version, writes)
	if errors.Is(err, store.ErrConflict) {
		return fmt.Errorf("something else is writing to the store: %w", err)
	}
	r.version++
	return err
}

// advance reads the next batch, which after the last is of no table.
func (r *restore) advance(ctx context.Context) (err error) {
	if r.batch, err = r.from.Next(); errors.Is(err, io.EOF) {
		r.batch, err = Batch{Table: -1}, nil
	}
	return cmp.Or(ctx.Err(), err)
}

// loadShard begins by dropping whatever an earlier restore left.
func (r *restore) loadShard(ctx context.Context, st store.Store, id int) (err error) {
	shard, err := st.OpenShard(ctx, id)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shard.Close()) }()
	at, err := shard.Replay(func([]byte) error { return nil })
	if err != nil {
		return err
	}
	if err := shard.Checkpoint(at, store.Writes{Clear: everything}); err != nil {
		return err
	}
	var given digest
	for r.batch.Table == id {
		for _, row := range r.batch.Rows {
			given.add(row.Key, row.Value)
		}
		if err := st.CheckSpace(); err != nil {
			return err
		}
		if err := shard.Checkpoint(at, store.Writes{Rows: r.batch.Rows}); err != nil {
			return err
		}
		if err := r.advance(ctx); err != nil {
			return err
		}
	}
	r.digests = append(r.digests, given)
	return nil
}

func (r *restore) readCatalog(ctx context.Context) error {
	for r.batch.Table == r.from.Shards {
		for _, row := range r.batch.Rows {
			row = store.Row{Key: bytes.Clone(row.Key), Value: bytes.Clone(row.Value)}
			isTopic, err := broker.PauseExpiry(&row)
			if err != nil {
				return fmt.Errorf("%w: %w", ErrDamaged, err)
			}
			if r.catalog = append(r.catalog, row); isTopic {
				r.topics++
			}
		}
		if err := r.advance(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *restore) finish(ctx context.Context, st store.Store) error {
	for id, given := range r.digests {
		var kept digest
		err := st.ScanShard(ctx, id, func(key, value []byte) error {
			kept.add(key, value)
			return nil
		})
		if err != nil {
			return err
		}
		if kept != given {
			return fmt.Errorf("shard %d did not keep the rows that it was given: check the disk and its free space", id)
		}
	}
	for rows := range slices.Chunk(r.catalog, catalogBatch) {
		if err := r.update(ctx, st, store.Writes{Rows: rows}); err != nil {
			return err
		}
	}
	return r.update(ctx, st, store.Writes{Rows: []store.Row{{Key: []byte(broker.RestoreMark)}}})
}

// A digest sums up a table's rows, in their order.
type digest struct {
	rows int64
	sum  uint32
}

func (d *digest) add(key, value []byte) {
	d.rows++
	d.sum = crc32.Update(crc32.Update(d.sum, castagnoli, key), castagnoli, value)
}
