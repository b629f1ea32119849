package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A broker that allocates less than quietBytes in a quietPeriod is quiet.
	quietPeriod = 2 * time.Second
	quietBytes  = 1 << 20
)

// allowForTheDisk gives the scheduler room for the journal and for a flush. Each
// spends much of its time blocked in the disk, and the runtime is slow to hand
// its core to another goroutine.
func allowForTheDisk() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
}

// spaceOutCollections has the garbage collector count so many more bytes as live,
// until release is called. With a small heap it would otherwise run every few
// megabytes, and each run shows in the slowest deliveries. The bytes are never
// touched, so they take no memory themselves.
func spaceOutCollections(bytes int64) (release func()) {
	ballast := make([]byte, bytes)
	return func() { runtime.KeepAlive(ballast) }
}

// returnMemory gives memory back to the system when a busy spell ends, which the
// runtime would take minutes to do. It does so again, less and less often, as the
// caches empty.
func returnMemory(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var allocated uint64
	quietFor := 0
	for tick := time.Tick(quietPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(sample)
		before := allocated
		if allocated = sample[0].Value.Uint64(); allocated-before > quietBytes {
			quietFor = 0
		} else if quietFor++; quietFor&(quietFor-1) == 0 { // a power of two
			debug.FreeOSMemory()
			trimC()
		}
	}
}
