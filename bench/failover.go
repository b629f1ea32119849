package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	// probePause is a shard's rest between one probe and the next.
	probePause = 20 * time.Millisecond
	// A probe that takes longer than stall shows that service had not resumed.
	stall = 250 * time.Millisecond
	// margin is how long probes run before a node goes, and after its shards have moved.
	margin = 2 * time.Second
)

// failover loads mailboxes, and then ends each node in turn, in both ways. A suffix tells the sizes apart.
func failover(size int, suffix string) trial {
	return func(ctx context.Context, b *bench, s *server) error {
		c, mailboxes := s.system.(*cluster), max(b.scaled(size), 1000)
		loaded, err := sendAndConsume(ctx, s, mailboxes, func(sent int, _ time.Duration) bool { return sent >= mailboxes })
		if err != nil {
			return err
		}
		note("  %s loaded %s", s.name, loaded)
		if err := awaitCalm(ctx, s); err != nil {
			return err
		}
		sent := mailboxes
		for _, way := range []struct {
			scenario string
			end      func(*process) error
			measure  func(outage) time.Duration
		}{
			{"pg-kill" + suffix, func(p *process) error { p.kill(); return nil }, outage.resumedAfter},
			{"pg-stop" + suffix, (*process).terminate, outage.longestGap},
		} {
			if !b.wants(way.scenario) && !b.wants(way.scenario+"-worst") {
				continue
			}
			var worst time.Duration
			for run := range 2 * b.runs {
				victim := c.nodes[run%len(c.nodes)]
				o, err := c.lose(ctx, victim, way.end, mailboxes)
				if err = errors.Join(err, ctx.Err()); err == nil {
					err = victim.revive(ctx)
				}
				if err != nil {
					return err
				}
				worst, sent = max(worst, way.measure(o)), sent+len(slices.Concat(o.probes...))
				b.results.record(way.scenario, s.name, way.measure(o).Seconds(), "s", o.String())
			}
			b.results.record(way.scenario+"-worst", s.name, worst.Seconds(), "s", "")
		}
		if _, err := c.awaitBalance(ctx); err != nil {
			return err
		}
		return checkStored(ctx, s, mailboxes, sent)
	}
}

// A probe lasts from a send call until the message is both confirmed and at a handler.
type probe struct{ began, ended time.Time }

// An outage is what clients saw of the end of a node.
type outage struct {
	signalled, gone time.Time
	probes          [][]probe // of each shard, in order
}

// resumedAfter is the time from the signal until every shard had served a probe
// that began after the node was gone, and none stalled any more.
func (o outage) resumedAfter() (after time.Duration) {
	for _, probes := range o.probes {
		first := slices.IndexFunc(probes, func(p probe) bool { return p.began.After(o.gone) })
		for i, p := range probes {
			if i == first || p.ended.Sub(p.began) > stall {
				after = max(after, p.ended.Sub(o.signalled))
			}
		}
	}
	return after
}

// longestGap is the longest that any shard went without finishing a probe, from the signal on.
func (o outage) longestGap() (gap time.Duration) {
	for _, probes := range o.probes {
		last := o.signalled
		for _, p := range probes {
			if p.ended.After(last) {
				gap, last = max(gap, p.ended.Sub(last)), p.ended
			}
		}
	}
	return gap
}

func (o outage) String() string {
	return fmt.Sprintf("gone after %.2f s, resumed after %.2f s, longest gap %.2f s; %s probes of %d shards",
		o.gone.Sub(o.signalled).Seconds(), o.resumedAfter().Seconds(), o.longestGap().Seconds(), commas(len(slices.Concat(o.probes...))), len(o.probes))
}

// lose ends a node while every shard is being probed through the others.
func (c *cluster) lose(ctx context.Context, victim *node, end func(*process) error, mailboxes int) (o outage, err error) {
	shards, err := c.awaitBalance(ctx)
	if err != nil {
		return o, err
	}
	survivors, probers, in := c.without(victim), make([]prober, shards), newLedger(shards)
	for i := range probers {
		probers[i] = prober{shard: i, shards: shards, mailboxes: mailboxes, arrived: make(chan struct{}, 1)}
	}
	in.arrived = func(sequence int) { probers[sequence%shards].arrived <- struct{}{} }
	stop, err := survivors.consume(ctx, shards, in)
	if err != nil {
		return o, err
	}
	var over atomic.Bool
	all, running := errgroup.WithContext(ctx)
	o.probes = make([][]probe, shards)
	for i, p := range probers {
		all.Go(func() (err error) {
			o.probes[i], err = p.run(running, survivors.nodes[i%len(survivors.nodes)].grpc, &over)
			return err
		})
	}
	all.Go(func() error {
		defer over.Store(true)
		if err := sleep(running, margin); err != nil {
			return err
		}
		o.signalled = time.Now()
		if err := end(victim.process); err != nil {
			return err
		}
		o.gone = time.Now()
		if _, err := survivors.awaitBalance(running); err != nil {
			return err
		}
		return sleep(running, margin)
	})
	err = errors.Join(all.Wait(), in.await(ctx, 0), stop())
	return o, err
}

// A prober has one message at a time on its way through one shard.
type prober struct {
	shard, shards, mailboxes int
	arrived                  chan struct{}
}

// run probes until one that began when it was over. Every other probe goes to one
// mailbox, where an ack may be outstanding, and the rest to each of the shard's in turn.
func (p prober) run(ctx context.Context, address string, over *atomic.Bool) (probes []probe, err error) {
	conn, err := client.New(address) // its own, so that it does not queue behind another shard's sends
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	turn := 0
	next := func() string {
		for ; ; turn++ {
			if name := mailboxName(mailboxOf(turn, p.mailboxes)); shard.Of(name, p.shards) == p.shard {
				turn++
				return name
			}
		}
	}
	for busy, last := next(), false; !last; {
		last = over.Load()
		m := client.Message{Mailbox: busy, Body: newBody(len(probes)*p.shards + p.shard)}
		if len(probes)%2 == 1 {
			m.Mailbox = next()
		}
		began := time.Now()
		if err := p.pass(ctx, conn, m); err != nil {
			return nil, fmt.Errorf("shard %d, mailbox %s: %w", p.shard, m.Mailbox, err)
		}
		probes = append(probes, probe{began, time.Now()})
		if err := sleep(ctx, probePause); err != nil {
			return nil, err
		}
	}
	return probes, nil
}

// pass leaves retries to the client, so that its pauses count.
func (p prober) pass(ctx context.Context, conn *client.Client, m client.Message) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := conn.Send(ctx, topic, m); err != nil {
		return err
	}
	select {
	case <-p.arrived:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for a delivery: %w", context.Cause(ctx))
	}
}
