package main

import (
	"context"
	"encoding/binary"
	"errors"
	"time"
)

// fewMailboxes is few enough for Redis to give each its own blocked reader.
const fewMailboxes = 100

// latency times each message from its send call to its handler. Sends follow the clock, never a reply.
func latency(ctx context.Context, b *bench, s *server) error {
	const warmUp = 2 * fewMailboxes
	total := warmUp + b.latencySends
	sentAt, arrivedAt := make([]time.Time, total), make([]time.Time, total)
	if err := s.createGroup(ctx, fewMailboxes); err != nil {
		return err
	}
	out, err := newSender(ctx, s, fewMailboxes)
	if err != nil {
		return err
	}
	defer out.close()
	in := newLedger(fewMailboxes)
	in.arrived = func(sequence int) { arrivedAt[sequence] = time.Now() }
	stop, err := s.consume(ctx, fewMailboxes, in)
	if err != nil {
		return err
	}
	err = everyMillisecond(total, func(i int) error {
		sentAt[i] = time.Now()
		return out.next(ctx)
	})
	if err == nil {
		err = errors.Join(out.flush(ctx), in.await(ctx, total))
	}
	if err := errors.Join(err, stop()); err != nil {
		return err
	}
	var times []float64
	for i := warmUp; i < total; i++ {
		times = append(times, milliseconds(arrivedAt[i].Sub(sentAt[i])))
	}
	b.results.record(s.label("latency-p50"), s.name, median(times), "ms", "")
	b.results.record(s.label("latency-p99"), s.name, p99(times), "ms", "")
	return nil
}

// everyMillisecond makes n calls, and catches up if it falls behind.
func everyMillisecond(n int, call func(i int) error) error {
	ticker, err := newTicker(time.Millisecond)
	if err != nil {
		return err
	}
	defer ticker.Close()
	var ticks [8]byte
	for i, due := 0, 0; i < n; i++ {
		if i == due {
			if _, err := ticker.Read(ticks[:]); err != nil {
				return err
			}
			due += int(binary.NativeEndian.Uint64(ticks[:]))
		}
		if err := call(i); err != nil {
			return err
		}
	}
	return nil
}
