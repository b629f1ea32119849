package mqttack

import (
	"context"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

// A Delivery is a message as it arrived on one connection. Its methods may be called
// from any goroutine, and changing its fields does not change its ack.
type Delivery struct {
	Topic           string
	Payload         []byte
	Properties      Properties
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte

	QoS      byte
	Retained bool
	// Duplicate says that the broker may have sent the message before under this PacketID.
	Duplicate bool
	// PacketID is 0 at QoS 0. The broker reuses it once the exchange is over.
	PacketID uint16

	hold *hold
}

// A hold is the subscriber's side of a delivery.
type hold struct {
	conn     *connection
	delivery *Delivery
	topic    string
	qos      byte
	id       uint16
	size     int
	arrived  time.Time
	mark     mark

	ctx    context.Context
	cancel context.CancelCauseFunc
	over   chan struct{} // closed when the ack is written, or never will be

	// The subscriber's mutex guards the rest.

	started    time.Time // when the handler first had it
	running    bool
	superseded bool
	ack        []byte // the packet, once it is acked
	refused    bool   // by that packet
	err        error  // why it will never be written
}

// holdOverhead is about what a delivery costs apart from its contents.
const holdOverhead = 512

func newHold(c *connection, p *paho.Publish) *hold {
	h := &hold{conn: c, topic: p.Topic, qos: p.QoS, id: p.PacketID, arrived: time.Now(), over: make(chan struct{})}
	h.ctx, h.cancel = context.WithCancelCause(c.sub.values)
	d := &Delivery{
		Topic: p.Topic, Payload: p.Payload,
		ContentType: p.Properties.ContentType, ResponseTopic: p.Properties.ResponseTopic, CorrelationData: p.Properties.CorrelationData,
		QoS: p.QoS, Retained: p.Retain, Duplicate: p.Duplicate(), PacketID: p.PacketID, hold: h,
	}
	h.size = holdOverhead + len(d.Topic) + len(d.Payload) + len(d.ContentType) + len(d.ResponseTopic) + len(d.CorrelationData)
	for _, u := range p.Properties.User {
		d.Properties = append(d.Properties, Property(u))
		h.size += 32 + len(u.Key) + len(u.Value)
	}
	h.delivery, h.mark = d, markOf(d)
	if h.qos == 0 {
		close(h.over)
	}
	return h
}

// Context returns the context that a [Handler] gets with d.
func (d *Delivery) Context() context.Context {
	if d.hold == nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		cancel(ErrUnknown)
		return ctx
	}
	return d.hold.ctx
}

// Ack accepts the message: with PUBACK at QoS 1, with PUBREC at QoS 2, and with nothing
// at QoS 0. It does not block. The packet leaves as soon as every earlier message is
// acked, or at once for a steer of Cubby's, and [Delivery.Wait] tells when.
//
// Only a delivery's first ack counts, and another is harmless. The error is [ErrStale]
// or [ErrUnknown], and then nothing is sent.
func (d *Delivery) Ack() error { return d.AckWith(Reason{}) }

// AckWith is [Delivery.Ack] with a reason. One that MQTT forbids, or that is too large
// for the broker, is an error and leaves the delivery unacked.
func (d *Delivery) AckWith(r Reason) error {
	if d.hold == nil {
		return ErrUnknown
	}
	if err := r.check(); err != nil {
		return fmt.Errorf("mqttack: %w", err)
	}
	s := d.hold.conn.sub
	s.mu.Lock()
	defer s.mu.Unlock()
	return d.hold.settle(r)
}

// Wait returns nil once the delivery's ack has been written to the connection, which is
// as much as MQTT tells a subscriber. If the write failed or the connection ended first,
// the error is [ErrStale] and wraps the cause. If ctx ends first, the error also has a
// [*BlockedError] when an unacked message is in the way.
func (d *Delivery) Wait(ctx context.Context) error {
	h := d.hold
	if h == nil {
		return ErrUnknown
	}
	select {
	case <-h.over:
	case <-ctx.Done():
	}
	h.conn.sub.mu.Lock()
	defer h.conn.sub.mu.Unlock()
	select {
	case <-h.over:
		return h.err
	default:
	}
	if blocked := h.conn.blocking(h); blocked != nil {
		return fmt.Errorf("%w: %w", blocked, ctx.Err())
	}
	return ctx.Err()
}

// settle gives h its ack, unless it has one. The caller holds the mutex.
func (h *hold) settle(r Reason) error {
	if h.qos == 0 {
		h.ack = []byte{} // nothing to send, but the handler is done with it
	}
	if h.ack != nil || h.err != nil {
		return h.err
	}
	ack, err := r.encode(h.qos, h.id, h.conn.maxPacket)
	if err != nil {
		return fmt.Errorf("mqttack: %w", err)
	}
	h.ack, h.refused = ack, r.Code != Success
	if h.qos == 2 && !h.refused {
		h.conn.sub.accepted[h.id] = ack
	}
	if h.mark.steer {
		h.conn.hurry(h)
	}
	h.conn.wake.raise()
	return nil
}

// conclude ends the wait for h's ack. The caller holds the mutex.
func (h *hold) conclude(err error) {
	h.err = err
	if err != nil {
		h.cancel(err)
	}
	close(h.over)
}

// wanted reports whether the handler should have h. The caller holds the mutex.
func (h *hold) wanted() bool { return h.ack == nil && h.ctx.Err() == nil }
