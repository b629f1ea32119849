package mqtt

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestWills(t *testing.T) {
	play(t, scenes{
		"a lost connection publishes the will once": func(s scene) {
			listener, hello := s.listener(2), s.withWill(s.durable("a"), "gone")
			hello.Will.QoS, hello.Will.Retain = 2, true
			s.connect(hello).drop()
			wantEqual(s, "QoS", listener.ack(listener.expect("gone")).QoS, 2)
			wantEqual(s, "retain", s.listener(1).expect("gone").Retain, true)
			s.connect(s.clean("a"))
			listener.wantSilence()
		},
		"DISCONNECT withdraws the will": func(s scene) {
			listener := s.listener(1)
			s.connect(s.withWill(s.clean("a"), "gone")).disconnect()
			listener.wantSilence()
		},
		"a protocol error publishes the will": func(s scene) {
			listener := s.listener(1)
			s.connect(s.withWill(s.clean("a"), "gone")).send(s.clean("a"))
			listener.expect("gone")
		},
		"a takeover publishes the old will, and the old keep-alive spares the new one": func(s scene) {
			listener, hello := s.listener(1), s.withWill(s.durable("a"), "old")
			hello.KeepAlive = 1
			s.connect(hello) // left half open
			c := s.resume(s.withWill(s.durable("a"), "new"), true)
			listener.expect("old")
			time.Sleep(1500 * time.Millisecond)
			listener.wantSilence()
			c.ping()
			c.drop()
			listener.expect("new")
			s.resume(s.durable("a"), true)
		},
	}, scenes{
		"DISCONNECT can ask for the will, which keeps its properties": func(s scene) {
			listener, hello := s.listener(1), s.withWill(s.clean("a"), "gone")
			hello.Will.Properties = messageProperties
			s.connect(hello).send(&packet.Disconnect{Reason: packet.DisconnectWithWill})
			wantEqual(s, "properties", listener.expect("gone").Properties, messageProperties)
		},
		"a will topic with a wildcard is refused": func(s scene) {
			hello := s.withWill(s.clean("a"), "gone")
			hello.Will.Topic += "/#"
			s.wantRefused(hello, packet.TopicNameInvalid)
		},
		"a will that could never be published is refused": func(s scene) {
			for reason, wills := range map[packet.Reason][]packet.Publish{
				packet.TopicNameInvalid: {{Topic: "$cubby/x/pump"}, {Topic: "$cubby/devices/a pump"}},
				packet.MalformedPacket:  {{Topic: "a\nb"}, {Topic: "a", Properties: labelled("a", "\n")}},
				packet.ProtocolError:    {{Topic: "a", Properties: packet.Properties{ResponseTopic: "#"}}},
			} {
				for _, will := range wills {
					hello := s.clean("a")
					hello.Will = &will
					s.wantRefused(hello, reason)
				}
			}
		},
		"the will waits for its delay":              func(s scene) { s.wantWillAfter(time.Second, 1, 3600) },
		"the will waits no longer than the session": func(s scene) { s.wantWillAfter(time.Second, 3600, 1) },
		"the will does not wait without a session":  func(s scene) { s.wantWillAfter(0, 3600, 0) },
		"coming back within the delay withdraws the will": func(s scene) {
			listener, hello := s.listener(1), s.withWill(s.durable("a"), "gone")
			hello.Will.Properties.WillDelay = 2
			s.connect(hello).drop()
			s.resume(s.durable("a"), true)
			time.Sleep(2 * time.Second)
			listener.wantSilence()
		},
		"a clean start publishes a delayed will": func(s scene) {
			listener, hello := s.listener(1), s.withWill(s.durable("a"), "gone")
			hello.Will.Properties.WillDelay = 3600
			s.connect(hello).drop()
			listener.wantSilence()
			s.connect(s.clean("a"))
			listener.expect("gone")
		},
	})
}

// withWill gives hello a will for the scene's topic.
func (s scene) withWill(hello *packet.Connect, payload string) *packet.Connect {
	hello.Will = &packet.Publish{Topic: s.topic, QoS: 1, Payload: []byte(payload)}
	return hello
}

func (s scene) wantWillAfter(least time.Duration, willDelay, sessionExpiry uint32) {
	s.Helper()
	listener, hello := s.listener(1), s.withWill(s.durable("a"), "gone")
	hello.Will.Properties.WillDelay, hello.Properties.SessionExpiry = willDelay, &sessionExpiry
	c := s.connect(hello)
	began := time.Now()
	c.drop()
	listener.expect("gone")
	wantNotBefore(s, began, least)
}
