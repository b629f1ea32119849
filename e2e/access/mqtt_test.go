package access

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// A link is a version of MQTT and a way to the broker.
type link struct {
	name      string
	version   packet.Version
	webSocket bool
}

var (
	mqtt5     = link{"MQTT 5", packet.V5, false}
	mqtt311   = link{"MQTT 3.1.1", packet.V311, false}
	webSocket = link{"MQTT over WebSocket", packet.V5, true}
)

// An mqttClient keeps a record of all that it is told.
type mqttClient struct {
	scene   *scene
	conn    net.Conn
	reader  *bufio.Reader
	version packet.Version
	answer
}

// open sends CONNECT and the next packets in one piece, so that a refusal has to stop those too.
func (l link) open(s *scene, c caller, hello packet.Connect, next ...packet.Packet) *mqttClient {
	var conn net.Conn
	if l.webSocket {
		socket, _, err := websocket.Dial(s.Context(), s.broker.HTTP()+"/mqtt", &websocket.DialOptions{Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // the library does
		s.ok(err)
		conn = websocket.NetConn(s.Context(), socket, websocket.MessageBinary)
	} else {
		var err error
		conn, err = net.DialTimeout("tcp", s.broker.MQTT(), patience)
		s.ok(err)
	}
	hello.Version, hello.ClientID = l.version, s.fill(cmp.Or(hello.ClientID, s.clientID))
	if c != (caller{}) {
		hello.UserName, hello.Password = new(cmp.Or(c.key, "token")), []byte(cmp.Or(c.secret, c.token))
	}
	client := &mqttClient{s, conn, bufio.NewReader(conn), l.version, answer{verdict: served}}
	client.send(append([]packet.Packet{&hello}, next...)...)
	return client
}

func (c *mqttClient) send(packets ...packet.Packet) {
	var data []byte
	for _, p := range packets {
		data = p.Append(data, c.version)
	}
	_, _ = c.conn.Write(data) // the next read shows a failure
}

// await reads until the record has a text, or there is a refusal. It returns the last packet.
func (c *mqttClient) await(text string) (p packet.Packet) {
	for c.verdict == served && !strings.Contains(c.text, text) {
		deadline := time.Now().Add(patience)
		_ = c.conn.SetReadDeadline(deadline) // if it fails, so does the read
		var err error
		if p, err = packet.Read(c.reader, c.version, 1<<20); err == nil {
			c.note(p)
		} else if c.verdict, c.text = failed, c.text+"closed\n"; c.version == packet.V311 && time.Now().Before(deadline) {
			c.verdict = forbidden // it has no other way to refuse a publish
		}
	}
	return p
}

func (c *mqttClient) note(p packet.Packet) {
	var reason packet.Reason
	switch p := p.(type) {
	case *packet.Connack:
		reason, c.text = p.Reason, c.text+fmt.Sprintf("CONNACK present=%t %s", p.SessionPresent, p.Properties.ReasonString)
	case *packet.Suback:
		reason, c.text = p.Reasons[0], c.text+"SUBACK "+p.Properties.ReasonString
	case *packet.Ack:
		reason, c.text = p.Reason, c.text+"acknowledged "+p.Properties.ReasonString
	case *packet.Disconnect:
		reason, c.text = p.Reason, c.text+"DISCONNECT "+p.Properties.ReasonString
	case *packet.Publish:
		c.text += fmt.Sprintf("PUBLISH %s %s", p.Topic, p.Payload)
	default:
		c.text += fmt.Sprintf("%T", p)
	}
	switch c.text += "\n"; {
	case reason == packet.BadUserNameOrPassword:
		c.verdict = unauthenticated
	case reason == packet.NotAuthorized, reason == packet.UnspecifiedError && c.version == packet.V311:
		c.verdict = forbidden
	case reason >= packet.UnspecifiedError:
		c.verdict = failed
	}
}

// end closes the connection without a goodbye.
func (c *mqttClient) end() answer {
	c.conn.Close()
	return c.answer
}

// message returns one for a name. Properties alternate key and value.
func (s *scene) message(name string, qos byte, properties ...string) *packet.Publish {
	p := &packet.Publish{Topic: s.fill(name), ID: 1, QoS: qos, Payload: []byte("x"), Retain: !strings.HasPrefix(name, "$cubby/")}
	for i := 0; i < len(properties); i += 2 {
		p.Properties.User = append(p.Properties.User, packet.User{Key: properties[i], Value: s.fill(properties[i+1])})
	}
	return p
}

func (s *scene) subscription(filter string, qos byte) *packet.Subscribe {
	return &packet.Subscribe{ID: 2, Subscriptions: []packet.Subscription{{Filter: s.fill(filter), QoS: qos}}}
}

var clean = packet.Connect{CleanStart: true}

func (l link) publish(name string, qos byte, properties ...string) operation {
	return operation{l.name + " PUBLISH", func(s *scene, c caller) answer {
		// Publishes are done in order, so the answer to the next packet stands in for that of QoS 0.
		client := l.open(s, c, clean, s.message(name, qos, properties...), &packet.Unsubscribe{ID: 3, Filters: []string{"none"}})
		client.await("Unsuback")
		return client.end()
	}}
}

func (l link) will(name string, properties ...string) operation {
	return operation{l.name + " will", func(s *scene, c caller) answer {
		client := l.open(s, c, packet.Connect{CleanStart: true, Will: s.message(name, 1, properties...)})
		client.await("CONNACK")
		return client.end()
	}}
}

// subscribe waits for what the row shows. Once it has subscribed, it calls provoke, which may be nil.
func (l link) subscribe(filter string, qos byte, provoke func(*scene)) operation {
	return operation{l.name + " SUBSCRIBE", func(s *scene, c caller) answer {
		client := l.open(s, c, clean, s.subscription(filter, qos))
		if client.await("SUBACK"); client.verdict == served && provoke != nil {
			provoke(s)
		}
		client.await(s.fill(s.row.shows))
		return client.end()
	}}
}

// settle acknowledges a message of the mailbox with a reason.
func (l link) settle(reason packet.Reason) operation {
	return operation{l.name + " PUBACK", func(s *scene, c caller) answer {
		client := l.open(s, c, clean, s.subscription("$share/{group}/$cubby/{topic}/{mailbox}", 1))
		if p, ok := client.await(private).(*packet.Publish); ok {
			client.send(&packet.Ack{Kind: packet.Puback, ID: p.ID, Reason: reason}, &packet.Pingreq{})
			client.await("Pingresp")
		}
		return client.end()
	}}
}

// takeOver asks for the session that has a client id.
func (l link) takeOver(id string) operation {
	return operation{l.name + " CONNECT", func(s *scene, c caller) answer {
		// The second connection ends the session that the first has made.
		resuming := l.open(s, c, packet.Connect{ClientID: id})
		resuming.await("CONNACK")
		cleaning := l.open(s, c, packet.Connect{ClientID: id, CleanStart: true}, &packet.Unsubscribe{ID: 3, Filters: []string{s.fill("{topic}/#")}})
		cleaning.await("Unsuback")
		cleaning.end()
		return resuming.end()
	}}
}

func (s *scene) setOrdinary() {
	s.retain(private)
	s.device = mqtt5.open(s, s.victim, packet.Connect{ClientID: "{topic}-device"}, s.subscription("{topic}/#", 0))
	s.Cleanup(func() { s.device.end() })
	s.device.await(private)
}

// retain publishes to the scene's ordinary name.
func (s *scene) retain(payload string) {
	p := s.message("{topic}/{mailbox}", 1)
	p.Payload = []byte(payload)
	client := mqtt5.open(s, root, clean, p)
	if client.await("acknowledged"); client.end().verdict != served {
		s.Fatal(client.text)
	}
}

// ordinaryState has the victim's connection publish to itself, and returns all that it has heard.
func (s *scene) ordinaryState() string {
	p := s.message("{topic}/echo", 0)
	p.Retain = false
	s.device.send(p)
	echo := "PUBLISH " + p.Topic + " x\n"
	s.device.await(echo)
	s.device.text = strings.ReplaceAll(s.device.text, echo, "")
	return s.device.text
}
