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
// It makes more runs than usual, since the difference that matters is less than the noise.
func stuckLane(ctx context.Context, b *bench, systems []string) error {
	for range 2*b.runs - 1 {
		for _, t := range []trial{defaultLane("lane-healthy", false), defaultLane("lane-stuck", true)} {
			if err := once(t)(ctx, b, systems); err != nil {
				return err
			}
		}
	}
	return nil
}

// defaultLane measures the default lane of a normal topic, beside a canary that has
// been sent a million messages, and has acked all of them or none.
func defaultLane(scenario string, stuck bool) trial {
	return func(ctx context.Context, b *bench, s *server) error {
		c, before := &laneCubby{s.system.(*cubby), stuck}, b.scaled(1_000_000)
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
		if err := c.startLanes(ctx, conn, in); err != nil {
			return err
		}
		if err := errors.Join(c.fillCanary(ctx, before), awaitCalm(ctx, s)); err != nil {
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
		if err := recordPeak(b, s, scenario+"-peak"); err != nil || !stuck {
			return err
		}
		if err := errors.Join(c.awaitCanary(ctx, before+out.sent/canaryEvery), awaitCalm(ctx, s), sleep(ctx, b.settle)); err != nil {
			return err
		}
		resident, err := s.memory("VmRSS")
		b.results.record(scenario+"-memory", s.name, resident, "MiB", "")
		return err
	}
}

// laneCubby sends to a normal topic, and adds the canary's share to what it is given.
type laneCubby struct {
	*cubby
	stuck bool
}

// startLanes starts a consumer in each lane. They end with their client.
func (c *laneCubby) startLanes(ctx context.Context, conn *client.Client, in *ledger) error {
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
		if c.stuck {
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
	return errors.Join(err, conn.Flush(ctx), c.awaitCanary(ctx, n))
}

// awaitCanary returns once a stuck canary has n messages, or a healthy one has acked them.
func (c *laneCubby) awaitCanary(ctx context.Context, n int) error {
	var has int
	err := poll(ctx, 5*time.Minute, func() (ok bool, err error) {
		lane, err := c.call(ctx, http.MethodGet, "/groups/"+group+"/lanes/"+canary, "")
		if has = lane.Acked; c.stuck {
			has = lane.Waiting + lane.InFlight
		}
		return has == n, err
	})
	if err != nil {
		return fmt.Errorf("the canary has %d of its %d messages: %w", has, n, err)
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
	if p.sent++; p.sent%canaryEvery == 0 { // awaitCanary would notice a failure
		if err := p.client.SendAsync(p.ctx, topic, client.Message{Tag: canary, Body: body}, nil); err != nil {
			return err
		}
	}
	return p.client.SendAsync(p.ctx, topic, client.Message{Body: body}, p.done)
}
