package pebblestore

import (
	"math/bits"
	"sync"

	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// Checkpoints' batches would be a quarter of all garbage, so their bytes are used
// again. They come in four sizes to each power of two.
var batchBytes [4 * bits.UintSize]sync.Pool

// sizeClass returns the pool for a size of at least 8, and the capacity of what is in it.
func sizeClass(size int) (class, capacity int) {
	shift := bits.Len(uint(size-1)) - 3
	steps := (size-1)>>shift + 1
	return 4*shift + steps - 5, steps << shift
}

// newBatchBytes returns an empty batch with room for size bytes.
func newBatchBytes(size int) []byte {
	class, capacity := sizeClass(size)
	if used, ok := batchBytes[class].Get().(*[]byte); ok {
		return append((*used)[:0], make([]byte, batchrepr.HeaderLen)...)
	}
	return make([]byte, batchrepr.HeaderLen, capacity)
}

func recycleBatchBytes(data []byte) {
	if class, capacity := sizeClass(cap(data)); capacity == cap(data) {
		batchBytes[class].Put(&data)
	}
}
