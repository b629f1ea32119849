package pebblestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cubbymq/cubby/internal/store"
)

const (
	// A key in Pebble begins with its stream's number, big-endian, plus
	// bulkPrefix if it is a bulk row. So all the other rows are side by side,
	// in files that are small and dense.
	prefixSize = 2
	bulkPrefix = 0x8000
	// stampPrefix stands in for a stream's number in the keys of stamps.
	stampPrefix = 0xffff
	// maxPointDeletes is how many rows of a span are deleted one by one. A range
	// tombstone takes the rest: it is cheap to write, but slows every read.
	maxPointDeletes = 64
)

func appendRowKey(buf []byte, stream int, key []byte) []byte {
	if isBulk(key) {
		stream |= bulkPrefix
	}
	return append(binary.BigEndian.AppendUint16(buf, uint16(stream)), key...)
}

func isBulk(key []byte) bool { return len(key) > 0 && key[0] == store.Bulk }

// appendBounds appends the one or two ranges of Pebble's keys that hold a span.
func appendBounds(bounds []store.Span, stream int, span store.Span) []store.Span {
	start, end := rowKey(stream, span.Start), rowKey(stream, span.End)
	switch {
	case bytes.Compare(span.Start, span.End) >= 0:
		return bounds
	case isBulk(span.Start) == isBulk(span.End):
		return append(bounds, store.Span{Start: start, End: end})
	default:
		return append(bounds,
			store.Span{Start: start, End: rowKey(stream+1, nil)},
			store.Span{Start: rowKey(stream|bulkPrefix, nil), End: end})
	}
}

func rowKey(stream int, key []byte) []byte {
	return appendRowKey(make([]byte, 0, prefixSize+len(key)), stream, key)
}

// wholeStream returns the ranges of Pebble's keys that hold a stream's rows.
func wholeStream(stream int) []store.Span {
	bulk := stream | bulkPrefix
	return []store.Span{{Start: rowKey(stream, nil), End: rowKey(stream+1, nil)}, {Start: rowKey(bulk, nil), End: rowKey(bulk+1, nil)}}
}

// iterate lends use an iterator, and returns the first failure of either.
func iterate(db *pebble.DB, opts *pebble.IterOptions, use func(*pebble.Iterator) error) error {
	iter, err := db.NewIter(opts)
	if err == nil {
		err = use(iter)
		if closeErr := iter.Close(); err == nil {
			err = closeErr
		}
	}
	switch {
	case err == nil:
		return nil
	case pebble.IsCorruptionError(err):
		if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
			return corruptf("%s: %w", info.Path, info.Details)
		}
		return corruptf("%w", err)
	default:
		return fmt.Errorf("read rows: %w", damagedIfMissing(err))
	}
}

// sortedOrder returns the indexes of n keys in the order of the keys.
func sortedOrder(n int, key func(i int) []byte) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return bytes.Compare(key(a), key(b)) })
	return order
}

// get seeks the keys in order on one iterator. Prefix seeks consult the bloom
// filters, so a key that is absent seldom reads a block.
func (t *table) get(stream int, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := t.read(&pebble.IterOptions{UseL6Filters: true}, func(iter *pebble.Iterator) error {
		var key []byte
		for _, i := range sortedOrder(len(keys), func(i int) []byte { return keys[i] }) {
			key = appendRowKey(key[:0], stream, keys[i])
			if iter.SeekPrefixGE(key) {
				value, err := iter.ValueAndErr()
				if err != nil {
					return err
				}
				values[i] = bytes.Clone(value)
			} else if err := iter.Error(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

func (t *table) scan(stream int, span store.Span, visit func(key, value []byte) bool) error {
	return t.scanBounds(appendBounds(nil, stream, span), visit)
}

func (t *table) scanAll(stream int, visit func(key, value []byte) bool) error {
	return t.scanBounds(wholeStream(stream), visit)
}

// scanBounds uses one iterator, so that it sees one state of the rows.
func (t *table) scanBounds(bounds []store.Span, visit func(key, value []byte) bool) error {
	more := true
	walk := visitRows(func(key, value []byte) bool {
		more = visit(key, value)
		return more
	})
	return t.read(nil, func(iter *pebble.Iterator) (err error) {
		for i := 0; i < len(bounds) && more && err == nil; i++ {
			iter.SetBounds(bounds[i].Start, bounds[i].End)
			err = walk(iter)
		}
		return err
	})
}

func visitRows(visit func(key, value []byte) bool) func(*pebble.Iterator) error {
	return func(iter *pebble.Iterator) error {
		for ok := iter.First(); ok; ok = iter.Next() {
			value, err := iter.ValueAndErr()
			if err != nil || !visit(iter.Key()[prefixSize:], value) {
				return err
			}
		}
		return iter.Error()
	}
}

func checkRows(rows []store.Row) error {
	for _, row := range rows {
		if len(row.Key) == 0 || (row.Value != nil && len(row.Value) == 0) {
			return errors.New("a row has an empty key or value")
		}
	}
	return nil
}

// buildBatch turns a checkpoint into a batch. The rows go in sorted, which
// makes inserting them into the memtable much cheaper.
func buildBatch(db *pebble.DB, stream int, s stamp, writes store.Writes) (*pebble.Batch, error) {
	if err := checkRows(writes.Rows); err != nil {
		return nil, err
	}
	const rowOverhead = prefixSize + 1 + 2*binary.MaxVarintLen32
	size := 64
	for _, row := range writes.Rows {
		size += rowOverhead + len(row.Key) + len(row.Value)
	}
	batch := db.NewBatch()
	if err := batch.SetRepr(newBatchBytes(size)); err != nil {
		return nil, err
	}
	if len(writes.Clear) > 0 {
		err := iterate(db, nil, func(iter *pebble.Iterator) error {
			return clearSpans(batch, iter, stream, writes.Clear)
		})
		if err != nil {
			return nil, err
		}
	}
	var key []byte
	for _, i := range sortedOrder(len(writes.Rows), func(i int) []byte { return writes.Rows[i].Key }) {
		row := writes.Rows[i]
		key = appendRowKey(key[:0], stream, row.Key)
		var err error
		if row.Value == nil {
			err = batch.Delete(key, nil)
		} else {
			err = batch.Set(key, row.Value, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return batch, batch.Set(stampKey(stream), s.encode(), nil)
}

func clearSpans(batch *pebble.Batch, iter *pebble.Iterator, stream int, spans []store.Span) error {
	var bounds []store.Span
	for _, span := range spans {
		bounds = appendBounds(bounds, stream, span)
	}
	slices.SortFunc(bounds, func(a, b store.Span) int { return bytes.Compare(a.Start, b.Start) })
	for _, span := range bounds {
		iter.SetBounds(span.Start, span.End)
		ok := iter.First()
		for n := 0; ok && n < maxPointDeletes; n++ {
			value := iter.LazyValue()
			if err := batch.DeleteSized(iter.Key(), uint32(value.Len()), nil); err != nil {
				return err
			}
			ok = iter.Next()
		}
		err := iter.Error()
		if ok {
			err = batch.DeleteRange(iter.Key(), span.End, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A stamp is the row that names a stream's checkpoint. It is written in the
// checkpoint's batch, so the stamps on disk tell which checkpoints are durable.
type stamp struct {
	at     store.Position
	serial uint64 // counts the stream's checkpoints, as two may share a position
}

func stampKey(stream int) []byte { return rowKey(stampPrefix, rowKey(stream, nil)) }

func (s stamp) encode() []byte {
	return binary.AppendUvarint(binary.AppendUvarint(nil, uint64(s.at)), s.serial)
}

// flushedStamps reads the stamps that have left the memtables.
func flushedStamps(db *pebble.DB, streams int) ([]stamp, error) {
	stamps := make([]stamp, streams)
	malformed := false
	opts := &pebble.IterOptions{LowerBound: rowKey(stampPrefix, nil), OnlyReadGuaranteedDurable: true}
	err := iterate(db, opts, visitRows(func(key, value []byte) bool {
		d := decoder{rest: value}
		s := stamp{at: store.Position(d.uvarint()), serial: d.uvarint()}
		malformed = d.bad || len(key) != prefixSize || int(binary.BigEndian.Uint16(key)) >= streams
		if !malformed {
			stamps[binary.BigEndian.Uint16(key)] = s
		}
		return !malformed
	}))
	if malformed {
		return nil, corruptf("the rows hold a checkpoint that fits no shard of this store")
	}
	return stamps, err
}
