package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func topicCommand() *cobra.Command {
	var types []string
	for _, t := range broker.TopicTypes {
		types = append(types, string(t))
	}
	topic := resource[wire.Topic]{
		noun:  "topic",
		names: "TOPIC",
		path:  func(args []string) string { return topicPath(args[0]) },
		settings: slices.Concat(
			[]setting{
				{"type", untyped(oneOf(types...)), "the `type`, which cannot change: " + strings.Join(types, ", ")},
				{"description", untyped(anyText), "free `text`"},
			},
			policySettings,
			[]setting{
				{"max-mailboxes", untyped(atLeast(0)), "largest `number` of mailboxes; 0 is no quota"},
				{"expiry-paused", nil, "remove nothing for its age, as after a restore"},
			},
		),
	}
	create := topic.createCommand("  cubby topic create chat --expiration 12h --max-mailbox-bytes 10MiB\n  cubby topic create orders --type normal")
	completeFlag(create, "type", types...)
	topic.settings = topic.settings[1:] // only create takes the type
	return family(&cobra.Command{Use: "topic", Short: "Manage topics: families of mailboxes and their settings"},
		clientCommand(&cobra.Command{Use: "list", Short: "List the topics"},
			func(ctx context.Context, c *client, _ []string) error { return topics().print(ctx, c) }),
		topic.showCommand("  cubby topic show chat", func(c *client, t wire.Topic) error { return c.details(t) }),
		create,
		topic.setCommand("  cubby topic set chat --auto-delete=false\n  cubby topic set chat --reset expiration,retention"),
		topicResumeCommand(),
		topicDeleteCommand(),
	)
}

func topics() listing[wire.TopicList, wire.Topic] {
	return listing[wire.TopicList, wire.Topic]{
		path:    topicsPath,
		items:   func(l wire.TopicList) ([]wire.Topic, wire.Page) { return l.Topics, l.Page },
		heading: []any{"TOPIC", "TYPE", "STATE", "MAILBOXES", "MESSAGES", "HELD", "SIZE", "DESCRIPTION"},
		row: func(t wire.Topic) []any {
			if t.ExpiryPaused {
				t.State += ", expiry paused"
			}
			if t.TopicFigures == nil {
				return []any{t.Name, t.Type, t.State, "", "", "", "", excerpt(t.Description)}
			}
			return []any{t.Name, t.Type, t.State, t.Mailboxes, t.Messages, t.Held, formatSize(t.Bytes), excerpt(t.Description)}
		},
		empty: "There are no topics.",
	}
}

// topicType returns "" for a topic that does not exist.
func (c *client) topicType(ctx context.Context, name string) (broker.TopicType, error) {
	var topic wire.Topic
	if err := c.get(ctx, topicPath(name), &topic); err != nil && codeOf(err) != fault.TopicNotFound {
		return "", err
	}
	return broker.TopicType(topic.Type), nil
}

func topicResumeCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "resume [TOPIC]",
		Short: "Resume expiry, which a restore pauses",
		Long: `Resume expiry, which a restore pauses. Whatever is too old by then is removed
at once: idle mailboxes, messages past their retention, and open transactions.`,
		Example: "  cubby topic resume chat\n  cubby topic resume --all",
	}
	cmd.Flags().BoolVar(&all, "all", false, "every topic whose expiry is paused")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if all == (len(args) > 0) {
			return usagef("give either a TOPIC or --all")
		}
		if all {
			return c.resumeAll(ctx)
		}
		var t wire.Topic
		if err := c.get(ctx, topicPath(args[0]), &t); err != nil {
			return err
		}
		if !t.ExpiryPaused {
			return c.result(t, "Expiry is not paused in topic %s.", t.Name)
		}
		return c.resume(ctx, t)
	})
}

func (c *client) resumeAll(ctx context.Context) error {
	resumed := 0
	err := topics().each(ctx, c, func(t wire.Topic) error {
		if !t.ExpiryPaused {
			return nil
		}
		resumed++
		return c.resume(ctx, t)
	})
	if err != nil || resumed > 0 {
		return err
	}
	return c.done("Expiry is not paused in any topic.")
}

func (c *client) resume(ctx context.Context, t wire.Topic) error {
	if err := c.put(ctx, topicPath(t.Name), map[string]bool{"expiry_paused": false}, &t); err != nil {
		return fmt.Errorf("topic %s: %w", t.Name, err)
	}
	return c.result(t, "Resumed expiry in topic %s.", t.Name)
}

func topicDeleteCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "delete TOPIC",
		Short:   "Delete a topic and all its messages",
		Example: "  cubby topic delete chat --force",
	}
	cmd.Flags().BoolVar(&force, "force", false, "delete its groups too; without this, a topic that has groups is kept")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		err := c.delete(ctx, fmt.Sprintf("%s?force=%t", topicPath(args[0]), force))
		if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Code == fault.TopicHasGroups {
			return fmt.Errorf("topic %q still has groups (%s): delete them first, or give --force", args[0], strings.Join(problem.Groups, ", "))
		}
		if err != nil {
			return err
		}
		return c.done("Deleted topic %s.", args[0])
	})
}
