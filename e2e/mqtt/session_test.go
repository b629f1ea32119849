package mqtt

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestSessions(t *testing.T) {
	play(t, scenes{
		"a session collects messages while its client is away": func(s scene) {
			s.subscriber("a", 2).disconnect()
			sender := s.guest()
			sender.publish(s.topic, 1, "one")
			sender.publish(s.topic, 2, "two")
			c := s.resume(s.durable("a"), true)
			wantEqual(s, "QoS", c.ack(c.expect("one")).QoS, 1)
			wantEqual(s, "QoS", c.ack(c.expect("two")).QoS, 2)
			c.disconnect()
			s.resume(s.durable("a"), true).wantSilence()
		},
		"a clean start discards the session, and leaves none": func(s scene) {
			s.subscriber("a", 1).disconnect()
			sender := s.guest()
			sender.publish(s.topic, 1, "queued")
			c := s.resume(s.clean("a"), false)
			sender.publish(s.topic, 1, "live")
			c.wantSilence()
			c.disconnect()
			s.resume(s.durable("a"), false)
		},
		"unacknowledged messages return first, with their ids, order and DUP": func(s scene) {
			c, sender := s.subscriber("a", 2), s.guest()
			var owed []*packet.Publish
			for i := range 20 {
				sender.publish(s.topic, byte(1+i%2), fmt.Sprint(i))
				p := c.expect(fmt.Sprint(i))
				wantEqual(s, "DUP on the first delivery", p.Dup, false)
				if i%3 == 2 { // an ack is not cumulative
					c.ack(p)
				} else {
					p.Dup, owed = true, append(owed, p)
				}
			}
			c.wantSilence() // nothing is resent on a live connection
			c.disconnect()
			sender.publish(s.topic, 1, "new")
			for range 2 {
				c = s.resume(s.durable("a"), true)
				for _, want := range owed {
					wantEqual(s, "resent message", c.receive(), want)
				}
				c.expect("new")
				c.drop()
			}
		},
		"after PUBREC only the PUBREL returns": func(s scene) {
			c := s.subscriber("a", 2)
			s.guest().publish(s.topic, 2, "once")
			id := c.expect("once").ID
			c.send(&packet.Ack{Kind: packet.Pubrec, ID: id})
			c.awaitAck(packet.Pubrel, id)
			c.drop()

			c = s.resume(s.durable("a"), true)
			wantEqual[packet.Packet](s, "first packet", c.next(), &packet.Ack{Kind: packet.Pubrel, ID: id})
			c.send(&packet.Ack{Kind: packet.Pubcomp, ID: id})
			c.wantSilence()
			c.disconnect()
			s.resume(s.durable("a"), true).wantSilence()
		},
		"each direction has its own packet ids": func(s scene) {
			c := s.subscriber("a", 1)
			s.guest().publish(s.topic, 1, "owed")
			id := c.expect("owed").ID
			c.send(&packet.Publish{Topic: s.topic + "/other", ID: id, QoS: 1})
			c.awaitAck(packet.Puback, id)
			c.drop()
			wantEqual(s, "id", s.resume(s.durable("a"), true).expect("owed").ID, id)
		},
		"an ack may come before the resend, and again after it": func(s scene) {
			c := s.subscriber("a", 1)
			s.guest().publish(s.topic, 1, "owed")
			ack := &packet.Ack{Kind: packet.Puback, ID: c.expect("owed").ID}
			c.drop()
			c = s.dial()
			c.send(s.durable("a"), ack)
			c.ping()
			c.send(ack)
			c.ping()
			c.disconnect()
			s.resume(s.durable("a"), true).wantSilence()
		},
		"an unknown ack settles nothing": func(s scene) {
			c := s.subscriber("a", 1)
			s.guest().publish(s.topic, 1, "owed")
			id := c.expect("owed").ID
			c.send(&packet.Ack{Kind: packet.Puback, ID: id + 1}, &packet.Ack{Kind: packet.Pubcomp, ID: id + 2})
			c.ping()
			c.disconnect()
			s.resume(s.durable("a"), true).expect("owed")
		},
		"a second connection takes the session over": func(s scene) {
			old, sender := s.subscriber("a", 1), s.guest()
			sender.publish(s.topic, 1, "owed")
			owed := old.expect("owed")
			c := s.resume(s.durable("a"), true)
			_ = old.write((&packet.Ack{Kind: packet.Puback, ID: owed.ID}).Append(nil, s.version)) // too late, if it arrives at all
			sender.publish(s.topic, 1, "new")
			wantNone(s, old.wantDisconnect(packet.SessionTakenOver))

			owed.Dup = true
			wantEqual(s, "resent message", c.receive(), owed)
			c.expect("new")
			c.drop()
			s.resume(s.durable("a"), true).expect("owed")
		},
		"a clean session that is taken over does not end its successor": func(s scene) {
			old := s.connect(s.clean("a"))
			c := s.resume(s.clean("a"), false)
			c.subscribe(s.topic, 1)
			old.wantDisconnect(packet.SessionTakenOver)
			s.guest().publish(s.topic, 1, "still here")
			c.expect("still here")
		},
	}, scenes{
		"a session without an expiry ends with its connection": func(s scene) {
			hello := s.clean("a")
			hello.CleanStart = false
			s.connect(hello).disconnect()
			s.resume(hello, false)
		},
		"a session expires only while its client is away": func(s scene) {
			hello := s.durable("a")
			hello.Properties.SessionExpiry = new(uint32(1))
			gone := s.connect(hello)
			gone.disconnect()
			hello.ClientID += "stays"
			stays := s.connect(hello)
			stays.subscribe(s.topic, 1)
			time.Sleep(1500 * time.Millisecond)
			s.resume(s.durable("a"), false).publish(s.topic, 1, "still here")
			stays.expect("still here")
		},
		"DISCONNECT can shorten or lengthen the expiry": func(s scene) {
			hello := s.durable("a")
			hello.Properties.SessionExpiry = new(uint32(1))
			s.connect(hello).leaveFor(3600)
			time.Sleep(1500 * time.Millisecond)
			s.resume(s.durable("a"), true).leaveFor(0)
			s.resume(s.durable("a"), false)
		},
		"DISCONNECT cannot give an expiry to a session without one": func(s scene) {
			c := s.connect(s.clean("a"))
			c.send(&packet.Disconnect{Properties: packet.Properties{SessionExpiry: new(uint32(3600))}})
			c.wantDisconnect(packet.ProtocolError)
			s.resume(s.durable("a"), false)
		},
	})
}

// subscriber starts a lasting session that has subscribed to the scene's topic.
func (s scene) subscriber(id string, qos byte) *client {
	s.Helper()
	c := s.resume(s.durable(id), false)
	c.subscribe(s.topic, qos)
	return c
}

// leaveFor disconnects with a new session expiry.
func (c *client) leaveFor(seconds uint32) {
	c.t.Helper()
	c.send(&packet.Disconnect{Properties: packet.Properties{SessionExpiry: &seconds}})
	c.awaitClose()
}
