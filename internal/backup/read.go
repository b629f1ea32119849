package backup

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/cubbymq/cubby/internal/store"
)

// A Reader checks a backup as it reads it.
type Reader struct {
	Header

	in     io.Reader
	offset int64
	sum    uint32
	table  int
	buffer bytes.Buffer
	rows   []store.Row
}

// NewReader reads the header of a backup.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: in}
	start, err := r.read(len(magic) + 2)
	switch {
	case err != nil && !errors.Is(err, ErrCut):
		return nil, err
	case len(start) == 0 || !strings.HasPrefix(magic, string(start[:min(len(start), len(magic))])):
		return nil, ErrNotBackup
	case err != nil:
		return nil, err
	}
	// The first checksum covers the version, and so tells a newer one from a damaged one.
	version := binary.BigEndian.Uint16(start[len(magic):])
	r.sum = crc32.Checksum(binary.BigEndian.AppendUint16([]byte(magic), formatVersion), castagnoli)
	kind, payload, err := r.frame()
	switch {
	case version != formatVersion && err == nil:
		return nil, r.damaged("its version has changed")
	case version != formatVersion:
		return nil, fmt.Errorf("the backup has format %d and this Cubby reads only %d: use the Cubby that made it, or a newer one", version, formatVersion)
	case err != nil:
		return nil, err
	}
	if kind != headerFrame || json.Unmarshal(payload, &r.Header) != nil || r.Instance == "" || r.Shards < 1 {
		return nil, r.damaged("its header is not valid")
	}
	return r, nil
}

// Offset returns how many bytes have been read.
func (r *Reader) Offset() int64 { return r.offset }

// Next returns the next rows, which are valid until the next call. Tables come in
// order. It returns io.EOF only at the end of a backup that is whole.
func (r *Reader) Next() (Batch, error) {
	kind, payload, err := r.frame()
	switch {
	case err != nil:
		return Batch{}, err
	case kind == rowsFrame:
		return r.batch(payload)
	case kind != endFrame:
		return Batch{}, r.damaged("a frame is of no known kind")
	}
	switch _, err := r.read(1); {
	case err == nil:
		return Batch{}, r.damaged("it goes on after its end")
	case errors.Is(err, ErrCut):
		return Batch{}, io.EOF
	default:
		return Batch{}, err
	}
}

func (r *Reader) batch(payload []byte) (Batch, error) {
	table, n := binary.Uvarint(payload)
	if n <= 0 || table < uint64(r.table) || table > uint64(r.Shards) {
		return Batch{}, r.damaged("a table is out of place")
	}
	r.table, r.rows = int(table), r.rows[:0]
	for rest := payload[n:]; len(rest) > 0; {
		var row store.Row
		row.Key, rest = cutField(rest)
		if row.Value, rest = cutField(rest); len(row.Key) == 0 || len(row.Value) == 0 {
			return Batch{}, r.damaged("a row is not valid")
		}
		r.rows = append(r.rows, row)
	}
	return Batch{Table: r.table, Rows: r.rows}, nil
}

// cutField returns nothing if data does not start with a whole field.
func cutField(data []byte) (field, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n:][:size:size], data[n:][size:]
}

func (r *Reader) frame() (kind byte, payload []byte, err error) {
	head, err := r.read(frameHead)
	if err != nil {
		return 0, nil, err
	}
	kind, size := head[0], binary.BigEndian.Uint32(head[1:])
	if size > maxFrameBytes {
		return 0, nil, r.damaged("a frame is too long")
	}
	r.sum = crc32.Update(r.sum, castagnoli, head)
	rest, err := r.read(int(size) + crc32.Size)
	if err != nil {
		return 0, nil, err
	}
	if r.sum = crc32.Update(r.sum, castagnoli, rest[:size]); r.sum != binary.BigEndian.Uint32(rest[size:]) {
		return 0, nil, r.damaged("a checksum does not match")
	}
	return kind, rest[:size], nil
}

// read takes memory only as bytes arrive, since size may be damaged.
func (r *Reader) read(size int) ([]byte, error) {
	r.buffer.Reset()
	n, err := io.CopyN(&r.buffer, r.in, int64(size))
	if r.offset += n; errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: it ends at byte %d, with no end mark", ErrCut, r.offset)
	}
	return r.buffer.Bytes(), err
}

func (r *Reader) damaged(how string) error {
	return fmt.Errorf("%w: %s, before byte %d", ErrDamaged, how, r.offset)
}
