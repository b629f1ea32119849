package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// lead is how far the sender may run ahead of the handler: two messages for each
// of 10,000 mailboxes, so that a reader who scans them finds none empty.
const lead = 20_000

// An enough says when a run may stop sending.
type enough func(sent int, elapsed time.Duration) bool

func publish10k(ctx context.Context, b *bench, s *server) error {
	_, err := publish(ctx, b, s, s.label("publish-10k"), b.scaled(10_000), b.longEnough)
	return err
}

func publish1m(ctx context.Context, b *bench, s *server) error {
	if r, ok := s.system.(*redis); ok {
		if err := r.shrinkNodes(ctx); err != nil {
			return err
		}
	}
	limited := strings.HasPrefix(s.name, "nats")
	sent, err := publish(ctx, b, s, "publish-1m", b.scaled(1_000_000), func(sent int, elapsed time.Duration) bool {
		return sent >= b.largeSends && elapsed >= b.sendFor || limited && elapsed >= b.natsLimit
	})
	if sent < b.largeSends {
		b.results.remark(fmt.Sprintf("publish-1m: %s stopped after %s, so it had less data than the others.", s.name, b.natsLimit))
	}
	return err
}

func (p plan) longEnough(_ int, elapsed time.Duration) bool { return elapsed >= p.sendFor }

func publish(ctx context.Context, b *bench, s *server, scenario string, mailboxes int, done enough) (int, error) {
	sent, err := timeSends(ctx, b, s, scenario, mailboxes, done)
	if err != nil {
		return 0, err
	}
	return sent, checkStored(ctx, s, mailboxes, sent)
}

// timeSends times sends from the first call to the last confirmation.
func timeSends(ctx context.Context, b *bench, s *server, scenario string, mailboxes int, done enough) (int, error) {
	out, err := newSender(ctx, s, mailboxes)
	if err != nil {
		return 0, err
	}
	defer out.close()
	watch, err := startWatch(s.cpuTime)
	if err != nil {
		return 0, err
	}
	for !done(out.sent, time.Since(watch.began)) {
		if err := out.next(ctx); err != nil {
			return 0, err
		}
	}
	if err := out.flush(ctx); err != nil {
		return 0, err
	}
	cost, err := watch.stop(out.sent)
	if err != nil {
		return 0, err
	}
	b.results.record(scenario, s.name, cost.rate(), "msg/s", cost.String())
	return out.sent, nil
}

func checkStored(ctx context.Context, s system, mailboxes, sent int) error {
	stored, err := s.stored(ctx, mailboxes)
	if err == nil && stored != sent {
		return fmt.Errorf("%d messages were confirmed, but %d are stored", sent, stored)
	}
	return err
}

func roundtrip(ctx context.Context, b *bench, s *server) error {
	cost, err := sendAndConsume(ctx, s, b.scaled(10_000), b.longEnough)
	if err == nil {
		b.results.record(s.label("roundtrip"), s.name, cost.rate(), "msg/s", cost.String())
	}
	return err
}

// sendAndConsume times messages from the first send to the confirmation of the last ack.
func sendAndConsume(ctx context.Context, s *server, mailboxes int, done enough) (cost, error) {
	if err := s.createGroup(ctx, mailboxes); err != nil {
		return cost{}, err
	}
	out, err := newSender(ctx, s, mailboxes)
	if err != nil {
		return cost{}, err
	}
	defer out.close()
	in := newLedger(mailboxes)
	stop, err := s.consume(ctx, mailboxes, in)
	if err != nil {
		return cost{}, err
	}
	return flow(ctx, s, out, in, done, stop)
}

// flow sends within the lead of the handler. The time includes stop, which it always calls.
func flow(ctx context.Context, s *server, out *sender, in *ledger, done enough, stop func() error) (cost, error) {
	watch, err := startWatch(s.cpuTime)
	for err == nil && !done(out.sent, time.Since(watch.began)) {
		if err = in.await(ctx, out.sent+1-lead); err == nil {
			err = out.next(ctx)
		}
	}
	if err == nil {
		err = errors.Join(out.flush(ctx), in.await(ctx, out.sent))
	}
	if err := errors.Join(err, stop()); err != nil {
		return cost{}, err
	}
	return watch.stop(out.sent)
}

// A watch measures elapsed time and CPU time.
type watch struct {
	serverTime     func() (time.Duration, error)
	began          time.Time
	server, client time.Duration
}

// A cost is what some messages took.
type cost struct {
	messages                int
	elapsed, server, client time.Duration
}

func startWatch(serverTime func() (time.Duration, error)) (watch, error) {
	server, err := serverTime()
	client, clientErr := cpuClock(0)
	return watch{serverTime, time.Now(), server, client}, errors.Join(err, clientErr)
}

func (w watch) stop(messages int) (cost, error) {
	now, err := startWatch(w.serverTime)
	return cost{messages, now.began.Sub(w.began), now.server - w.server, now.client - w.client}, err
}

func (c cost) rate() float64 { return float64(c.messages) / c.elapsed.Seconds() }

func (c cost) microsEach(d time.Duration) float64 { return d.Seconds() * 1e6 / float64(c.messages) }

func (c cost) String() string {
	return fmt.Sprintf("%s in %.1f s; CPU each: server %s µs, client %s µs",
		commas(c.messages), c.elapsed.Seconds(), number(c.microsEach(c.server)), number(c.microsEach(c.client)))
}
