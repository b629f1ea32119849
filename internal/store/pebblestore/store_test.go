package pebblestore_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformanceOnTheRealDisk(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		dir := filepath.Join(t.TempDir(), "not", "yet", "made")
		return func() (store.Store, error) { return pebblestore.Open(dir, pebblestore.Options{}) }
	})
}

func TestConformanceWithSmallFiles(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Opener {
		disk := storetest.NewDisk()
		return func() (store.Store, error) {
			disk = disk.Crash()
			return pebblestore.Open(dataDir, small(disk))
		}
	})
}

func TestASecondOpenIsRefusedByAnyPath(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	s, err := pebblestore.Open(dir, pebblestore.Options{})
	must(t, err)
	for _, path := range []string{dir, link} {
		_, err := pebblestore.Open(path, pebblestore.Options{})
		wantError(t, err, store.ErrLocked, path)
	}
	must(t, s.Close())
	s, err = pebblestore.Open(link, pebblestore.Options{})
	must(t, err)
	must(t, s.Close())
}

func TestAFolderThatIsNotAStoreIsLeftAlone(t *testing.T) {
	for _, name := range []string{"notes.txt", "journal"} {
		disk := storetest.NewDisk()
		must(t, disk.MkdirAll(dataDir, 0o700))
		writeFile(t, disk, dataDir+"/"+name, []byte("mine"))
		wantError(t, tryOpen(disk), nil, dataDir, name, "not a Cubby store")
		if got := files(t, disk, dataDir, ""); !slices.Equal(got, []string{dataDir + "/" + name}) {
			t.Errorf("the folder now holds %q", got)
		}
	}
}

func TestTheNumberOfShardsIsFixed(t *testing.T) {
	disk := storetest.NewDisk()
	must(t, tryOpen(disk))
	for shards, words := range map[int]string{4: "made with 3 shards and cannot change to 4", -1: "from 1 to 1024", 1025: "from 1 to 1024"} {
		_, err := pebblestore.Open(dataDir, pebblestore.Options{FS: disk, Shards: shards})
		wantError(t, err, nil, words)
	}
	for disk, want := range map[*storetest.Disk]int{disk: 3, storetest.NewDisk(): 16} {
		if got := startWith(t, disk, pebblestore.Options{FS: disk}).Info().Shards; got != want {
			t.Errorf("%d shards, want %d", got, want)
		}
	}
}

func TestAnUnusableIdentityIsRefused(t *testing.T) {
	disk := storetest.NewDisk()
	must(t, tryOpen(disk))
	const path = dataDir + "/store.json"
	good := readFile(t, disk, path)

	writeFile(t, disk, path, []byte(`{"shards": [1, 2], "format": 2}`))
	wantError(t, tryOpen(disk), nil, "format 2", "newer Cubby")
	for _, damaged := range [][]byte{nil, []byte("{}"), good[:20], bytes.Replace(good, []byte(`"salt"`), []byte(`"silt"`), 1)} {
		writeFile(t, disk, path, damaged)
		wantError(t, tryOpen(disk), store.ErrCorrupt)
	}
	for bit := range 8 * bytes.IndexByte(good, '}') {
		damaged := bytes.Clone(good)
		damaged[bit/8] ^= 1 << (bit % 8)
		if writeFile(t, disk, path, damaged); !bytes.EqualFold(damaged, good) { // JSON's names have no case
			wantError(t, tryOpen(disk), store.ErrCorrupt, path)
		}
	}
	must(t, disk.Remove(path))
	wantError(t, tryOpen(disk), store.ErrCorrupt, path+" is missing")
	writeFile(t, disk, path, good)
	must(t, tryOpen(disk))
}

func TestBadCheckpointsChangeNothing(t *testing.T) {
	r := start(t, storetest.NewDisk())
	r.append(0, "a", "b")
	r.put(0, "k", "good")
	wantError(t, r.shards[0].Checkpoint(3, oneRow("k", "bad")), nil, "ahead of the journal")
	wantError(t, r.shards[0].Checkpoint(1, oneRow("k", "bad")), nil, "behind the last")
	wantError(t, r.shards[0].Checkpoint(2, oneRow("k", "")), nil, "empty")
	wantError(t, r.UpdateCatalog(t.Context(), 0, oneRow("", "bad")), nil, "empty")
	r.wantRow(0, "k", "good")
	must(t, r.UpdateCatalog(t.Context(), 0, oneRow("k", "good")))
}

func TestAnIdleStoreIsSmallAndStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		r := startWith(t, disk, pebblestore.Options{FS: disk})
		r.append(0, "a")
		r.put(0, "k", "v")
		time.Sleep(time.Minute)
		var changes atomic.Int64
		disk.SetFault(func(storetest.Op) error {
			changes.Add(1)
			return nil
		})
		time.Sleep(100 * 365 * 24 * time.Hour) // a ticker would never get through this
		r.append(0, "")
		if n, used := changes.Load(), disk.Used(dataDir); n > 0 || used > 32<<10 || r.log.String() != "" {
			t.Errorf("%d changes while idle, %d bytes on disk, log %q", n, used, &r.log)
		}
	})
}
