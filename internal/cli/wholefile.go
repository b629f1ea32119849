package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// writeWhole makes a file that only its owner can read. It appears at path whole and
// durable or not at all, and until then any earlier one stays.
func writeWhole(path string, replace bool, write func(io.Writer) error) error {
	if err := checkVacant(path, replace); err != nil {
		return err
	}
	folder := filepath.Dir(path)
	draft, err := os.CreateTemp(folder, filepath.Base(path)+".*.partial")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w", folder, failure.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := write(draft); err != nil {
		return err
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// A link cannot replace a file that has appeared meanwhile, but not every disk has links.
	if replace || os.Link(draft.Name(), path) != nil {
		if err := checkVacant(path, replace); err != nil {
			return err
		}
		if err := os.Rename(draft.Name(), path); err != nil {
			return err
		}
	}
	return syncFolder(folder)
}

func checkVacant(path string, replace bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file: name one, or use - and redirect the output", path)
	case !replace:
		return fmt.Errorf("%s exists: choose another name, or give --force", path)
	default:
		return nil
	}
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
