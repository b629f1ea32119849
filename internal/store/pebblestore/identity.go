package pebblestore

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cubbymq/cubby/internal/store"
)

// formatVersion is the newest layout of the folder that this code can read.
const formatVersion = 1

// What the folder holds.
const (
	identityFile = "store.json"
	draftFile    = "store.json.new" // the identity, while the store is being made
	witnessFile  = "witness"
	lockFile     = "LOCK"
	journalDir   = "journal"
	rowsDir      = "rows"
)

// An identity is what is fixed when a store is made.
type identity struct {
	Format   int    `json:"format"`
	Instance string `json:"instance"`
	Shards   int    `json:"shards"`
	// Salt goes into every journal frame. Unlike Instance it is shown to no
	// client, so no message body can pass for a frame.
	Salt uint64 `json:"salt,string"`
	// Checksum covers the other fields.
	Checksum uint32 `json:"checksum"`
}

// sum is the checksum that id would have in a format.
func (id identity) sum(format int) uint32 {
	return crc32.Checksum(fmt.Appendf(nil, "%d %s %d %d", format, id.Instance, id.Shards, id.Salt), castagnoli)
}

// streams counts the shards and the catalog, which comes after them.
func (id identity) streams() int { return id.Shards + 1 }

// claimFolder makes dir if need be, and locks it. It leaves nothing behind in
// a folder that is not a store.
func claimFolder(disk vfs.FS, dir string) (folder, io.Closer, error) {
	root := folder{cmp.Or(disk, vfs.Default), dir}
	err := root.fs.MkdirAll(dir, 0o700)
	if err != nil {
		return folder{}, nil, err
	}
	if disk == nil {
		// Within a process, Pebble tells locks apart by their paths alone.
		if root.dir, err = filepath.Abs(dir); err != nil {
			return folder{}, nil, err
		}
		if root.dir, err = filepath.EvalSymlinks(root.dir); err != nil {
			return folder{}, nil, err
		}
	}
	if _, err := holdsStore(root); err != nil {
		return folder{}, nil, err
	}
	lock, err := root.fs.Lock(root.path(lockFile))
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate || errors.Is(err, syscall.ENOLCK) {
		return folder{}, nil, fmt.Errorf("lock it: %w", err)
	}
	if err != nil {
		return folder{}, nil, fmt.Errorf("%w: stop that broker, or choose another folder", store.ErrLocked)
	}
	return root, lock, nil
}

// holdsStore reports whether root holds a finished store. It fails if root
// holds anything else but the remains of an unfinished one.
func holdsStore(root folder) (bool, error) {
	names, err := root.list()
	if err != nil {
		return false, err
	}
	if slices.Contains(names, identityFile) {
		return true, nil
	}
	allowed := []string{lockFile, "lost+found"}
	if slices.Contains(names, draftFile) {
		allowed = append(allowed, draftFile, witnessFile, journalDir, rowsDir)
	} else if slices.Contains(names, journalDir) && slices.Contains(names, rowsDir) {
		return false, corruptf("%s is missing", root.path(identityFile))
	}
	for _, name := range names {
		if !slices.Contains(allowed, name) {
			return false, fmt.Errorf("it holds %q but no %s, so it is not a Cubby store: choose a new or empty folder", name, identityFile)
		}
	}
	return false, nil
}

func loadOrCreate(env *environment) (identity, error) {
	exists, err := holdsStore(env.root)
	if err != nil {
		return identity{}, err
	}
	if !exists {
		if err := create(env); err != nil {
			return identity{}, err
		}
	}
	id, err := readIdentity(env.root)
	if err != nil {
		return identity{}, err
	}
	if want := env.opts.Shards; want != 0 && want != id.Shards {
		return identity{}, fmt.Errorf("the store was made with %d shards and cannot change to %d: ask for %[1]d, or choose a new folder", id.Shards, want)
	}
	// This completes a creation, be it ours or that of a process that was killed.
	return id, env.root.sync()
}

func readIdentity(root folder) (identity, error) {
	data, err := root.read(identityFile, nil)
	if err != nil {
		return identity{}, err
	}
	// A field of another type fails the decoding but not the other fields, so
	// a newer format is recognised whatever it has changed.
	var id identity
	err = json.Unmarshal(data, &id)
	switch {
	case id.Format > formatVersion && id.Checksum != id.sum(formatVersion):
		return id, fmt.Errorf("the store has format %d and this Cubby reads only up to %d: use a newer Cubby", id.Format, formatVersion)
	case err != nil:
		return id, corruptf("%s: %w", root.path(identityFile), err)
	case id.Format > formatVersion || id.Checksum != id.sum(id.Format):
		return id, corruptf("%s: its checksum does not match", root.path(identityFile))
	case id.Format < 1 || id.Instance == "" || id.Shards < 1 || id.Shards > store.MaxShards:
		return id, corruptf("%s lacks a valid format, instance or number of shards", root.path(identityFile))
	}
	return id, nil
}

// create makes a store. The draft identity comes first and is renamed last, so
// whatever a crash leaves in between is known to be ours and safe to remove.
func create(env *environment) error {
	var random [24]byte
	rand.Read(random[:])
	id := identity{
		Format:   formatVersion,
		Instance: cmp.Or(env.opts.Instance, hex.EncodeToString(random[:16])),
		Shards:   cmp.Or(env.opts.Shards, store.DefaultShards),
		Salt:     binary.LittleEndian.Uint64(random[16:]),
	}
	id.Checksum = id.sum(id.Format)
	root := env.root
	if err := syncAncestors(root); err != nil {
		return err
	}
	if err := writeDraft(root, id); err != nil {
		return err
	}
	for _, name := range []string{journalDir, rowsDir} {
		if err := root.fs.RemoveAll(root.path(name)); err != nil {
			return err
		}
		if err := root.fs.MkdirAll(root.path(name), 0o700); err != nil {
			return err
		}
	}
	if err := createJournal(root.sub(journalDir), id); err != nil {
		return err
	}
	if err := root.write(witnessFile, progress{}.encode(id.Salt)); err != nil {
		return err
	}
	if err := createEngine(env); err != nil {
		return err
	}
	if err := root.sync(); err != nil {
		return err
	}
	return root.fs.Rename(root.path(draftFile), root.path(identityFile))
}

func writeDraft(root folder, id identity) error {
	data, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	// The padding covers any earlier draft, which must not be removed first.
	if err := root.write(draftFile, fmt.Appendf(nil, "%-255s\n", data)); err != nil {
		return err
	}
	return root.sync()
}

// syncAncestors makes the path to root durable. A folder that we may not read
// or that takes no sync, such as a read-only mount, is not one that we changed.
func syncAncestors(root folder) error {
	for dir := root.dir; dir != root.fs.PathDir(dir); {
		dir = root.fs.PathDir(dir)
		err := folder{root.fs, dir}.sync()
		foreign := errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
		if err != nil && !foreign {
			return err
		}
	}
	return nil
}
