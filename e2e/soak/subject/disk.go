//go:build soak

package main

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cubbymq/cubby/internal/store/storetest"
)

// A disk is a simulated one that counts its open files, and can be held still.
type disk struct {
	*storetest.Disk
	// still is locked to hold up every write, sync and removal.
	still   sync.RWMutex
	handles atomic.Int64
	// lies has syncs succeed and save nothing.
	lies bool
}

func (d *disk) track(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	d.handles.Add(1)
	return &file{File: f, disk: d}, nil
}

func (d *disk) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.track(d.Disk.Create(name, c))
}

func (d *disk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.track(d.Disk.Open(name, opts...))
}

func (d *disk) OpenDir(name string) (vfs.File, error) { return d.track(d.Disk.OpenDir(name)) }

func (d *disk) OpenReadWrite(name string, c vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return d.track(d.Disk.OpenReadWrite(name, c, opts...))
}

func (d *disk) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.track(d.Disk.ReuseForWrite(from, to, c))
}

func (d *disk) Remove(name string) error {
	d.still.RLock()
	defer d.still.RUnlock()
	return d.Disk.Remove(name)
}

type file struct {
	vfs.File
	disk   *disk
	closed atomic.Bool
}

func (f *file) Write(p []byte) (int, error) {
	f.disk.still.RLock()
	defer f.disk.still.RUnlock()
	return f.File.Write(p)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	f.disk.still.RLock()
	defer f.disk.still.RUnlock()
	return f.File.WriteAt(p, offset)
}

func (f *file) Sync() error {
	f.disk.still.RLock()
	defer f.disk.still.RUnlock()
	if f.disk.lies {
		return nil
	}
	return f.File.Sync()
}

func (f *file) SyncData() error { return f.Sync() }

func (f *file) Close() error {
	if !f.closed.Swap(true) {
		f.disk.handles.Add(-1)
	}
	return f.File.Close()
}

// walk visits everything below a folder, each folder before what is in it.
func walk(fs vfs.FS, dir string, visit func(path string, isFolder bool) error) error {
	names, err := fs.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := fs.PathJoin(dir, name)
		info, err := fs.Stat(path)
		if errors.Is(err, os.ErrNotExist) { // renamed meanwhile
			continue
		}
		if err == nil {
			err = visit(path, info.IsDir())
		}
		if err == nil && info.IsDir() {
			err = walk(fs, path, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// save replaces a real folder with a disk's contents.
func save(from *storetest.Disk, image string) error {
	if err := errors.Join(os.RemoveAll(image), os.Mkdir(image, 0o700)); err != nil {
		return err
	}
	return walk(from, "/", func(path string, isFolder bool) error {
		if isFolder {
			return os.Mkdir(image+path, 0o700)
		}
		f, err := from.Open(path)
		if err != nil {
			return err
		}
		data, err := io.ReadAll(f)
		return errors.Join(err, os.WriteFile(image+path, data, 0o600))
	})
}

// load returns a disk on which a real folder's contents are durable.
func load(image string) (*storetest.Disk, error) {
	to := storetest.NewDisk()
	err := walk(vfs.Default, image, func(path string, isFolder bool) error {
		name := path[len(image):]
		if isFolder {
			return errors.Join(to.MkdirAll(name, 0o700), syncFolder(to, to.PathDir(name)))
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		f, err := to.Create(name, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		return errors.Join(err, f.Sync(), syncFolder(to, to.PathDir(name)))
	})
	return to, err
}

func syncFolder(d *storetest.Disk, name string) error {
	folder, err := d.OpenDir(name)
	if err != nil {
		return err
	}
	return folder.Sync()
}
