package pebblestore

import (
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// flushCategory is how Pebble labels the files of a memtable flush.
const flushCategory vfs.DiskWriteCategory = "pebble-memtable-flush"

// A guard is the file system that Pebble sees. Left to itself, Pebble retries
// a failed flush without pause, and ends the process if it cannot write its
// MANIFEST. The guard prevents both:
//
//   - When a table file fails, Pebble is told, and abandons that job. If it was
//     a flush, the guard stalls: the next one waits until resume is called.
//   - When anything else fails, the guard detaches: it reports success, and
//     from then on changes nothing. The folder stays as a crash at that moment
//     would have left it, while Pebble goes on serving reads until it is reopened.
//
// Pebble's write-ahead log, which is empty, and its OPTIONS file, which is
// optional, never reach the disk. So Pebble opens even when that is full, and
// can then delete what a failed job left behind.
type guard struct {
	vfs.FS
	rescued *vfs.MemFS // see blobFile
	space   *space
	trouble signal // raised on every stall and on detaching, for a flush to give up
	chores  signal // likewise, for the housekeeper to retry
	// rewriting is the path of the blob file whose rewrite is about to create its output.
	rewriting atomic.Pointer[string]

	mu       sync.Mutex
	resumed  sync.Cond
	stalled  error
	detached error
	closing  bool
	// While sparing, the files that Pebble removes are only listed in spared.
	sparing bool
	spared  []string
}

func newGuard(env *environment) *guard {
	g := &guard{FS: env.root.fs, rescued: vfs.NewMem(), space: env.space, trouble: newSignal(), chores: env.chores}
	g.resumed.L = &g.mu
	return g
}

// state returns why flushes are stalled and why the guard is detached, if so.
func (g *guard) state() (stalled, detached error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stalled, g.detached
}

// resume lets a stalled flush try again.
func (g *guard) resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stalled = nil
	g.resumed.Broadcast()
}

// beginClose makes a stalled flush fail rather than wait, so Pebble can close.
func (g *guard) beginClose() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closing = true
	g.resumed.Broadcast()
}

// fail notes err as the reason for a state, unless that has one already.
func (g *guard) fail(state *error, err error) {
	err = g.space.failed(err)
	g.mu.Lock()
	defer g.mu.Unlock()
	if *state == nil {
		*state = err
	}
	g.trouble.raise()
	g.chores.raise()
}

// vital runs a change whose failure Pebble must not see.
func (g *guard) vital(change func() error) {
	if _, detached := g.state(); detached != nil {
		return
	}
	if err := change(); err != nil {
		g.fail(&g.detached, err)
	}
}

// admitTable returns once a table file may be created, or says why it may not.
func (g *guard) admitTable(flush bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for flush && (g.stalled != nil || g.detached != nil) && !g.closing {
		g.resumed.Wait()
	}
	if flush && g.stalled != nil {
		return g.stalled
	}
	return g.detached
}

func isTable(name string) bool {
	return strings.HasSuffix(name, ".sst") || isBlob(name)
}

func isBlob(name string) bool { return strings.HasSuffix(name, ".blob") }

// isNeedless picks out the log, and the file that would become OPTIONS.
func isNeedless(name string) bool {
	return strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".dbtmp")
}

func (g *guard) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if isTable(name) {
		return g.createTable(name, category)
	}
	if isNeedless(name) {
		return discardFile{}, nil
	}
	var file vfs.File = discardFile{}
	g.vital(func() error {
		created, err := g.FS.Create(name, category)
		if err == nil {
			file = vitalFile{created, g}
		}
		return err
	})
	return file, nil
}

func (g *guard) createTable(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	table := &tableFile{guard: g, name: name, flush: category == flushCategory}
	err := g.admitTable(table.flush)
	if err == nil && isBlob(name) && !table.flush {
		err = g.space.spendOnCompaction(0)
		if input := g.rewriting.Swap(nil); input != nil && err == nil {
			err = checkWholeBlob(g, *input)
		}
	}
	if err != nil {
		return nil, err
	}
	if table.File, err = g.FS.Create(name, category); err != nil {
		return nil, table.note(err)
	}
	if isBlob(name) {
		return newBufferedFile(&blobFile{tableFile: table}), nil
	}
	return newBufferedFile(table), nil
}

func (g *guard) OpenDir(name string) (vfs.File, error) {
	dir, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return vitalFile{dir, g}, nil
}

func (g *guard) Rename(from, to string) error {
	if !isNeedless(from) {
		g.vital(func() error { return g.FS.Rename(from, to) })
	}
	return nil
}

// Remove keeps the file once detached, as the stored MANIFEST may still need it.
func (g *guard) Remove(name string) error {
	g.mu.Lock()
	keep := g.sparing || g.detached != nil
	if g.sparing {
		g.spared = append(g.spared, name)
	}
	g.mu.Unlock()
	if keep {
		return nil
	}
	return g.FS.Remove(name)
}

// allowRemoval ends sparing. A file that stays behind is removed at the next start.
func (g *guard) allowRemoval() {
	g.mu.Lock()
	spared := g.spared
	g.sparing, g.spared = false, nil
	g.mu.Unlock()
	for _, name := range spared {
		_ = g.Remove(name)
	}
}

// Lock does nothing, because the store has locked the whole folder.
func (g *guard) Lock(string) (io.Closer, error) { return discardFile{}, nil }

func (g *guard) Unwrap() vfs.FS { return g.FS }

// A tableFile is the output of a flush or compaction.
type tableFile struct {
	vfs.File
	guard  *guard
	name   string
	flush  bool
	failed bool
}

func (f *tableFile) note(err error) error {
	if err == nil {
		return nil
	}
	f.failed = true
	if f.flush {
		f.guard.fail(&f.guard.stalled, err)
	}
	return f.guard.space.failed(err)
}

func (f *tableFile) Write(p []byte) (int, error) {
	if !f.flush {
		if err := f.guard.space.spendOnCompaction(len(p)); err != nil {
			f.failed = true
			return 0, err
		}
	}
	n, err := f.File.Write(p)
	f.guard.space.written.Add(int64(n))
	return n, f.note(err)
}

func (f *tableFile) Sync() error     { return f.note(f.File.Sync()) }
func (f *tableFile) SyncData() error { return f.note(f.File.SyncData()) }

func (f *tableFile) SyncTo(length int64) (bool, error) {
	full, err := f.File.SyncTo(length)
	return full, f.note(err)
}

// Close removes a file that failed, so that its space is free at once. Pebble
// does so too, but only after the job, and not at all once detached.
func (f *tableFile) Close() error {
	err := f.note(f.File.Close())
	if f.failed {
		_ = f.guard.FS.Remove(f.name)
	}
	return err
}

// A vitalFile is a MANIFEST, a marker or the folder itself.
type vitalFile struct {
	vfs.File
	guard *guard
}

func (f vitalFile) Write(p []byte) (int, error) {
	f.guard.vital(func() error {
		_, err := f.File.Write(p)
		return err
	})
	return len(p), nil
}

func (f vitalFile) Sync() error {
	f.guard.vital(f.File.Sync)
	return nil
}

func (f vitalFile) SyncData() error { return f.Sync() }

func (f vitalFile) Close() error {
	err := f.File.Close()
	f.guard.vital(func() error { return err })
	return nil
}

// A discardFile takes every write and keeps none.
type discardFile struct{}

func (discardFile) Write(p []byte) (int, error)            { return len(p), nil }
func (discardFile) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (discardFile) Read([]byte) (int, error)               { return 0, io.EOF }
func (discardFile) ReadAt([]byte, int64) (int, error)      { return 0, io.EOF }
func (discardFile) Stat() (vfs.FileInfo, error)            { return nil, vfs.ErrUnsupported }
func (discardFile) Preallocate(int64, int64) error         { return nil }
func (discardFile) Prefetch(int64, int64) error            { return nil }
func (discardFile) Sync() error                            { return nil }
func (discardFile) SyncData() error                        { return nil }
func (discardFile) SyncTo(int64) (bool, error)             { return false, nil }
func (discardFile) Fd() uintptr                            { return vfs.InvalidFd }
func (discardFile) Close() error                           { return nil }
