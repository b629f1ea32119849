package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// idle loads mailboxes that each have a message and a cursor, and takes memory,
// CPU and restart time from that one data set. A suffix tells the sizes apart.
func idle(size int, suffix string) trial {
	return func(ctx context.Context, b *bench, s *server) error {
		mailboxes, runs := b.scaled(size), b.runs
		loaded, err := sendAndConsume(ctx, s, mailboxes, func(sent int, _ time.Duration) bool { return sent >= mailboxes })
		if err != nil {
			return err
		}
		note("  %s loaded %s", s.name, loaded)
		rest := b.settle
		switch system := s.system.(type) {
		case *redis:
			if b.quick {
				rest /= 10
			}
			if err := system.rewriteLog(ctx); err != nil {
				return err
			}
		case *jetStream:
			b.results.remark("idle-memory, idle-cpu, restart: NATS has one cursor for the whole stream, not one for each mailbox.")
		}
		if err := errors.Join(awaitCalm(ctx, s), sleep(ctx, rest)); err != nil {
			return err
		}
		for range runs {
			if err := measureRest(ctx, b, s, suffix); err != nil {
				return err
			}
		}
		if !b.wants("restart" + suffix) {
			return checkStored(ctx, s, mailboxes, mailboxes)
		}
		for range runs {
			elapsed, err := restart(ctx, s)
			if err != nil {
				return err
			}
			b.results.record("restart"+suffix, s.name, elapsed.Seconds(), "s", "")
		}
		return checkStored(ctx, s, mailboxes, mailboxes+runs)
	}
}

// awaitCalm waits for the work that a load leaves behind, such as compactions.
func awaitCalm(ctx context.Context, s *server) error {
	began := time.Now()
	err := poll(ctx, 10*time.Minute, func() (bool, error) {
		watch, err := startWatch(s.cpuTime)
		if err := errors.Join(err, sleep(ctx, time.Second)); err != nil {
			return false, err
		}
		cost, err := watch.stop(0)
		return cost.server < cost.elapsed/4, err
	})
	note("  %s calmed down in %s", s.name, time.Since(began).Round(time.Second))
	return err
}

func measureRest(ctx context.Context, b *bench, s *server, suffix string) error {
	watch, err := startWatch(s.cpuTime)
	if err := errors.Join(err, sleep(ctx, b.idleFor)); err != nil {
		return err
	}
	cost, err := watch.stop(0)
	if err != nil {
		return err
	}
	resident, err := s.memory("VmRSS")
	if err != nil {
		return err
	}
	b.results.record("idle-memory"+suffix, s.name, resident, "MiB", "")
	b.results.record("idle-cpu"+suffix, s.name, 100*cost.server.Seconds()/cost.elapsed.Seconds(), "%", "")
	return nil
}

// restart leaves one message waiting, and times from kill -9 until a handler has it.
func restart(ctx context.Context, s *server) (elapsed time.Duration, err error) {
	if err := fill(ctx, s, 1, 1); err != nil {
		return 0, err
	}
	began := time.Now()
	s.kill()
	restarted, err := s.start(ctx)
	if err != nil {
		return 0, fmt.Errorf("after kill -9: %w", err)
	}
	s.process = restarted
	in := newLedger(1)
	in.arrived = func(int) { elapsed = time.Since(began) }
	stop, err := s.consume(ctx, 1, in)
	if err != nil {
		return 0, err
	}
	err = errors.Join(in.await(ctx, 1), stop())
	return elapsed, err
}
