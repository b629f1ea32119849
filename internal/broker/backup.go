package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/shard"
	"github.com/cubbymq/cubby/internal/store"
)

// RestoreMark is the key of a catalog row that keeps a store from being served
// while it holds only part of a backup.
const RestoreMark = string(rune(restoringRow))

// Shards returns the number of shards, which is fixed when the store is made.
func (b *Broker) Shards() int { return len(b.shards) }

// CheckExport refuses a caller that may not [Broker.Export].
func (b *Broker) CheckExport(ctx context.Context) error { return b.needEverywhere(ctx, access.Admin) }

// Export passes every stored row to visit, while the broker goes on: those of each
// shard in turn, and then the catalog's, as table number [Broker.Shards]. They hold
// all that was acknowledged before the call. The catalog is no older than any shard,
// which is also what a shard finds after a crash. Drain ends an export.
func (b *Broker) Export(ctx context.Context, visit func(table int, key, value []byte) error) error {
	if err := b.CheckExport(ctx); err != nil {
		return err
	}
	b.audit(ctx, "take backup")
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(b.serving, func() { cancel(errDraining) })()
	err := b.export(ctx, visit)
	if err != nil && errors.Is(context.Cause(ctx), errDraining) {
		return errDraining
	}
	return err
}

func (b *Broker) export(ctx context.Context, visit func(table int, key, value []byte) error) error {
	if _, err := broadcast(ctx, b, shard.Save{}); err != nil {
		return err
	}
	for id := range b.shards {
		if err := b.store.ScanShard(ctx, id, func(key, value []byte) error { return visit(id, key, value) }); err != nil {
			return err
		}
	}
	rows, _, err := b.store.LoadCatalog(ctx)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = visit(len(b.shards), rows[i].Key, rows[i].Value)
	}
	return err
}

// PauseExpiry changes a row of an exported catalog so that, if it is a topic's, the
// topic removes nothing for its age. It reports whether it is.
func PauseExpiry(row *store.Row) (isTopic bool, err error) {
	if row.Key[0] != topicRow {
		return false, nil
	}
	var r topicRecord
	if err := codec.Decode(row.Value, r.code); err != nil {
		return false, fmt.Errorf("catalog row %q: %w", row.Key, err)
	}
	r.Paused = true
	row.Value = codec.Encode(r.code)
	return true, nil
}

// warnOfPauses reminds the operator of a restore that was never followed up.
func (b *Broker) warnOfPauses() {
	paused := 0
	for _, t := range b.catalog.allTopics() {
		if t.record.Load().Paused {
			paused++
		}
	}
	if paused > 0 {
		b.options.Logger.Warn("expiry is paused, so old messages pile up; 'cubby topic resume --all' resumes it", "topics", paused)
	}
}
