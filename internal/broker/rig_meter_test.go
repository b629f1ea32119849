package broker_test

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/store"
)

// A meteredStore counts what passes through a real store, so that a test can
// judge a cost without timing it.
type meteredStore struct {
	store.Store
	journalled, read, checkpoints, lookups atomic.Int64
	// scanGate holds up scans until it is closed.
	scanGate atomic.Pointer[chan struct{}]
}

// maxLookups is far more than any test needs. A shard that spins never lets fake
// time move, so without this its test would hang rather than fail.
const maxLookups = 300_000

func (s *meteredStore) traffic() int64 { return s.journalled.Load() + s.read.Load() }

func (s *meteredStore) blockScans() (resume func()) {
	gate := make(chan struct{})
	s.scanGate.Store(&gate)
	return func() { close(gate) }
}

func (s *meteredStore) OpenShard(ctx context.Context, id int) (store.Shard, error) {
	shard, err := s.Store.OpenShard(ctx, id)
	if err != nil {
		return nil, err
	}
	return meteredShard{shard, s}, nil
}

type meteredShard struct {
	store.Shard
	meter *meteredStore
}

func (s meteredShard) Append(record []byte, done func(error)) {
	s.meter.journalled.Add(int64(len(record)))
	s.Shard.Append(record, done)
}

func (s meteredShard) Checkpoint(at store.Position, writes store.Writes) error {
	s.meter.checkpoints.Add(1)
	return s.Shard.Checkpoint(at, writes)
}

func (s meteredShard) Get(keys [][]byte) ([][]byte, error) {
	if s.meter.lookups.Add(1) > maxLookups {
		panic("a shard keeps loading rows, and gets nowhere")
	}
	values, err := s.Shard.Get(keys)
	for _, value := range values {
		s.meter.read.Add(int64(len(value)))
	}
	return values, err
}

func (s meteredShard) Scan(span store.Span, visit func(key, value []byte) bool) error {
	if gate := s.meter.scanGate.Load(); gate != nil {
		<-*gate
	}
	return s.Shard.Scan(span, func(key, value []byte) bool {
		s.meter.read.Add(int64(len(key) + len(value)))
		return visit(key, value)
	})
}

// storedRows closes the broker, and counts the rows of its first shard.
func (r *rig) storedRows() (rows int64) {
	r.t.Helper()
	r.ok(r.closeBrokers())
	defer r.store.Close()
	shard, err := r.store.OpenShard(r.ctx, 0)
	r.ok(err)
	defer shard.Close()
	r.ok(shard.Scan(store.Span{Start: []byte{0}, End: bytes.Repeat([]byte{0xff}, 8)}, func(_, _ []byte) bool {
		rows++
		return true
	}))
	return rows
}
