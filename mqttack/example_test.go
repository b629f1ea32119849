package mqttack_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/cubbymq/cubby/internal/mqtttest"
	"github.com/cubbymq/cubby/mqttack"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// startBroker runs Cubby, and connects a publisher to it.
func startBroker() (address string, publisher *mqtttest.Publisher, stop func()) {
	cubby, stopCubby, err := mqtttest.StartCubby()
	must(err)
	publisher, err = mqtttest.NewPublisher(cubby.MQTTAddr())
	must(err)
	return cubby.MQTTAddr(), publisher, func() { must(publisher.Close()); must(stopCubby()) }
}

func Example() {
	address, publisher, stop := startBroker()
	defer stop()
	ctx := context.Background()

	handled := make(chan struct{})
	sub, err := mqttack.Subscribe(ctx, address, mqttack.Config{ClientID: "logger", Filters: []mqttack.Filter{{Topic: "sensors/#", QoS: 1}}},
		func(_ context.Context, d *mqttack.Delivery) error {
			fmt.Printf("%s reads %s\n", d.Topic, d.Payload)
			close(handled)
			return nil // acks
		})
	must(err)
	defer sub.Close(ctx)

	must(publisher.Publish("sensors/attic", 1, "21.5"))
	<-handled
	// Output: sensors/attic reads 21.5
}

func ExampleSubscribeBatches() {
	address, publisher, stop := startBroker()
	defer stop()
	ctx := context.Background()

	committed := make(chan struct{})
	config := mqttack.Config{ClientID: "logger", Filters: []mqttack.Filter{{Topic: "sensors/#", QoS: 1}}}
	sub, err := mqttack.SubscribeBatches(ctx, address, config, mqttack.Batch{Size: 3, Wait: time.Minute},
		func(_ context.Context, batch []*mqttack.Delivery) error {
			fmt.Println("one commit for", len(batch), "messages")
			close(committed)
			return nil // acks them all
		})
	must(err)
	defer sub.Close(ctx)

	for _, reading := range []string{"21.5", "21.6", "21.4"} {
		must(publisher.Publish("sensors/attic", 1, reading))
	}
	<-committed
	// Output: one commit for 3 messages
}

func ExampleDelivery_AckWith() {
	address, publisher, stop := startBroker()
	defer stop()
	ctx := context.Background()

	inbox := make(chan *mqttack.Delivery, 2)
	sub, err := mqttack.Subscribe(ctx, address, mqttack.Config{Filters: []mqttack.Filter{{Topic: "orders", QoS: 1}}, ManualAck: true},
		func(_ context.Context, d *mqttack.Delivery) error {
			inbox <- d
			return nil
		})
	must(err)
	defer sub.Close(ctx)

	must(publisher.Publish("orders", 1, "gibberish"))
	must(publisher.Publish("orders", 1, `{"item":7}`))
	first, second := <-inbox, <-inbox
	must(second.Ack()) // its packet waits for the first one's
	must(first.AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid, Text: "not JSON"}))
	fmt.Println("written:", second.Wait(ctx) == nil)
	// Output: written: true
}

func Example_supersede() {
	address, publisher, stop := startBroker()
	defer stop()
	ctx := context.Background()
	must(publisher.Publish("$cubby/robots/r2", 1, "drive to the dock"))

	events := make(chan string)
	sub, err := mqttack.Subscribe(ctx, address, mqttack.Config{Filters: []mqttack.Filter{{Topic: "$share/fleet/$cubby/robots/r2", QoS: 1}}},
		func(ctx context.Context, d *mqttack.Delivery) error {
			if d.Properties.Get("cubby_control") != "" {
				return nil
			}
			events <- "started: " + string(d.Payload)
			<-ctx.Done()
			events <- context.Cause(ctx).Error()
			return ctx.Err()
		})
	must(err)
	defer sub.Close(ctx)

	fmt.Println(<-events)
	must(publisher.Publish("$cubby/robots/r2/supersede", 1, "stop"))
	fmt.Println(<-events)
	// Output:
	// started: drive to the dock
	// mqttack: superseded
}
