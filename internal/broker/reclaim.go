package broker

import (
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	maxReclaims  = 10_000
	reclaimPause = 500 * time.Millisecond
)

// undeliver gives back leases that did not reach their consumer.
func (b *Broker) undeliver(ctx context.Context, lost shard.Undeliver) {
	if _, err := broadcast(context.WithoutCancel(ctx), b, lost); err != nil {
		b.reclaim(lost)
	}
}

// reclaim is undeliver for when a shard is down, and keeps trying in the background. The
// broker would otherwise go on renewing a push consumer's lease that nobody has.
func (b *Broker) reclaim(lost shard.Undeliver) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running.Err() != nil || len(b.reclaims) == cap(b.reclaims) {
		b.options.Logger.Warn("messages may stay leased to a consumer that did not get them", "consumer", lost.Consumer)
		return
	}
	b.reclaims <- struct{}{}
	b.janitor.Go(func() {
		defer func() { <-b.reclaims }()
		for {
			if _, err := broadcast(b.running, b, lost); err == nil || fault.CodeOf(err) == fault.GroupNotFound {
				return
			}
			select {
			case <-time.After(reclaimPause):
			case <-b.running.Done():
				return
			}
		}
	})
}
