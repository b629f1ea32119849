// Package waittest waits, in a test on the real clock, for what gives no signal.
package waittest

import (
	"testing"
	"time"
)

// Until fails the test unless holds comes true within a minute. It asks less often as
// time goes by, so a short wait ends promptly and a long one costs little.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	const patience = time.Minute
	for began := time.Now(); !holds(); {
		waited := time.Since(began)
		if waited > patience {
			t.Fatalf("it did not come true within %v: %s", patience, what)
		}
		time.Sleep(min(2*time.Millisecond+waited/32, 50*time.Millisecond))
	}
}
