// Package storetest holds what tests of storage share: a conformance suite for
// engines, and a disk that can crash.
package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/store"
)

// An Opener opens a store of at least two shards: an empty one on the first
// call, and the same one, after it was closed, on each later call.
type Opener func() (store.Store, error)

// Run holds an engine to the promises of package store. Each case calls
// prepare once, to get storage of its own.
func Run(t *testing.T, prepare func(t *testing.T) Opener) {
	for _, c := range slices.Concat(storeCases, journalCases, tableCases, scanCases, catalogCases) {
		t.Run(c.name, func(t *testing.T) {
			f := &fixture{T: t, opener: prepare(t), shards: map[int]store.Shard{}}
			f.start()
			defer f.stop()
			c.run(f)
		})
	}
}

type testCase struct {
	name string
	run  func(*fixture)
}

// A fixture is an open store. Its methods end the test on any error.
type fixture struct {
	*testing.T
	opener Opener
	store  store.Store
	shards map[int]store.Shard
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantErr(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func (f *fixture) want(what string, got []string, want ...string) {
	f.Helper()
	if !slices.Equal(got, want) {
		f.Fatalf("%s: got %d: %.40q\nwant %d: %.40q", what, len(got), got, len(want), want)
	}
}

func (f *fixture) start() {
	f.Helper()
	s, err := f.opener()
	f.ok(err)
	f.store = s
}

func (f *fixture) stop() {
	f.Helper()
	for id := range f.shards {
		f.closeShard(id)
	}
	if s := f.store; s != nil {
		f.store = nil
		f.ok(s.Close())
	}
}

func (f *fixture) restart() {
	f.Helper()
	f.stop()
	f.start()
}

func (f *fixture) closeShard(id int) {
	f.Helper()
	if h := f.shards[id]; h != nil {
		delete(f.shards, id)
		f.ok(h.Close())
	}
}

// open gives shard id a new handle, and checks what that replays.
func (f *fixture) open(id int, wantPosition store.Position, wantRecords ...string) store.Shard {
	f.Helper()
	f.closeShard(id)
	h, err := f.store.OpenShard(f.Context(), id)
	f.ok(err)
	f.shards[id] = h
	var kept [][]byte
	position, err := h.Replay(func(record []byte) error {
		kept = append(kept, record)
		_, err := h.Get([][]byte{[]byte("any")})
		return err
	})
	f.ok(err)
	f.want("replayed", texts(kept), wantRecords...)
	if position != wantPosition {
		f.Fatalf("shard %d is at %d, want %d", id, position, wantPosition)
	}
	return h
}

func (f *fixture) append(h store.Shard, records ...string) {
	f.Helper()
	results := make(chan error, len(records))
	for _, record := range records {
		h.Append([]byte(record), func(err error) { results <- err })
	}
	for range records {
		f.ok(<-results)
	}
}

// scan returns the rows of a span as "key=value".
func (f *fixture) scan(h store.Shard, start, end string) (rows []string) {
	f.Helper()
	f.ok(h.Scan(span(start, end), func(key, value []byte) bool {
		rows = append(rows, fmt.Sprintf("%s=%s", key, value))
		return true
	}))
	return rows
}

func span(start, end string) store.Span { return store.Span{Start: []byte(start), End: []byte(end)} }

// rows makes a row of each "key=value", and a deletion of each bare key.
func rows(specs ...string) []store.Row {
	made := make([]store.Row, len(specs))
	for i, spec := range specs {
		key, value, set := strings.Cut(spec, "=")
		if made[i].Key = []byte(key); set {
			made[i].Value = []byte(value)
		}
	}
	return made
}

func put(specs ...string) store.Writes { return store.Writes{Rows: rows(specs...)} }

func texts(values [][]byte) []string {
	out := make([]string, len(values))
	for i, value := range values {
		if out[i] = string(value); value == nil {
			out[i] = "(nil)"
		}
	}
	return out
}

func numbered(format string, n int) []string {
	out := make([]string, n)
	for i := range out {
		out[i] = fmt.Sprintf(format, i)
	}
	return out
}
