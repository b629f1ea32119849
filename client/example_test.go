package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	ctx := context.Background()

	c, err := client.New(broker.GRPC)
	check(err)
	defer c.Close()

	handled := make(chan struct{})
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "chat", Group: "agents", Mailboxes: []string{client.AllMailboxes}},
		func(_ context.Context, d *client.Delivery) error {
			fmt.Printf("%s says %s\n", d.Mailbox, d.Body)
			close(handled)
			return nil // acks
		})
	check(err)
	defer consumer.Close(ctx)

	_, err = c.Send(ctx, "chat", client.Message{Mailbox: "ada", Body: []byte("hello")})
	check(err)
	<-handled
	// Output: ada says hello
}

func ExampleClient_SendAsync() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()

	for _, word := range []string{"one", "two", "three"} {
		check(c.SendAsync(ctx, "replies", client.Message{Mailbox: "ada", Body: []byte(word)}, func(sent client.Sent, err error) {
			fmt.Println(word, sent.Offset, err)
		}))
	}
	check(c.Flush(ctx))
	// Output:
	// one 0 <nil>
	// two 1 <nil>
	// three 2 <nil>
}

// A is running and B and C are queued when the user says stop, and then sends D.
func ExampleClient_Supersede() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()
	message := func(body string) client.Message { return client.Message{Mailbox: "ada", Body: []byte(body)} }

	events := make(chan string)
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "chat", Group: "agents", Mailboxes: []string{client.AllMailboxes}},
		func(ctx context.Context, d *client.Delivery) error {
			if d.Control != "" {
				return nil
			}
			events <- "working on " + string(d.Body)
			if string(d.Body) == "A" {
				<-ctx.Done() // a long task
			}
			if superseded, ok := errors.AsType[*client.SupersededError](context.Cause(ctx)); ok {
				events <- "cancelled by " + string(superseded.Control.Body)
			}
			return nil
		})
	check(err)
	defer consumer.Close(ctx)

	for _, body := range []string{"A", "B", "C"} {
		_, err = c.Send(ctx, "chat", message(body))
		check(err)
	}
	fmt.Println(<-events)
	result, err := c.Supersede(ctx, "chat", "agents", message("stop"))
	check(err)
	fmt.Println("skipped", result.Skipped)
	_, err = c.Send(ctx, "chat", message("D"))
	check(err)
	fmt.Println(<-events)
	fmt.Println(<-events)
	// Output:
	// working on A
	// skipped 2
	// cancelled by stop
	// working on D
}

// With ManualAck, a delivery can be settled after its handler has returned.
func ExampleDelivery_Ack() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()

	deliveries := make(chan *client.Delivery, 2)
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "jobs", Group: "workers", Mailboxes: []string{client.AllMailboxes}, ManualAck: true},
		func(_ context.Context, d *client.Delivery) error {
			deliveries <- d
			return nil
		})
	check(err)
	defer consumer.Close(ctx)
	_, err = c.Send(ctx, "jobs", client.Message{Mailbox: "report", Body: []byte("render")})
	check(err)

	d := <-deliveries
	fmt.Println("attempt", d.Attempt)
	d.Nack(0)
	d = <-deliveries
	fmt.Println("attempt", d.Attempt)
	d.Ack()
	fmt.Println("durable:", d.Wait(ctx) == nil)
	// Output:
	// attempt 1
	// attempt 2
	// durable: true
}

func ExampleClient_Read() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()
	for _, word := range []string{"Once", "upon", "a", "time"} {
		_, err = c.Send(ctx, "replies", client.Message{Mailbox: "ada", Body: []byte(word)})
		check(err)
	}

	for m, err := range c.Read(ctx, "replies", "ada", client.Last(2)) {
		if gap, ok := errors.AsType[*client.GapError](err); ok {
			fmt.Println("missed", gap.To-gap.From)
			continue
		}
		check(err)
		fmt.Println(m.Offset, string(m.Body))
		if string(m.Body) == "time" {
			break
		}
	}
	// Output:
	// 2 a
	// 3 time
}

// A canary takes the orders from one region, and the rest of its group the others.
func ExampleRule() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()
	order := func(region string) {
		_, err := c.Send(ctx, "orders", client.Message{Properties: map[string]string{"region": region}})
		check(err)
	}
	events := make(chan string)
	worker := func(name string) client.Handler {
		return func(_ context.Context, d *client.Delivery) error {
			events <- name + " has an order from " + d.Properties["region"]
			return nil
		}
	}
	order("eu") // with no mailbox, so the topic is a normal one

	rule := &client.Rule{Match: "region = 'eu'"}
	canary, err := c.Consume(ctx, client.Subscription{Topic: "orders", Group: "billing", Lane: "canary", Rule: rule}, worker("v2"))
	check(err)
	defer canary.Close(ctx)
	stable, err := c.Consume(ctx, client.Subscription{Topic: "orders", Group: "billing"}, worker("v1"))
	check(err)
	defer stable.Close(ctx)

	fmt.Println(<-events)
	order("us")
	fmt.Println(<-events)
	// Output:
	// v2 has an order from eu
	// v1 has an order from us
}

// A delayed message can be recalled until it is due.
func ExampleClient_Recall() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()

	due := make(chan string)
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "reminders", Group: "mailers"},
		func(_ context.Context, d *client.Delivery) error {
			due <- string(d.Body)
			return nil
		})
	check(err)
	defer consumer.Close(ctx)

	unpaid, err := c.Send(ctx, "reminders", client.Message{Body: []byte("please pay"), Delay: 24 * time.Hour})
	check(err)
	_, err = c.Send(ctx, "reminders", client.Message{Body: []byte("thank you"), Delay: 100 * time.Millisecond})
	check(err)
	fmt.Println("recalled:", c.Recall(ctx, "reminders", unpaid.Handle) == nil)
	fmt.Println(<-due)
	// Output:
	// recalled: true
	// thank you
}

// A message is delivered only if the program's own database has its order.
func ExampleClient_Commit() {
	broker, err := cubbytest.New()
	check(err)
	defer broker.Close()
	c, ctx := broker.Client, context.Background()
	var database sync.Map
	conclude := func(order, handle string) error {
		if _, saved := database.Load(order); saved {
			return c.Commit(ctx, "orders", handle)
		}
		return c.Rollback(ctx, "orders", handle)
	}

	go func() { // ends the transactions that a crash left open, until the client is closed
		for {
			open, err := c.AwaitCheck(ctx, "orders")
			if err != nil {
				return
			}
			if err := conclude(string(open.Body), open.Handle); err != nil {
				log.Print(err) // it will be checked again
			}
		}
	}()

	sent, err := c.Send(ctx, "orders", client.Message{Type: client.TypeTransaction, Body: []byte("order 7")})
	check(err)
	database.Store("order 7", "paid")
	check(conclude("order 7", sent.Handle))

	shipped := make(chan string)
	consumer, err := c.Consume(ctx, client.Subscription{Topic: "orders", Group: "shipping"},
		func(_ context.Context, d *client.Delivery) error {
			shipped <- string(d.Body)
			return nil
		})
	check(err)
	defer consumer.Close(ctx)
	fmt.Println(<-shipped)
	// Output: order 7
}
