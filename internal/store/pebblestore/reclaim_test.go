package pebblestore_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

// A store that has been in use has its rows below Pebble's top level, in files that several
// shards share and that an earlier run may have written.
func TestSpaceComesBackFromCompactedRows(t *testing.T) {
	const n = 150
	key := func(i int) []byte { return fmt.Appendf([]byte{store.Bulk}, "%04d", i) }
	deletions := map[string]func(from, to int) (w store.Writes){
		"rows": func(from, to int) (w store.Writes) {
			for i := from; i < to; i++ {
				w.Rows = append(w.Rows, store.Row{Key: key(i)})
			}
			return w
		},
		"small spans": func(from, to int) (w store.Writes) {
			for i := from; i < to; i++ {
				w.Clear = append(w.Clear, store.Span{Start: key(i), End: append(key(i), 0)})
			}
			return w
		},
		"one span": func(from, to int) store.Writes {
			return store.Writes{Clear: []store.Span{{Start: key(from), End: key(to)}}}
		},
	}
	for name, deletion := range deletions {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " restart=", restart), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := storetest.NewDisk()
					opts := pebblestore.Options{FS: disk, Shards: 2, Memory: 4 << 20, SegmentBytes: 64 << 10}
					r := startWith(t, disk, opts)
					for i := range n {
						r.put(0, string(key(i)), noise(i, 16<<10))
						r.put(0, string(key(1000+i)), noise(i, 100))
						r.put(1, string(key(i)), noise(i, 200))
					}
					must(t, r.shards[0].Checkpoint(0, deletion(n, n+1))) // which has everything compacted
					time.Sleep(time.Minute)
					step := n
					if restart {
						step = n / 2 // so that some files of the earlier run go before the rest
						r.stop()
						r = startWith(t, disk, opts)
					}
					for from := 0; from < n; from += step {
						must(t, r.shards[0].Checkpoint(0, deletion(from, from+step)))
						time.Sleep(time.Minute)
					}
					r.wantRow(1, string(key(7)), noise(7, 200))
					if used := disk.Used(rowsDir); used > 512<<10 {
						t.Errorf("rows still take %d bytes", used)
					}
				})
			})
		}
	}
}

func TestTheCacheIsTrimmedAfterABusySpellButNotByATrickle(t *testing.T) {
	const memory, rowBytes = 64 << 20, 100 << 10
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		r := startWith(t, disk, pebblestore.Options{FS: disk, Shards: 1, Memory: memory})
		busySpell := func() {
			for i := range 100 {
				r.put(0, fmt.Sprint(i), noise(i, rowBytes))
			}
			time.Sleep(5 * time.Second)
			synctest.Wait()
		}
		readAll := func() {
			for i := range 100 {
				r.wantRow(0, fmt.Sprint(i), noise(i, rowBytes))
			}
			if cached := r.CachedBytes(); cached < 100*rowBytes {
				t.Fatalf("only %d bytes are cached after reading every row", cached)
			}
		}
		busySpell()
		readAll()

		r.put(0, "small", "change")
		time.Sleep(time.Minute)
		synctest.Wait()
		if cached := r.CachedBytes(); cached < 100*rowBytes {
			t.Errorf("a small change left only %d bytes cached", cached)
		}

		busySpell()
		if cached := r.CachedBytes(); cached > memory/8 || cached == 0 {
			t.Errorf("%d bytes are cached at rest, want some, up to %d", cached, memory/8)
		}
		readAll()
	})
}
