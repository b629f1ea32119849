// Supervisor fans each request out to sub-agents, collects their results in order, and
// cancels them when the request is stopped.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/cubbymq/cubby/client"
)

func main() {
	address := flag.String("broker", "127.0.0.1:8081", "the broker's gRPC `address`")
	flag.Parse()
	log.SetFlags(0)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *address, flag.Arg(0), log.Printf)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run plays a role until ctx ends.
func run(ctx context.Context, address, role string, logf func(string, ...any)) error {
	c, err := client.New(address)
	if err != nil {
		return err
	}
	defer c.Close()
	switch role {
	case "supervisor":
		return consume(ctx, c, requests, supervisors, supervisor{c, split, logf}.handle)
	case "agent":
		return consume(ctx, c, tasks, agents, agent{c, sleep, logf}.handle)
	default:
		return errors.New("usage: supervisor [-broker ADDRESS] supervisor|agent")
	}
}

func consume(ctx context.Context, c *client.Client, topic, group string, handle client.Handler) error {
	consumer, err := c.Consume(ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: []string{client.AllMailboxes}}, handle)
	if err != nil {
		return err
	}
	select {
	case <-consumer.Done():
		return consumer.Err()
	case <-ctx.Done():
		// This hands the unfinished work to the rest of the group at once.
		if err := consumer.Close(ctx); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}
