package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

var identity = store.Info{Instance: header.Instance, Shards: header.Shards}

func on(disk *storetest.Disk) Opener {
	return func(_ context.Context, id store.Info) (store.Store, error) {
		return pebblestore.Open("data", pebblestore.Options{FS: disk, Shards: id.Shards, Instance: id.Instance, Memory: 1 << 20, SegmentBytes: 64 << 10})
	}
}

func load(t *testing.T, in io.Reader, open Opener) error {
	t.Helper()
	from, err := NewReader(in)
	ok(t, err)
	_, err = Restore(t.Context(), from, open)
	return err
}

func using(t *testing.T, open Opener, use func(store.Store)) {
	t.Helper()
	st, err := open(t.Context(), identity)
	ok(t, err)
	use(st)
	ok(t, st.Close())
}

func wantRows(t *testing.T, open Opener, want []row) {
	t.Helper()
	var got []row
	using(t, open, func(st store.Store) {
		for id := range header.Shards {
			ok(t, st.ScanShard(t.Context(), id, func(key, value []byte) error {
				got = append(got, row{id, string(key), string(value)})
				return nil
			}))
		}
		catalog, _, err := st.LoadCatalog(t.Context())
		ok(t, err)
		for _, r := range catalog {
			got = append(got, row{header.Shards, string(r.Key), string(r.Value)})
		}
	})
	if !slices.Equal(got, want) {
		t.Fatalf("the store has %.20v, want %.20v", got, want)
	}
}

func wantUnserved(t *testing.T, open Opener) {
	t.Helper()
	using(t, open, func(st store.Store) {
		if _, err := broker.Open(t.Context(), st, broker.Options{}); err == nil || !strings.Contains(err.Error(), "run cubby restore again") {
			t.Fatalf("a broker on a half restored store: %v", err)
		}
	})
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

// at returns file, and calls do when so many of its bytes have been read.
func at(file []byte, offset int, do func()) io.Reader {
	pause := readerFunc(func([]byte) (int, error) { do(); return 0, io.EOF })
	return io.MultiReader(bytes.NewReader(file[:offset]), pause, bytes.NewReader(file[offset:]))
}

func TestAnUnfinishedRestoreIsNotServedAndCanBeRunAgain(t *testing.T) {
	large := encode(t, header, slices.Concat(bulky(0, 4), bulky(1, 4), few[3:]))
	for name, stop := range map[string]func(*storetest.Disk) *storetest.Disk{
		"a cut file": func(disk *storetest.Disk) *storetest.Disk {
			if err := load(t, bytes.NewReader(large[:len(large)-1]), on(disk)); !errors.Is(err, ErrCut) || !errors.Is(err, ErrUnfinished) {
				t.Fatalf("got %v", err)
			}
			return disk
		},
		"a power cut": func(disk *storetest.Disk) (survivor *storetest.Disk) {
			ok(t, load(t, at(large, len(large)*3/4, func() { survivor = disk.Crash() }), on(disk)))
			return survivor
		},
	} {
		t.Log(name)
		open := on(stop(storetest.NewDisk()))
		wantUnserved(t, open)
		ok(t, load(t, bytes.NewReader(encode(t, header, few)), open))
		wantRows(t, open, few)
	}
}

// A forgetful store comes back as its disk was before it was closed.
type forgetful struct {
	store.Store
	closing func()
}

func (f forgetful) Close() error {
	f.closing()
	return f.Store.Close()
}

func TestRowsThatDidNotReachTheDiskFailTheRestore(t *testing.T) {
	disk := storetest.NewDisk()
	err := load(t, bytes.NewReader(encode(t, header, few)), func(ctx context.Context, id store.Info) (store.Store, error) {
		st, err := on(disk)(ctx, id)
		return forgetful{st, func() { disk = disk.Crash() }}, err
	})
	if !errors.Is(err, ErrUnfinished) || !strings.Contains(err.Error(), "did not keep") {
		t.Fatalf("got %v", err)
	}
	wantUnserved(t, on(disk))
}

func TestAStoreThatIsNotNewIsRefusedAndUntouched(t *testing.T) {
	other := encode(t, header, []row{{0, "z", "9"}})
	refused := func(file []byte, open Opener) {
		t.Helper()
		if err := load(t, bytes.NewReader(file), open); !errors.Is(err, ErrNotEmpty) || errors.Is(err, ErrUnfinished) {
			t.Fatalf("got %v, want %v", err, ErrNotEmpty)
		}
	}
	full := on(storetest.NewDisk())
	ok(t, load(t, bytes.NewReader(encode(t, header, few)), full))
	refused(other, full)
	wantRows(t, full, few)

	anothers := on(storetest.NewDisk())
	using(t, anothers, func(store.Store) {})
	refused(encode(t, Header{Instance: "another", Shards: header.Shards}, few), anothers)
	wantRows(t, anothers, nil)
}
