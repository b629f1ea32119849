package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const (
	longPoll     = 20 * time.Second
	receiveBatch = 32
	leaveTimeout = 5 * time.Second
)

// A consumer is one run of the consume command.
type consumer struct {
	*client
	path    string // of the group
	request wire.Receive

	count int            // messages to print; 0 is no limit
	idle  *wire.Duration // how long to wait for one; nil is for ever
	noAck bool
}

func consumeCommand() *cobra.Command {
	var (
		m     consumer
		group string
	)
	cmd := &cobra.Command{
		Use:   "consume TOPIC [MAILBOX...] --group GROUP",
		Short: "Print and ack messages as a member of a group",
		Long: `Join a group, and print and then ack each message of the mailboxes named, or of
all mailboxes. On exit it leaves the group, which hands back whatever it has not
acked. To look at messages without consuming them, use tail. Only a lite topic
takes names of mailboxes. The topic %DLQ%NAME holds the dead letters of the
groups called NAME.

A filter is for the whole lane: what it rejects is settled for the group, and no
other consumer gets it.

A message is acked once it is written, whether or not the other end of a pipe
reads it, so stop early with --count rather than with head.`,
		Example: `  cubby consume chat --group agents
  cubby consume chat user-42 --group agents --count 1 --wait 5s --json
  cubby consume chat --group agents --no-ack   # hold messages, as a busy worker does
  cubby consume orders --group billing --lane canary --sql "region = 'eu'"
  cubby consume %DLQ%billing --group triage`,
	}
	groupFlag(cmd, &group, "the `group` to join (required)")
	must(cmd.MarkFlagRequired("group"))
	laneFlag(cmd, &m.request.Lane)
	parsedFlag(cmd, &m.request.Filter.Tags, "tags", "", parseText, "filter by these `tags`, separated by ||")
	parsedFlag(cmd, &m.request.Filter.SQL, "sql", "", parseText, "filter by this SQL92 `condition`")
	cmd.MarkFlagsMutuallyExclusive("tags", "sql")
	parsedFlag(cmd, &m.count, "count", "", atLeast(1), "exit after this `number` of messages")
	parsedFlag(cmd, &m.idle, "wait", "", parseDuration, "exit when no message has come for this `duration`")
	cmd.Flags().BoolVar(&m.noAck, "no-ack", false, "hold each message until exit, or until its lease lapses and costs an attempt")
	parsedFlag(cmd, &m.request.Lease, "lease", "", parseDuration, "`duration` of each lease, in place of the group's")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		m.client, m.path = c, groupPath(args[0], group)
		m.request.Consumer = "cli-" + strings.ToLower(rand.Text()[:10])
		m.request.Mailboxes = args[1:]
		if len(args) == 1 {
			m.request.Mailboxes = []string{broker.Wildcard}
		} else if m.request.Lane != "" && !slices.Contains(m.request.Mailboxes, broker.Wildcard) {
			c.note("Lanes do not divide mailboxes that are named, so this gets their messages whatever the rules say.")
		}
		err := m.consume(interruptible(ctx))
		if errors.Is(err, context.Canceled) {
			err = nil
		}
		// After a failure, one to leave would only say the same again.
		if leaveErr := m.leave(ctx); err == nil {
			return leaveErr
		}
		return err
	})
}

func (m *consumer) consume(ctx context.Context) error {
	lastMessage := time.Now()
	joined := false // after which the key's limits only slow it
	for printed := 0; m.count == 0 || printed < m.count; {
		wait, most := longPoll, receiveBatch
		if m.idle != nil {
			wait = min(wait, max(0, time.Duration(*m.idle)-time.Since(lastMessage)))
		}
		if m.count > 0 {
			most = min(most, m.count-printed)
		}
		m.request.Wait, m.request.Max = wire.Duration(wait), &most
		var received wire.Received
		err := m.post(ctx, m.path+"/receive", m.request, &received)
		if codeOf(err) == fault.RateLimited && joined {
			if err = sleep(ctx, reconnectPause); err == nil {
				continue
			}
		}
		if joined = true; err != nil {
			return pointAt(err, cmp.Or(m.request.Filter.Tags, m.request.Filter.SQL))
		}
		if err := m.handle(ctx, received.Messages); err != nil {
			return err
		}
		if err := m.giveUp(received.Evicted); err != nil {
			return err
		}
		if len(received.Messages) > 0 {
			printed += len(received.Messages)
			lastMessage = time.Now()
		} else if m.idle != nil && time.Since(lastMessage) >= time.Duration(*m.idle) {
			break
		}
	}
	return nil
}

// handle acks exactly the deliveries that it printed, even after an interrupt.
func (m *consumer) handle(ctx context.Context, deliveries []wire.Delivery) error {
	for i, d := range deliveries {
		if err := m.message(d, d); err != nil {
			err = fmt.Errorf("%s #%d was not printed, so it stays queued: %w", d.Mailbox, d.Offset, err)
			return errors.Join(err, m.ack(ctx, deliveries[:i]))
		}
	}
	return m.ack(ctx, deliveries)
}

func (m *consumer) ack(ctx context.Context, deliveries []wire.Delivery) error {
	if m.noAck || len(deliveries) == 0 {
		return nil
	}
	var request wire.Ack
	for _, d := range deliveries {
		request.Receipts = append(request.Receipts, d.Receipt)
	}
	var reply wire.Results
	if err := m.post(context.WithoutCancel(ctx), m.path+"/ack", request, &reply); err != nil {
		return fmt.Errorf("the last %s may be delivered again: %w", plural(len(deliveries), "message"), err)
	}
	for i := range min(len(deliveries), len(reply.Results)) {
		if reply.Results[i].Status == wire.StatusStale {
			m.note("The ack of %s #%d came too late, so it may be delivered again.", deliveries[i].Mailbox, deliveries[i].Offset)
		}
	}
	return nil
}

// giveUp drops mailboxes that a newer consumer took. Naming them again would
// take them back, and the two would never stop.
func (m *consumer) giveUp(evicted []string) error {
	for _, name := range evicted {
		m.note("Another consumer took over %s.", name)
	}
	m.request.Mailboxes = slices.DeleteFunc(m.request.Mailboxes, func(name string) bool { return slices.Contains(evicted, name) })
	if len(m.request.Mailboxes) == 0 {
		return errors.New("no mailbox is left to consume")
	}
	return nil
}

func (m *consumer) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	err := m.delete(ctx, m.path+"/consumers/"+m.request.Consumer)
	if err == nil || codeOf(err).Kind() == fault.KindNotFound {
		return nil
	}
	return fmt.Errorf("leave the group: %w", err)
}
