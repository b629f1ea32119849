package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func groupCommand() *cobra.Command {
	group := resource[wire.Group]{
		noun:  "group",
		names: "TOPIC GROUP",
		path:  func(args []string) string { return groupPath(args[0], args[1]) },
		settings: []setting{
			{"start", untyped(oneOf("oldest", "end")), "`place` to start: oldest, or end to skip what was sent before the group was made"},
			{"window", untyped(atLeast(0)), "`number` of messages in flight per mailbox"},
			{"exclusive", nil, "the newest named subscriber of a mailbox evicts the others"},
			{"wildcard", nil, "subscribe every consumer to all mailboxes"},
			{"lease", untyped(parseDuration), "`duration` for which a delivery is held"},
			{"max-hold", untyped(parseDuration), "`duration` after which a push consumer's lease is no longer renewed"},
			{"max-in-flight", untyped(atLeast(0)), "`number` of ordinary messages per push consumer"},
			{"max-attempts", untyped(atLeast(0)), "`number` of attempts before a message is dead-lettered"},
			{"backoff", untyped(parseDurations), "retry `delays` separated by commas; the last one repeats"},
		},
	}
	return family(&cobra.Command{Use: "group", Short: "Manage groups, and find and free stuck mailboxes"},
		clientCommand(&cobra.Command{Use: "list TOPIC", Short: "List a topic's groups", Example: "  cubby group list chat"},
			func(ctx context.Context, c *client, args []string) error { return groups(args[0]).print(ctx, c) }),
		group.showCommand("  cubby group show chat agents", func(c *client, g wire.Group) error { return c.details(g) }),
		group.createCommand("  cubby group create chat agents --lease 5m --max-attempts 3"),
		group.setCommand("  cubby group set chat agents --backoff 1s,10s,1m\n  cubby group set chat agents --reset lease"),
		groupDeleteCommand(), consumersCommand(), stuckCommand(), releaseCommand(), rewindCommand(),
	)
}

func groups(topic string) listing[wire.GroupList, wire.Group] {
	return listing[wire.GroupList, wire.Group]{
		path:    topicPath(topic) + "/groups",
		items:   func(l wire.GroupList) ([]wire.Group, wire.Page) { return l.Groups, l.Page },
		heading: []any{"GROUP", "CONSUMERS", "BACKLOG", "IN FLIGHT", "READY MAILBOXES", "LONGEST WAIT", "FILTERED", "DEAD", "LANES"},
		row: func(g wire.Group) []any {
			waited := wire.Duration(time.Duration(g.OldestReadyAge).Round(time.Second))
			return []any{g.Name, g.Consumers, g.Backlog, g.InFlight, g.ReadyMailboxes, waited, g.Filtered, g.DeadLetters, excerpt(cell(g.Lanes))}
		},
		empty: "The topic has no groups.",
	}
}

func groupDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete TOPIC GROUP",
		Short:   "Delete a group with its cursors and dead letters",
		Example: "  cubby group delete chat agents",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if err := c.delete(ctx, groupPath(args[0], args[1])); err != nil {
			return err
		}
		return c.done("Deleted group %s.", args[1])
	})
}

func consumersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "consumers TOPIC GROUP",
		Short:   "List a group's consumers",
		Example: "  cubby group consumers chat agents",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return listing[wire.ConsumerList, wire.Consumer]{
			path:    groupPath(args[0], args[1]) + "/consumers",
			items:   func(l wire.ConsumerList) ([]wire.Consumer, wire.Page) { return l.Consumers, l.Page },
			heading: []any{"CONSUMER", "LANE", "PUSH", "WILDCARD", "NAMED MAILBOXES", "IN FLIGHT", "LAST SEEN"},
			row: func(m wire.Consumer) []any {
				return []any{m.Name, m.Lane, m.Push, m.Wildcard, m.Subscriptions, m.InFlight, m.LastSeen}
			},
			empty: "The group has no consumers.",
		}.print(ctx, c)
	})
}
