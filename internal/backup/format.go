// Package backup writes a running broker's rows to one stream, and loads such a
// stream into an empty store of any kind.
//
// A backup is the magic, a format version of two bytes, and then frames: a header,
// any number that hold rows, and an end mark. A frame is its kind, the length of its
// payload in four bytes, the payload, and a CRC-32C of the whole stream so far, less
// the earlier checksums. So a frame that is changed, lost or moved is noticed where it
// stands, before any of its rows is used. Numbers are big-endian.
package backup

import (
	"errors"
	"hash/crc32"
	"time"

	"github.com/cubbymq/cubby/internal/store"
)

const (
	magic = "CUBBY BACKUP\r\n"
	// formatVersion covers the layout of the rows as well as that of the stream.
	formatVersion = 1
)

// The kinds of frame.
const (
	headerFrame = 'H' // a Header in JSON
	rowsFrame   = 'R' // a table's number, then keys and values, each after its length: all uvarints
	endFrame    = 'E' // empty
)

const (
	frameHead = 5
	// A frame of rows ends once it has frameBytes. One large row may take it up to maxFrameBytes.
	frameBytes    = 256 << 10
	maxFrameBytes = 256 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// The ways in which a stream can fail to be a whole backup.
var (
	ErrNotBackup = errors.New("this is not a Cubby backup")
	ErrCut       = errors.New("the backup is cut short")
	ErrDamaged   = errors.New("the backup is damaged")
)

// A Header says what a backup is of.
type Header struct {
	Instance string `json:"instance"`
	Shards   int    `json:"shards"`
	// TakenAt is when it began. It holds everything that was acknowledged by then.
	TakenAt time.Time `json:"taken_at"`
}

// A Batch is some rows of one table: a shard's, or as table number Shards, the catalog's.
type Batch struct {
	Table int
	Rows  []store.Row
}
