//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cubbymq/cubby/e2e/faults"
)

// A plainPair is a publisher and a subscriber of ordinary MQTT, each with a lasting session.
type plainPair struct {
	*run
	qos   byte
	topic string

	publisher *link
	published int64

	sequence Sequence
	// unreleased has the packet ids of QoS 2 that may come again.
	unreleased map[uint16]bool
	received   atomic.Int64
}

func (r *run) startPlainPair(qos byte) *plainPair {
	p := &plainPair{run: r, qos: qos, topic: fmt.Sprint("plain/", qos), sequence: Sequence{Once: qos == 2}, unreleased: map[uint16]bool{}}
	l, err := r.dial(r.ctx, p.topic+"/subscriber", true)
	r.must(err)
	defer l.close()
	_, err = roundTrip[*packets.Suback](l, subscription(p.topic+"/+", qos))
	r.must(err)
	r.producers.Go(func() { repeat(r.producing, 200*time.Millisecond, p.publish) })
	r.consumers.Go(func() { repeat(r.consuming, 300*time.Millisecond, p.listen) })
	return p
}

func (p *plainPair) tallyName() string { return fmt.Sprint("ordinary MQTT messages at QoS ", p.qos) }

// insist repeats one exchange of the publisher's, on a new connection after a failure.
func (p *plainPair) insist(exchange func() error) {
	p.await("a publish to "+p.topic, func() (err error) {
		if p.publisher == nil {
			if p.publisher, err = p.dial(p.consuming, p.topic+"/publisher", true); err != nil {
				return err
			}
		}
		if err = exchange(); err != nil {
			p.publisher.close()
			p.publisher = nil
		}
		return err
	})
}

func (p *plainPair) publish() {
	m := &packets.Publish{
		Topic: p.topic + "/count", QoS: p.qos, PacketID: uint16(1 + p.published%1000), Retain: oneIn(4),
		Payload: strconv.AppendInt(nil, p.published, 10), Properties: &packets.Properties{},
	}
	p.insist(func() error {
		defer func() { m.Duplicate = true }()
		if p.qos == 1 {
			ack, err := roundTrip[*packets.Puback](p.publisher, m)
			if err != nil {
				return err
			}
			return p.accepted(ack.ReasonCode, ack.Properties)
		}
		ack, err := roundTrip[*packets.Pubrec](p.publisher, m)
		if err != nil {
			return err
		}
		return p.accepted(ack.ReasonCode, ack.Properties)
	})
	if p.published++; p.qos == 2 {
		p.insist(func() error {
			_, err := roundTrip[*packets.Pubcomp](p.publisher, &packets.Pubrel{PacketID: m.PacketID})
			return err
		})
	}
}

// listen resumes the subscriber's session for a while.
func (p *plainPair) listen() {
	ctx, cancel := context.WithTimeout(p.consuming, rand.N(longestStay))
	defer cancel()
	l, err := p.dial(ctx, p.topic+"/subscriber", true)
	if err != nil {
		return
	}
	defer l.close()
	if !l.resumed {
		p.fail(faults.Lost, "the session of the subscriber of %s", p.topic)
	}
	for packet, err := l.read(); err == nil; packet, err = l.read() {
		switch m := packet.(type) {
		case *packets.Pubrel:
			delete(p.unreleased, m.PacketID)
			l.write(&packets.Pubcomp{PacketID: m.PacketID})
		case *packets.Publish:
			if !p.unreleased[m.PacketID] {
				p.take(m.Payload)
			}
			if p.qos == 1 {
				l.write(&packets.Puback{PacketID: m.PacketID})
			} else {
				p.unreleased[m.PacketID] = true
				l.write(&packets.Pubrec{PacketID: m.PacketID})
			}
		}
	}
}

func (p *plainPair) take(payload []byte) {
	n, err := strconv.ParseInt(string(payload), 10, 64)
	p.must(err)
	p.report(p.sequence.Take(n))
	p.count(p.tallyName(), int(p.sequence.Next-p.received.Swap(p.sequence.Next)))
}

// awaitAll is for when the publisher has stopped.
func (p *plainPair) awaitAll() {
	p.await("the last of "+p.topic, func() error { return unless(p.received.Load() == p.published, "it has not come") })
}
