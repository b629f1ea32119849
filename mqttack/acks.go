package mqttack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// writeAcks sends each ack as soon as those before it have gone (MQTT-4.6.0-2 and -3),
// and watches the ack timeout, until the connection ends.
func (c *connection) writeAcks() {
	s := c.sub
	for c.ctx.Err() == nil {
		s.mu.Lock()
		var acks []byte
		n := 0
		for ; n < len(c.queue) && c.queue[n].ack != nil; n++ {
			h := c.queue[n]
			acks = append(acks, h.ack...)
			if h.qos == 2 && !h.refused {
				c.unreleased[h.id] = struct{}{}
			}
		}
		c.writing = n
		var timeout <-chan time.Time
		if n == 0 && len(c.queue) > 0 && s.config.AckTimeout > 0 {
			timeout = time.After(time.Until(c.deadline()))
		}
		s.mu.Unlock()

		if n > 0 {
			c.send(acks, n)
			continue
		}
		select {
		case <-c.wake:
		case <-timeout:
			c.timeOut()
		case <-c.ctx.Done():
		}
	}
}

// send writes the acks of the first n deliveries.
func (c *connection) send(acks []byte, n int) {
	c.wire.Lock()
	_, err := c.wire.Write(acks)
	c.wire.Unlock()
	if err != nil {
		c.drop(fmt.Errorf("mqttack: writing acks: %w", err))
	}

	c.sub.mu.Lock()
	defer c.sub.mu.Unlock()
	for _, h := range c.queue[:n] {
		if err != nil {
			h.conclude(c.stale)
		} else {
			h.conclude(nil)
		}
	}
	clear(c.queue[:n])
	c.queue, c.writing, c.advanced = c.queue[n:], 0, time.Now()
	c.sub.progress.raise()
}

// deadline returns when the first delivery times out. The caller holds the mutex.
func (c *connection) deadline() time.Time {
	h := c.queue[0]
	since := h.started
	if since.IsZero() {
		since = slices.MaxFunc([]time.Time{h.arrived, c.advanced}, time.Time.Compare)
	}
	return since.Add(c.sub.config.AckTimeout)
}

func (c *connection) timeOut() {
	s := c.sub
	s.mu.Lock()
	if len(c.queue) == 0 || c.queue[0].ack != nil || time.Now().Before(c.deadline()) {
		s.mu.Unlock()
		return
	}
	h := c.queue[0]
	err := fmt.Errorf("%w, after %v", c.blocking(h), s.config.AckTimeout)
	// While closing, the message may be one that the handler was never to have.
	acked := s.config.TimeoutAck != nil && (s.open.Err() == nil || !h.started.IsZero()) && h.settle(*s.config.TimeoutAck) == nil
	if acked {
		h.cancel(err)
	} else {
		c.abandon(err)
	}
	s.mu.Unlock()
	if acked {
		s.config.OnError(err)
	}
}

// blocking returns an error for the first unacked delivery, if that is not later than
// until. The caller holds the mutex.
func (c *connection) blocking(until *hold) error {
	for i, h := range c.queue {
		if h.ack == nil {
			return &BlockedError{Topic: h.topic, PacketID: h.id, Behind: len(c.queue) - i - 1}
		}
		if h == until {
			break
		}
	}
	return nil
}

// flushed reports whether every ack that can leave has left, and every QoS 2 exchange
// that they began is complete. The caller holds the mutex.
func (c *connection) flushed() bool {
	return (len(c.queue) == 0 || c.queue[0].ack == nil) && len(c.unreleased) == 0 && !c.completing
}

// stranded returns an error if there are acks that have not left. The caller holds the mutex.
func (c *connection) stranded() error {
	for _, h := range slices.Backward(c.queue) {
		if h.ack != nil {
			return cmp.Or(c.blocking(h), errors.New("mqttack: some acks could not be written"))
		}
	}
	return nil
}
