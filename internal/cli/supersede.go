package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func supersedeCommand() *cobra.Command {
	var request wire.Supersede
	cmd := &cobra.Command{
		Use:   "supersede TOPIC MAILBOX [BODY]",
		Short: "Skip a mailbox's queue and tell its worker at once",
		Long: `Skip everything that is queued in a mailbox, and deliver BODY as a control
message ahead of the queue, to the consumer that is working on the mailbox.
Messages sent afterwards are delivered as usual. With --through, so are those
after that offset, and a stop that comes late cannot cancel the next turn.

With no BODY the control message is empty; standard input is never read.`,
		Example: "  cubby supersede chat user-42 stop\n  cubby supersede chat user-42 stop --group agents --request-id stop-7\n  cubby supersede chat user-42 stop --through 12",
	}
	groupFlag(cmd, &request.Group, "only for this `group`, not for every group present and future")
	parsedFlag(cmd, &request.Through, "through", "", parseOffset, "the last `offset` to cancel; refused if that message has settled")
	messageFlags(cmd, &request.Send)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if len(args) > 2 {
			request.Payload = payload([]byte(args[2]))
		}
		var cut wire.Superseded
		if err := c.post(ctx, mailboxPath(args[0], args[1])+"/supersede", request, &cut); err != nil {
			return err
		}
		verb := "Superseded"
		if cut.Duplicate {
			verb = "Already superseded"
		}
		where := fmt.Sprintf("at #%d", cut.Offset)
		if request.Through != nil {
			where = fmt.Sprintf("through #%d", *request.Through)
		}
		return c.result(cut, "%s %s %s: %d skipped, %d in flight.", verb, args[1], where, cut.Skipped, len(cut.InFlight))
	})
}
