// Package mqtttest runs a test against real MQTT brokers on loopback: Cubby, in the
// test's process, and with the build tag "clients" Mosquitto too.
package mqtttest

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/cubbymq/cubby/internal/server"
)

// brokers start a broker until the test ends, and return its host:port.
var brokers = map[string]func(testing.TB) string{
	"cubby": func(t testing.TB) string { return Cubby(t).MQTTAddr() },
}

// EachBroker runs test in parallel, against a fresh broker of each kind.
func EachBroker(t *testing.T, test func(t *testing.T, address string)) {
	t.Parallel()
	for name, start := range brokers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// Cubby runs a broker until the test ends.
func Cubby(t testing.TB) *server.Server {
	t.Helper()
	s, stop, err := StartCubby()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// StartCubby is [Cubby] for an example.
func StartCubby() (s *server.Server, stop func() error, err error) {
	data, err := os.MkdirTemp("", "mqtttest-")
	if err != nil {
		return nil, nil, err
	}
	const freePort = "127.0.0.1:0"
	s, err = server.Start(context.Background(), server.Config{Data: data, HTTP: freePort, MQTT: freePort, AutoCreate: true})
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(data))
	}
	return s, func() error { return errors.Join(s.Close(), os.RemoveAll(data)) }, nil
}

// A Publisher is a plain paho client.
type Publisher struct{ client *paho.Client }

// NewPublisher connects a publisher, which the caller closes.
func NewPublisher(address string) (*Publisher, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	client := paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(conn)})
	if _, err := client.Connect(context.Background(), &paho.Connect{CleanStart: true, KeepAlive: 60}); err != nil {
		return nil, err
	}
	return &Publisher{client}, nil
}

// Publish returns when the broker has the message. Its user properties are given as a
// key, its value, the next key, and so on.
func (p *Publisher) Publish(topic string, qos byte, payload string, properties ...string) error {
	message := &paho.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Properties: &paho.PublishProperties{}}
	for i := 0; i < len(properties); i += 2 {
		message.Properties.User.Add(properties[i], properties[i+1])
	}
	_, err := p.client.Publish(context.Background(), message)
	return err
}

// Close disconnects.
func (p *Publisher) Close() error { return p.client.Disconnect(&paho.Disconnect{}) }
