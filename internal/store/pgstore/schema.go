package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cubbymq/cubby/internal/store"
)

//go:embed migrations/1.sql
var format1 string

// migrations[i] takes a database from format i to the next. One that has been released never changes.
var migrations = []string{format1}

// migrationPatience is the longest that a database gets to be made or migrated.
const migrationPatience = 10 * time.Minute

// An identity is the row of cubby.store. That of an empty database has format 0.
type identity struct {
	store.Info
	batch               string
	format, part, parts int
	whole               bool
}

// setUp checks that databases are those of one store, in order, or makes them so if all are
// empty. Other nodes may be doing the same, or may have been killed halfway.
func setUp(ctx context.Context, databases []*database, opts Options) (store.Info, error) {
	found, eras := make([]identity, len(databases)), map[string]bool{}
	// The first is made first, so it is read last: if another has a store, it has one too.
	for i, db := range slices.Backward(databases) {
		err := db.call(ctx, db.control, 4*patience, func(ctx context.Context, conn *pgx.Conn) (err error) {
			if eras[sessionOf(conn).era] {
				return errors.New("it is given twice")
			}
			eras[sessionOf(conn).era] = true
			found[i], err = readIdentity(ctx, conn)
			return err
		})
		if err != nil {
			return store.Info{}, err
		}
	}

	first, err := planStore(databases, found, opts)
	for i := 0; i < len(databases) && err == nil; i++ {
		db := databases[i]
		err = db.call(ctx, db.control, migrationPatience, db.patiently(func(ctx context.Context, conn *pgx.Conn) error {
			actual, err := settle(ctx, conn, identity{Info: first.Info, batch: first.batch, part: i, parts: len(databases)}, !first.whole)
			if err != nil {
				return err
			}
			if i == 0 {
				first = actual // another node may have been quicker
			}
			return actual.check(first, i, len(databases), opts)
		}))
	}
	if err == nil && !first.whole {
		err = databases[0].call(ctx, databases[0].control, patience, exec(`UPDATE cubby.store SET whole = true`))
	}
	return first.Info, err
}

// planStore returns the identity that the first database has or is to get. It refuses a
// list that does not fit before anything is changed.
func planStore(databases []*database, found []identity, opts Options) (identity, error) {
	first := found[0]
	for i, id := range found {
		if id.format == 0 {
			continue
		}
		if err := id.check(first, i, len(found), opts); err != nil {
			return first, &failure{databases[i].name, err}
		}
	}
	if first.format == 0 {
		var random [16]byte
		rand.Read(random[:])
		first.batch = rand.Text()
		first.Instance, first.Shards = cmp.Or(opts.Instance, hex.EncodeToString(random[:])), cmp.Or(opts.Shards, store.DefaultShards)
	}
	if len(found) > first.Shards {
		return first, fmt.Errorf("%d databases are too many for %d shards", len(found), first.Shards)
	}
	return first, nil
}

const sameList = "give the databases that the store was made with, in the same order"

// check says why this cannot be that part of the store that begins with first.
func (id identity) check(first identity, part, parts int, opts Options) error {
	switch {
	case id.format > len(migrations):
		return fmt.Errorf("its format is %d, and this version of Cubby reads up to %d: run a newer one", id.format, len(migrations))
	case id.part != part || id.parts != parts:
		return fmt.Errorf("it is number %d of %d in its store, but is given as number %d of %d: %s", id.part+1, id.parts, part+1, parts, sameList)
	case id.Info != first.Info || id.batch != first.batch:
		return errors.New("it does not belong to the same store as the first: " + sameList)
	case opts.Shards != 0 && opts.Shards != id.Shards:
		return fmt.Errorf("the store was made with %d shards and cannot change to %d: ask for %[1]d, or choose a new database", id.Shards, opts.Shards)
	}
	return nil
}

func readIdentity(ctx context.Context, conn *pgx.Conn) (id identity, err error) {
	var isStore, hasTables bool
	err = conn.QueryRow(ctx, `
		SELECT coalesce(bool_or(relname = 'store'), false), count(*) > 0
		FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'cubby'`).Scan(&isStore, &hasTables)
	switch {
	case err != nil || !hasTables:
		return id, err
	case !isStore:
		return id, errors.New("its schema cubby holds something else than a Cubby store: choose another database")
	}
	err = conn.QueryRow(ctx, `SELECT format, instance, batch, shards, part, parts, whole FROM cubby.store`).
		Scan(&id.format, &id.Instance, &id.batch, &id.Shards, &id.part, &id.parts, &id.whole)
	return id, err
}

// settle returns a database's identity, after making it as planned or migrating it.
func settle(ctx context.Context, conn *pgx.Conn, planned identity, mayMake bool) (identity, error) {
	for tries := 1; ; tries++ {
		id, err := readIdentity(ctx, conn)
		switch {
		case err != nil || id.format >= len(migrations):
			return id, err
		case id.format == 0 && !mayMake:
			return id, errors.New("it is empty, though the first says that it has shards: " + sameList)
		}
		err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if id.format == 0 {
				return create(ctx, tx, planned)
			}
			return migrate(ctx, tx)
		})
		// unique_violation, duplicate_schema, duplicate_table or duplicate_object: another node was quicker.
		refusal, _ := errors.AsType[*pgconn.PgError](err)
		if lost := refusal != nil && slices.Contains([]string{"23505", "42P06", "42P07", "42710"}, refusal.Code); err != nil && (!lost || tries == 3) {
			return id, fmt.Errorf("set up the schema cubby: %w", err)
		}
	}
}

// create makes the first format. The schema itself may be there already, made by an
// administrator for a role that may not make one.
func create(ctx context.Context, tx pgx.Tx, id identity) error {
	sql, hasSchema := migrations[0], false
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'cubby')`).Scan(&hasSchema); err != nil {
		return err
	}
	if !hasSchema {
		sql = "CREATE SCHEMA cubby;\n" + sql
	}
	if _, err := tx.Exec(ctx, sql); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `
		WITH every AS (SELECT generate_series(0, $2::int - 1) AS shard),
			own AS (SELECT shard FROM every WHERE shard % $4::int = $3::int),
			tenures AS (INSERT INTO cubby.tenures SELECT shard FROM every WHERE $3 = 0),
			fences AS (INSERT INTO cubby.fences SELECT shard FROM own),
			checkpoints AS (INSERT INTO cubby.checkpoints SELECT shard FROM own)
		INSERT INTO cubby.store (format, instance, shards, part, parts, batch) VALUES (1, $1, $2, $3, $4, $5)`,
		id.Instance, id.Shards, id.part, id.parts, id.batch)
	return err
}

func migrate(ctx context.Context, tx pgx.Tx) error {
	var format int
	if err := tx.QueryRow(ctx, `SELECT format FROM cubby.store FOR UPDATE`).Scan(&format); err != nil {
		return err
	}
	for ; format < len(migrations); format++ {
		if _, err := tx.Exec(ctx, migrations[format]); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `UPDATE cubby.store SET format = $1`, format)
	return err
}
