package pebblestore

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"math/bits"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble v2.1 checks at the start that its tables are there, but not its blob files. And it
// panics on one that is missing, on a damaged footer, and in a compaction on a damaged block.
// So all that is found out here first, and it is given errors that it does not take for damage.

// checkBlobs makes sure that each blob file in the MANIFEST is there, with its size. Pebble lists
// them only for debugging, which is safe to use while it neither flushes nor compacts.
func checkBlobs(db *pebble.DB, dir folder) error {
	for file := range db.DebugCurrentVersion().BlobFiles.All() {
		path := dir.path(file.Physical.FileNum.String() + ".blob")
		info, err := dir.fs.Stat(path)
		if err != nil {
			return damagedIfMissing(err)
		}
		if uint64(info.Size()) != file.Physical.Size {
			return corruptf("%s has %d bytes, and should have %d", path, info.Size(), file.Physical.Size)
		}
	}
	return nil
}

// checkFooter reads the footer of a blob file that Pebble is about to open.
func checkFooter(open func() (vfs.File, error), path string) error {
	file, err := open()
	if errors.Is(err, fs.ErrNotExist) {
		return corruptf("%s is missing", path)
	} else if err != nil {
		return err
	}
	defer file.Close()
	readable, err := sstable.NewSimpleReadable(file)
	if err == nil {
		_, err = blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	}
	if pebble.IsCorruptionError(err) {
		return corruptf("%s: %s", path, err.Error())
	}
	return err
}

// A checkedBlob is a blob file that is open for reading. Pebble reads either its footer, or
// one whole block, which ends in a masked CRC-32C of the rest.
type checkedBlob struct {
	vfs.File
	path string
	size int64
}

func openBlob(open func() (vfs.File, error), path string) (vfs.File, error) {
	if err := checkFooter(open, path); err != nil {
		return nil, err
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return checkedBlob{file, path, info.Size()}, nil
}

func (f checkedBlob) ReadAt(data []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(data, offset)
	if isFooter := offset+int64(n) == f.size; err != nil || isFooter || n < crc32.Size {
		return n, err
	}
	sum := crc32.Checksum(data[:n-crc32.Size], castagnoli)
	if bits.RotateLeft32(sum, 17)+0xa282ead8 != binary.LittleEndian.Uint32(data[n-crc32.Size:]) {
		return 0, corruptf("%s at offset %d: a checksum does not match", f.path, offset)
	}
	return n, nil
}

// checkWholeBlob reads every block of a blob file. A rewrite panics if any of its reads
// fails, so it must not begin on a damaged file.
func checkWholeBlob(disk vfs.FS, path string) error {
	file, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return err
	}
	reader, err := blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	if err != nil {
		return err
	}
	index, err := reader.ReadIndexBlock(context.Background(), block.NoReadEnv, nil)
	if err != nil {
		return err
	}
	defer index.Release()
	// After a header, the index has a column of where each block starts, and the last ends.
	const header, column = 4, 1
	var columns colblk.BlockDecoder
	columns.Init(index.BlockData(), header)
	starts := colblk.DecodeColumn(&columns, column, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	var buf []byte
	for i := 0; i < columns.Rows() && err == nil; i++ {
		size := int(starts.At(i+1) - starts.At(i))
		buf = slices.Grow(buf[:0], size)[:size]
		_, err = file.ReadAt(buf, int64(starts.At(i)))
	}
	return err
}
