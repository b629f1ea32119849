//go:build postgres

package pgstore

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// A plan is kept while the table grows, so one that reads a whole shard for each key would
// stall it.
func TestKeysAreFoundByIndexWhateverTheStatistics(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	db := open(t, url).first()
	parameters, filtersKeys := regexp.MustCompile(`\$\d`), regexp.MustCompile(`Filter: .*\b(key|ctid)\b`)
	for _, change := range []string{
		`SELECT`,
		`VACUUM ANALYZE cubby.rows`,
		`INSERT INTO cubby.rows SELECT n % 16, int4send(n), 'v' FROM generate_series(1, 20) n; ANALYZE cubby.rows`,
		`INSERT INTO cubby.rows SELECT n % 16, int4send(n), 'v' FROM generate_series(21, 50000) n; ANALYZE cubby.rows`,
	} {
		ok(t, pgtest.Exec(url, change))
		for _, sql := range []string{shardRows.clear, readPages, getRows} {
			seen := map[string]bool{}
			for _, parameter := range parameters.FindAllString(sql, -1) {
				seen[parameter] = true
			}
			var lines []string
			ok(t, db.alone(t.Context(), func(ctx context.Context, conn *pgx.Conn) (err error) {
				if _, err := conn.Exec(ctx, "PREPARE it AS "+sql); err != nil {
					return err
				}
				rows, _ := conn.Query(ctx, "EXPLAIN EXECUTE it (NULL"+strings.Repeat(", NULL", len(seen)-1)+")")
				lines, err = pgx.CollectRows(rows, pgx.RowTo[string])
				return err
			}))
			if plan := strings.Join(lines, "\n"); !strings.Contains(plan, "rows_pkey") || strings.Contains(plan, "Seq Scan") || filtersKeys.MatchString(plan) {
				t.Errorf("after %s:\n%s", change, plan)
			}
		}
	}
}
