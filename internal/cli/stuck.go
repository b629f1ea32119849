package cli

import (
	"context"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func stuckCommand() *cobra.Command {
	var (
		state     string
		olderThan *wire.Duration
	)
	cmd := &cobra.Command{
		Use:     "stuck TOPIC GROUP",
		Aliases: []string{"mailboxes"},
		Short:   "List the mailboxes in which a group has unsettled messages",
		Example: "  cubby group stuck chat agents --state in_flight --older-than 10m",
	}
	states := []string{"ready", "in_flight", "retrying"}
	parsedFlag(cmd, &state, "state", "", oneOf(states...), "only those in this `state`: "+strings.Join(states, ", "))
	parsedFlag(cmd, &olderThan, "older-than", "", parseDuration, "only those that have been in their state for this `duration`")
	completeFlag(cmd, "state", states...)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return listing[wire.CursorList, wire.Cursor]{
			path:    groupPath(args[0], args[1]) + "/mailboxes",
			query:   url.Values{"state": {state}, "older_than": {cell(olderThan)}},
			items:   func(l wire.CursorList) ([]wire.Cursor, wire.Page) { return l.Mailboxes, l.Page },
			heading: cursorHeading("MAILBOX"),
			row:     cursorRow,
			empty:   "There are no such mailboxes.",
		}.print(ctx, c)
	})
}

func cursorHeading(name string) []any {
	return []any{name, "STATE", "SINCE", "HEAD", "BACKLOG", "ATTEMPT", "HOLDER", "LANE", "UNTIL"}
}

func cursorRow(c wire.Cursor) []any {
	until := c.LeaseUntil
	if until.IsZero() {
		until = c.NextRetry
	}
	return []any{c.Name, c.State, c.Since, c.Head, c.Backlog, c.Attempt, c.Holder, c.Lane, until}
}

func releaseCommand() *cobra.Command {
	var action string
	cmd := &cobra.Command{
		Use:     "release TOPIC GROUP MAILBOX",
		Short:   "Free a stuck mailbox",
		Long:    "Free a stuck mailbox by retrying its first unsettled message now, skipping it,\nor making it a dead letter. On an unordered topic, MAILBOX is a ticket from\ngroup stuck.",
		Example: "  cubby group release chat agents user-42 --action dead_letter",
	}
	actions := []string{"retry", "skip", "dead_letter"}
	parsedFlag(cmd, &action, "action", "retry", oneOf(actions...), "the `action` to take: "+strings.Join(actions, ", "))
	completeFlag(cmd, "action", actions...)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		var released wire.Released
		if err := c.post(ctx, groupPath(args[0], args[1])+"/release", wire.Release{Mailbox: args[2], Action: action}, &released); err != nil {
			return err
		}
		return c.result(released, "Released %s #%d (%s).", args[2], released.Offset, action)
	})
}

func rewindCommand() *cobra.Command {
	var (
		to  wire.Position
		all bool
	)
	cmd := &cobra.Command{
		Use:   "rewind TOPIC GROUP [MAILBOX]",
		Short: "Move a group's cursor, to replay or skip messages",
		Long: `Move a group's cursor in one mailbox, or in all of them. Receipts in flight
become stale. A cursor never goes below the boundary of a supersede.`,
		Example: "  cubby group rewind chat agents user-42 --to last:5\n  cubby group rewind chat agents --all --to end",
	}
	positionFlag(cmd, &to, "to", "oldest", "`position` to move to")
	cmd.Flags().BoolVar(&all, "all", false, "every mailbox of the topic")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		name, err := mailboxOrAll(args[2:], all)
		if err != nil {
			return err
		}
		if err := c.post(ctx, groupPath(args[0], args[1])+"/rewind", wire.Rewind{Mailbox: name, To: to}, nil); err != nil {
			return err
		}
		if all {
			name = "every mailbox"
		}
		return c.done("Moved group %s to %s in %s.", args[1], to, name)
	})
}
