package access

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/cubbymq/cubby/internal/fault"
)

// A Meter is one of a key's allowances. They are apart, so that a flood of sends cannot use up
// the supersedes. Acks have none.
type Meter uint8

// The meters.
const (
	Messages Meter = iota
	Controls
	Calls
	meters
)

var meterNames = [meters]string{"messages", "supersedes, steers and withdrawals", "receives, reads and other calls"}

// newLimiters lets a key save up a second's worth.
func newLimiters(perSecond int) *[meters]*rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	var limiters [meters]*rate.Limiter
	for i := range limiters {
		limiters[i] = rate.NewLimiter(rate.Limit(perSecond), perSecond)
	}
	return &limiters
}

func (c *Caller) limiter(m Meter) *rate.Limiter {
	if c.key != nil {
		if limiters := c.key.state.Load().limiters; limiters != nil {
			return limiters[m]
		}
	}
	return nil
}

// Spend counts one against the key's rate limit, or refuses it.
func (c *Caller) Spend(m Meter) error {
	if l := c.limiter(m); l != nil && !l.Allow() {
		return fault.New(fault.RateLimited, "key %q is over its rate_limit of %d %s a second", c.key.id, l.Burst(), meterNames[m])
	}
	return nil
}

// Pace is Spend for a stream, which is held back instead.
func (c *Caller) Pace(ctx context.Context, m Meter) error {
	if l := c.limiter(m); l != nil {
		select {
		case <-time.After(l.Reserve().Delay()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
