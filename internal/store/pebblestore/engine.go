package pebblestore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cubbymq/cubby/internal/store"
)

// pebbleFormat is part of the store's format: raising it is one-way.
const pebbleFormat = pebble.FormatValueSeparation

// An engine is one opening of Pebble.
type engine struct {
	db        *pebble.DB
	cache     *pebble.Cache
	guard     *guard
	compactor *compactor
	flushing  <-chan struct{} // a flush that stalled, and is still to be finished
	damaged   sync.Map        // the paths that have been logged as that
	// blobDamaged says that the rewrite of a blob file has met damage.
	blobDamaged atomic.Bool
}

func memtableBytes(opts Options) int64 { return min(opts.Memory/4, 256<<20) }

func createEngine(env *environment) error {
	e, err := startEngine(env, true)
	if err != nil {
		return err
	}
	err = e.close()
	_, detached := e.guard.state()
	return cmp.Or(detached, err)
}

// openEngine leaves every stored file as it is, until [engine.trust].
func openEngine(env *environment) (*engine, error) {
	if err := persistManifests(env.root.sub(rowsDir)); err != nil {
		return nil, damagedIfMissing(err)
	}
	e, err := startEngine(env, false)
	if err != nil {
		// Unless the system refused, Pebble did not find what it had left.
		if _, refused := errors.AsType[syscall.Errno](err); !refused || errors.Is(err, fs.ErrNotExist) {
			err = corruptf("%s: %w", env.root.path(rowsDir), err)
		}
		return nil, err
	}
	if err := checkBlobs(e.db, env.root.sub(rowsDir)); err != nil {
		_ = e.close()
		return nil, err
	}
	return e, nil
}

// trust lets Pebble compact, and delete the files that its MANIFEST does not name. It
// takes a damaged MANIFEST for a shorter one, so those may be the only copy of some rows.
func (e *engine) trust(streams int) {
	e.guard.allowRemoval()
	e.compactor.start(e.db, streams)
}

// persistManifests writes Pebble's MANIFEST over itself. After kill -9 or a
// failed sync its end may be only in the page cache, and both Pebble and the
// journal are about to delete files on its word.
func persistManifests(dir folder) error {
	names, err := dir.list()
	if err != nil {
		return err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, "MANIFEST-") {
			continue
		}
		data, err := dir.read(name, nil)
		if err != nil {
			return err
		}
		if err := dir.write(name, data); err != nil {
			return err
		}
	}
	return dir.sync()
}

func startEngine(env *environment, create bool) (*engine, error) {
	e := &engine{guard: newGuard(env), compactor: newCompactor(env), cache: pebble.NewCache(env.opts.Memory)}
	defer e.cache.Unref() // the database has a reference of its own
	opts := &pebble.Options{
		FS:                  e.guard,
		ErrorIfNotExists:    !create,
		FormatMajorVersion:  pebbleFormat,
		DisableWAL:          true,
		Cache:               e.cache, // memtables are charged to it
		MemTableSize:        uint64(memtableBytes(env.opts)),
		MaxManifestFileSize: 1 << 20,
		// A write that Pebble stalls cannot be failed, and blocks Close. So it
		// stalls none, and table.admit holds checkpoints back instead.
		MemTableStopWritesThreshold: 1 << 20,
		L0StopWritesThreshold:       math.MaxInt32,
		Logger:                      pebbleLogger{env.log},
		EventListener: &pebble.EventListener{
			FlushEnd:      func(pebble.FlushInfo) { env.chores.raise() },
			CompactionEnd: func(info pebble.CompactionInfo) { e.compactor.ended(info.Err) },
			BlobFileRewriteBegin: func(info pebble.BlobFileRewriteInfo) {
				e.guard.rewriting.Store(new(env.root.sub(rowsDir).path(info.Input.DiskFileNum.String() + ".blob")))
			},
			BlobFileRewriteEnd: func(info pebble.BlobFileRewriteInfo) {
				if e.guard.rewriting.Store(nil); errors.Is(info.Err, store.ErrCorrupt) {
					e.blobDamaged.Store(true)
				}
				e.compactor.ended(info.Err)
			},
			// Failed jobs are retried, so they are logged where that is done.
			BackgroundError: func(err error) { env.log.Debug("a Pebble job failed", "error", err.Error()) },
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				if _, known := e.damaged.LoadOrStore(info.Path, true); !known {
					env.log.Error("a file of rows is damaged", "file", info.Path, "error", info.Details.Error())
				}
			},
		},
	}
	tune(opts, &e.blobDamaged)
	e.guard.sparing = !create
	opts.Experimental.CompactionScheduler = e.compactor

	var err error
	if e.db, err = pebble.Open(env.root.path(rowsDir), opts); err != nil {
		e.compactor.stop()
		return nil, err
	}
	return e, nil
}

// flush makes every write so far durable, or says why it could not.
func (e *engine) flush() error {
	e.guard.resume()
	if e.flushing != nil {
		if err := e.awaitFlush(); err != nil {
			return err
		}
	}
	var err error
	if e.flushing, err = e.db.AsyncFlush(); err != nil {
		return err
	}
	return e.awaitFlush()
}

func (e *engine) awaitFlush() error {
	for {
		if err := cmp.Or(e.guard.state()); err != nil || e.flushing == nil {
			return err
		}
		select {
		case <-e.flushing:
			e.flushing = nil
		case <-e.guard.trouble:
		}
	}
}

// trimCache frees most of the blocks that reads have left, by asking for their room. It spares an
// eighth of the memory, since Pebble evicts slowly for long after its cache has had none.
func (e *engine) trimCache() {
	memtables := e.db.Metrics().MemTable
	if room := e.cache.MaxSize()*7/8 - int64(memtables.Size+memtables.ZombieSize); room > 0 {
		release := e.cache.Reserve(int(room))
		release()
	}
}

func (e *engine) close() error {
	e.compactor.stop()
	e.guard.beginClose()
	return e.db.Close()
}

type pebbleLogger struct{ log *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("Pebble reports", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Error("Pebble reports an error", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return. The guard keeps failed writes from it, which leaves
// only Pebble's broken invariants.
func (pebbleLogger) Fatalf(format string, args ...any) {
	panic(fmt.Sprintf("pebble: "+format, args...))
}
