package pebblestore_test

import (
	"bytes"
	"fmt"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

// A hesitantDisk holds each compaction up for a second, just before it is started.
type hesitantDisk struct {
	*storetest.Disk
	hesitating chan struct{}
}

func (d hesitantDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	if bytes.Contains(debug.Stack(), []byte("startCompaction")) {
		select {
		case d.hesitating <- struct{}{}:
		default:
		}
		time.Sleep(time.Second)
	}
	return d.Disk.GetDiskUsage(path)
}

func TestClosingJustAsSpaceIsToBeReclaimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := hesitantDisk{storetest.NewDisk(), make(chan struct{})}
		r := startWith(t, disk.Disk, pebblestore.Options{FS: disk, Shards: 1})
		for i := range 100 {
			r.put(0, fmt.Sprint(i), noise(i, 16<<10))
		}
		must(t, r.shards[0].Checkpoint(0, store.Writes{Rows: []store.Row{{Key: []byte("0")}}}))
		select {
		case <-disk.hesitating:
		case <-time.After(time.Minute):
			t.Fatal("no compaction began")
		}
		r.stop()

		r = startWith(t, disk.Disk, pebblestore.Options{FS: disk.Disk})
		r.wantRow(0, "0", "")
		r.wantRow(0, "1", noise(1, 16<<10))
	})
}
