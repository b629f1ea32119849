package storetest

import (
	"context"
	"errors"
	"fmt"

	"github.com/cubbymq/cubby/internal/store"
)

var scanCases = []testCase{
	{"ScanShardGivesOneShardsRowsInOrder", func(f *fixture) {
		f.want("a new shard", f.scanShard(0, nil))
		f.ok(f.open(0, 0).Checkpoint(0, put("\xff\xff=last", "b=2", "\xffa=bulk", "\x00=first", "gone=1")))
		f.ok(f.shards[0].Checkpoint(0, put("gone")))
		f.ok(f.open(1, 0).Checkpoint(0, put("a=other", "\xffb=other")))
		f.ok(f.store.UpdateCatalog(f.Context(), 0, put("c=catalog")))
		want := []string{"\x00=first", "b=2", "\xffa=bulk", "\xff\xff=last"}
		f.want("beside a handle", f.scanShard(0, nil), want...)
		f.restart()
		f.want("with no handle", f.scanShard(0, nil), want...)
		f.want("the other shard", f.scanShard(1, nil), "a=other", "\xffb=other")
	}},
	{"ScanShardSeesOneCheckpointWhileTheOwnerGoesOn", func(f *fixture) {
		h := f.open(0, 0)
		old := append(numbered("k%05d=old", 5000), "\xffz=old")
		f.ok(h.Checkpoint(0, put(old...)))
		f.want("rows", f.scanShard(0, func() {
			f.append(h, "record")
			f.ok(h.Checkpoint(1, store.Writes{Clear: []store.Span{span("k", "l")}, Rows: rows("m=new", "\xffz=new")}))
		}), old...)
		f.want("the next scan", f.scanShard(0, nil), "m=new", "\xffz=new")
	}},
	{"ScanShardStopsWhenTold", func(f *fixture) {
		f.ok(f.open(0, 0).Checkpoint(0, put("a=1", "b=2", "\xffc=3")))
		refusal, visits := errors.New("refused"), 0
		refuse := func(_, _ []byte) error { visits++; return refusal }
		f.wantErr("a refused row", f.store.ScanShard(f.Context(), 0, refuse), refusal)
		ended, cancel := context.WithCancel(f.Context())
		cancel()
		f.wantErr("an ended context", f.store.ScanShard(ended, 0, refuse), context.Canceled)
		for _, id := range []int{-1, f.store.Info().Shards} {
			if f.store.ScanShard(f.Context(), id, refuse) == nil {
				f.Errorf("shard %d was scanned", id)
			}
		}
		if visits != 1 {
			f.Fatalf("%d rows were visited, want 1", visits)
		}
	}},
}

// scanShard returns a shard's rows as "key=value". It calls meanwhile, if there
// is one, at the first row.
func (f *fixture) scanShard(id int, meanwhile func()) (rows []string) {
	f.Helper()
	f.ok(f.store.ScanShard(f.Context(), id, func(key, value []byte) error {
		if rows = append(rows, fmt.Sprintf("%s=%s", key, value)); len(rows) == 1 && meanwhile != nil {
			meanwhile()
		}
		return nil
	}))
	return rows
}
