package httpapi

import (
	"cmp"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) getCluster(c *call) (wire.Cluster, error) {
	cluster, err := a.broker.Cluster(c.ctx)
	return wire.Cluster{
		Instance: cluster.Instance,
		Nodes:    convertAll(cluster.Nodes, a.nodeReply),
		Shards:   convertAll(cluster.Shards, func(s broker.Shard) wire.Shard { return wire.Shard(s) }),
	}, err
}

func (a *api) nodeReply(node broker.Node) wire.Node {
	if node.Self { // an embedded broker has not been told its version
		node.Version = cmp.Or(node.Version, a.version)
	}
	node.JoinedAt = node.JoinedAt.UTC()
	return wire.Node(node)
}
