package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store"
)

// statementBytes is the size at which a statement takes no further row.
const statementBytes = 1 << 20

// Checkpoint may take long, since clearing a span deletes its rows one by one.
func (h *shard) Checkpoint(at store.Position, writes store.Writes) error {
	if err := h.refusal(); err != nil {
		return err
	}
	begin, batch := new(pgx.Batch), new(pgx.Batch)
	begin.Queue(`BEGIN`)
	// A takeover needs this row first, so the fence cannot change from here to the commit.
	begin.Queue(`UPDATE cubby.checkpoints SET position = $3 WHERE shard = $1 AND fence`+fenceIs+`$2`, h.id, h.fence, at)
	batch.Queue(`DELETE FROM cubby.journal WHERE shard = $1 AND position > $2 AND position <= $3`, h.id, h.checkpoint, at)
	// COPY is the cheapest way in for large rows. It cannot replace one, so they are deleted first.
	var bulk []store.Row
	writes.Rows = slices.Clone(writes.Rows)
	for i, row := range writes.Rows {
		if row.Key[0] == store.Bulk && row.Value != nil {
			bulk, writes.Rows[i].Value = append(bulk, row), nil
		}
	}
	shardRows.queue(batch, writes, h.id)

	err := h.db.call(h.db.running, h.db.checkpoints, time.Hour, h.db.patiently(func(ctx context.Context, conn *pgx.Conn) error {
		if err := h.failed(); err != nil { // while it waited for its turn
			return err
		}
		if err := h.fenced(begin)(ctx, conn); err != nil {
			return err
		}
		if err := conn.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		if err := h.copyRows(ctx, conn, bulk); err != nil {
			return err
		}
		h.committing.Lock()
		defer h.committing.Unlock()
		if _, err := conn.Exec(ctx, `COMMIT`); err != nil {
			return h.fail(h.db.explain(ctx, err)) // before a scan can begin, since it may yet appear
		}
		return nil
	}))
	if err != nil {
		return h.fail(err)
	}
	h.checkpoint = at
	return nil
}

func (h *shard) copyRows(ctx context.Context, conn *pgx.Conn, rows []store.Row) error {
	if len(rows) == 0 {
		return nil
	}
	_, err := conn.CopyFrom(ctx, pgx.Identifier{"cubby", "rows"}, []string{"shard", "key", "value"},
		pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) { return []any{h.id, rows[i].Key, rows[i].Value}, nil }))
	return err
}

// A table is the statements that apply [store.Writes] to one. Each takes arrays, and then
// whatever else picks the rows.
type table struct{ clear, put string }

var shardRows = table{
	// As a join, this could be planned to read the whole shard for each span. OFFSET forbids that.
	clear: `DELETE FROM cubby.rows WHERE ctid = ANY (ARRAY(
		SELECT found.ctid FROM unnest($1::bytea[], $2::bytea[]) AS span (start, stop),
		LATERAL (SELECT ctid FROM cubby.rows WHERE shard = $3 AND key >= span.start AND key < span.stop OFFSET 0) AS found))`,
	put: `INSERT INTO cubby.rows SELECT $3, unnest($1::bytea[]), unnest($2::bytea[])
		ON CONFLICT (shard, key) DO UPDATE SET value = excluded.value`,
}

func (t table) queue(batch *pgx.Batch, writes store.Writes, scope ...any) {
	queue := func(sql string, arrays ...any) { batch.Queue(sql, append(arrays, scope...)...) }
	var starts, ends, keys, values [][]byte
	for _, span := range writes.Clear {
		starts, ends = append(starts, notNull(span.Start)), append(ends, notNull(span.End))
	}
	for _, row := range writes.Rows {
		if row.Value == nil {
			starts, ends = append(starts, row.Key), append(ends, successor(row.Key))
		}
	}
	if starts != nil {
		queue(t.clear, starts, ends)
	}
	size := 0
	for _, row := range writes.Rows {
		if row.Value == nil {
			continue
		}
		keys, values = append(keys, row.Key), append(values, row.Value)
		if size += len(row.Key) + len(row.Value); size >= statementBytes {
			queue(t.put, keys, values)
			keys, values, size = nil, nil, 0
		}
	}
	if keys != nil {
		queue(t.put, keys, values)
	}
}
