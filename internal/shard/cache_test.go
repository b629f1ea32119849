package shard

import (
	"testing"
	"unsafe"
)

// With more mailboxes than the cache holds, a shard makes a box for most sends, so a step up to
// the allocator's next size class shows in its throughput.
func TestBoxStaysSmall(t *testing.T) {
	const sizeClass = 416
	if size := unsafe.Sizeof(box{}); size > sizeClass {
		t.Errorf("a box has %d bytes, more than %d: put what few mailboxes need behind a pointer", size, sizeClass)
	}
}
