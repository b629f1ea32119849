package pebblestore

import (
	"context"
	"errors"
	"io/fs"
	"regexp"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble v2.1 checks at the start that its tables are there, but not its blob files. And it
// panics, in whichever goroutine, on opening one that is missing or whose footer is damaged.
// So both are found out here first, and it is given errors that it does not take for damage.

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

var blockOfFile = regexp.MustCompile(`file (\d+): block`)

// explainDamage names the file, which for a block of a blob file Pebble gives only as a number.
func explainDamage(err error) error {
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return corruptf("%s: %w", info.Path, info.Details)
	}
	if match := blockOfFile.FindStringSubmatch(err.Error()); match != nil {
		return corruptf("%s/%s.blob: %w", rowsDir, match[1], err)
	}
	return corruptf("%w", err)
}
