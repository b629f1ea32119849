package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

// A hint reaches the turn that is running.
func ExampleClient_Steer() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()

	events, hints := make(chan string), make(chan string, 1) // a real worker keeps hints by mailbox
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "chat", Group: "agents", Mailboxes: []string{"ada"}},
		func(_ context.Context, d *client.Delivery) error {
			switch d.Control {
			case client.ControlSteer:
				hints <- string(d.Body)
			case "":
				events <- "working on " + string(d.Body)
				events <- "finishing " + string(d.Body) + " " + <-hints
			}
			return nil
		})
	check(err)
	defer consumer.Close(ctx)

	_, err = c.Send(ctx, "chat", client.Message{Mailbox: "ada", Body: []byte("a poem")})
	check(err)
	fmt.Println(<-events)
	_, err = c.Steer(ctx, "chat", "agents", client.Message{Mailbox: "ada", Body: []byte("in French")})
	check(err)
	fmt.Println(<-events)
	// Output:
	// working on a poem
	// finishing a poem in French
}

// The stop for A arrives after D, and B has been taken back.
func ExampleThrough() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()

	offsets := map[string]uint64{}
	for _, body := range []string{"A", "B", "D"} {
		sent, err := c.Send(ctx, "chat", client.Message{Mailbox: "ada", Body: []byte(body)})
		check(err)
		offsets[body] = sent.Offset
	}
	_, err = c.Supersede(ctx, "chat", "agents", client.Message{Mailbox: "ada"}, client.Through(offsets["A"]))
	check(err)
	check(c.Withdraw(ctx, "chat", "ada", offsets["B"]))

	for _, body := range []string{"A", "B", "D"} {
		states, err := c.Status(ctx, "chat", "ada", offsets[body])
		check(err)
		fmt.Println(body, states["agents"])
	}
	// Output:
	// A superseded
	// B withdrawn
	// D queued
}

// Once its turn is stopped, a worker can no longer write to the reply.
func ExampleDelivery_Receipt() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()

	turns := make(chan *client.Delivery, 2)
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "chat", Group: "agents", Mailboxes: []string{"ada"}, ManualAck: true},
		func(_ context.Context, d *client.Delivery) error {
			turns <- d
			return nil
		})
	check(err)
	defer consumer.Close(ctx)
	_, err = c.Send(ctx, "chat", client.Message{Mailbox: "ada", Body: []byte("a story")})
	check(err)

	turn := <-turns
	write := func(token string) {
		_, err := c.Send(ctx, "replies", client.Message{Mailbox: turn.Mailbox, Body: []byte(token), Fence: turn.Receipt()})
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			token += ": " + refusal.Code
		}
		fmt.Println(token)
	}
	write("Once")
	_, err = c.Supersede(ctx, "chat", "agents", client.Message{Mailbox: "ada"})
	check(err)
	write("upon")
	// Output:
	// Once
	// upon: fenced
}
