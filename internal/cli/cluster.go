package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Show the nodes and their shards",
		Long: `Show the nodes and their shards, as the node at --server sees them. A * marks
that one. A broker with a data folder is the only node, and has every shard.`,
		Example: "  cubby cluster\n  cubby cluster --json | jq .shards",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		var cluster wire.Cluster
		if err := c.get(ctx, "/v1/cluster", &cluster); err != nil {
			return err
		}
		if c.json {
			return c.printJSON(cluster)
		}
		return c.printCluster(cluster)
	})
}

func (p *printer) printCluster(cluster wire.Cluster) error {
	rows := p.table("NODE", "ADDRESS", "VERSION", "STATE", "JOINED", "SHARDS")
	for _, node := range cluster.Nodes {
		if node.Self {
			node.ID += " *"
		}
		if err := rows.add(node.ID, node.Address, node.Version, node.State, node.JoinedAt, ranges(node.Shards)); err != nil {
			return err
		}
	}
	if err := rows.flush(); err != nil {
		return err
	}
	var ownerless []int
	for _, shard := range cluster.Shards {
		if shard.Node == "" {
			ownerless = append(ownerless, shard.ID)
		}
	}
	summary := fmt.Sprintf("Store %s has %s and %s.", cluster.Instance, plural(len(cluster.Nodes), "node"), plural(len(cluster.Shards), "shard"))
	if len(ownerless) > 0 {
		summary += " Without an owner: " + ranges(ownerless) + "."
	}
	return p.line("%s", summary)
}

// ranges spells rising numbers briefly, as in 0-3,7.
func ranges(numbers []int) string {
	var parts []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		part := strconv.Itoa(numbers[0])
		if n > 1 {
			part += "-" + strconv.Itoa(numbers[n-1])
		}
		parts, numbers = append(parts, part), numbers[n:]
	}
	return strings.Join(parts, ",")
}
