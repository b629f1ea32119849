package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cubbymq/cubby/client"
)

const (
	canary = "canary"
	// canaryEvery makes the canary's share of the traffic 5%.
	canaryEvery = 19
	// maxLaneMessages is more than a run sends.
	maxLaneMessages = 10_000_000
)

// stuckLane alternates servers whose canary is healthy with servers whose canary is stuck.
func stuckLane(ctx context.Context, b *bench, systems []string) error {
	for range b.runs {
		for _, t := range []trial{defaultLane("lane-healthy", 0), defaultLane("lane-stuck", b.scaled(1_000_000))} {
			if err := once(t)(ctx, b, systems); err != nil {
				return err
			}
		}
	}
	return nil
}

// defaultLane measures the default lane of a normal topic, beside a canary that has
// stopped with so many messages waiting, or with none, is healthy.
func defaultLane(scenario string, stuck int) trial {
	return func(ctx context.Context, b *bench, s *server) error {
		c := &laneCubby{s.system.(*cubby)}
		_, err := c.call(ctx, http.MethodPut, "", `{"type":"normal"}`)
		if err == nil {
			_, err = c.call(ctx, http.MethodPut, "/groups/"+group+"/lanes/"+canary, `{"match":"TAGS = '`+canary+`'"}`)
		}
		if err != nil {
			return err
		}
		conn, err := client.New(c.grpc)
		if err != nil {
			return err
		}
		defer conn.Close()
		in := newLedger(maxLaneMessages)
		if err := c.startLanes(ctx, conn, in, stuck > 0); err != nil {
			return err
		}
		if err := errors.Join(c.fillCanary(ctx, stuck), awaitCalm(ctx, s)); err != nil {
			return err
		}

		out, err := newSender(ctx, c, maxLaneMessages)
		if err != nil {
			return err
		}
		defer out.close()
		cost, err := flow(ctx, s, out, in, b.longEnough, func() error { return nil })
		if err != nil {
			return err
		}
		b.results.record(scenario, s.name, cost.rate(), "msg/s", cost.String())
		if err := recordPeak(b, s, scenario+"-peak"); err != nil || stuck == 0 {
			return err
		}
		if err := errors.Join(c.awaitWaiting(ctx, stuck+out.sent/canaryEvery), awaitCalm(ctx, s), sleep(ctx, b.settle)); err != nil {
			return err
		}
		resident, err := s.memory("VmRSS")
		b.results.record(scenario+"-memory", s.name, resident, "MiB", "")
		return err
	}
}

// laneCubby sends to a normal topic, and adds the canary's share to what it is given.
type laneCubby struct{ *cubby }

// startLanes starts a consumer in each lane. They end with their client.
func (c *laneCubby) startLanes(ctx context.Context, conn *client.Client, in *ledger, stuck bool) error {
	all := client.Subscription{Topic: topic, Group: group, Mailboxes: []string{client.AllMailboxes}, MaxInFlight: depth}
	_, err := conn.Consume(ctx, all, func(_ context.Context, d *client.Delivery) error {
		if d.Tag == canary {
			in.add(errors.New("the default lane got one of the canary's messages"))
		}
		in.handle(d.Body)
		return nil
	})
	if err != nil {
		return err
	}
	all.Lane = canary
	_, err = conn.Consume(ctx, all, func(turn context.Context, _ *client.Delivery) error {
		if stuck {
			<-turn.Done()
		}
		return nil
	})
	return err
}

func (c *laneCubby) fillCanary(ctx context.Context, n int) error {
	conn, err := client.New(c.grpc)
	if err != nil {
		return err
	}
	defer conn.Close()
	for i := 0; i < n && err == nil; i++ {
		err = conn.SendAsync(ctx, topic, client.Message{Tag: canary, Body: newBody(i)}, nil)
	}
	return errors.Join(err, conn.Flush(ctx), c.awaitWaiting(ctx, n))
}

// awaitWaiting returns once the broker has sorted n messages into the canary's lane.
func (c *laneCubby) awaitWaiting(ctx context.Context, n int) error {
	var lane counts
	err := poll(ctx, 5*time.Minute, func() (ok bool, err error) {
		lane, err = c.call(ctx, http.MethodGet, "/groups/"+group+"/lanes/"+canary, "")
		return lane.Waiting+lane.InFlight == n, err
	})
	if err != nil {
		return fmt.Errorf("the canary has %d of its %d messages: %w", lane.Waiting+lane.InFlight, n, err)
	}
	return nil
}

type lanePublisher struct {
	*cubbyPublisher
	sent int
}

func (c *laneCubby) publisher(ctx context.Context, confirm func(error)) (publisher, error) {
	p, err := c.cubby.publisher(ctx, confirm)
	return &lanePublisher{cubbyPublisher: p.(*cubbyPublisher)}, err
}

func (p *lanePublisher) send(_ int, body []byte) error {
	if p.sent++; p.sent%canaryEvery == 0 { // awaitWaiting would notice a failure
		if err := p.client.SendAsync(p.ctx, topic, client.Message{Tag: canary, Body: body}, nil); err != nil {
			return err
		}
	}
	return p.client.SendAsync(p.ctx, topic, client.Message{Body: body}, p.done)
}
