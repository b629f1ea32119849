package mqttack

import (
	"fmt"
	"testing"
)

func TestBoundariesKeepTheRecentAndStayBounded(t *testing.T) {
	var b boundaries
	for i := range 5 * recentBoundaries {
		b.raise(fmt.Sprint(i), 9)
		b.raise(fmt.Sprint(i), 5)
		if oldest := max(0, i-recentBoundaries+1); b.of(fmt.Sprint(oldest)) != 9 {
			t.Fatalf("after mailbox %d, the boundary of %d is %d", i, oldest, b.of(fmt.Sprint(oldest)))
		}
	}
	if n := len(b.newer) + len(b.older); n > 2*recentBoundaries {
		t.Errorf("%d boundaries are kept", n)
	}
}
