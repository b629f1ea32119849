package pgstore

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store"
)

// copyBytes is the size from which a commit is worth the three round trips of a COPY.
const copyBytes = 64 << 10

const (
	// checkFences returns those of the shards $1 whose fences are $2.
	checkFences = `
		SELECT shard FROM cubby.fences
		WHERE shard = ANY ($1::int[]) AND fence` + fenceIs + `($2::bigint[])[array_position($1, shard)]`
	// holdFences also makes a takeover wait for the commit. If the takeover came first, this
	// waits for it and sees the new fence.
	holdFences = checkFences + ` FOR SHARE`
	// addPieces is a whole commit in one statement.
	addPieces = `
		WITH held AS (` + holdFences + `),
			added AS (
				INSERT INTO cubby.journal
				SELECT * FROM unnest($3::int[], $4::bigint[], $5::int[], $6::bytea[]) AS pieces (shard)
				WHERE shard = ANY (ARRAY(TABLE held)))
		TABLE held`
)

// commit stores the entries of the handles that still hold their fences, and fails the
// others. Their records come to size bytes.
func (db *database) commit(entries []entry, size int) error {
	handles := map[int32]*shard{}
	for _, e := range entries {
		if e.from.failed() == nil {
			handles[int32(e.from.id)] = e.from
		}
	}
	if len(handles) == 0 {
		return nil
	}
	limit := patience * time.Duration(1+size/(4*maxCommitBytes))
	return db.call(db.running, db.journal, limit, func(ctx context.Context, conn *pgx.Conn) error {
		var ids, held []int32
		var fences []int64
		for id, h := range handles {
			if h.checkEra(conn) == nil {
				ids, fences = append(ids, id), append(fences, h.fence)
			}
		}
		batch := new(pgx.Batch)
		var fencing *pgx.QueuedQuery
		switch {
		case size == 0:
			fencing = batch.Queue(checkFences, ids, fences)
		case size < copyBytes:
			p := cutUp(entries)
			fencing = batch.Queue(addPieces, ids, fences, p.shards, p.positions, p.numbers, p.data)
		default:
			batch.Queue(`BEGIN`)
			fencing = batch.Queue(holdFences, ids, fences)
		}
		fencing.Query(func(rows pgx.Rows) (err error) {
			held, err = pgx.CollectRows(rows, pgx.RowTo[int32])
			return err
		})
		if err := conn.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		for id, h := range handles {
			if !slices.Contains(held, id) {
				_ = h.fail(store.ErrFenced)
			}
		}
		if size < copyBytes {
			return nil
		}

		p := cutUp(entries)
		_, err := conn.CopyFrom(ctx, pgx.Identifier{"cubby", "journal"}, []string{"shard", "position", "piece", "data"},
			pgx.CopyFromSlice(len(p.data), func(i int) ([]any, error) {
				return []any{p.shards[i], p.positions[i], p.numbers[i], p.data[i]}, nil
			}))
		if err == nil {
			_, err = conn.Exec(ctx, `COMMIT`)
		}
		return err
	})
}

// pieces is rows for cubby.journal, by column.
type pieces struct {
	shards, numbers []int32
	positions       []int64
	data            [][]byte
}

// cutUp leaves out the records of handles that have failed. The last piece of each record is
// short, even if that makes it empty.
func cutUp(entries []entry) (p pieces) {
	for _, e := range entries {
		if len(e.record) == 0 || e.from.failed() != nil {
			continue
		}
		for at := 0; at <= len(e.record); at += pieceBytes {
			p.shards, p.positions = append(p.shards, int32(e.from.id)), append(p.positions, int64(e.position))
			p.numbers, p.data = append(p.numbers, int32(at/pieceBytes)), append(p.data, e.record[at:min(at+pieceBytes, len(e.record))])
		}
	}
	return p
}
