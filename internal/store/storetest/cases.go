package storetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cubbymq/cubby/internal/store"
)

var storeCases = []testCase{
	{"InfoIsFixed", func(f *fixture) {
		before := f.store.Info()
		f.restart()
		if after := f.store.Info(); after != before || after.Instance == "" || after.Shards < 2 {
			f.Fatalf("Info was %+v and is %+v", before, after)
		}
		f.ok(f.store.CheckSpace())
	}},
	{"OnlyAShardThatExistsAndIsClosedOpens", func(f *fixture) {
		f.open(0, 0)
		for _, id := range []int{0, -1, f.store.Info().Shards} {
			if _, err := f.store.OpenShard(f.Context(), id); err == nil {
				f.Errorf("shard %d opened", id)
			}
		}
	}},
	{"ClosedThingsRefuse", func(f *fixture) {
		s, h := f.store, f.open(0, 0)
		f.closeShard(0)
		result := make(chan error, 1)
		h.Append([]byte("late"), func(err error) { result <- err })
		f.wantErr("Append", <-result, store.ErrClosed)
		f.wantErr("Checkpoint", h.Checkpoint(0, put("a=1")), store.ErrClosed)
		f.wantErr("Scan", h.Scan(span("a", "z"), func(_, _ []byte) bool { return true }), store.ErrClosed)
		_, err := h.Get([][]byte{[]byte("a")})
		f.wantErr("Get", err, store.ErrClosed)

		f.stop()
		_, err = s.OpenShard(f.Context(), 0)
		f.wantErr("OpenShard", err, store.ErrClosed)
		f.wantErr("ScanShard", s.ScanShard(f.Context(), 0, func(_, _ []byte) error { return nil }), store.ErrClosed)
		_, _, err = s.LoadCatalog(f.Context())
		f.wantErr("LoadCatalog", err, store.ErrClosed)
		f.wantErr("UpdateCatalog", s.UpdateCatalog(f.Context(), 0, put("a=1")), store.ErrClosed)
	}},
}

var journalCases = []testCase{
	{"ReplayStartsAfterTheCheckpoint", func(f *fixture) {
		f.append(f.open(0, 0), "a", "", "b", "c")
		f.append(f.open(1, 0), "other")
		f.ok(f.open(0, 3, "a", "b", "c").Checkpoint(2, put("k=ab")))
		f.append(f.open(0, 3, "c"), "d")
		f.restart()
		h := f.open(0, 4, "c", "d")
		f.want("rows", f.scan(h, "a", "z"), "k=ab")
		f.ok(h.Checkpoint(4, store.Writes{}))
		f.restart()
		f.append(f.open(0, 4), "e")
		f.open(0, 5, "e")
		f.open(1, 1, "other")
	}},
	{"ReplayStopsAtAnError", func(f *fixture) {
		f.append(f.open(0, 0), "a", "b")
		f.closeShard(0)
		h, err := f.store.OpenShard(f.Context(), 0)
		f.ok(err)
		f.shards[0] = h
		refusal := errors.New("refused")
		_, err = h.Replay(func([]byte) error { return refusal })
		f.wantErr("Replay", err, refusal)
		f.open(0, 2, "a", "b")
	}},
	{"DoneComesInOrderAndBeforeCloseReturns", func(f *fixture) {
		records := numbered("record %d", 500)
		done := make([][]string, 2)
		var appenders sync.WaitGroup
		for id := range done {
			h := f.open(id, 0)
			appenders.Go(func() {
				for _, record := range records {
					for _, data := range [][]byte{[]byte(record), nil} {
						h.Append(data, func(err error) { done[id] = append(done[id], fmt.Sprint(record, len(data), err)) })
					}
				}
			})
		}
		appenders.Wait()
		var want []string
		for _, record := range records {
			want = append(want, fmt.Sprint(record, len(record), nil), fmt.Sprint(record, 0, nil))
		}
		for id := range done {
			f.closeShard(id)
			f.want("done", done[id], want...)
			f.open(id, 500, records...)
		}
	}},
	{"AnUnhurriedRecordIsStoredInOrderWithOrWithoutAnother", func(f *fixture) {
		h, result := f.open(0, 0), make(chan error, 1)
		h.AppendUnhurried([]byte("a"), func(err error) { result <- err })
		f.append(h, "b")
		f.ok(<-result)
		h.AppendUnhurried([]byte("c"), func(err error) { result <- err })
		f.ok(<-result)
		f.restart()
		f.open(0, 3, "a", "b", "c")
	}},
	{"ARecordMayBeReusedOnceDone", func(f *fixture) {
		h, buf, result := f.open(0, 0), []byte{0}, make(chan error, 1)
		for _, b := range []byte("abc") {
			buf[0] = b
			h.Append(buf, func(err error) { result <- err })
			f.ok(<-result)
		}
		f.open(0, 3, "a", "b", "c")
	}},
	{"LargeRecordsAndRows", func(f *fixture) {
		large := strings.Repeat("0123456789", 1<<20)
		h := f.open(0, 0)
		f.append(h, "before", large, "after")
		f.ok(h.Checkpoint(0, put("k="+large)))
		f.restart()
		f.want("rows", f.scan(f.open(0, 3, "before", large, "after"), "a", "z"), "k="+large)
	}},
}

var tableCases = []testCase{
	{"BulkRowsSortLastAndBehaveLikeAnyOther", func(f *fixture) {
		body := "=" + strings.Repeat("body", 100)
		h, other := f.open(0, 0), f.open(1, 0)
		f.ok(h.Checkpoint(0, put("\xffb"+body, "z=2", "\xffa"+body, "a=1")))
		f.ok(other.Checkpoint(0, put("b=other", "\xffa=replaced")))
		f.ok(other.Checkpoint(0, put("\xffa=other")))
		f.restart()
		h = f.open(0, 0)
		f.want("all", f.scan(h, "", "\xff\xff"), "a=1", "z=2", "\xffa"+body, "\xffb"+body)
		f.ok(h.Checkpoint(0, store.Writes{Clear: []store.Span{span("b", "\xffb")}}))
		f.want("what is left", f.scan(h, "", "\xff\xff"), "a=1", "\xffb"+body)
		f.want("the other shard", f.scan(f.open(1, 0), "", "\xff\xff"), "b=other", "\xffa=other")
	}},
	{"GetAnswersInTheOrderAsked", func(f *fixture) {
		f.ok(f.open(0, 0).Checkpoint(0, put("b=2", "a=1", "ab=3", "\xff\xff=4", "gone=5")))
		f.ok(f.shards[0].Checkpoint(0, put("gone", "never")))
		for range 2 {
			var keys [][]byte
			for _, key := range []string{"b", "aa", "\xff\xff", "a", "gone", "b", "ab"} {
				keys = append(keys, []byte(key))
			}
			for range 2 {
				values, err := f.shards[0].Get(keys)
				f.ok(err)
				f.want("values", texts(values), "2", "(nil)", "4", "1", "(nil)", "2", "3")
				clear(values[0]) // the caller owns it
			}
			f.restart()
			f.open(0, 0)
		}
	}},
	{"TheLongestKeyFits", func(f *fixture) {
		var key string
		for len(key) < store.MaxKey { // random, so that it does not compress
			key += rand.Text()
		}
		row := key[:store.MaxKey] + "=1"
		f.ok(f.open(0, 0).Checkpoint(0, put(row)))
		f.want("rows", f.scan(f.shards[0], "", "z"), row)
		f.ok(f.store.UpdateCatalog(f.Context(), 0, put(row)))
		f.wantCatalog(1, row)
	}},
	{"ScanKeepsToItsSpan", func(f *fixture) {
		h := f.open(0, 0)
		f.ok(h.Checkpoint(0, put("d=4", "b=2", "a=1", "c=3", "b\x00=5")))
		f.want("b to d", f.scan(h, "b", "d"), "b=2", "b\x00=5", "c=3")
		f.want("up to b", f.scan(h, "", "b"), "a=1")
		f.want("empty", f.scan(h, "b", "b"))
		f.want("backwards", f.scan(h, "d", "a"))
		var seen []string
		f.ok(h.Scan(span("a", "z"), func(key, _ []byte) bool {
			seen = append(seen, string(key))
			return len(seen) < 2
		}))
		f.want("stopped", seen, "a", "b")
	}},
	{"ConcurrentScansEachGetTheirOwnRows", func(f *fixture) {
		h, all := f.open(0, 0), numbered("k%03d="+strings.Repeat("x", 3000), 300)
		f.ok(h.Checkpoint(0, put(all...)))
		got, errs := make([][]string, 20), make([]error, 20)
		var scans sync.WaitGroup
		for i := range got {
			scans.Go(func() {
				errs[i] = h.Scan(span(all[i][:4], all[i*15][:4]), func(key, value []byte) bool {
					got[i] = append(got[i], fmt.Sprintf("%s=%s", key, value))
					return true
				})
			})
		}
		scans.Wait()
		for i := range got {
			f.ok(errs[i])
			f.want("rows", got[i], all[i:i*15]...)
		}
	}},
	{"SpansAreClearedBeforeRowsAreWritten", func(f *fixture) {
		h := f.open(0, 0)
		f.ok(h.Checkpoint(0, put(slices.Concat(numbered("big%04d=x", 2000), numbered("s%d=x", 6))...)))
		f.ok(h.Checkpoint(0, store.Writes{
			Clear: []store.Span{span("s3", "s5"), span("big0001", "big1999"), span("s1", "s4"), span("x", "y"), span("s0", "s0")},
			Rows:  rows("s2=new", "big0002=new", "big1500=new"),
		}))
		want := []string{"big0000=x", "big0002=new", "big1500=new", "big1999=x", "s0=x", "s2=new", "s5=x"}
		f.want("rows", f.scan(h, "a", "z"), want...)
		f.restart()
		f.want("rows after a restart", f.scan(f.open(0, 0), "a", "z"), want...)
	}},
	{"TablesAreApart", func(f *fixture) {
		first, second := f.open(0, 0), f.open(1, 0)
		f.ok(first.Checkpoint(0, put(numbered("k%d=first", 200)...)))
		f.ok(second.Checkpoint(0, put("k1=second")))
		f.ok(f.store.UpdateCatalog(f.Context(), 0, put("k1=catalog")))
		f.ok(first.Checkpoint(0, store.Writes{Clear: []store.Span{span("", "\xff\xff\xff")}}))
		f.want("first", f.scan(first, "", "\xff\xff\xff"))
		f.want("second", f.scan(second, "", "\xff\xff\xff"), "k1=second")
		f.wantCatalog(1, "k1=catalog")
	}},
	{"AScanSeesAWholeCheckpointOrNone", func(f *fixture) {
		h, result := f.open(0, 0), make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 100 && err == nil; i++ {
				writes := put(numbered(fmt.Sprintf("k%03d-%%02d=x", i), 80)...)
				writes.Clear = []store.Span{span("k", "l")}
				err = h.Checkpoint(0, writes)
			}
			result <- err
		}()
		for len(result) == 0 {
			if got := f.scan(h, "k", "l"); len(got) > 0 && (len(got) != 80 || got[0][:4] != got[79][:4]) {
				f.Errorf("saw part of a checkpoint: %q", got)
				break
			}
		}
		f.ok(<-result)
	}},
}

var catalogCases = []testCase{
	{"CatalogIsVersioned", func(f *fixture) {
		f.wantCatalog(0)
		f.ok(f.store.UpdateCatalog(f.Context(), 0, put("c=3", "a=1", "b=2", "d=4")))
		for _, version := range []uint64{0, 2} {
			f.wantErr("update", f.store.UpdateCatalog(f.Context(), version, put("a=lost")), store.ErrConflict)
		}
		f.ok(f.store.UpdateCatalog(f.Context(), 1, store.Writes{Clear: []store.Span{span("b", "d")}, Rows: rows("a", "c=new")}))
		f.ok(f.store.UpdateCatalog(f.Context(), 2, store.Writes{}))
		f.wantCatalog(3, "c=new", "d=4")
		f.restart()
		f.ok(f.store.UpdateCatalog(f.Context(), 3, put("e=5")))
		f.wantCatalog(4, "c=new", "d=4", "e=5")
	}},
	{"OneOfRivalUpdatesWins", func(f *fixture) {
		specs := numbered("k=%d", 8)
		results := make([]error, len(specs))
		var rivals sync.WaitGroup
		for i, spec := range specs {
			rivals.Go(func() { results[i] = f.store.UpdateCatalog(f.Context(), 0, put(spec)) })
		}
		rivals.Wait()
		var winners []string
		for i, err := range results {
			if err == nil {
				winners = append(winners, specs[i])
			} else {
				f.wantErr("a loser", err, store.ErrConflict)
			}
		}
		f.wantCatalog(1, winners...)
	}},
}

func (f *fixture) wantCatalog(wantVersion uint64, want ...string) {
	f.Helper()
	rows, version, err := f.store.LoadCatalog(f.Context())
	f.ok(err)
	var got []string
	for _, row := range rows {
		got = append(got, fmt.Sprintf("%s=%s", row.Key, row.Value))
	}
	f.want("catalog", got, want...)
	if version != wantVersion {
		f.Fatalf("the catalog's version is %d, want %d", version, wantVersion)
	}
}
