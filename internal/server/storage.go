package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/pgstore"
)

// Storage names a store: the databases at URLs if there are any, or else a folder.
type Storage struct {
	Data            string
	URLs            []string
	AllowCommitLoss bool
	// Shards and Instance are for a new store. Their zero values mean the default.
	Shards   int
	Instance string
	// Memory is the bytes of cache for a folder.
	Memory int64
	Logger *slog.Logger
}

// OpenStore opens a store, and makes it if need be. One in databases is a [store.Shared].
func OpenStore(ctx context.Context, s Storage) (store.Store, error) {
	if len(s.URLs) > 0 {
		st, err := pgstore.Open(ctx, s.URLs, pgstore.Options{Shards: s.Shards, Instance: s.Instance, AllowCommitLoss: s.AllowCommitLoss, Logger: s.Logger})
		if err != nil {
			return nil, err
		}
		return st, nil
	}
	switch st, err := pebblestore.Open(s.Data, pebblestore.Options{Shards: s.Shards, Instance: s.Instance, Memory: s.Memory, Logger: s.Logger}); {
	case errors.Is(err, store.ErrLocked):
		return nil, fmt.Errorf("data folder %q: %w: stop that one, or choose another folder with --data", s.Data, store.ErrLocked)
	case err != nil:
		return nil, err
	default:
		return st, nil
	}
}
