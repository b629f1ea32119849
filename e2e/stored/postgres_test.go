//go:build postgres

package stored_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/server"
	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pgstore"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// inDatabase takes every shard, so that a broker can do without a cluster, which needs the real clock.
func inDatabase(url string) opener {
	return func() (store.Store, error) {
		ctx, self := context.Background(), store.Node{ID: rand.Text(), Address: "127.0.0.1:1"}
		st, err := pgstore.Open(ctx, []string{url}, pgstore.Options{Shards: shards, Instance: instance})
		if err != nil {
			return nil, err
		}
		if err = st.Join(ctx, self, time.Hour); err == nil {
			_, err = st.Claim(ctx, self.ID, []int{0, 1})
		}
		return st, err
	}
}

func loadDump(t *testing.T) (url string) {
	t.Helper()
	url = pgtest.Database(t)
	check(t, pgtest.Exec(url, string(readFile(t, "postgres.sql"))))
	return url
}

func TestADumpOfFormat1(t *testing.T) {
	t.Parallel()
	url := loadDump(t)
	synctest.Test(t, func(t *testing.T) { verifyThen(t, inDatabase(url), readNotes(t, "postgres.json")) })
}

func TestADumpOfFormat1YearsLater(t *testing.T) {
	t.Parallel()
	verifyNow(t, server.Config{Stores: []string{loadDump(t)}, Cluster: "127.0.0.1:0"}, readNotes(t, "postgres.json"))
}

// TestTheStoryInPostgres also writes the test data, if it is asked to.
func TestTheStoryInPostgres(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	synctest.Test(t, func(t *testing.T) {
		s := tell(t, inDatabase(url), rootSecret)
		if *writeTo != "" {
			write(t, "postgres.sql", pgtest.Dump(t, url, "--exclude-table-data=cubby.nodes"))
			write(t, "postgres.json", s.encode())
		}
		check(t, errors.Join(s.verify()...))
	})
}
