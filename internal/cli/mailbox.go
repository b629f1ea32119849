package cli

import (
	"context"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func mailboxCommand() *cobra.Command {
	box := resource[wire.MailboxDetails]{
		noun:     "mailbox",
		names:    "TOPIC MAILBOX",
		path:     func(args []string) string { return mailboxPath(args[0], args[1]) },
		settings: policySettings,
	}
	return family(&cobra.Command{
		Use:   "mailbox",
		Short: "Manage mailboxes: the ordered logs of a topic",
		Long:  "Manage mailboxes. A mailbox follows its topic's settings, except for those\nset on it here; resetting one makes it follow the topic again.",
	},
		mailboxListCommand(),
		box.showCommand("  cubby mailbox show chat user-42", showMailbox),
		box.createCommand("  cubby mailbox create chat user-42 --auto-delete=false"),
		box.setCommand("  cubby mailbox set chat user-42 --retention 30d\n  cubby mailbox set chat user-42 --reset retention"),
		mailboxDeleteCommand(),
	)
}

func mailboxListCommand() *cobra.Command {
	var prefix string
	cmd := &cobra.Command{Use: "list TOPIC", Short: "List a topic's mailboxes", Example: "  cubby mailbox list chat --prefix user-"}
	parsedFlag(cmd, &prefix, "prefix", "", anyText, "only names that start with this `text`")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return mailboxes(args[0], prefix).print(ctx, c)
	})
}

func mailboxes(topic, prefix string) listing[wire.MailboxList, wire.Mailbox] {
	return listing[wire.MailboxList, wire.Mailbox]{
		path:    topicPath(topic) + "/mailboxes",
		query:   url.Values{"prefix": {prefix}},
		items:   func(l wire.MailboxList) ([]wire.Mailbox, wire.Page) { return l.Mailboxes, l.Page },
		heading: []any{"MAILBOX", "MESSAGES", "SIZE", "NEXT OFFSET", "LAST WRITE"},
		row: func(m wire.Mailbox) []any {
			return []any{m.Name, m.Messages, formatSize(m.Bytes), m.NextOffset, m.LastWrite}
		},
		empty: "There are no such mailboxes.",
	}
}

func showMailbox(c *client, box wire.MailboxDetails) error {
	if err := c.details(box.Mailbox); err != nil || len(box.Groups) == 0 {
		return err
	}
	if err := c.line(""); err != nil {
		return err
	}
	rows := c.table(cursorHeading("GROUP")...)
	for _, cursor := range box.Groups {
		if err := rows.add(cursorRow(cursor)...); err != nil {
			return err
		}
	}
	return rows.flush()
}

func mailboxDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete TOPIC MAILBOX",
		Short:   "Delete a mailbox with its messages, cursors and dead letters",
		Example: "  cubby mailbox delete chat user-42",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if err := c.delete(ctx, mailboxPath(args[0], args[1])); err != nil {
			return err
		}
		return c.done("Deleted mailbox %s.", args[1])
	})
}
