package backup

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
)

// Write streams a backup of b to out, holding one frame at a time. Nothing is
// written until every shard is ready. What a failure leaves has no end mark.
func Write(ctx context.Context, b *broker.Broker, out io.Writer) error {
	w := newWriter(out, Header{Instance: b.Instance(), Shards: b.Shards(), TakenAt: time.Now().UTC()})
	if err := b.Export(ctx, w.add); err != nil {
		return err
	}
	return w.end()
}

type writer struct {
	out     io.Writer
	header  Header
	started bool
	sum     uint32

	table int
	rows  []byte // the payload of the next frame
}

func newWriter(out io.Writer, header Header) *writer { return &writer{out: out, header: header} }

func (w *writer) add(table int, key, value []byte) error {
	if table != w.table || len(w.rows) >= frameBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	if w.table = table; len(w.rows) == 0 {
		w.rows = binary.AppendUvarint(w.rows, uint64(table))
	}
	for _, field := range [][]byte{key, value} {
		w.rows = append(binary.AppendUvarint(w.rows, uint64(len(field))), field...)
	}
	if len(w.rows) > maxFrameBytes {
		return fmt.Errorf("row %.100q of table %d has %d bytes, which is too many for a backup", key, table, len(value))
	}
	return nil
}

func (w *writer) end() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.frame(endFrame, nil)
}

func (w *writer) flush() error {
	if err := w.start(); err != nil || len(w.rows) == 0 {
		return err
	}
	rows := w.rows
	w.rows = w.rows[:0]
	return w.frame(rowsFrame, rows)
}

func (w *writer) start() error {
	if w.started {
		return nil
	}
	w.started = true
	header, err := json.Marshal(w.header)
	if err != nil {
		return err
	}
	if err := w.write(binary.BigEndian.AppendUint16([]byte(magic), formatVersion)); err != nil {
		return err
	}
	return w.frame(headerFrame, header)
}

func (w *writer) frame(kind byte, payload []byte) error {
	if err := w.write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload)))); err != nil {
		return err
	}
	if err := w.write(payload); err != nil {
		return err
	}
	_, err := w.out.Write(binary.BigEndian.AppendUint32(nil, w.sum))
	return err
}

func (w *writer) write(data []byte) error {
	w.sum = crc32.Update(w.sum, castagnoli, data)
	_, err := w.out.Write(data)
	return err
}
