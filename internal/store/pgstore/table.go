package pgstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/jackc/pgx/v5"
)

const getRows = `
	SELECT wanted.n, found.value FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (key, n),
	LATERAL (SELECT value FROM cubby.rows WHERE shard = $1 AND key = wanted.key LIMIT 1) AS found`

func (h *shard) Get(keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	err := h.read(func(columns [][]byte) {
		values[binary.BigEndian.Uint64(columns[0])-1] = bytes.Clone(columns[1])
	}, getRows, h.id, keys)
	return values, err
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
