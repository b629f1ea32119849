//go:build postgres

package pgstore

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

func TestADeposedOwnerCanDoNothing(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	old, heir := open(t, url), open(t, url)
	bystander := openShard(t, old, 15)
	for id, try := range []func(h store.Shard) error{
		func(h store.Shard) error { return appendTo(h, "late") },
		func(h store.Shard) error { return appendTo(h, strings.Repeat("late", copyBytes)) },
		func(h store.Shard) error { return appendTo(h, "") },
		func(h store.Shard) error { return h.Checkpoint(1, put("k", "late")) },
		func(h store.Shard) error { _, err := h.Get([][]byte{[]byte("k")}); return err },
		func(h store.Shard) error { return h.Scan(store.Span{End: []byte("z")}, nil) },
	} {
		h := openShard(t, old, id)
		ok(t, appendTo(h, "a"))
		ok(t, openShard(t, heir, id, "a").Close())
		wantErr(t, "call "+strconv.Itoa(id), try(h), store.ErrFenced)
		ok(t, appendTo(bystander, "b"))
		openShard(t, heir, id, "a")
	}
	if n := count(t, url, "cubby.rows"); n != 0 {
		t.Errorf("%d rows were written", n)
	}
}

func TestATakeoverUnderLoadGetsExactlyWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	stores, acknowledged := []*Store{open(t, url), open(t, url)}, []string(nil)
	h := openShard(t, stores[0], 0)
	for round := 1; round <= 30; round++ {
		ended := make(chan error)
		go func() {
			for {
				record := strconv.Itoa(len(acknowledged)) + strings.Repeat(" ", round%3/2*copyBytes)
				if err := appendTo(h, record); err != nil {
					ended <- err
					return
				}
				acknowledged = append(acknowledged, record)
			}
		}()
		next, err := stores[round%2].OpenShard(t.Context(), 0)
		ok(t, err)
		var replayed []string
		_, err = next.Replay(func(record []byte) error { replayed = append(replayed, string(record)); return nil })
		ok(t, err)
		wantErr(t, "the old owner", <-ended, store.ErrFenced)
		if ok(t, h.Close()); !slices.Equal(replayed, acknowledged) {
			t.Fatalf("round %d replayed %d records of %d", round, len(replayed), len(acknowledged))
		}
		h = next
	}
	ok(t, h.Close())
}

func TestAFrozenNodesLocksAreBroken(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	s := open(t, url)
	freeze := func(sql string) *pgx.Conn {
		conn, err := pgx.Connect(t.Context(), url)
		ok(t, err)
		t.Cleanup(func() { _ = conn.Close(t.Context()) })
		_, err = conn.Exec(t.Context(), "BEGIN; "+sql)
		ok(t, err)
		return conn
	}
	frozen := []*pgx.Conn{
		freeze("UPDATE cubby.checkpoints SET position = 9 WHERE shard = 0"),
		freeze("SELECT FROM cubby.fences WHERE shard = 0 FOR SHARE"),
		freeze("UPDATE cubby.store SET catalog_version = 9"),
	}
	openShard(t, s, 0)
	if _, version, err := s.LoadCatalog(t.Context()); err != nil || version != 0 {
		t.Fatalf("the catalog has version %d and error %v", version, err)
	}
	for i, conn := range frozen {
		if _, err := conn.Exec(t.Context(), "COMMIT"); err == nil {
			t.Errorf("transaction %d woke up and committed", i)
		}
	}
}

func TestACheckpointMayOutlastPatienceWhileTheServerWorks(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	h := openShard(t, open(t, url), 0)
	ok(t, pgtest.Exec(url, `
		CREATE FUNCTION toil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(6); RETURN NEW; END';
		CREATE TRIGGER toil BEFORE INSERT ON cubby.rows FOR EACH ROW EXECUTE FUNCTION toil()`))
	saved := make(chan error, 1)
	go func() { saved <- h.Checkpoint(0, put("k", "v")) }()
	eventually(t, "the checkpoint to begin", func() bool {
		return count(t, url, "pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") == 1
	})
	if ok(t, appendTo(h, "meanwhile")); len(saved) > 0 {
		t.Error("an append waited for the checkpoint")
	}
	ok(t, <-saved)
}

func TestAHandleDoesNotOutliveItsServer(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t)
	s := open(t, server.URL())
	busy, idle := openShard(t, s, 0), openShard(t, s, 1)
	ok(t, appendTo(busy, "a"))
	ok(t, server.Crash())
	wantText(t, appendTo(busy, "b"), server.Addr())
	ok(t, server.Restart())
	wantText(t, appendTo(busy, "c"), server.Addr())
	wantErr(t, "an idle handle", appendTo(idle, "a"), errRestarted)
	ok(t, busy.Close())
	ok(t, appendTo(openShard(t, s, 0, "a"), "d"))
}

func TestACommitThatTheStandbyLacksIsNoSuccess(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t)
	h := openShard(t, open(t, server.URL()), 0)
	ok(t, pgtest.NewStandby(t, server).Stop())
	result := make(chan error, 1)
	go func() { result <- appendTo(h, "a") }()
	eventually(t, "a commit to cancel", func() bool {
		return count(t, server.URL(), "pg_stat_activity WHERE CASE wait_event WHEN 'SyncRep' THEN pg_cancel_backend(pid) END") > 0
	})
	wantText(t, <-result, "wait for the standby")
}

func TestRecordsOfEverySizeAreReplayedAndHolesReported(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	s := open(t, url)
	var records []string
	for _, size := range []int{1, pieceBytes - 1, pieceBytes, pieceBytes + 1, 2 * pieceBytes} {
		records = append(records, strings.Repeat("x", size))
	}
	for id, hole := range []string{"position = 1", "position = 3 AND piece = 1", "position = 5 AND piece = 1", "position = 5 AND piece = 2"} {
		h := openShard(t, s, id)
		for _, record := range records {
			ok(t, appendTo(h, record))
		}
		ok(t, h.Close())
		ok(t, openShard(t, s, id, records...).Close())
		ok(t, pgtest.Exec(url, "DELETE FROM cubby.journal WHERE "+hole))
		h, err := s.OpenShard(t.Context(), id)
		ok(t, err)
		_, err = h.Replay(func([]byte) error { return nil })
		wantErr(t, hole, err, store.ErrCorrupt)
		ok(t, h.Close())
	}
}

func TestLeasesAndTerms(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	first, second, ctx := open(t, url), open(t, url), t.Context()
	a, b := store.Node{ID: "a", Address: "a:1", Key: []byte{1}}, store.Node{ID: "b", Address: "b:1", Unreachable: []string{"a"}}
	claim := func(s *Store, node string, want ...store.Tenure) {
		t.Helper()
		if got, err := s.Claim(ctx, node, []int{0}); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s claimed %v with error %v, want %v", node, got, err, want)
		}
	}
	wantRoster := func(owner, nodes string) {
		t.Helper()
		roster, err := second.Renew(ctx, b, time.Hour)
		ok(t, err)
		got := ""
		for _, node := range roster.Nodes {
			got += node.ID
		}
		if got != nodes || roster.Tenures[0].Node != owner || len(roster.Tenures) != store.DefaultShards {
			t.Fatalf("the roster is %+v, want nodes %q and owner %q", roster, nodes, owner)
		}
	}

	claim(first, "a") // it has not joined
	ok(t, first.Join(ctx, a, time.Hour))
	ok(t, second.Join(ctx, b, time.Hour))
	claim(first, "a", store.Tenure{Node: "a", Term: 1})
	claim(second, "b")
	claim(first, "a", store.Tenure{Node: "a", Term: 2})
	ok(t, first.Release(ctx, store.Tenure{Node: "a", Term: 1}))
	wantRoster("a", "ab")

	_, err := first.Renew(ctx, a, -time.Second)
	ok(t, err)
	wantRoster("", "b")
	claim(first, "a")
	claim(second, "b", store.Tenure{Node: "b", Term: 3})
	openShard(t, second, 0)
	_, err = first.OpenShard(ctx, 0)
	wantErr(t, "an earlier term", err, store.ErrFenced)

	ok(t, second.Release(ctx, store.Tenure{Node: "b", Term: 3}))
	ok(t, first.Join(ctx, a, time.Hour))
	claim(first, "a", store.Tenure{Node: "a", Term: 4})
	ok(t, first.Join(ctx, store.Node{ID: "c", Address: a.Address}, time.Hour))
	wantRoster("", "bc")
	ok(t, first.Leave(ctx, "c"))
	wantRoster("", "b")
}
