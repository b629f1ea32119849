package pebblestore

import (
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A blobFile holds the values of bulk rows. Pebble v2.1 panics if the last write
// to one fails, or its sync, and there is no telling which write is the last. So
// a failure detaches the guard instead, and the file carries on in memory, from
// where Pebble reads it until it is reopened.
type blobFile struct {
	*tableFile
	written int64
	rescued vfs.File
}

func (f *blobFile) Write(p []byte) (int, error) {
	if f.rescued == nil {
		if !f.flush {
			// It is the next table file that is refused for this.
			_ = f.guard.space.spendOnCompaction(len(p))
		}
		n, err := f.File.Write(p)
		if f.guard.space.written.Add(int64(n)); err == nil {
			f.written += int64(n)
			return n, nil
		}
		f.rescue(err)
	}
	return f.rescued.Write(p)
}

func (f *blobFile) Sync() error {
	if f.rescued == nil {
		f.rescue(f.File.Sync())
	}
	return nil
}

func (f *blobFile) SyncData() error { return f.Sync() }

// SyncTo is only a hint to start writing.
func (f *blobFile) SyncTo(length int64) (bool, error) {
	if f.rescued == nil {
		_, err := f.File.SyncTo(length)
		f.rescue(err)
	}
	return false, nil
}

func (f *blobFile) Close() error {
	if f.rescue(f.File.Close()); f.rescued != nil {
		_ = f.guard.FS.Remove(f.name)
	}
	return nil
}

// rescue does nothing unless err is the first failure. If the disk cannot give
// back what was written, Pebble's checksums fail the reads that need it.
func (f *blobFile) rescue(err error) {
	if err == nil || f.rescued != nil {
		return
	}
	g := f.guard
	g.fail(&g.detached, err)
	sofar := make([]byte, f.written)
	if stored, err := g.FS.Open(f.name); err == nil {
		_, _ = io.ReadFull(stored, sofar)
		_ = stored.Close()
	}
	f.rescued, _ = g.rescued.Create(g.PathBase(f.name), vfs.WriteCategoryUnspecified) // memory does not fail
	_, _ = f.rescued.Write(sofar)
}

func (g *guard) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	open := func() (vfs.File, error) {
		if file, err := g.rescued.Open(g.PathBase(name)); err == nil {
			return file, nil
		}
		return g.FS.Open(name, opts...)
	}
	if isBlob(name) {
		return openBlob(open, name)
	}
	return open()
}

func (g *guard) Stat(name string) (vfs.FileInfo, error) {
	if info, err := g.rescued.Stat(g.PathBase(name)); err == nil {
		return info, nil
	}
	return g.FS.Stat(name)
}
