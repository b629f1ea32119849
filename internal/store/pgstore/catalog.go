package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cubbymq/cubby/internal/store"
)

var catalogRows = table{
	clear: `DELETE FROM cubby.catalog WHERE ctid = ANY (ARRAY(
		SELECT found.ctid FROM unnest($1::bytea[], $2::bytea[]) AS span (start, stop),
		LATERAL (SELECT ctid FROM cubby.catalog WHERE key >= span.start AND key < span.stop OFFSET 0) AS found))`,
	put: `INSERT INTO cubby.catalog SELECT unnest($1::bytea[]), unnest($2::bytea[]) ON CONFLICT (key) DO UPDATE SET value = excluded.value`,
}

// LoadCatalog is part of [store.Store]. It waits for an update that holds the version's
// lock. One that does not hold it yet has not been told to commit, so a failed one never will.
func (s *Store) LoadCatalog(ctx context.Context) (rows []store.Row, version uint64, err error) {
	db := s.first()
	err = db.call(ctx, db.reads, patience, db.insistent(false, func(ctx context.Context, conn *pgx.Conn) error {
		// The rows are read by a statement of their own, to see what the wait let through. A
		// lock kept while they are sent would be at the mercy of this node.
		if _, err := conn.Exec(ctx, `SELECT FROM cubby.store FOR SHARE`); err != nil {
			return err
		}
		var row store.Row
		found, _ := conn.Query(ctx, `SELECT catalog_version, key, value FROM cubby.store LEFT JOIN cubby.catalog ON true ORDER BY key`)
		_, err := pgx.ForEachRow(found, []any{&version, &row.Key, &row.Value}, func() error {
			if row.Key != nil {
				rows = append(rows, row)
			}
			return nil
		})
		return err
	}))
	return rows, version, err
}

// UpdateCatalog is part of [store.Store].
func (s *Store) UpdateCatalog(ctx context.Context, version uint64, writes store.Writes) error {
	begin, rest, outcome := new(pgx.Batch), new(pgx.Batch), error(nil)
	begin.Queue(`BEGIN`)
	begin.Queue(`UPDATE cubby.store SET catalog_version = $1 + 1 WHERE catalog_version = $1::bigint`, version).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() == 0 {
			outcome = store.ErrConflict
		}
		return nil
	})
	db := s.first()
	err := db.call(ctx, db.reads, patience, db.insistent(false, func(ctx context.Context, conn *pgx.Conn) error {
		if err := conn.SendBatch(ctx, begin).Close(); err != nil {
			return err
		}
		if outcome == nil {
			catalogRows.queue(rest, writes)
		}
		rest.Queue(`COMMIT`)
		return conn.SendBatch(ctx, rest).Close()
	}))
	if err != nil {
		return err
	}
	return outcome
}
