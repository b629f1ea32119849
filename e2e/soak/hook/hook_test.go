package hook

import (
	"testing"
	"time"
)

func TestSkewMovesOnlyTheWallClock(t *testing.T) {
	defer Skew.Store(0)
	for _, skew := range []time.Duration{-48 * time.Hour, 48 * time.Hour} {
		before := time.Now()
		Skew.Store(int64(skew / time.Second))
		if moved := Since(before.Round(0)); (moved - skew).Abs() > time.Hour {
			t.Errorf("a skew of %v moved the wall clock by %v", skew, moved)
		}
		if moved := Since(before); moved < 0 || moved > time.Hour {
			t.Errorf("a skew of %v moved the monotonic clock by %v", skew, moved)
		}
	}
}
