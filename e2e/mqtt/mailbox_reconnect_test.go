package mqtt

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestOldPacketIDFreesItsSlotOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	sender := s.connect(clean(packet.V5, "sender"))
	for _, name := range []string{"before the resend", "after the resend", "clean start"} {
		hello := withRoom(durable(packet.V5, name), 1)
		c := s.consumer(hello, name)
		sender.publish(name, 1, "A")
		old := &packet.Ack{Kind: packet.Puback, ID: c.expect("A").ID}
		c.drop()

		c = dial(t, s.MQTT(), packet.V5)
		switch name {
		case "before the resend":
			c.send(hello, old, old)
			await[*packet.Connack](c, nil)
			for c.ping(); c.pending(lull); { // the resend may cross the ack
				c.expect("A")
			}
		case "after the resend":
			again := c.handshake(hello).expect("A")
			s.equal("the resend's id and DUP", []any{again.ID, again.Dup}, []any{old.ID, true})
			c.send(old, old)
		default:
			hello.CleanStart = true
			c.handshake(hello).send(old, old)
			c.subscribe(name, 1)
		}
		c.ping()
		sender.publish(name, 1, "B")
		sender.publish(name, 1, "C")
		b := c.expect("B")
		c.send(&packet.Ack{Kind: packet.Puback, ID: b.ID ^ 0x4000})
		c.wantSilence()
		c.ack(b)
		c.expect("C")
	}
}

func TestMailboxAckFromAnEarlierConnectionSettlesNoOtherMessage(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.send("pump", "A", "B", "C")
		c := s.consumer(durable(v, "device"), pumpFilter)
		a := c.expect("A")
		c.disconnect()
		other := s.consumer(clean(v, "other"), pumpFilter)
		other.ack(other.expect("A"))
		other.disconnect()

		c = s.resume(durable(v, "device"))
		c.ack(a) // perhaps before B is sent
		b := c.expect("B")
		c.ack(a)
		c.wantSilence()
		s.awaitFigure("backlog", 2)
		c.disconnect()

		c = s.connect(clean(v, "device"))
		c.ack(b)
		c.subscribe(pumpFilter, 1)
		c.ack(c.expect("B"))
		c.expect("C")
	})
}

func TestMailboxThatIsFullRefusesAllButASupersede(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		s.consumer(durable(v, "device"), pumpFilter).disconnect()
		s.call("PUT", "/mailboxes/pump", `{"max_mailbox_messages":10}`, nil)
		c := s.connect(clean(v, "sender"))
		for i := range 10 {
			c.publish(pumpName, 1, fmt.Sprint(i))
		}
		for range 5 {
			if s.wantRefusal(c, packet.Publish{Topic: pumpName, QoS: 1}, packet.QuotaExceeded, "max_mailbox_messages"); v == packet.V311 {
				c = s.connect(clean(v, "sender"))
			}
		}
		c.publish(pumpName+"/supersede", 1, "stop")
		s.equal("the mailbox", s.bodies("pump"), "[0 1 2 3 4 5 6 7 8 9 stop]")
		s.resume(durable(v, "device")).expect("stop")
	})
}

func TestHalfOpenConnectionLeavesItsSuccessorAlone(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		mourner := s.consumer(clean(v, "mourner"), "wills")
		withWill := func(will string, keepAlive uint16) *packet.Connect {
			hello := durable(v, "device")
			hello.KeepAlive, hello.Will = keepAlive, &packet.Publish{Topic: "wills", QoS: 1, Payload: []byte(will)}
			return hello
		}
		s.send("pump", "A")
		old := s.consumer(withWill("old", 2), pumpFilter)
		old.subscribe("plain", 1)
		old.expect("A") // and then it neither reads, writes nor closes

		c := s.resume(withWill("new", 0))
		a := c.expect("A")
		mourner.ack(mourner.expect("old"))
		s.equal("something came after the old keep-alive", c.pending(3500*time.Millisecond), false)
		mourner.wantSilence()
		mourner.publish("plain", 1, "news")
		c.expect("news")
		c.ack(a)
		s.awaitFigure("backlog", 0)
		c.drop()
		mourner.expect("new")
	})
}

func TestMailboxWillIsStored(t *testing.T) {
	bothVersions(t, func(t *testing.T, v packet.Version) {
		s := newSite(t, `{}`)
		c := s.consumer(clean(v, "monitor"), pumpFilter)
		hello := clean(v, "device")
		hello.Will = &packet.Publish{Topic: pumpName, QoS: 1, Payload: []byte("gone")}
		s.connect(hello).drop()
		c.expect("gone")
	})
}
