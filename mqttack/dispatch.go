package mqttack

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// maxQoS0Bytes bounds the QoS 0 messages that wait for the handler. MQTT has no window
// for them, and to stop reading would hold up pings and control messages too.
const maxQoS0Bytes = 64 << 20

// A line has deliveries that are handled in order, by a goroutine that lives while there
// are any. The subscriber's mutex guards it.
type line struct {
	waiting, running []*hold
	wake             signal
}

// A lineKey is zero for the line of QoS 0, and for the only line when there are batches.
type lineKey struct {
	topic   string
	control bool
}

func (s *Subscriber) receiveQoS0(h *hold) {
	s.mu.Lock()
	full := s.qos0Bytes >= maxQoS0Bytes
	report := full && !s.overflowed
	s.overflowed = full || s.overflowed && s.qos0Bytes > maxQoS0Bytes/2
	if !full && s.dispatch(h) {
		s.qos0Bytes += h.size
	}
	s.mu.Unlock()
	if report {
		s.config.OnError(ErrOverflow)
	}
}

// dispatch puts h in line for the handler, unless it is not to have it. The caller holds
// the mutex.
func (s *Subscriber) dispatch(h *hold) bool {
	if !h.wanted() || s.open.Err() != nil {
		return false
	}
	var key lineKey
	if h.qos > 0 && !s.batched() {
		key = lineKey{h.topic, h.mark.control}
	}
	l := s.lines[key]
	if l == nil {
		l = &line{wake: make(signal, 1)}
		s.lines[key] = l
		go s.work(key, l)
	}
	l.waiting = append(l.waiting, h)
	if len(l.waiting) >= s.batch.Size {
		l.wake.raise()
	}
	return true
}

func (s *Subscriber) batched() bool { return s.batch.Wait > 0 }

// forgetUnwanted keeps a line whose handler is stuck from growing with each connection.
// The caller holds the mutex.
func (s *Subscriber) forgetUnwanted() {
	for _, l := range s.lines {
		l.waiting = slices.DeleteFunc(l.waiting, func(h *hold) bool { return !h.wanted() })
	}
}

func (s *Subscriber) work(key lineKey, l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.gather(l) {
		if !s.handle(l) {
			break
		}
	}
	delete(s.lines, key)
	s.progress.raise()
}

// gather waits until a batch is due and makes it l.running, or reports that the line is
// empty. The caller holds the mutex, which is let go meanwhile.
func (s *Subscriber) gather(l *line) bool {
	for len(l.waiting) > 0 {
		wait := s.batch.Wait - time.Since(l.waiting[0].arrived)
		if len(l.waiting) >= s.batch.Size || wait <= 0 || s.open.Err() != nil {
			n := min(len(l.waiting), s.batch.Size)
			l.running = slices.Clone(l.waiting[:n])
			clear(l.waiting[:n])
			l.waiting = l.waiting[n:]
			for _, h := range l.running {
				if h.qos == 0 {
					s.qos0Bytes -= h.size
				}
			}
			return true
		}
		s.mu.Unlock()
		select {
		case <-l.wake:
		case <-time.After(wait):
		case <-s.open.Done():
		}
		s.mu.Lock()
	}
	return false
}

// handle calls the handler until it succeeds or none of l.running is wanted. It reports
// false if it gave up because the subscriber is closing. The caller holds the mutex, which
// is let go meanwhile.
func (s *Subscriber) handle(l *line) bool {
	unwanted := func(h *hold) bool { return !h.wanted() }
	for pause := (pacer{}); ; {
		if l.running = slices.DeleteFunc(l.running, unwanted); len(l.running) == 0 {
			return true
		}
		ctx, done := s.contextOf(l.running)
		err := s.call(ctx, l.running)
		retry := err != nil && slices.ContainsFunc(l.running, (*hold).wanted)
		if err != nil && (retry || ctx.Err() == nil) {
			err = fmt.Errorf("mqttack: handling a message on %q: %w", l.running[0].topic, err)
			s.mu.Unlock()
			s.config.OnError(err)
			if retry {
				pause.wait(ctx, s.open.Done())
			}
			s.mu.Lock()
		}
		done()
		if !retry || s.open.Err() != nil {
			l.running = nil
			return !retry
		}
	}
}

// call runs the handler once, and gives the acks that follow from its result. The caller
// holds the mutex, which is let go meanwhile.
func (s *Subscriber) call(ctx context.Context, holds []*hold) error {
	deliveries := make([]*Delivery, len(holds))
	for i, h := range holds {
		deliveries[i], h.running = h.delivery, true
		if h.started.IsZero() {
			h.started = time.Now()
		}
	}
	err := func() error {
		s.mu.Unlock()
		defer s.mu.Lock()
		return s.handler(ctx, deliveries)
	}()
	for _, h := range holds {
		h.running = false
		if err == nil && !s.config.ManualAck {
			_ = h.settle(Reason{}) // if it is stale, the message comes again
		}
		h.skipIfSuperseded()
	}
	return err
}

// contextOf returns the context for a call of the handler, and a function that releases it.
func (s *Subscriber) contextOf(holds []*hold) (context.Context, func()) {
	if len(holds) == 1 {
		return holds[0].ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(s.values)
	owed := slices.Clone(holds)
	stops := make([]func() bool, len(holds))
	for i, h := range holds {
		stops[i] = context.AfterFunc(h.ctx, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			for len(owed) > 0 && (owed[0].qos == 0 || !owed[0].wanted()) {
				owed = owed[1:]
			}
			if len(owed) == 0 {
				cancel(context.Cause(h.ctx))
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel(nil)
	}
}
