package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func sendCommand() *cobra.Command {
	var (
		message wire.BatchMessage
		body    *string
		file    string
	)
	cmd := &cobra.Command{
		Use:   "send TOPIC [MAILBOX] [BODY]",
		Short: "Send a message, or a file of them",
		Long: `Send a message, and return once it is durable. Lite and FIFO topics need a
MAILBOX. The other types have none, so their BODY is given as --body. With
neither, the body is standard input, byte for byte.

With --file, send one message for each JSON object in the file. An object may
have "mailbox", "body" or "body_base64", "properties", "id", "tag", "keys",
"request_id", "ttl", "if_idle", "fence", "delay" or "deliver_at", "priority" and
"transaction". If any object is wrong, nothing is sent. If the broker refuses
one, the later ones for that mailbox are held back.`,
		Example: `  cubby send chat user-42 'Plan my trip'
  cubby send chat user-42 --property lang=en --request-id turn-7 < prompt.txt
  cubby send chat user-42 'And a hotel' --if-idle agents
  cubby send fleet pump-7 'Open' --ttl 30s
  cubby send orders --body 'Order 17' --tag paid
  cubby send reminders --body 'Call back' --delay 2h
  echo '{"mailbox":"user-42","body":"Hello"}' | cubby send chat --file -`,
	}
	exactFlag(cmd, &body, "body", once(optional(anyText)), "the body as `text`, in place of BODY")
	parsedFlag(cmd, &file, "file", "", once(anyText), "`path` of a JSON Lines file to send; - is standard input")
	flagsOfOne := slices.Concat([]string{"body"}, messageFlags(cmd, &message.Send), typeFlags(cmd, &message.Send))
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if cmd.Flags().Changed("file") {
			if len(args) > 1 {
				return usagef("--file takes no MAILBOX or BODY: each object in the file gives its own")
			}
			if i := slices.IndexFunc(flagsOfOne, cmd.Flags().Changed); i >= 0 {
				return usagef("--file takes no --%s: each object in the file gives its own", flagsOfOne[i])
			}
			return c.sendFile(ctx, args[0], file)
		}
		if len(args) > 1 {
			message.Mailbox = args[1]
		}
		if len(args) > 2 {
			if body != nil {
				return usagef("give BODY or --body, not both")
			}
			body = &args[2]
		}
		return c.sendOne(ctx, args[0], message, body)
	})
}

// typeFlags declares those that ask for a type of topic, and returns their names.
func typeFlags(cmd *cobra.Command, m *wire.Send) []string {
	parsedFlag(cmd, &m.Delay, "delay", "", parseDuration, "on a delay topic, hold the message for this `duration`")
	parsedFlag(cmd, &m.DeliverAt, "deliver-at", "", optional(parseTime), "on a delay topic, hold the message until this RFC 3339 `time`")
	parsedFlag(cmd, &m.Priority, "priority", "", optional(atLeast(0)), "on a priority topic, the `level`: 0 to 9, which goes first")
	cmd.Flags().BoolVar(&m.Transaction, "transaction", false, "on a transaction topic, hold the message until it is committed")
	names := []string{"delay", "deliver-at", "priority", "transaction"}
	cmd.MarkFlagsMutuallyExclusive(names...)
	return names
}

// sendOne reads standard input if body is nil.
func (c *client) sendOne(ctx context.Context, topic string, message wire.BatchMessage, body *string) error {
	typed := message.Delay != nil || message.DeliverAt != nil || message.Priority != nil || message.Transaction
	if typed && message.Mailbox != "" {
		return strayMailbox("a message with a delay, a priority or a transaction", message.Mailbox, body)
	}
	if body != nil {
		message.Payload = payload([]byte(*body))
	} else {
		// Nobody should be left typing a body that cannot be sent.
		if !typed {
			if err := c.checkMailbox(ctx, topic, message.Mailbox, nil); err != nil {
				return err
			}
		}
		input, err := c.readBody(message.Mailbox)
		if err != nil {
			return err
		}
		message.Payload = payload(input)
	}

	var sent wire.Sent
	if err := c.post(ctx, sendPath(topic, message.Mailbox), message.Send, &sent); err != nil {
		if code := codeOf(err); !typed && (code == fault.WrongType || code == fault.InvalidMailbox) {
			return cmp.Or(c.checkMailbox(ctx, topic, message.Mailbox, body), err)
		}
		return err
	}
	verb := "Sent"
	if sent.Duplicate {
		verb = "Already sent"
	}
	if sent.Place == nil {
		return c.result(sent, "%s id %s, with the handle %s", verb, sent.ID, sent.Handle) // no full stop to copy by mistake
	}
	return c.result(sent, "%s %s #%d, id %s.", verb, cmp.Or(sent.Mailbox, message.Mailbox), sent.Offset, sent.ID)
}

func sendPath(topic, mailbox string) string {
	if mailbox == "" {
		return topicPath(topic) + "/messages"
	}
	return mailboxPath(topic, mailbox) + "/messages"
}

// checkMailbox explains, in the terms of the command line, a MAILBOX that the topic
// needs and lacks, or has no use for. Any other fault is left for the send to meet.
func (c *client) checkMailbox(ctx context.Context, topic, mailbox string, body *string) error {
	kind, err := c.topicType(ctx, topic)
	switch {
	case err != nil && codeOf(err) == "":
		return err
	case kind.IsOrdered() && mailbox == "":
		return usagef("missing MAILBOX, which a %s topic needs; the form is: cubby send TOPIC MAILBOX [BODY]", kind)
	case kind == "" && mailbox == "" && body == nil && err == nil:
		// The first message fixes the type for good, so a forgotten word must not.
		return usagef("missing MAILBOX; to start a topic that has none, give --body, or first run: cubby topic create %s --type normal", topic)
	case kind != "" && !kind.IsOrdered() && mailbox != "":
		return strayMailbox(fmt.Sprintf("a %s topic", kind), mailbox, body)
	default:
		return nil
	}
}

func strayMailbox(subject, mailbox string, body *string) error {
	if body == nil {
		return usagef("%s has no MAILBOX; if %q is the body, put --body before it", subject, excerpt(mailbox))
	}
	return usagef("%s has no MAILBOX; leave out %q, and give the body as --body", subject, excerpt(mailbox))
}

func (c *client) readBody(mailbox string) ([]byte, error) {
	switch {
	case !isTerminal(os.Stdin):
	case mailbox == "":
		c.note("Type the body, and end it with Ctrl-D.")
	default:
		c.note("Type the body for mailbox %q, and end it with Ctrl-D. To send with no mailbox, use --body.", mailbox)
	}
	body, err := io.ReadAll(io.LimitReader(os.Stdin, broker.MaxMessageBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the body: %w", err)
	}
	if len(body) > broker.MaxMessageBytes {
		return nil, fmt.Errorf("standard input holds more than the %d bytes that a body may have", broker.MaxMessageBytes)
	}
	return body, nil
}

// payload spells a large body in base64, because escapes can make text six
// times as long, which would not fit in a request.
func payload(body []byte) wire.Payload {
	if len(body) > broker.MaxRequestBytes/8 {
		return wire.Payload{BodyBase64: body}
	}
	return wire.NewPayload(body)
}
