//go:build clients

package clients

import (
	"net"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

// An mqttClient is one stock client, with one version of the protocol and one transport.
type mqttClient struct {
	name      string
	version   int    // as in CONNECT: 4 is 3.1.1
	transport string // tcp, tls or ws
	connect   func(*testing.T, mqttOptions) (mqttConn, error)
	manual    bool // can withhold an ack
	blocks    bool // reads nothing more while it does
}

var mqttClients = []mqttClient{
	{name: "mosquitto-311", version: 4, transport: "tcp", connect: connectMosquitto},
	{name: "mosquitto-5", version: 5, transport: "tcp", connect: connectMosquitto},
	{name: "python-311", version: 4, transport: "tcp", connect: pahoPython.connectMQTT, manual: true},
	{name: "python-5", version: 5, transport: "tcp", connect: pahoPython.connectMQTT, manual: true},
	{name: "python-5-tls", version: 5, transport: "tls", connect: pahoPython.connectMQTT, manual: true},
	{name: "mqttjs-311", version: 4, transport: "tcp", connect: mqttJS.connectMQTT, manual: true, blocks: true},
	{name: "mqttjs-5", version: 5, transport: "tcp", connect: mqttJS.connectMQTT, manual: true, blocks: true},
	{name: "mqttjs-311-ws", version: 4, transport: "ws", connect: mqttJS.connectMQTT, manual: true, blocks: true},
	{name: "mqttjs-5-ws", version: 5, transport: "ws", connect: mqttJS.connectMQTT, manual: true, blocks: true},
	{name: "go-311", version: 4, transport: "tcp", connect: connectPaho311, manual: true},
	{name: "go-5", version: 5, transport: "tcp", connect: connectPaho5, manual: true},
}

// mqttOptions have the subscription too, since mosquitto_sub takes it only as it starts.
type mqttOptions struct {
	Host      string `json:"host"`
	Port      string `json:"port"`
	Transport string `json:"transport"`
	Version   int    `json:"version"`

	User     string `json:"user"`
	Password string `json:"password"`
	// CAFile, if set, is the authority that a client whose transport is tls checks the broker by.
	CAFile string `json:"ca_file"`

	ID         string `json:"id"`
	Persistent bool   `json:"persistent"`
	Will       string `json:"will"` // the name to which "gone" is published, at QoS 1
	Filter     string `json:"filter"`
	QoS        byte   `json:"qos"`
	Manual     bool   `json:"manual"`

	brief bool // will disconnect once it has subscribed
}

func (o mqttOptions) address() string { return net.JoinHostPort(o.Host, o.Port) }

const (
	lastWill      = "gone"
	sessionExpiry = 3600 // seconds
)

type mqttMessage struct {
	Name       string            `json:"name"`
	Payload    []byte            `json:"payload"`
	QoS        byte              `json:"qos"`
	Retain     bool              `json:"retain"`
	Properties map[string]string `json:"properties"` // user properties

	ack func()
}

// An mqttConn is a connected client, whose subscription has been granted.
type mqttConn interface {
	// publish returns when the flow of the message's QoS has ended.
	publish(mqttMessage) error
	next() mqttMessage
	// disconnect says goodbye on a brief connection. crash ends any, and does not.
	disconnect()
	crash()
}

// An mqttScene is one client's turn at a broker. Its topic, and its ordinary names, are its own.
type mqttScene struct {
	cubby
	client mqttClient
}

// withEachMQTT runs a scenario on one broker with each client that has what it needs.
func withEachMQTT(t *testing.T, able func(mqttClient) bool, scenario func(*testing.T, mqttScene)) {
	t.Parallel()
	c := serve(t, nil)
	for _, client := range mqttClients {
		if able(client) {
			t.Run(client.name, func(t *testing.T) {
				scenario(t, mqttScene{cubby{c.Broker, t, client.name}, client})
			})
		}
	}
}

func anyClient(mqttClient) bool    { return true }
func acksByHand(c mqttClient) bool { return c.manual }

func (s mqttScene) ordinary(name string) string { return s.topic + "/" + name }
func (s mqttScene) mailbox(name string) string  { return "$cubby/" + s.topic + "/" + name }
func (s mqttScene) asGroup(name string) string  { return "$share/" + group + "/" + s.mailbox(name) }

// try connects, in a cluster to the next node.
func (s mqttScene) try(o mqttOptions) (mqttConn, error) {
	s.t.Helper()
	address := s.MQTT()
	if s.client.transport == "ws" {
		address = harness.HostPort(s.HTTP())
	}
	var err error
	o.Host, o.Port, err = net.SplitHostPort(address)
	must(s.t, err)
	o.Transport, o.Version = s.client.transport, s.client.version
	return s.client.connect(s.t, o)
}

func (s mqttScene) connect(o mqttOptions) mqttPeer {
	s.t.Helper()
	conn, err := s.try(o)
	must(s.t, err)
	return mqttPeer{conn, s.t}
}

// visit connects, subscribes, and leaves politely.
func (s mqttScene) visit(o mqttOptions) {
	s.t.Helper()
	o.brief = true
	s.connect(o).disconnect()
}

// properties returns what a client of this version can send or see of some user properties.
func (s mqttScene) properties(all map[string]string) map[string]string {
	if s.client.version < 5 {
		return nil
	}
	return all
}

// An mqttPeer is a connection on which nothing may fail.
type mqttPeer struct {
	mqttConn
	t *testing.T
}

func (p mqttPeer) send(m mqttMessage) {
	p.t.Helper()
	must(p.t, p.publish(m))
}

// expect fails unless the very next message is this one. It may have further properties.
func (p mqttPeer) expect(want mqttMessage) mqttMessage {
	p.t.Helper()
	got := p.next()
	if got.Name != want.Name || string(got.Payload) != string(want.Payload) || got.QoS != want.QoS || got.Retain != want.Retain {
		const form = "%.40q on %s (QoS %d, retain %v)"
		p.t.Fatalf("got "+form+", want "+form, got.Payload, got.Name, got.QoS, got.Retain, want.Payload, want.Name, want.QoS, want.Retain)
	}
	for key, value := range want.Properties {
		if got.Properties[key] != value {
			p.t.Fatalf("%.40q has the properties %v, want %s=%s", got.Payload, got.Properties, key, value)
		}
	}
	return got
}
