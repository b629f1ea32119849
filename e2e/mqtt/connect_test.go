package mqtt

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestConnect(t *testing.T) {
	play(t, scenes{
		"a second CONNECT ends the connection": func(s scene) {
			c := s.guest()
			c.send(s.clean("again"))
			wantNone(s, c.wantDisconnect(packet.ProtocolError))
		},
		"nothing may come before CONNECT": func(s scene) {
			listener, c := s.listener(0), s.dial()
			c.send(&packet.Publish{Topic: s.topic})
			wantNone(s, c.awaitClose())
			listener.wantSilence()
		},
		"a wrong protocol name or level is refused": func(s scene) {
			for at, wrong := range map[int]byte{4: 'H', 8: 6} {
				hello := s.clean("a").Append(nil, s.version)
				hello[at] = wrong
				c := dial(s.T, s.broker.MQTT(), packet.V311) // the broker cannot know that the client speaks more
				wantEqual(s, "write", c.write(hello), nil)
				wantEqual(s, "answer", c.awaitClose(), []packet.Packet{&packet.Connack{Reason: packet.UnsupportedProtocolVersion}})
			}
		},
		"packets may follow CONNECT at once": func(s scene) {
			c := s.dial()
			c.send(s.clean("a"),
				&packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: s.topic, QoS: 1}}},
				&packet.Publish{Topic: s.topic, ID: 2, QoS: 1, Payload: []byte("early")})
			if first, ok := c.next().(*packet.Connack); !ok || first.Reason != packet.Success {
				s.Fatal("the first answer is not a CONNACK that accepts")
			}
			c.expect("early")
		},
		"clients without an id are kept apart": func(s scene) {
			first, second := s.connect(clean(s.version, "")), s.connect(clean(s.version, ""))
			first.subscribe(s.topic, 1)
			second.publish(s.topic, 1, "hello")
			first.expect("hello")
			second.wantSilence()
		},
		"a lasting session without an id": func(s scene) {
			hello := durable(s.version, "")
			if s.version == packet.V311 {
				s.wantRefused(hello, packet.ClientIdentifierNotValid)
				return
			}
			c := s.resume(hello, false)
			c.disconnect()
			s.resume(durable(s.version, c.connack.Properties.AssignedClientID), true)
		},
		"a silent client is dropped and its will published": func(s scene) {
			listener, hello := s.listener(1), s.withWill(s.clean("a"), "gone")
			hello.KeepAlive = 1
			began := time.Now()
			s.connect(hello).wantDisconnect(packet.KeepAliveTimeout)
			wantNotBefore(s, began, 1500*time.Millisecond)
			listener.expect("gone")
		},
		"pings keep a client alive": func(s scene) {
			hello := s.clean("a")
			hello.KeepAlive = 2
			c := s.connect(hello)
			for began := time.Now(); time.Since(began) < 3500*time.Millisecond; {
				c.wantSilence()
			}
		},
		"keep-alive 0 is accepted": func(s scene) {
			hello := s.clean("a")
			hello.KeepAlive = 0
			s.connect(hello).wantSilence()
		},
	}, scenes{
		"a long keep-alive is answered with the broker's": func(s scene) {
			for asked, want := range map[uint16]uint16{0: 60, 30: 30, 120: 60} {
				hello := s.clean("a")
				hello.KeepAlive = asked
				got := asked
				if answer := s.connect(hello).connack.Properties.ServerKeepAlive; answer != nil {
					got = *answer
				}
				wantEqual(s, "keep-alive", got, want)
			}
		},
		"an unknown authentication method is refused": func(s scene) {
			hello := s.clean("a")
			hello.Properties.AuthenticationMethod = "unheard-of"
			s.wantRefused(hello, packet.BadAuthenticationMethod)
		},
	})
}

func wantNotBefore(s scene, began time.Time, least time.Duration) {
	s.Helper()
	if took := time.Since(began); took < least {
		s.Errorf("it happened after %v, which is before %v", took, least)
	}
}
