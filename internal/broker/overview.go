package broker

import (
	"context"
	"maps"

	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
)

// An overview is what a group's figures need from its desk.
type overview struct {
	Consumers map[string]int // that have a name, by lane
	Plan      *lane.Plan
}

func (d *desk) overview() overview {
	o := overview{map[string]int{}, d.planning.plan.Load()}
	for _, name := range d.pool.Roll {
		o.Consumers[name]++
	}
	return o
}

// An overviewJob first has the shards follow the group's present rules.
type overviewJob struct{}

//nolint:unparam // every job at a desk has these results
func (overviewJob) do(_ context.Context, b *Broker, d *desk) (overview, error) {
	b.replan(d)
	return d.overview(), nil
}

// replanGroup follows a change of rules that is stored. If the group's home is moving, the
// next one starts from those.
func (b *Broker) replanGroup(ctx context.Context, g *group) {
	_, _ = atDesk(context.WithoutCancel(ctx), b, g, overviewJob{})
}

// An overviewsCall asks for those of some groups that have their home with one shard.
type overviewsCall struct {
	Shard  int
	Groups []mailbox.GroupID
}

type overviews = map[mailbox.GroupID]overview

func (b *Broker) overviews(ctx context.Context, groups []*group) (overviews, error) {
	all, byHome := overviews{}, map[int][]mailbox.GroupID{}
	for _, g := range groups {
		if b.node == nil {
			all[g.id()] = g.desk.Load().overview()
		} else {
			home := b.node.homeShard(uint64(g.id()))
			byHome[home] = append(byHome[home], g.id())
		}
	}
	for id, asked := range byHome {
		err := b.node.AtOwner(ctx, id, func(p *peer.Peer) error {
			some, err := peer.Call[overviewsCall, overviews](ctx, p, overviewsCall{id, asked})
			maps.Copy(all, some)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (n *node) answerOverviews(ctx context.Context, call overviewsCall) (overviews, error) {
	h, err := n.findHome(ctx, uint64(call.Shard), 0)
	if err != nil {
		return nil, err
	}
	some := overviews{}
	for _, id := range call.Groups {
		if g := n.broker.catalog.groupByID(id); g != nil {
			some[id] = h.desk(g).overview()
		}
	}
	return some, nil
}
