package pebblestore

import (
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

// tune shapes Pebble for checkpoints. Each of them writes all over the keys, so
// every compaction rewrites most of a level, and what costs is the CPU per key.
func tune(opts *pebble.Options, blobDamaged *atomic.Bool) {
	top := &opts.Levels[0] // deeper levels inherit from it
	top.FilterPolicy = bloom.FilterPolicy(10)
	top.IndexBlockSize = 256 << 10 // one index block a file saves a step in each seek
	top.Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }

	// Few, large compactions: this starts one at eight flushes, not two.
	opts.L0CompactionThreshold = 16
	opts.LBaseMaxBytes = 256 << 20
	opts.TargetFileSizes[0] = 16 << 20
	opts.FlushSplitBytes = 64 << 20

	// The values of bulk rows are written once, to blob files, and rewritten only
	// to give back the space of those that were deleted.
	opts.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		garbage := 0.25
		if blobDamaged.Load() {
			// This ends them. Pebble would try the same file for ever, and hold up its other compactions.
			garbage = 1
		}
		return pebble.ValueSeparationPolicy{
			Enabled: true, MinimumSize: 128, MaxBlobReferenceDepth: 1000,
			RewriteMinimumAge: time.Second, TargetGarbageRatio: garbage,
		}
	}
	plainRows := pebble.KeyRange{Start: rowKey(0, nil), End: rowKey(bulkPrefix, nil)}
	opts.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(pebble.DefaultComparer.Compare, plainRows,
		pebble.SpanPolicy{ValueStoragePolicy: pebble.ValueStorageLowReadLatency})
}
