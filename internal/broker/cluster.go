package broker

import (
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/access"
)

// A Cluster is the nodes that serve a store, as one of them sees it.
type Cluster struct {
	Instance string
	Nodes    []Node
	Shards   []Shard
}

// A Node is one broker process. An embedded broker is the only one, and has no address.
type Node struct {
	ID, Address, Version string
	State                string // "active", "leaving" or "isolated"
	JoinedAt             time.Time
	Self                 bool
	Shards               []int
}

// A Shard says who has one.
type Shard struct {
	ID   int
	Node string // "" while it has no owner
	// Term rises each time that a node takes it.
	Term uint64
}

// Cluster describes the nodes and their shards.
func (b *Broker) Cluster(ctx context.Context) (Cluster, error) {
	if err := b.needEverywhere(ctx, access.Admin); err != nil {
		return Cluster{}, err
	}
	c := Cluster{Instance: b.Instance()}
	if b.node == nil {
		c.Nodes = []Node{{ID: "local", State: "active", JoinedAt: b.openedAt, Self: true}}
		for id := range b.shards {
			c.Shards = append(c.Shards, Shard{ID: id, Node: "local", Term: 1})
		}
	} else if err := b.node.describe(&c); err != nil {
		return Cluster{}, err
	}
	for i := range c.Nodes {
		for _, s := range c.Shards {
			if node := &c.Nodes[i]; s.Node == node.ID {
				node.Shards = append(node.Shards, s.ID)
			}
		}
	}
	return c, nil
}

func (n *node) describe(c *Cluster) error {
	v := n.View()
	for _, node := range v.Nodes {
		state := "active"
		if v.Isolated[node.ID] {
			state = "isolated"
		} else if node.Leaving {
			state = "leaving"
		}
		c.Nodes = append(c.Nodes, Node{ID: node.ID, Address: node.Address, Version: node.Version, State: state, JoinedAt: node.JoinedAt, Self: node.ID == n.ID()})
	}
	for _, t := range v.Tenures {
		c.Shards = append(c.Shards, Shard{t.Shard, t.Node, t.Term})
	}
	return n.Lapsed()
}
