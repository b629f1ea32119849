package mqtt

import (
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	// maxArrivingBytes bounds the large packets that all connections together have begun to
	// read and not yet queued. CONNECT has maxGreetingBytes instead, so that strangers cannot
	// use that up. A small packet needs neither.
	maxArrivingBytes = 256 << 20
	maxGreetingBytes = 32 << 20
	// longestArrival is how long a packet may hold its part, whatever the keep-alive.
	longestArrival = 10 * time.Minute
)

// growPacket refuses rather than waits, since packets that each held a part could wait for
// one another.
func (c *conn) growPacket(bytes int) error {
	if !c.budget.TryAcquire(int64(bytes)) {
		return refuse(packet.ServerBusy, "too many large packets are arriving at once; retry shortly")
	}
	if latest := time.Now().Add(longestArrival); c.arriving == 0 && (c.deadline.IsZero() || c.deadline.After(latest)) {
		c.deadline = latest
		_ = c.transport.SetReadDeadline(latest)
	}
	c.arriving += int64(bytes)
	return context.Cause(c.open) // only now, or the new deadline could undo hangUp
}

func (c *conn) releasePacket() {
	if c.arriving > 0 {
		c.budget.Release(c.arriving)
		c.arriving = 0
	}
}
