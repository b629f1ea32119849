// Device is a garden sprinkler that takes its commands from a mailbox over MQTT.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/cubbymq/cubby/mqttack"
)

func main() {
	address := flag.String("mqtt", "127.0.0.1:1883", "the broker's `address`")
	name := flag.String("name", "lawn", "the device's name, which is also its mailbox's")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *address, *name, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run obeys commands until ctx ends.
func run(ctx context.Context, address, name string, out io.Writer) error {
	s := sprinkler{log.New(out, "", 0)}
	subscriber, err := mqttack.Subscribe(ctx, address, mqttack.Config{
		Filters: []mqttack.Filter{{Topic: "$share/devices/$cubby/garden/" + name, QoS: 1}},
		OnError: func(err error) { log.Print(err) },
	}, s.obey)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		// This cuts a running command short. It is not acked, and so stays in the mailbox.
		if err := subscriber.Close(ctx); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	case <-subscriber.Done():
		return subscriber.Err()
	}
}

type sprinkler struct{ *log.Logger }

// obey acks a command by returning nil, which lets the next one come.
func (s sprinkler) obey(ctx context.Context, d *mqttack.Delivery) error {
	if d.Properties.Get("cubby_control") != "" {
		return nil // no command: a supersede has already cancelled the running one, and a steer leaves it be
	}
	text, isWatering := strings.CutPrefix(string(d.Payload), "water ")
	duration, err := time.ParseDuration(text)
	if !isWatering || err != nil {
		s.Printf("refused %q", d.Payload)
		return d.AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid, Text: `say "water 10m"`})
	}

	s.Printf("watering for %s", text)
	select {
	case <-time.After(duration):
		s.Print("finished")
		return nil
	case <-ctx.Done():
		s.Print("stopped")
		return context.Cause(ctx)
	}
}
