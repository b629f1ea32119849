//go:build postgres

package pgstore

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	for _, parts := range []int{1, 2} {
		t.Run(fmt.Sprint(parts, "databases"), func(t *testing.T) {
			t.Parallel()
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				urls := databases(t, parts)
				return func() (store.Store, error) { return Open(t.Context(), urls, Options{Shards: 3}) }
			})
		})
	}
}

func TestNodesThatStartTogetherMakeOneStore(t *testing.T) {
	t.Parallel()
	urls := databases(t, 2)
	infos, errs := make([]store.Info, 6), make([]error, 6)
	var starting sync.WaitGroup
	for i := range infos {
		starting.Go(func() {
			var s *Store
			if s, errs[i] = Open(t.Context(), urls, Options{}); errs[i] == nil {
				infos[i], errs[i] = s.Info(), s.Close()
			}
		})
	}
	starting.Wait()
	for i := range infos {
		if errs[i] != nil || infos[i] != infos[0] || infos[i].Shards != store.DefaultShards {
			t.Errorf("node %d has %+v and error %v, and the first %+v", i, infos[i], errs[i], infos[0])
		}
	}
}

func TestAListThatDoesNotMatchIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	urls := databases(t, 5)
	a, b, otherA, otherB, empty := urls[0], urls[1], urls[2], urls[3], urls[4]
	info := open(t, a, b).Info()
	restored, err := Open(t.Context(), []string{otherA, otherB}, Options{Instance: info.Instance})
	ok(t, err)
	ok(t, restored.Close())
	for _, c := range []struct {
		urls   []string
		shards int
		want   string
	}{
		{urls: []string{a}, want: "number 1 of 2 in its store, but is given as number 1 of 1"},
		{urls: []string{b}, want: "number 2 of 2 in its store, but is given as number 1 of 1"},
		{urls: []string{b, a}, want: "in the same order"},
		{urls: []string{a, b, empty}, want: "given as number 1 of 3"},
		{urls: []string{a, otherB}, want: "does not belong to the same store"},
		{urls: []string{empty, b}, want: "does not belong to the same store"},
		{urls: []string{a, empty}, want: "it is empty"},
		{urls: []string{empty, empty + "&application_name=x"}, want: "given twice"},
		{urls: []string{a, b}, shards: 4, want: "made with 16 shards and cannot change to 4"},
		{urls: []string{empty}, shards: 2000, want: "from 1 to 1024"},
	} {
		_, err := Open(t.Context(), c.urls, Options{Shards: c.shards})
		wantText(t, err, c.want)
	}
	if got := count(t, empty, "pg_namespace WHERE nspname = 'cubby'"); got != 0 || open(t, a, b).Info() != info {
		t.Error("a refusal changed something")
	}
}

func TestAStoreThatWasMadeHalfwayIsFinished(t *testing.T) {
	t.Parallel()
	urls := databases(t, 2)
	info := open(t, urls...).Info()
	ok(t, pgtest.Exec(urls[0], "UPDATE cubby.store SET whole = false"))
	ok(t, pgtest.Exec(urls[1], "DROP SCHEMA cubby CASCADE"))
	s := open(t, urls...)
	if s.Info() != info {
		t.Fatalf("the store was %+v and is %+v", info, s.Info())
	}
	ok(t, appendTo(openShard(t, s, 1), "a"))
}

// It changes the list of migrations, so it runs alone.
func TestAnOlderFormatIsMigratedAndANewerRefused(t *testing.T) {
	url := pgtest.Database(t)
	ok(t, appendTo(openShard(t, open(t, url), 0), "kept"))

	released := migrations
	t.Cleanup(func() { migrations = released })
	migrations = slices.Concat(released, []string{"CREATE TABLE cubby.added (); SELECT 1/0"})
	_, err := Open(t.Context(), []string{url}, Options{})
	wantText(t, err, "division by zero")
	migrations[len(released)] = "CREATE TABLE cubby.added ()"
	open(t, url)
	openShard(t, open(t, url), 0, "kept")
	count(t, url, "cubby.added")

	migrations = released
	_, err = Open(t.Context(), []string{url}, Options{})
	wantText(t, err, "run a newer one")
}

func TestARoleNeedsOnlyItsSchema(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	_, rest, _ := strings.Cut(url, "@")
	modest := "postgres://modest:secret@" + rest
	ok(t, pgtest.Exec(url, "CREATE ROLE modest LOGIN PASSWORD 'secret'"))
	_, err := Open(t.Context(), []string{modest}, Options{})
	wantText(t, err, "permission denied")

	ok(t, pgtest.Exec(url, "CREATE SCHEMA cubby AUTHORIZATION modest; CREATE TABLE cubby.orders ()"))
	_, err = Open(t.Context(), []string{modest}, Options{})
	wantText(t, err, "something else")
	ok(t, pgtest.Exec(url, "DROP TABLE cubby.orders"))
	ok(t, appendTo(openShard(t, open(t, modest), 0), "a"))
	ok(t, pgtest.Exec(url, "DROP OWNED BY modest; DROP ROLE modest"))
}

func TestSettingsThatLoseCommits(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t, "synchronous_commit=off")
	for _, setting := range []string{"fsync", "full_page_writes"} {
		ok(t, server.Set(setting, "off"))
		_, err := Open(t.Context(), []string{server.URL()}, Options{})
		wantText(t, err, setting+" is off")
		s, err := Open(t.Context(), []string{server.URL()}, Options{AllowCommitLoss: true})
		ok(t, err)
		ok(t, s.Close())
		ok(t, server.Set(setting, "on"))
	}
	var setting string
	ok(t, open(t, server.URL()).first().journal.QueryRow(t.Context(), "SHOW synchronous_commit").Scan(&setting))
	if setting != "on" {
		t.Errorf("the journal commits with synchronous_commit %s", setting)
	}
}

func TestErrorsKeepThePasswordToThemselves(t *testing.T) {
	t.Parallel()
	_, rest, _ := strings.Cut(pgtest.Database(t), "@")
	for url, want := range map[string]string{
		"postgres://cubby:hunter2@" + rest:                               "password authentication failed",
		"postgres://cubby@" + rest + "&password=hunter2":                 "password authentication failed",
		"postgres://cubby@" + rest + "x&password=hunter2":                "sslmode is invalid",
		"postgres://cubby:hunter2%zz@" + rest:                            "%XX",
		"postgres://cubby:a@hunter2@" + rest:                             "%XX",
		"postgres://cubby:123/hunter2@" + rest:                           "%XX",
		"postgres://cubby@" + rest + ",postgres://cubby:hunter2@" + rest: "one URL for each",
		"host=127.0.0.1 password=hunter2":                                "looks like",
		"mysql://cubby:hunter2@" + rest:                                  "looks like",
		"postgres://cubby:hunter2@127.0.0.1:port/db?sslmode=off":         "URL",
	} {
		_, err := Open(t.Context(), []string{url}, Options{})
		if wantText(t, err, want); strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
