package cluster

import (
	"context"
	"sync"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

// serveCommands is the other end of a link. The shards' own limits bound what it has open.
func (n *Node) serveCommands(ctx context.Context, stream *peer.Stream[[]result, commands]) {
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	results := newOutbox[result]()
	waiting.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-results.ready:
				_ = stream.Send(new(results.take())) // if this fails, so does Receive
			}
		}
	})

	var open sync.Map // has the way to abandon each command, by ID
	for {
		parcel, err := stream.Receive()
		if err != nil {
			return
		}
		behind := n.host.CatchUp(ctx, parcel.CatalogVersion)
		for _, c := range parcel.Commands {
			if c.Name == "" {
				if abandon, ok := open.Load(c.ID); ok {
					abandon.(context.CancelFunc)()
				}
				continue
			}
			errand, err := shard.Errand(nil), behind
			if err == nil {
				errand, err = shard.Arrive(n.shards[c.Shard], c.Name, func(into any) error { return peer.Decode(c.Body, into) })
			}
			if err != nil {
				results.add(result{ID: c.ID, Refusal: fault.Flatten(err)})
				continue
			}
			id := c.ID
			wanted, abandon := context.WithCancel(ctx)
			open.Store(id, abandon)
			waiting.Go(func() {
				defer abandon()
				results.add(await(wanted, id, errand))
				open.Delete(id)
			})
		}
	}
}

func await(ctx context.Context, id uint64, errand shard.Errand) result {
	err := errand.Await(ctx)
	if ctx.Err() != nil {
		return result{ID: id, Refusal: fault.Flatten(fault.New(fault.OutcomeUnknown, "the request was given up"))}
	}
	body, unfit := peer.Encode(errand.Result())
	if unfit != nil {
		err = unfit
	}
	return result{ID: id, Body: body, Refusal: fault.Flatten(err)}
}
