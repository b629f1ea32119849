package pgstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store"
)

// A scan's first page is small, since most scans soon stop. Each next one is four times as large.
const (
	firstPageRows, largestPageRows = 64, 4096
	pageBytesPerRow                = 1 << 10
)

func (h *shard) Get(keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := h.read(func(columns [][]byte) {
		values[binary.BigEndian.Uint64(columns[0])-1] = bytes.Clone(columns[1])
	}, `SELECT wanted.n, found.value FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (key, n),
		LATERAL (SELECT value FROM cubby.rows WHERE shard = $1 AND key = wanted.key LIMIT 1) AS found`, h.id, keys)
	return values, err
}

func (h *shard) Scan(span store.Span, visit func(key, value []byte) bool) error {
	h.committing.RLock()
	defer h.committing.RUnlock()
	for limit := firstPageRows; ; limit = min(4*limit, largestPageRows) {
		var page []store.Row
		room := limit * pageBytesPerRow
		// The length of a value is known without fetching it.
		err := h.read(func(columns [][]byte) {
			row, n := slices.Concat(columns[0], columns[1]), len(columns[0])
			page, room = append(page, store.Row{Key: row[:n:n], Value: row[n:]}), room-len(columns[1])
		}, `SELECT key, value FROM (
				SELECT key, value, sum(length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - length(value) AS bytes_before
				FROM cubby.rows WHERE shard = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4
			) AS page WHERE bytes_before < $5 ORDER BY key`, h.id, notNull(span.Start), notNull(span.End), limit, room)
		if err != nil {
			return err
		}
		for _, row := range page {
			if !visit(row.Key, row.Value) {
				return nil
			}
		}
		if len(page) < limit && room > 0 {
			return nil
		}
		span.Start = slices.Concat(page[len(page)-1].Key, []byte{0})
	}
}

// notNull keeps an empty key from being sent as NULL.
func notNull(key []byte) []byte {
	if key == nil {
		return []byte{}
	}
	return key
}

// ScanShard is part of [store.Store]. It is one query, and so sees one checkpoint.
func (s *Store) ScanShard(ctx context.Context, id int, visit func(key, value []byte) error) error {
	if err := s.info.CheckShard(id); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	silence := time.AfterFunc(4*patience, func() { end(errSilent) })
	defer silence.Stop()
	var refusal error
	err := s.databases[s.part(id)].alone(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT key, value FROM cubby.rows WHERE shard = $1 ORDER BY key`, id) // they carry any error
		defer rows.Close()
		for rows.Next() {
			silence.Stop()
			if refusal = visit(rows.RawValues()[0], rows.RawValues()[1]); refusal != nil {
				end(refusal) // or closing the rows would read them all
				break
			}
			silence.Reset(4 * patience)
		}
		return rows.Err()
	})
	if refusal != nil {
		return refusal
	}
	return err
}
