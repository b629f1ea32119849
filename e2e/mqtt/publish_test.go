package mqtt

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestPublish(t *testing.T) {
	play(t, scenes{
		"a message comes at the lower of two QoS levels": func(s scene) {
			c := s.guest()
			for granted := range byte(3) {
				wantEqual(s, "granted QoS", c.subscribe(s.topic, granted), granted)
				for qos := range byte(3) {
					c.publish(s.topic, qos, "echo")
					got := c.ack(c.expect("echo"))
					wantEqual(s, "message", got, &packet.Publish{Topic: s.topic, ID: got.ID, QoS: min(qos, granted), Payload: got.Payload})
				}
			}
			c.wantSilence()
		},
		"payloads pass between versions": func(s scene) {
			c, sender := s.connect(clean(packet.V311+packet.V5-s.version, s.topic)), s.guest()
			c.subscribe(s.topic, 1)
			for _, payload := range []string{"", "\x00\xff", strings.Repeat("large", 600_000)} {
				sender.publishWith(packet.Publish{Topic: s.topic, QoS: 1, Payload: []byte(payload), Properties: packet.Properties{ContentType: "any"}})
				wantEqual(s, "payload is intact", string(c.ack(c.receive()).Payload) == payload, true)
			}
		},
		"pipelined messages and their acks keep their order": func(s scene) {
			const count = 200
			for qos, answer := range map[byte]packet.Kind{1: packet.Puback, 2: packet.Pubrec} {
				c, sender := s.listener(qos), s.guest()
				sender.send(numbered(s.topic, qos, 0, count)...)
				for i := range count {
					got := await[*packet.Ack](sender, nil)
					wantEqual(s, "ack", fmt.Sprint(got.Kind, got.ID), fmt.Sprint(answer, i+1))
					sender.send(releaseOf(got)...)
				}
				for i := range count {
					c.ack(c.expect(fmt.Sprint(i)))
				}
				c.disconnect()
			}
		},
		"a repeated QoS 2 publish is delivered once": func(s scene) {
			c, sender := s.listener(2), s.connect(s.durable("sender"))
			p := &packet.Publish{Topic: s.topic, ID: 7, QoS: 2, Payload: []byte("once")}
			sender.send(p)
			sender.awaitAck(packet.Pubrec, 7)
			sender.drop()

			sender, p.Dup = s.resume(s.durable("sender"), true), true
			sender.send(p)
			sender.send(releaseOf(sender.awaitAck(packet.Pubrec, 7))...)
			wantEqual(s, "PUBCOMP", sender.awaitAck(packet.Pubcomp, 7).Reason, packet.Success)
			sender.send(&packet.Publish{Topic: s.topic, ID: 7, QoS: 2, Payload: []byte("the id is free again")})
			sender.send(releaseOf(sender.awaitAck(packet.Pubrec, 7))...)
			c.ack(c.expect("once"))
			c.ack(c.expect("the id is free again"))
		},
		"an unknown PUBREL is answered": func(s scene) {
			c, want := s.guest(), packet.Success
			if s.version == packet.V5 {
				want = packet.PacketIdentifierNotFound
			}
			c.send(&packet.Ack{Kind: packet.Pubrel, ID: 9})
			wantEqual(s, "PUBCOMP", c.awaitAck(packet.Pubcomp, 9).Reason, want)
		},
		"what was sent just before DISCONNECT counts": func(s scene) {
			c := s.listener(1)
			s.guest().send(append(numbered(s.topic, 0, 0, 3), &packet.Disconnect{})...)
			for i := range 3 {
				c.expect(fmt.Sprint(i))
			}
		},
		"a topic name with a wildcard is refused": func(s scene) {
			c := s.guest()
			c.subscribe(s.topic+"/#", 1)
			for _, topic := range []string{s.topic + "/+", s.topic + "/#"} {
				wantPublishRefused(s, s.guest(), topic, packet.TopicNameInvalid)
			}
			c.wantSilence()
		},
	}, scenes{
		"properties pass through": func(s scene) {
			c := s.listener(2)
			for qos := range byte(3) {
				c.publishWith(packet.Publish{Topic: s.topic, QoS: qos, Properties: messageProperties})
				wantEqual(s, "properties", c.ack(c.receive()).Properties, messageProperties)
			}
		},
		"an expired message is dropped, and another has the time remaining": func(s scene) {
			c, sender := s.connect(s.durable("a")), s.guest()
			c.subscribe(s.topic, 1)
			c.disconnect()
			for _, life := range []uint32{1, 100} {
				sender.publishWith(packet.Publish{Topic: s.topic, QoS: 1, Payload: fmt.Append(nil, life), Properties: packet.Properties{MessageExpiry: &life}})
			}
			time.Sleep(1500 * time.Millisecond)
			left := s.connect(s.durable("a")).expect("100").Properties.MessageExpiry
			wantEqual(s, "the expiry is below 100 s", left != nil && *left < 100 && *left > 60, true)
		},
		"a client's alias stands for a topic until the connection ends": func(s scene) {
			c, sender := s.listener(1), s.connect(s.durable("sender"))
			alias := packet.Properties{TopicAlias: sender.connack.Properties.TopicAliasMaximum}
			for _, topic := range []string{s.topic + "/other", s.topic, ""} {
				sender.publishWith(packet.Publish{Topic: topic, QoS: 1, Properties: alias})
			}
			for range 2 {
				got := c.receive()
				wantEqual(s, "message", got, &packet.Publish{Topic: s.topic, ID: got.ID, QoS: 1})
			}
			sender = s.resume(s.durable("sender"), true)
			sender.send(&packet.Publish{Properties: alias})
			sender.wantDisconnect(packet.ProtocolError)
		},
		"an alias out of range ends the connection": func(s scene) {
			c := s.guest()
			c.send(&packet.Publish{Topic: s.topic, Properties: packet.Properties{TopicAlias: c.connack.Properties.TopicAliasMaximum + 1}})
			c.wantDisconnect(packet.TopicAliasInvalid)
			c = s.guest()
			wantEqual(s, "write", c.write([]byte("\x30\x07\x00\x01a\x03\x23\x00\x00")), nil) // alias 0
			c.wantDisconnect(packet.TopicAliasInvalid)
		},
		"the broker uses aliases as far as the client allows": func(s scene) {
			hello := s.clean("a")
			hello.Properties.TopicAliasMaximum = 1
			c := s.connect(hello)
			c.subscribe(s.topic+"/+", 1)
			var aliased string
			for i, topic := range []string{"/a", "/a", "/b", "/a", "/b"} {
				c.publish(s.topic+topic, 1, "")
				got := c.ack(c.receive())
				wantEqual(s, "the alias is in range", got.Properties.TopicAlias <= 1, true)
				if i == 1 {
					wantEqual(s, "a repeated topic", got.Topic, "")
				}
				if got.Topic == "" {
					got.Topic = aliased
				} else if got.Properties.TopicAlias == 1 {
					aliased = got.Topic
				}
				wantEqual(s, "topic", got.Topic, s.topic+topic)
			}
		},
		"a client may not send a subscription id": func(s scene) {
			c := s.guest()
			c.send(&packet.Publish{Topic: s.topic, Properties: packet.Properties{SubscriptionIDs: []uint32{1}}})
			c.wantDisconnect(packet.ProtocolError)
		},
	})
}

// numbered returns count messages whose payloads count from first, and whose ids from 1.
func numbered(topic string, qos byte, first, count int) (messages []packet.Packet) {
	for i := range count {
		messages = append(messages, &packet.Publish{Topic: topic, ID: uint16(i + 1), QoS: qos, Payload: fmt.Append(nil, first+i)})
	}
	return messages
}

// releaseOf returns what the sender of a message owes for an ack: a PUBREL, or nothing.
func releaseOf(a *packet.Ack) []packet.Packet {
	if a.Kind != packet.Pubrec {
		return nil
	}
	return []packet.Packet{&packet.Ack{Kind: packet.Pubrel, ID: a.ID}}
}

// wantPublishRefused checks that a QoS 1 publish gets a reason in MQTT 5, in
// either packet that can carry it, and a closed connection without an ack in 3.1.1.
func wantPublishRefused(s scene, c *client, topic string, reason packet.Reason) {
	s.Helper()
	c.send(&packet.Publish{Topic: topic, ID: c.newID(), QoS: 1, Payload: []byte("refused")})
	if c.version == packet.V311 {
		wantNone(s, c.awaitClose())
		return
	}
	switch answer := c.next().(type) {
	case *packet.Ack:
		wantEqual(s, "PUBACK", answer.Reason, reason)
	case *packet.Disconnect:
		wantEqual(s, "DISCONNECT", answer.Reason, reason)
	default:
		s.Fatalf("got %s, want %v", describe(answer), reason)
	}
}
