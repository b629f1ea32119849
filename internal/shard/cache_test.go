package shard

import (
	"testing"
	"unsafe"
)

// A busy shard makes a box for most sends. At 552 bytes, past Go's threshold of 512 for objects
// with a header, collecting them cost several percent of all its work.
func TestBoxStaysSmall(t *testing.T) {
	const sizeClass = 416
	if size := unsafe.Sizeof(box{}); size > sizeClass {
		t.Errorf("a box has %d bytes, more than %d: put what few mailboxes need behind a pointer", size, sizeClass)
	}
}
