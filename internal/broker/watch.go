package broker

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A SupersedeNotice tells of a supersede.
type SupersedeNotice = mailbox.Notice

// A SupersedeWatch follows supersedes. It holds nothing between calls, so it needs no
// closing.
type SupersedeWatch struct {
	broker *Broker
	topic  string
	// next has the next command for each of shards.
	shards []shard.Port
	next   []shard.Supersedes
}

// WatchSupersedes reports the supersedes of a mailbox, or with [Wildcard] of a topic:
// those that are unsettled, and those that come later. One may be reported twice. If the
// watch falls thousands behind, or a shard changes hands before it has caught up, it
// misses those that have been settled meanwhile.
func (b *Broker) WatchSupersedes(ctx context.Context, topic, name string) (*SupersedeWatch, error) {
	if err := b.need(ctx, access.Consume|access.Read, topic, name, ""); err != nil {
		return nil, err
	}
	t, err := b.findTopic(topic)
	if isDLQ(topic) {
		err = errOnlyConsumed(topic)
	}
	if err = cmp.Or(t.checkMailboxOrWildcard(name), err); err != nil {
		return nil, err
	}
	w := &SupersedeWatch{broker: b, topic: topic, shards: b.shards}
	if name != Wildcard {
		w.shards = []shard.Port{b.shardOf(name)}
	}
	w.next = slices.Repeat([]shard.Supersedes{{Topic: t.id(), Mailbox: name}}, len(w.shards))
	if _, err := w.collect(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

// Next waits for at least one notice. After an error it may be called again.
func (w *SupersedeWatch) Next(ctx context.Context) ([]SupersedeNotice, error) {
	for w.broker.serving.Err() == nil {
		notices, err := w.collect(ctx)
		if err := w.broker.need(ctx, access.Consume|access.Read, w.topic, w.next[0].Mailbox, ""); err != nil {
			return nil, err
		}
		if len(notices) > 0 {
			return notices, nil // a shard that failed is asked again next time
		}
		if err != nil {
			return nil, err
		}
		if err := w.await(ctx); err != nil && w.broker.serving.Err() == nil {
			return nil, err
		}
	}
	return nil, errDraining
}

// collect hears every shard out, so that a busy one cannot drown the others.
func (w *SupersedeWatch) collect(ctx context.Context) (notices []SupersedeNotice, failure error) {
	futures := make([]*shard.Future[shard.Notices], len(w.shards))
	for i, port := range w.shards {
		futures[i] = shard.Start(port, w.next[i])
	}
	for i, f := range futures {
		got, err := f.Wait(ctx)
		if failure = cmp.Or(failure, err); err == nil {
			notices, w.next[i].From = append(notices, got.Notices...), got.Next
		}
	}
	return notices, failure
}

// await returns once some shard may have news, and leaves that to be collected.
func (w *SupersedeWatch) await(ctx context.Context) error {
	if slices.ContainsFunc(w.next, func(next shard.Supersedes) bool { return next.From.Behind }) {
		return nil
	}
	var waits sync.WaitGroup
	defer waits.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.broker.serving, cancel)()
	ended := make(chan error, len(w.shards))
	for i, next := range w.next {
		next.Wait = true
		waits.Go(func() {
			_, err := shard.Do(ctx, w.shards[i], next)
			ended <- err
		})
	}
	return <-ended
}
