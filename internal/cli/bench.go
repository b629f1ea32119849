package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	native "github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/load"
)

const (
	// maxBenchMailboxes bounds the memory that checking their order takes.
	maxBenchMailboxes = 100_000_000
	// probeTimeout is how long the gRPC port has to show that it works.
	probeTimeout = 5 * time.Second
	probeMailbox = "probe"
)

type bench struct {
	*client
	load.Plan
	grpc string
}

func benchCommand() *cobra.Command {
	var b bench
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a running broker's throughput and latency",
		Long: `Send messages with random bodies through the Go client, check that every one
arrived, and print the throughput and a histogram of latency. Latency runs from
a send to its answer, or with --consume to the handler.

The run has a new topic of its own, which it deletes afterwards, also on Ctrl-C.
The load is real: it slows the broker's other users, and takes disk space.
A key needs admin on the topics bench-*. An https --server implies TLS for --grpc.`,
		Example: `  cubby bench
  cubby bench --consume --messages 1000000 --in-flight 10000
  cubby bench --consume --rate 1000 --messages 10000 --json`,
	}
	parsedFlag(cmd, &b.grpc, "grpc", defaultGRPC, parseDial, "`host:port` of the same broker's gRPC port")
	bindVariable(cmd.Flags().Lookup("grpc"))
	parsedFlag(cmd, &b.Messages, "messages", "100000", atLeast(1), "`number` of messages to send")
	parsedFlag(cmd, &b.Mailboxes, "mailboxes", "10000", upTo(maxBenchMailboxes), "`number` of mailboxes, which take turns")
	parsedFlag(cmd, &b.Size, "size", "256", parseBodySize, "`size` of each body, such as 256 or 4KiB")
	parsedFlag(cmd, &b.InFlight, "in-flight", "1000", upTo(broker.MaxStreamCredit), "largest `number` of messages on their way at once")
	parsedFlag(cmd, &b.Rate, "rate", "0", atLeast(0), "`number` of messages a second; 0 is no limit")
	cmd.Flags().BoolVar(&b.Consume, "consume", false, "deliver and ack each message too")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		b.client, b.Topic, b.Mailboxes = c, "bench-"+strings.ToLower(rand.Text()[:12]), min(b.Mailboxes, b.Messages)
		return b.run(interruptible(ctx))
	})
}

func parseBodySize(text string) (int, error) {
	size, err := parseSize(text)
	if err != nil || size < load.MinSize || size > broker.MaxMessageBytes {
		return 0, fmt.Errorf("use a size from %d to %d bytes, such as 256 or 4KiB", load.MinSize, broker.MaxMessageBytes)
	}
	return int(size), nil
}

func parseDial(text string) (string, error) {
	if address, err := parseListen(text); err != nil || address == "" {
		return "", errors.New("use host:port, such as 127.0.0.1:8081")
	}
	return text, nil
}

func (b *bench) run(ctx context.Context) error {
	// Ctrl-C cuts neither request short, which could leave the topic behind.
	steady := context.WithoutCancel(ctx)
	settings := map[string]string{"description": "made by cubby bench, and safe to delete"}
	if err := b.put(steady, topicPath(b.Topic), settings, nil); err != nil {
		return err
	}
	err := unlessFinished(b.measure(ctx))
	if left := b.delete(steady, topicPath(b.Topic)+"?force=true"); left != nil {
		return errors.Join(err, fmt.Errorf("topic %s is left behind: %w", b.Topic, left))
	}
	return err
}

func (b *bench) measure(ctx context.Context) error {
	conn, err := native.New(b.grpc, b.nativeOptions()...)
	if err != nil {
		return err
	}
	defer conn.Close() // before the topic goes, or a late send could make it again
	if err := b.probe(ctx, conn); err != nil {
		return err
	}
	if b.Consume {
		if err := b.put(ctx, groupPath(b.Topic, load.Group), struct{}{}, nil); err != nil {
			return err
		}
	}

	bar := b.progress(int64(b.Messages), counting("msg")...)
	result, err := load.Run(ctx, conn, b.Plan, func(finished int) { bar.show(int64(finished)) })
	bar.erase()
	switch {
	case errors.Is(err, context.Canceled):
		b.note("Interrupted after %d of %s, whose arrival was not checked.", result.Finished, plural(b.Messages, "message"))
		return b.report(result, false)
	case errors.Is(err, load.ErrStalled):
		return b.silent(fmt.Errorf("%w, after %d of %s", err, result.Finished, plural(b.Messages, "message")))
	case err != nil:
		return err
	}
	if err := b.audit(ctx); err != nil {
		return err
	}
	return b.report(result, true)
}

// probe makes sure that --grpc is the broker that has the topic. Any other would
// make its own on the first send, and keep it.
func (b *bench) probe(ctx context.Context, conn *native.Client) error {
	// The client would keep trying a closed port, and not say why.
	socket, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", b.grpc)
	if err != nil {
		return cmp.Or(ctx.Err(), b.silent(err))
	}
	socket.Close()
	read := func(mailbox string) (err error) {
		reading, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		for _, err = range conn.Read(reading, b.Topic, mailbox, native.Oldest()) {
			break
		}
		return err
	}

	// Any broker refuses an empty name at once.
	if err := read(""); codeOf(err).Kind() == fault.KindDenied {
		return fmt.Errorf("--grpc and --server are not the same broker: %s refuses what %s allows: %w", b.grpc, b.server, err)
	} else if codeOf(err) != fault.InvalidMailbox {
		return cmp.Or(ctx.Err(), b.silent(fmt.Errorf("tried for %v", probeTimeout)))
	}
	path := mailboxPath(b.Topic, probeMailbox)
	if err := b.post(ctx, path+"/messages", textMessage("hello"), nil); err != nil {
		return err
	}
	if err := read(probeMailbox); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("--grpc and --server are not the same broker: %s lacks the topic just made at %s", b.grpc, b.server))
	}
	return b.delete(ctx, path)
}

func (b *bench) silent(cause error) error {
	return &unreachableError{server: b.grpc, cause: cause, grpc: true}
}

// audit compares the broker's own counts with the plan.
func (b *bench) audit(ctx context.Context) error {
	var topic wire.Topic
	if err := b.get(ctx, topicPath(b.Topic), &topic); err != nil {
		return err
	}
	if topic.TopicFigures == nil {
		return errors.New("the broker no longer shows this key the topic's figures")
	}
	if sent := topic.Sent - 1; sent != int64(b.Messages) { // less the probe
		return fmt.Errorf("the run sent %s, but the broker counts %d", plural(b.Messages, "message"), sent)
	}
	if !b.Consume {
		return nil
	}
	var group wire.Group
	if err := b.get(ctx, groupPath(b.Topic, load.Group), &group); err != nil {
		return err
	}
	if group.Acked != int64(b.Messages) {
		return fmt.Errorf("the run acked %s, but the broker counts %d", plural(b.Messages, "message"), group.Acked)
	}
	return nil
}
