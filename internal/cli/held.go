package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func heldCommand() *cobra.Command {
	return family(&cobra.Command{Use: "held", Short: "Manage held messages: those that are delayed or in an open transaction"},
		heldListCommand(),
		endHoldCommand("recall", "Drop a delayed message that is not due yet", "Recalled", "reminders"),
		endHoldCommand("commit", "Let a transaction's message be delivered", "Committed", "payments"),
		endHoldCommand("rollback", "Drop a transaction's message", "Rolled back", "payments"),
	)
}

func heldListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list TOPIC",
		Short: "List a topic's held messages, with their handles",
		Long: `List a topic's held messages. UNTIL is when one is due, or when its transaction
will be given up. The table shortens long text; --json has it whole.`,
		Example: "  cubby held list reminders",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return listing[wire.HeldList, wire.HeldMessage]{
			path:    topicPath(args[0]) + "/held",
			items:   func(l wire.HeldList) ([]wire.HeldMessage, wire.Page) { return l.Messages, l.Page },
			heading: []any{"HANDLE", "ID", "SENT AT", "UNTIL", "BODY"},
			row: func(m wire.HeldMessage) []any {
				return []any{m.Handle, excerpt(m.ID), m.SentAt, cmp.Or(cell(m.DeliverAt), cell(m.AbandonAt)), excerpt(string(m.Bytes()))}
			},
			empty: "The topic holds no messages back.",
		}.print(ctx, c)
	})
}

func endHoldCommand(verb, short, did, exampleTopic string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " TOPIC HANDLE",
		Short:   short,
		Long:    short + ".\nThe handle comes from send, or from held list. A repeat within a day is harmless.",
		Example: "  cubby held " + verb + " " + exampleTopic + ` "$handle"`,
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		var ended wire.Ended
		if err := c.post(ctx, topicPath(args[0])+"/"+verb, wire.EndHold{Handle: args[1]}, &ended); err != nil {
			return err
		}
		return c.result(ended, "%s id %s.", did, ended.ID)
	})
}
