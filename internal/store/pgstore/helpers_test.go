//go:build postgres

package pgstore

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
	"github.com/cubbymq/cubby/internal/waittest"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error that says %q", err, want)
	}
}

func databases(t *testing.T, n int) (urls []string) {
	for range n {
		urls = append(urls, pgtest.Database(t))
	}
	return urls
}

func open(t *testing.T, urls ...string) *Store {
	t.Helper()
	s, err := Open(t.Context(), urls, Options{})
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

// openShard also checks what the shard replays.
func openShard(t *testing.T, s *Store, id int, want ...string) store.Shard {
	t.Helper()
	h, err := s.OpenShard(t.Context(), id)
	ok(t, err)
	t.Cleanup(func() { ok(t, h.Close()) })
	var got []string
	_, err = h.Replay(func(record []byte) error { got = append(got, string(record)); return nil })
	if ok(t, err); !slices.Equal(got, want) {
		t.Fatalf("shard %d replayed %.40q, want %.40q", id, got, want)
	}
	return h
}

func appendTo(h store.Shard, record string) error {
	result := make(chan error, 1)
	h.Append([]byte(record), func(err error) { result <- err })
	return <-result
}

func put(key, value string) store.Writes {
	return store.Writes{Rows: []store.Row{{Key: []byte(key), Value: []byte(value)}}}
}

func count(t *testing.T, url, from string) (n int) {
	t.Helper()
	ok(t, pgtest.Exec(url, "SELECT count(*) FROM "+from, &n))
	return n
}

var eventually = waittest.Until
