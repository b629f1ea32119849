package pgstore

import (
	"encoding/binary"
	"fmt"

	"github.com/cubbymq/cubby/internal/store"
)

const (
	// pieceBytes is the most of a record that one row takes, so that the row fits a page.
	pieceBytes = 8000
	// replayPieces is how many are read at a time.
	replayPieces = 512
)

// Replay holds no connection while it calls apply, which may need one.
func (h *shard) Replay(apply func(record []byte) error) (store.Position, error) {
	type piece struct {
		position store.Position
		number   int32
		data     []byte
	}
	h.position = h.checkpoint
	var record []byte
	last := piece{position: h.checkpoint + 1, number: -1}
	for {
		var page []piece
		err := h.read(func(columns [][]byte) {
			position, number := binary.BigEndian.Uint64(columns[0]), binary.BigEndian.Uint32(columns[1])
			page = append(page, piece{store.Position(position), int32(number), append([]byte(nil), columns[2]...)})
		}, `SELECT position, piece, data FROM cubby.journal
			WHERE shard = $1 AND (position, piece) > ($2, $3) ORDER BY position, piece LIMIT $4`,
			h.id, last.position, last.number, replayPieces)
		if err != nil {
			return 0, err
		}
		for _, last = range page {
			if last.position != h.position+1 || int(last.number)*pieceBytes != len(record) {
				return 0, h.lacksRecord()
			}
			if record = append(record, last.data...); len(last.data) < pieceBytes {
				if err := apply(record); err != nil {
					return 0, err
				}
				h.position, record = last.position, nil
			}
		}
		switch {
		case len(page) == replayPieces:
		case record != nil:
			return 0, h.lacksRecord()
		default:
			return h.position, nil
		}
	}
}

func (h *shard) lacksRecord() error {
	return &failure{h.db.name, fmt.Errorf("%w: the journal of shard %d lacks all or part of record %d", store.ErrCorrupt, h.id, h.position+1)}
}

func (h *shard) Append(record []byte, done func(error)) { h.append(record, done, false) }

func (h *shard) AppendUnhurried(record []byte, done func(error)) { h.append(record, done, true) }

func (h *shard) append(record []byte, done func(error), unhurried bool) {
	if h.closed.Load() {
		done(store.ErrClosed)
		return
	}
	if len(record) > 0 {
		h.position++
	}
	h.appends.Add(1)
	h.writer.enqueue(entry{h, h.position, record, done}, unhurried)
}
