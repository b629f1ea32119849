package mqtt

import (
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

var sceneNames atomic.Int64

// A scene is one case in one version. Scenes share a broker, which is slow to
// start as a cluster, and so each has a topic and client ids of its own.
type scene struct {
	*testing.T
	broker  *harness.Broker
	version packet.Version
	topic   string
}

// scenes are cases by name.
type scenes map[string]func(scene)

// play runs some cases in both versions and others in MQTT 5 only, all in
// parallel on one broker.
func play(t *testing.T, both, only5 scenes, flags ...string) {
	t.Parallel()
	broker := harness.Start(t, flags...)
	run := func(label string, v packet.Version, cases scenes) {
		for name, act := range cases {
			t.Run(name+" in "+label, func(t *testing.T) {
				t.Parallel()
				act(newScene(t, broker, v))
			})
		}
	}
	run("3.1.1", packet.V311, both)
	run("5", packet.V5, both)
	run("5", packet.V5, only5)
}

func newScene(t *testing.T, broker *harness.Broker, v packet.Version) scene {
	return scene{t, broker, v, fmt.Sprint("t", sceneNames.Add(1))}
}

func (s scene) clean(id string) *packet.Connect   { return clean(s.version, s.topic+id) }
func (s scene) durable(id string) *packet.Connect { return durable(s.version, s.topic+id) }

func (s scene) dial() *client {
	s.Helper()
	return dial(s.T, s.broker.MQTT(), s.version)
}

func (s scene) connect(hello *packet.Connect) *client {
	s.Helper()
	return connect(s.T, s.broker.MQTT(), hello)
}

// guest connects a new client with a clean session.
func (s scene) guest() *client {
	s.Helper()
	return s.connect(s.clean(fmt.Sprint("guest", sceneNames.Add(1))))
}

// listener is a guest that has subscribed to the scene's topic.
func (s scene) listener(qos byte) *client {
	s.Helper()
	c := s.guest()
	c.subscribe(s.topic, qos)
	return c
}

// resume connects, and checks whether the broker had the session.
func (s scene) resume(hello *packet.Connect, present bool) *client {
	s.Helper()
	c := s.connect(hello)
	wantEqual(s, "session present", c.connack.SessionPresent, present)
	return c
}

// wantRefused checks that hello is refused with a reason and the connection closed.
func (s scene) wantRefused(hello *packet.Connect, reason packet.Reason) {
	s.Helper()
	c := s.dial()
	c.send(hello)
	wantEqual(s, "CONNACK", await[*packet.Connack](c, nil).Reason, reason)
	wantNone(s, c.awaitClose())
}

func wantEqual[V any](s scene, what string, got, want V) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantNone(s scene, packets []packet.Packet) {
	s.Helper()
	if len(packets) > 0 {
		s.Fatalf("got %s, want nothing", describe(packets...))
	}
}

// messageProperties has each property that must travel with a message unchanged.
var messageProperties = packet.Properties{
	PayloadIsText: true, ContentType: "text/plain; charset=utf-8", ResponseTopic: "replies/7", CorrelationData: []byte{0, 0xFF},
	User: []packet.User{{Key: "b", Value: "2"}, {Key: "a", Value: "één"}, {Key: "b", Value: ""}},
}
