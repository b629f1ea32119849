// Package hook has the clock and the disk of the soak's broker. No source of the product
// names it: the soak compiles a rewritten copy that does.
package hook

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Disk is where the data folder is.
var Disk vfs.FS

// Skew is how many seconds the wall clock is ahead of the machine's.
var Skew atomic.Int64

// Now is [time.Now] on a machine whose clock has been set: the wall clock is off, and the
// monotonic one is not. Package time has no way to say that, so this edits the value.
func Now() time.Time {
	const nanosecondBits = 30 // the seconds are above them, in the first word
	now := time.Now()
	*(*int64)(unsafe.Pointer(&now)) += Skew.Load() << nanosecondBits
	return now
}

// Since is [time.Since] by [Now].
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until is [time.Until] by [Now].
func Until(t time.Time) time.Duration { return t.Sub(Now()) }
