package broker

import (
	"context"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/shard"
)

// An Eviction says that a consumer has lost a mailbox of an exclusive group. Its name is as
// [access.Caller.Own] gives it.
type Eviction struct{ Topic, Group, Consumer, Mailbox string }

// OnEviction has notify called for each eviction once it is durable, and again
// whenever the loser's routine list still has the name. notify must not block.
func (b *Broker) OnEviction(notify func(Eviction)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onEvicted = append(b.onEvicted, notify)
}

// announce tells the losers. For the caller itself that is a reminder.
func (b *Broker) announce(ctx context.Context, d *desk, caller *credit.Consumer, evictions []shard.Eviction) {
	var news evictionNews
	for _, e := range evictions {
		if e.Consumer == caller.Name {
			caller.RemindOfEviction(e.Mailbox)
		} else if loser := d.pool.Find(e.Consumer); loser != nil {
			loser.NoteEviction(e.Mailbox)
			loser.Detach()
		}
		news.Evictions = append(news.Evictions, Eviction{d.topic.name(), d.name(), e.Consumer, e.Mailbox})
	}
	if b.notify(news.Evictions); b.node != nil && len(evictions) > 0 {
		tellAll(ctx, b.node, news)
	}
}

func (b *Broker) notify(evictions []Eviction) {
	b.mu.Lock()
	listeners := b.onEvicted
	b.mu.Unlock()
	for _, e := range evictions {
		for _, notify := range listeners {
			notify(e)
		}
	}
}
