//go:build postgres

package faults

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store/pgstore"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// audit has the database note who changes each shard, by a setting in the node's URL. The
// triggers run as a transaction commits, so a write that began before a takeover and ended
// after it counts as after.
const audit = `
	CREATE TABLE audit (serial bigserial PRIMARY KEY, shard int, node text, relation text);
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO audit (shard, node, relation) VALUES (coalesce(NEW.shard, OLD.shard), current_setting('audit.node'), TG_TABLE_NAME);
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON cubby.fences
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
	CREATE CONSTRAINT TRIGGER note AFTER UPDATE OF position ON cubby.checkpoints
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
	CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON cubby.journal
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
	CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON cubby.rows
		INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`

// installAudit makes the store first, so that no node writes unseen.
func (c *cluster) installAudit() {
	store, err := pgstore.Open(c.t.Context(), []string{c.url}, pgstore.Options{Shards: shards})
	must(c.t, err)
	must(c.t, store.Close())
	must(c.t, pgtest.Exec(c.url, audit))
}

// awaitCheckpoint waits until a takeover would need rows as well as the journal.
func (c *cluster) awaitCheckpoint() {
	c.t.Helper()
	await(c.t, "a checkpoint", func(ctx context.Context) error {
		saved, err := query(ctx, c, pgx.RowTo[int], `SELECT shard FROM cubby.rows LIMIT 1`)
		if err == nil && len(saved) == 0 {
			return errors.New("there are no rows")
		}
		return err
	})
}

func (c *cluster) commits(ctx context.Context) ([]Commit, error) {
	return query(ctx, c, pgx.RowToStructByPos[Commit], `SELECT shard, node, relation = 'fences', relation FROM audit ORDER BY serial`)
}

// writers returns the process that last opened each shard.
func (c *cluster) writers(ctx context.Context) ([]string, error) {
	return query(ctx, c, pgx.RowTo[string], `SELECT DISTINCT ON (shard) node FROM audit WHERE relation = 'fences' ORDER BY shard, serial DESC`)
}

func query[T any](ctx context.Context, c *cluster, scan pgx.RowToFunc[T], sql string) ([]T, error) {
	conn, err := pgx.Connect(ctx, c.url)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, sql) // the rows carry any error
	return pgx.CollectRows(rows, scan)
}
