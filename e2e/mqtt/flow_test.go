package mqtt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestFlowControl(t *testing.T) {
	play(t, scenes{
		"a packet over the broker's limit ends the connection": func(s scene) {
			listener, c := s.listener(1), s.guest()
			p := packet.Publish{Topic: s.topic, QoS: 1, Payload: make([]byte, 1000)}
			p.Payload = make([]byte, 1000+2048-len(p.Append(nil, s.version)))
			c.publishWith(p)
			wantEqual(s, "size", len(listener.receive().Payload), len(p.Payload))
			p.ID, p.Payload = 2, append(p.Payload, 0)
			c.send(&p)
			wantNone(s, c.wantDisconnect(packet.PacketTooLarge))
			listener.wantSilence()
		},
	}, scenes{
		"CONNACK states the limits": func(s scene) {
			limits := s.guest().connack.Properties
			wantEqual(s, "receive maximum", limits.ReceiveMaximum, 5)
			wantEqual(s, "maximum packet size", limits.MaximumPacketSize, 2048)
		},
		"one publish beyond the broker's Receive Maximum ends the connection": func(s scene) {
			c, messages := s.guest(), numbered(s.topic, 2, 0, 6)
			c.send(messages[:5]...)
			for id := range uint16(5) {
				c.awaitAck(packet.Pubrec, id+1)
			}
			c.ping()
			c.send(messages[5])
			wantNone(s, c.wantDisconnect(packet.ReceiveMaximumExceeded))
		},
		"a client that keeps the broker's window full is never cut off": func(s scene) {
			c, messages := s.guest(), numbered(s.topic, 1, 0, 100)
			c.send(messages[:5]...)
			for i, next := range messages[5:] {
				c.awaitAck(packet.Puback, uint16(i+1))
				c.send(next)
			}
			c.awaitAck(packet.Puback, 100)
		},
		"a slot is held until PUBACK, in any order": func(s scene) {
			c := s.narrow(2)
			s.publishNumbers(1, 4)
			c.expect("0")
			second := c.expect("1")
			c.wantSilence()
			c.ack(second)
			c.ack(second) // frees nothing more
			c.expect("2")
			c.wantSilence()
		},
		"a slot is held until PUBCOMP": func(s scene) {
			c := s.narrow(1)
			s.publishNumbers(2, 2)
			id := c.expect("0").ID
			c.send(&packet.Ack{Kind: packet.Pubrec, ID: id})
			c.awaitAck(packet.Pubrel, id)
			c.wantSilence()
			c.send(&packet.Ack{Kind: packet.Pubcomp, ID: id})
			c.expect("1")
		},
		"a failing ack frees the slot and ends the delivery": func(s scene) {
			c := s.narrow(1)
			for qos, kind := range map[byte]packet.Kind{1: packet.Puback, 2: packet.Pubrec} {
				s.publishNumbers(qos, 2)
				c.send(&packet.Ack{Kind: kind, ID: c.expect("0").ID, Reason: packet.UnspecifiedError})
				c.ack(c.expect("1"))
			}
			c.wantSilence()
			c.disconnect()
			s.narrow(1).wantSilence()
		},
		"QoS 0 needs no slot": func(s scene) {
			c := s.narrow(1)
			s.publishNumbers(1, 1)
			c.expect("0")
			s.guest().publish(s.topic, 0, "urgent")
			c.expect("urgent")
		},
		"resends keep to the new connection's window": func(s scene) {
			c := s.narrow(3)
			s.publishNumbers(1, 4)
			ids := []uint16{c.expect("0").ID, c.expect("1").ID, c.expect("2").ID}
			c = s.narrow(1)
			for i, id := range ids {
				p := c.expect(fmt.Sprint(i))
				wantEqual(s, "id", p.ID, id)
				c.wantSilence()
				c.ack(p)
			}
			c.expect("3")
		},
		"a message too large for the client is skipped": func(s scene) {
			hello := s.durable("a")
			hello.Properties.MaximumPacketSize, hello.Properties.ReceiveMaximum = 100, 1
			c, sender := s.connect(hello), s.guest()
			c.subscribe(s.topic, 2)
			for qos := range byte(3) {
				fits := strings.Repeat("x", 100-len((&packet.Publish{Topic: s.topic, QoS: qos}).Append(nil, s.version)))
				sender.publish(s.topic, qos, fits+"x")
				sender.publish(s.topic, qos, fits)
				c.ack(c.expect(fits))
			}
			c.disconnect()
			s.resume(s.durable("a"), true).wantSilence()
		},
	}, "--mqtt-receive-maximum=5", "--mqtt-max-packet=2KiB")
}

// narrow connects one lasting session with a Receive Maximum, subscribed at QoS 2.
func (s scene) narrow(window uint16) *client {
	s.Helper()
	hello := s.durable("narrow")
	hello.Properties.ReceiveMaximum = window
	c := s.connect(hello)
	c.subscribe(s.topic, 2)
	return c
}

// publishNumbers publishes "0", "1" and so on to the scene's topic.
func (s scene) publishNumbers(qos byte, count int) {
	s.Helper()
	sender := s.guest()
	for i := range count {
		sender.publish(s.topic, qos, fmt.Sprint(i))
	}
}

func TestAFullSessionQueueRefuses(t *testing.T) {
	t.Parallel()
	const capacity, batch = 100_000, 2000
	s := newScene(t, harness.Start(t), packet.V5)
	s.subscriber("away", 1).disconnect()
	sender := s.guest()
	for first := 0; first < capacity; first += batch {
		sender.send(numbered(s.topic, 1, first, batch)...)
		for id := range uint16(batch) {
			wantEqual(s, "PUBACK", sender.awaitAck(packet.Puback, id+1).Reason, packet.Success)
		}
	}

	other := s.listener(2)
	for _, qos := range []byte{1, 2} {
		wantEqual(s, "answer", sender.tryPublish(packet.Publish{Topic: s.topic, QoS: qos}).Reason, packet.QuotaExceeded)
	}
	wantPublishRefused(s, s.connect(clean(packet.V311, "old")), s.topic, packet.QuotaExceeded)
	other.wantSilence() // or the sender's retry would be a duplicate
	sender.publish(s.topic+"/other", 1, "unaffected")

	c := s.resume(s.durable("away"), true)
	for i := range capacity {
		c.ack(c.expect(fmt.Sprint(i)))
	}
	sender.publish(s.topic, 1, "room again")
	c.expect("room again")
}
