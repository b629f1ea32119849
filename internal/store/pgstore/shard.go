package pgstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store"
)

// errRestarted ends a handle because the new server may be a standby that lagged, on which
// its next record would leave a hole.
var errRestarted = errors.New("the server has restarted, or another has taken its place")

// A shard is one handle. Its fence is raised by the next, and its first failed write ends it.
type shard struct {
	id     int
	db     *database
	writer *writer
	forget func() // lets the store open the shard again

	fence int64
	era   string
	// checkpoint is the position of the last, and position that of the last record handed
	// to the writer.
	checkpoint, position store.Position

	// committing keeps a checkpoint from appearing between two pages of a scan.
	committing sync.RWMutex
	pager      pager
	appends    sync.WaitGroup
	closed     atomic.Bool
	failure    atomic.Pointer[error]
}

// takeOver raises the fence, which waits for the writes that hold it. Since it is a commit,
// all that they wrote is durable afterwards, and on a synchronous standby.
func (h *shard) takeOver(ctx context.Context, term uint64) error {
	raise := func(ctx context.Context, conn *pgx.Conn) error {
		h.era = sessionOf(conn).era
		err := conn.QueryRow(ctx, `
			WITH raised AS (
				UPDATE cubby.checkpoints SET fence = fence + 1, term = $2 WHERE shard = $1 AND term <= $2 RETURNING fence, position)
			UPDATE cubby.fences f SET fence = raised.fence FROM raised WHERE shard = $1 RETURNING f.fence, raised.position`,
			h.id, term).Scan(&h.fence, &h.checkpoint)
		if errors.Is(err, pgx.ErrNoRows) {
			return store.ErrFenced
		}
		return err
	}
	return h.db.call(ctx, h.db.reads, patience, h.db.insistent(true, raise))
}

func (h *shard) fail(err error) error {
	h.failure.CompareAndSwap(nil, &err)
	return err
}

func (h *shard) failed() error {
	if err := h.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// refusal returns why the handle cannot be used, or nil.
func (h *shard) refusal() error {
	if h.closed.Load() {
		return store.ErrClosed
	}
	return h.failed()
}

func (h *shard) checkEra(conn *pgx.Conn) error {
	if sessionOf(conn).era != h.era {
		return h.fail(&failure{h.db.name, errRestarted})
	}
	return nil
}

// fenced returns a job that runs a batch, and then checks the fence. If that is still the
// handle's, the batch saw nothing of another owner's.
func (h *shard) fenced(batch *pgx.Batch) job {
	batch.Queue(`SELECT fence`+fenceIs+`$2 FROM cubby.fences WHERE shard = $1`, h.id, h.fence).QueryRow(func(row pgx.Row) error {
		var holds bool
		if err := row.Scan(&holds); err != nil || holds {
			return err
		}
		return h.fail(store.ErrFenced)
	})
	return func(ctx context.Context, conn *pgx.Conn) error {
		if err := h.checkEra(conn); err != nil {
			return err
		}
		return conn.SendBatch(ctx, batch).Close()
	}
}

// read runs one query, and passes each row to each.
func (h *shard) read(each func(columns [][]byte), sql string, args ...any) error {
	if err := h.refusal(); err != nil {
		return err
	}
	batch := new(pgx.Batch)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			each(rows.RawValues()) // bytes and numbers come in binary
		}
		return rows.Err()
	})
	return h.db.call(h.db.running, h.db.reads, patience, h.fenced(batch))
}

func (h *shard) Close() error {
	h.closed.Store(true)
	h.writer.hurry()
	h.appends.Wait()
	h.forget()
	return nil
}
