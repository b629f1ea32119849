// Package store declares what the broker needs from a storage engine: for each
// shard a journal and an ordered key-value table, and one table for the
// catalog. A store knows nothing of mailboxes.
package store

import (
	"context"
	"errors"
	"fmt"
)

// The classes of failure that callers act on. Engines wrap them with detail.
var (
	// ErrNoSpace reports a disk that is full, or below its reserve.
	ErrNoSpace = errors.New("the disk is full")
	// ErrCorrupt reports stored data that is damaged.
	ErrCorrupt = errors.New("stored data is damaged")
	// ErrLocked reports a store that another process has open.
	ErrLocked = errors.New("the store is in use by another broker")
	// ErrConflict reports a catalog update made against an old version.
	ErrConflict = errors.New("the catalog has changed")
	// ErrClosed reports a call on a store or shard that was closed.
	ErrClosed = errors.New("the store is closed")
)

// Info is what is fixed when a store is made.
type Info struct {
	Instance string // a random id that tells this store from any other
	Shards   int
}

const (
	// DefaultShards is how many a new store has unless another number is asked for.
	DefaultShards = 16
	// MaxShards is the most that a store can have.
	MaxShards = 1024
	// MaxKey is the length of the longest key that every engine can hold.
	MaxKey = 2048
)

// CheckShards refuses a number of shards that no store can have. Zero asks for none in particular.
func CheckShards(n int) error {
	if n < 0 || n > MaxShards {
		return fmt.Errorf("the number of shards must be from 1 to %d, not %d", MaxShards, n)
	}
	return nil
}

// CheckShard refuses the id of a shard that the store does not have.
func (i Info) CheckShard(id int) error {
	if id < 0 || id >= i.Shards {
		return fmt.Errorf("there is no shard %d: the store has %d", id, i.Shards)
	}
	return nil
}

// A Store holds a broker's data. Its methods may be called concurrently.
type Store interface {
	Info() Info

	// OpenShard returns the handle through which shard id is read and written.
	// A shard has one open handle at a time. After a failed write, closing the
	// handle and opening a new one settles what that write did.
	OpenShard(ctx context.Context, id int) (Shard, error)

	// ScanShard passes every row of shard id to visit, in key order, and stops at
	// visit's first error, which it returns. The rows are those of one
	// checkpoint, no older than the last that had finished when it was called. It
	// needs no handle, and the shard's owner goes on meanwhile. The key and value
	// are valid only during the call.
	ScanShard(ctx context.Context, id int, visit func(key, value []byte) error) error

	// LoadCatalog returns every catalog row, in key order, and their version.
	// After a failed update it settles what that update did.
	LoadCatalog(ctx context.Context) (rows []Row, version uint64, err error)

	// UpdateCatalog applies writes atomically and durably, and raises the
	// version by one. It returns ErrConflict unless version is the current one.
	UpdateCatalog(ctx context.Context, version uint64, writes Writes) error

	// CheckSpace returns ErrNoSpace while free space is below the reserve that
	// is kept for acks, deletes and housekeeping. It is cheap enough to call on
	// every send.
	CheckSpace() error

	// Close releases the store. Its shards must be closed first.
	Close() error
}

// A Position counts the records that a shard's journal has ever taken.
type Position uint64

// A Shard is a journal, and a table that holds the effect of the journal up to
// the last checkpoint. One goroutine calls Replay and then Append, another may
// call Checkpoint, and any number may read.
type Shard interface {
	Table

	// Replay passes each record after the table's checkpoint to apply, in
	// order, and returns the position of the last. It is called once, before
	// the first Append. Every record it passes is durable, and one that it
	// leaves out never appears later. apply may keep the record and may read
	// the table.
	Replay(apply func(record []byte) error) (Position, error)

	// Append queues a record without blocking, and calls done once it is
	// durable. Until then the store owns the record; afterwards the caller may
	// reuse it. Calls of done come one at a time, in the order of the appends,
	// and must not block. An empty record takes no position and is not stored:
	// it only waits for those before it.
	//
	// After an error the record may or may not be stored, and every later
	// append on this handle fails too.
	Append(record []byte, done func(error))

	// AppendUnhurried is Append for a record that nobody is waiting on. It may be
	// held for a few milliseconds, to share the sync of another.
	AppendUnhurried(record []byte, done func(error))

	// Checkpoint applies writes to the table atomically, and notes that the
	// table now holds the effect of the journal up to at, which is durable and
	// no lower than the last checkpoint's. Reads see the writes once it
	// returns, and it keeps none of their bytes. A crash may take the table back to an earlier checkpoint, but
	// the journal is then replayed from there.
	Checkpoint(at Position, writes Writes) error

	// Close waits until done has been called for every append.
	Close() error
}

// A Table is the reading side of a shard's rows, which are ordered by key.
type Table interface {
	// Get returns the value of each key, or nil where there is no such row.
	// The caller owns the values.
	Get(keys [][]byte) ([][]byte, error)

	// Scan passes the rows of span to visit, in order, until it returns false.
	// The key and value are valid only during the call.
	Scan(span Span, visit func(key, value []byte) bool) error
}

// Bulk is the first byte of the keys of rows that are large, written once and
// seldom read. An engine may keep them apart, so that they do not slow the rest.
const Bulk = 0xff

// A Row is a key and its value, neither of which is empty.
type Row struct{ Key, Value []byte }

// A Span is the keys from Start up to, but not including, End.
type Span struct{ Start, End []byte }

// Writes is one atomic change to a table. The spans are cleared first.
type Writes struct {
	// Clear may hold many spans that have few rows or none.
	Clear []Span
	// Rows come in any order, each key once. A nil Value deletes the row.
	Rows []Row
}
