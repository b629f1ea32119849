package broker

import (
	"context"
	"slices"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

// A topic's max_mailboxes holds for all nodes together. One that wants to create some takes
// a lock at the topic's home, counts, and adds to its own census before it lets go.

type (
	// censusLock asks for the lock, which is held until the dialogue ends.
	censusLock struct{ Topic shard.TopicID }
	countCall  struct{ Topic shard.TopicID }
	count      struct {
		Mailboxes int64
		Shards    []int // that have been counted
	}
)

// Reserve is part of [shard.Cluster].
func (n *node) Reserve(ctx context.Context, topic shard.TopicID, wanted, quota int64) (room int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*newsTimeout)
	defer cancel()
	err = n.atHome(ctx, uint64(topic), func(p *peer.Peer) error {
		lock, err := peer.Open[censusLock, struct{}](ctx, p)
		if err != nil {
			return err
		}
		defer lock.Close()
		_ = lock.Send(&censusLock{topic}) // Receive has the reason
		if _, err := lock.Receive(); err != nil {
			return errUncounted
		}
		total, err := n.countAll(ctx, topic)
		if room = max(min(wanted, quota-total), 0); err != nil {
			room = 0
		} else if quota == 0 { // it has been lifted since
			room = wanted
		}
		n.broker.catalog.Census(topic).Add(room)
		return err
	})
	return room, err
}

var errUncounted = fault.Moving("the topic's mailboxes cannot be counted for its max_mailboxes while a shard is moving or down; retry shortly")

func (n *node) countAll(ctx context.Context, topic shard.TopicID) (total int64, err error) {
	var counted []int
	for _, p := range n.View().Peers() {
		if c, err := peer.Call[countCall, count](ctx, p, countCall{topic}); err == nil {
			total, counted = total+c.Mailboxes, append(counted, c.Shards...)
		}
	}
	if slices.Sort(counted); len(counted) != len(n.homes) || len(slices.Compact(counted)) != len(n.homes) {
		return 0, errUncounted
	}
	return total, nil
}

func (n *node) answerCount(_ context.Context, call countCall) (count, error) {
	c := count{Shards: n.liveShards()}
	if c.Mailboxes = n.broker.catalog.Census(call.Topic).Load(); !slices.Equal(c.Shards, n.liveShards()) {
		return count{}, errUncounted
	}
	return c, nil
}

func (n *node) serveCensusLock(ctx context.Context, stream *peer.Stream[struct{}, censusLock]) {
	call, err := stream.Receive()
	if err != nil {
		return
	}
	h := n.homeOf(uint64(call.Topic))
	if h == nil {
		return
	}
	select {
	case h.counting <- struct{}{}:
		defer func() { <-h.counting }()
	case <-ctx.Done():
		return
	}
	if stream.Send(&struct{}{}) == nil {
		_, _ = stream.Receive()
	}
}
