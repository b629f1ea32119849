package stored_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

const dataDir = "/data"

// A folder is the files of a data folder, by their paths in it.
type folder map[string][]byte

// onDisk has journal files so small that the story fills several.
func onDisk(disk *storetest.Disk, log *slog.Logger) opener {
	return func() (store.Store, error) {
		return pebblestore.Open(dataDir, pebblestore.Options{FS: disk, Shards: shards, Instance: instance, Memory: 8 << 20, SegmentBytes: 24 << 10, Logger: log})
	}
}

// afterPowerCut returns what of the data folder has been synced.
func afterPowerCut(disk *storetest.Disk) folder {
	disk = disk.Crash()
	f := folder{}
	for _, dir := range []string{"", "journal", "rows"} {
		for _, name := range must(disk.List(path.Join(dataDir, dir))) {
			if full := path.Join(dataDir, dir, name); !must(disk.Stat(full)).IsDir() {
				f[path.Join(dir, name)] = must(io.ReadAll(must(disk.Open(full))))
			}
		}
	}
	return f
}

func (f folder) disk() *storetest.Disk {
	disk := storetest.NewDisk()
	for name, data := range f {
		name = path.Join(dataDir, name)
		ok(disk.MkdirAll(path.Dir(name), 0o700))
		file := must(disk.Create(name, vfs.WriteCategoryUnspecified))
		must(file.Write(bytes.Clone(data)))
		ok(errors.Join(file.Sync(), file.Close()))
	}
	for _, dir := range []string{"/", dataDir, dataDir + "/journal", dataDir + "/rows"} {
		if file, err := disk.OpenDir(dir); err == nil {
			ok(file.Sync())
		}
	}
	return disk
}

func readFolder(t *testing.T, dir string) folder {
	t.Helper()
	f, root := folder{}, os.DirFS(dir)
	check(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			f[name], err = fs.ReadFile(root, name)
		}
		return err
	}))
	return f
}

func (s *scene) backUp(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	check(t, backup.Write(s.ctx, s.Broker, &file))
	return file.Bytes()
}

func restore(file []byte, into opener) error {
	from, err := backup.NewReader(bytes.NewReader(file))
	if err == nil {
		_, err = backup.Restore(context.Background(), from, func(context.Context, store.Info) (store.Store, error) { return into() })
	}
	return err
}
