package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func steerCommand() *cobra.Command {
	var request wire.Steer
	cmd := &cobra.Command{
		Use:   "steer TOPIC MAILBOX [BODY]",
		Short: "Give a mailbox's worker a hint, and cancel nothing",
		Long: `Deliver BODY as a control message ahead of the queue, to the consumer that is
working on the mailbox. Unlike supersede, this skips and cancels nothing. Steers
keep their order, and 64 may wait.

With no BODY the control message is empty; standard input is never read.`,
		Example: "  cubby steer chat user-42 'Keep it short'\n  cubby steer chat user-42 'In French' --group agents --ttl 1m",
	}
	groupFlag(cmd, &request.Group, "only for this `group`, not for every group")
	messageFlags(cmd, &request.Send)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if len(args) > 2 {
			request.Payload = payload([]byte(args[2]))
		}
		sent := wire.Sent{Place: &wire.Place{}}
		if err := c.post(ctx, mailboxPath(args[0], args[1])+"/steer", request, &sent); err != nil {
			return err
		}
		verb := "Steered"
		if sent.Duplicate {
			verb = "Already steered"
		}
		return c.result(sent, "%s %s with #%d, id %s.", verb, args[1], sent.Offset, sent.ID)
	})
}

func withdrawCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "withdraw TOPIC MAILBOX OFFSET",
		Short: "Take back one queued message",
		Long: `Skip one queued message for every group. It is too late once any group has the
message in flight or has settled it. A repeat is harmless.`,
		Example: "  cubby withdraw chat user-42 12",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		path, err := messagePath(args)
		if err != nil {
			return err
		}
		var withdrawn wire.Withdrawn
		if err := c.post(ctx, path+"/withdraw", struct{}{}, &withdrawn); err != nil {
			return err
		}
		return c.result(withdrawn, "Withdrew %s #%d.", args[1], withdrawn.Offset)
	})
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status TOPIC MAILBOX OFFSET",
		Short: "Show what has become of a message",
		Long: `Show a message, and its state for each group: queued, in_flight, acked,
superseded, withdrawn, expired, skipped, filtered or dead.`,
		Example: "  cubby status chat user-42 12",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		path, err := messagePath(args)
		if err != nil {
			return err
		}
		var status wire.MessageStatus
		if err := c.get(ctx, path, &status); err != nil {
			return err
		}
		if err := c.message(status, wire.Delivery{Message: status.Message}); err != nil || c.json {
			return err
		}
		if len(status.States) == 0 {
			c.note("No group has a state for it.")
		}
		rows := c.table("GROUP", "STATE")
		for _, group := range slices.Sorted(maps.Keys(status.States)) {
			if err := rows.add(group, status.States[group]); err != nil {
				return err
			}
		}
		return rows.flush()
	})
}

// messagePath is for the arguments TOPIC MAILBOX OFFSET.
func messagePath(args []string) (string, error) {
	offset, err := parseOffset(args[2])
	if err != nil {
		return "", usagef("OFFSET is %q: %v", excerpt(args[2]), err)
	}
	return fmt.Sprintf("%s/messages/%d", mailboxPath(args[0], args[1]), *offset), nil
}
