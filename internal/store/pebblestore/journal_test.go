package pebblestore_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

const (
	firstFile = journalDir + "/000000000001.log"
	// What precedes a short record that has a frame to itself: the header, then
	// a byte each of shard, position and length.
	frameLead = 21 + 3
)

func TestWaitingRecordsShareOneSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, storetest.NewDisk())
		var syncs, done atomic.Int64
		r.disk.SetFault(func(op storetest.Op) error {
			if op.Kind == storetest.OpSync {
				syncs.Add(1)
			}
			return nil
		})
		count := func(err error) {
			if err == nil {
				done.Add(1)
			}
		}
		release := r.disk.BlockSyncs()
		defer release()
		r.shards[0].Append([]byte("first"), count)
		synctest.Wait()
		for i := range 100 {
			r.shards[i%2].Append([]byte("next"), count)
		}
		r.shards[0].Append(nil, count)
		r.append(2, "") // a shard with nothing outstanding does not wait for the others
		synctest.Wait()
		if done.Load() != 0 {
			t.Fatal("done was called before the sync")
		}
		release()
		synctest.Wait()
		if done.Load() != 102 || syncs.Load() != 2 {
			t.Fatalf("%d done after %d syncs, want 102 after 2", done.Load(), syncs.Load())
		}
	})
}

func TestSmallSyncsSeldomGrowTheFile(t *testing.T) {
	disk := storetest.NewDisk()
	opts := small(disk)
	opts.SegmentBytes = 0
	r := startWith(t, disk, opts)
	sizes := map[int64]bool{}
	for _, record := range records(2000, 300) {
		r.append(0, record)
		sizes[disk.Used(journalDir)] = true
	}
	if len(sizes) > 10 {
		t.Errorf("%d of 2000 syncs grew the file", len(sizes))
	}
}

// crashedAfter returns a disk that lost power after shard 0 took these records,
// and before the witness knew of any.
func crashedAfter(t *testing.T, records ...string) (disk *storetest.Disk) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, storetest.NewDisk())
		r.append(0, records...)
		disk = r.disk.Crash()
	})
	return disk
}

// flipped returns a copy of disk with one bit of a file changed.
func flipped(t *testing.T, disk *storetest.Disk, path string, offset int) *storetest.Disk {
	disk = disk.Crash()
	data := readFile(t, disk, path)
	data[offset] ^= 0x10
	writeFile(t, disk, path, data)
	return disk
}

func TestDamageToTheLastSyncIsCutOff(t *testing.T) {
	base := crashedAfter(t, "kept", "torn")
	data := readFile(t, base, firstFile)
	begin := bytes.Index(data, []byte("torn")) - frameLead
	for offset := begin; offset < begin+frameLead+len("torn"); offset++ {
		short := base.Crash()
		writeFile(t, short, firstFile, data[:offset])
		for disk, noticed := range map[*storetest.Disk]bool{flipped(t, base, firstFile, offset): true, short: offset >= begin+8} {
			r := start(t, disk)
			r.wantReplayed(0, "kept")
			if said := fmt.Sprintf("file=%s offset=%d", firstFile, begin); noticed && !strings.Contains(r.log.String(), said) {
				t.Fatalf("damage at %d: the log %q lacks %q", offset, &r.log, said)
			}
			r.append(0, "new")
			r.stop()
			r = start(t, disk.Crash())
			r.wantReplayed(0, "kept", "new")
			r.stop()
		}
	}
}

func TestALastFrameThatIsKnownToBeSyncedIsNotTakenForTorn(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"a stop":       (*rig).stop,
		"a short wait": func(*rig) { time.Sleep(300 * time.Millisecond) },
		"a checkpoint alone": func(r *rig) {
			r.put(0, "k", "both")
			r.stop()
			writeFile(r.t, r.disk, dataDir+"/witness", nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, storetest.NewDisk())
				r.append(0, "kept", "last")
				end(r)
				data := readFile(t, r.disk, firstFile)
				begin := bytes.Index(data, []byte("last")) - frameLead
				for offset := begin; offset < begin+frameLead+len("last"); offset++ {
					short := r.disk.Crash()
					writeFile(t, short, firstFile, data[:offset])
					for _, disk := range []*storetest.Disk{short, flipped(t, r.disk, firstFile, offset)} {
						wantError(t, tryOpen(disk), store.ErrCorrupt, fmt.Sprintf("%s at offset %d:", firstFile, begin))
					}
				}
			})
		})
	}
}

func TestDamageBeforeTheLastSyncIsReported(t *testing.T) {
	base := crashedAfter(t, "one", "two", "last")
	data := readFile(t, base, firstFile)
	begins := []int{0}
	for _, record := range []string{"one", "two", "last"} {
		begins = append(begins, bytes.Index(data, []byte(record))-frameLead)
	}
	for i, begin := range begins[:3] {
		for offset := begin; offset < begins[i+1]; offset++ {
			disk := flipped(t, base, firstFile, offset)
			before := readFile(t, disk, firstFile)
			wantError(t, tryOpen(disk), store.ErrCorrupt, fmt.Sprintf("%s at offset %d:", firstFile, begin))
			if !bytes.Equal(before, readFile(t, disk, firstFile)) {
				t.Fatal("the damaged file was changed")
			}
		}
	}
}

func TestDamageToAnEarlierFileIsReported(t *testing.T) {
	base := crashedAfter(t, records(12, 1000)...)
	data := readFile(t, base, firstFile)
	for _, offset := range []int{len(data) - 1, len(data) - 100} { // its seal, and its last record
		wantError(t, tryOpen(flipped(t, base, firstFile, offset)), store.ErrCorrupt, firstFile)
		disk := base.Crash()
		writeFile(t, disk, firstFile, data[:offset])
		wantError(t, tryOpen(disk), store.ErrCorrupt, firstFile)
	}
}

func TestAnyMissingFileIsReported(t *testing.T) {
	base := crashedAfter(t, records(12, 1000)...)
	logs := files(t, base, journalDir, ".log")
	if len(logs) != 3 {
		t.Fatalf("the journal is %q", logs)
	}
	for path, words := range map[string]string{
		logs[0]:    logs[1] + " at offset 0: records 1 to 4 of shard 0",
		logs[1]:    logs[1] + " is missing",
		logs[2]:    logs[2] + " is missing",
		journalDir: journalDir,
		rowsDir:    rowsDir,
	} {
		disk := base.Crash()
		must(t, disk.RemoveAll(path))
		wantError(t, tryOpen(disk), store.ErrCorrupt, words)
	}
}

func TestDamageFoundOnReopeningAShardIsReported(t *testing.T) {
	r := start(t, storetest.NewDisk())
	r.append(0, "one", "two")
	f, err := r.disk.OpenReadWrite(firstFile, "")
	must(t, err)
	_, err = f.WriteAt([]byte("T"), int64(bytes.Index(readFile(t, r.disk, firstFile), []byte("two"))))
	must(t, err)
	wantError(t, r.reopen(0), store.ErrCorrupt, firstFile)
}

// A body that holds real frames of this very file is the best forgery there is.
func TestFramesInsideABodyAreNotFrames(t *testing.T) {
	synctest.Test(t, framesInsideABodyAreNotFrames)
}

func framesInsideABodyAreNotFrames(t *testing.T) {
	r := start(t, storetest.NewDisk())
	r.append(0, "one", "two")
	r.append(0, "forged"+string(readFile(t, r.disk, firstFile)[:200]))
	offset := bytes.Index(readFile(t, r.disk, firstFile), []byte("forged"))
	start(t, flipped(t, r.disk, firstFile, offset)).wantReplayed(0, "one", "two")
}

func TestFilesAreDroppedAndReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, storetest.NewDisk())
		var created atomic.Int64
		r.disk.SetFault(func(op storetest.Op) error {
			if op.Kind == storetest.OpCreate && strings.HasPrefix(op.Path, journalDir) {
				created.Add(1)
			}
			return nil
		})
		// Equal sizes put each new frame exactly where an old one begins.
		for i, record := range records(120, 1000) {
			r.append(0, record)
			if i%5 == 0 {
				after := start(t, r.disk.Crash())
				if after.at[0] != r.at[0] || after.log.String() != "" {
					t.Fatalf("at %d after a crash at %d; log %q", after.at[0], r.at[0], &after.log)
				}
				after.stop()
			}
			r.put(0, "k", record)
			synctest.Wait()
			if got := files(t, r.disk, journalDir, ""); len(got) > 7 {
				t.Fatalf("the journal is %q", got)
			}
		}
		if created.Load() > 6 {
			t.Errorf("%d of 30 files were new", created.Load())
		}
		r.stop()
		if got := files(t, r.disk, journalDir, ""); len(got) != 1 {
			t.Errorf("after Close the journal is %q", got)
		}
	})
}

func TestOneShardWithoutACheckpointKeepsTheFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, storetest.NewDisk())
		r.append(1, "slow")
		r.append(0, records(40, 1000)...)
		r.put(0, "k", "v")
		r.stop()

		r = start(t, r.disk.Crash())
		r.wantReplayed(0)
		r.wantReplayed(1, "slow")
		r.put(1, "k", "v")
		synctest.Wait()
		if got := files(t, r.disk, journalDir, ".log"); len(got) != 1 || slices.Contains(got, firstFile) {
			t.Errorf("the journal is %q", got)
		}
	})
}

func TestAStoreAtRestHasNothingToReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := pebblestore.Options{FS: storetest.NewDisk(), Shards: 1, Memory: 64 << 20}
		r := startWith(t, opts.FS.(*storetest.Disk), opts)
		value := noise(0, 2<<20)
		r.append(0, "record")
		r.put(0, "k", value)
		time.Sleep(5 * time.Second)
		survivor := r.disk.Crash()
		opts.FS = survivor
		r = startWith(t, survivor, opts)
		r.wantReplayed(0)
		r.wantRow(0, "k", value)
	})
}

// A batch's bytes are used again, which must not reach a row that Pebble or a
// scan still has. The largest of these sizes Pebble takes without copying.
func TestRowsOutliveTheBatchesThatWroteThem(t *testing.T) {
	r := start(t, storetest.NewDisk())
	for _, size := range []int{100, 20 << 10, 200 << 10} {
		for i := range 10 {
			r.put(0, fmt.Sprint(i), noise(i, size))
		}
		seen := 0
		must(t, r.shards[0].Scan(store.Span{Start: []byte("0"), End: []byte("a")}, func(_, value []byte) bool {
			for range 4 {
				r.put(1, "other", noise(99, size))
			}
			if string(value) != noise(seen, size) {
				t.Errorf("row %d of %d bytes has changed", seen, size)
			}
			seen++
			return true
		}))
		if seen != 10 {
			t.Errorf("the scan found %d rows", seen)
		}
	}
}
