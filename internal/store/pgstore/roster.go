package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store"
)

// ask runs a batch on the first database, as one transaction.
func (s *Store) ask(ctx context.Context, batch *pgx.Batch) error {
	db := s.first()
	return db.call(ctx, db.control, patience, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.SendBatch(ctx, batch).Close()
	})
}

func queueLease(batch *pgx.Batch, self store.Node, lease time.Duration) {
	batch.Queue(`
		INSERT INTO cubby.nodes (id, address, key, version, protocol, leaving, unreachable, lease_until)
		VALUES ($1, $2, $3, $4, $5, $6, $7, now() + $8::interval)
		ON CONFLICT (id) DO UPDATE SET leaving = $6, unreachable = $7, lease_until = excluded.lease_until`,
		self.ID, self.Address, self.Key, self.Version, self.Protocol, self.Leaving, self.Unreachable, lease)
}

// Join is part of [store.Shared].
func (s *Store) Join(ctx context.Context, self store.Node, lease time.Duration) error {
	batch := new(pgx.Batch)
	batch.Queue(`DELETE FROM cubby.nodes WHERE address = $1 AND id <> $2`, self.Address, self.ID)
	queueLease(batch, self, lease)
	return s.ask(ctx, batch)
}

// Renew is part of [store.Shared].
func (s *Store) Renew(ctx context.Context, self store.Node, lease time.Duration) (roster store.Roster, err error) {
	batch := new(pgx.Batch)
	queueLease(batch, self, lease)
	batch.Queue(`DELETE FROM cubby.nodes WHERE id IN (
		SELECT id FROM cubby.nodes WHERE lease_until < now() - interval '1 hour' FOR UPDATE SKIP LOCKED)`)
	// In this order, an owner that is not among the nodes is dead, not new.
	batch.Queue(`SELECT shard, node, term FROM cubby.tenures ORDER BY shard`).Query(collect(&roster.Tenures))
	batch.Queue(`SELECT id, address, key, version, protocol, leaving, unreachable, joined_at
		FROM cubby.nodes WHERE lease_until > now() ORDER BY joined_at, id`).Query(collect(&roster.Nodes))
	batch.Queue(`SELECT catalog_version FROM cubby.store`).QueryRow(func(row pgx.Row) error { return row.Scan(&roster.CatalogVersion) })
	if err := s.ask(ctx, batch); err != nil {
		return store.Roster{}, err
	}
	for i, tenure := range roster.Tenures {
		if !slices.ContainsFunc(roster.Nodes, func(n store.Node) bool { return n.ID == tenure.Node }) {
			roster.Tenures[i].Node = ""
		}
	}
	return roster, nil
}

// collect scans rows into structs, field by field in order.
func collect[T any](into *[]T) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}
}

// Claim is part of [store.Shared].
func (s *Store) Claim(ctx context.Context, node string, shards []int) (claimed []store.Tenure, err error) {
	batch := new(pgx.Batch)
	batch.Queue(`
		WITH alive AS (SELECT id FROM cubby.nodes WHERE lease_until > now())
		UPDATE cubby.tenures SET node = $1, term = term + 1
		WHERE shard = ANY ($2) AND $1 IN (TABLE alive) AND (node = $1 OR node NOT IN (TABLE alive))
		RETURNING shard, node, term`, node, shards).Query(collect(&claimed))
	if err := s.ask(ctx, batch); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tenure := range claimed {
		s.terms[tenure.Shard] = tenure.Term
	}
	return claimed, nil
}

// Release is part of [store.Shared].
func (s *Store) Release(ctx context.Context, t store.Tenure) error {
	db := s.first()
	return db.call(ctx, db.control, patience, exec(`UPDATE cubby.tenures SET node = '' WHERE shard = $1 AND node = $2 AND term = $3`, t.Shard, t.Node, t.Term))
}

// Leave is part of [store.Shared].
func (s *Store) Leave(ctx context.Context, node string) error {
	db := s.first()
	return db.call(ctx, db.control, patience, exec(`DELETE FROM cubby.nodes WHERE id = $1`, node))
}
