package mqtt

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	// patience is how long a test waits for something that must happen.
	patience = 30 * time.Second
	// lull is how long it watches for something that must not.
	lull = 300 * time.Millisecond
)

// A client sends only what a test tells it to. Its methods fail the test, so
// they belong on the test's own goroutine.
type client struct {
	t       *testing.T
	conn    net.Conn
	reader  *bufio.Reader
	version packet.Version
	connack *packet.Connack
	lastID  uint16
	skipped []packet.Packet // arrived while the test awaited something else
}

// bothVersions runs a test in parallel for MQTT 5 and 3.1.1.
func bothVersions(t *testing.T, test func(*testing.T, packet.Version)) {
	t.Parallel()
	for name, v := range map[string]packet.Version{"5": packet.V5, "3.1.1": packet.V311} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// clean is the CONNECT of a session that ends with its connection.
func clean(v packet.Version, id string) *packet.Connect {
	return &packet.Connect{Version: v, ClientID: id, CleanStart: true}
}

// durable is the CONNECT that starts or resumes a lasting session.
func durable(v packet.Version, id string) *packet.Connect {
	return &packet.Connect{Version: v, ClientID: id, Properties: packet.Properties{SessionExpiry: new(uint32(3600))}}
}

// connect returns a client that the broker has accepted.
func connect(t *testing.T, address string, hello *packet.Connect) *client {
	t.Helper()
	return dial(t, address, hello.Version).handshake(hello)
}

// dial returns a client that has sent nothing.
func dial(t *testing.T, address string, v packet.Version) *client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		t.Fatal(err)
	}
	return over(t, conn, v)
}

func over(t *testing.T, conn net.Conn, v packet.Version) *client {
	t.Cleanup(func() { conn.Close() })
	return &client{t: t, conn: conn, reader: bufio.NewReader(conn), version: v}
}

func (c *client) handshake(hello *packet.Connect) *client {
	c.t.Helper()
	c.send(hello)
	first := c.next()
	if c.connack, _ = first.(*packet.Connack); c.connack == nil || c.connack.Reason != packet.Success {
		c.t.Fatalf("CONNECT was answered with %s", describe(first))
	}
	return c
}

// send writes packets in one piece.
func (c *client) send(packets ...packet.Packet) {
	c.t.Helper()
	var buf []byte
	for _, p := range packets {
		buf = p.Append(buf, c.version)
	}
	if err := c.write(buf); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) write(b []byte) error {
	_ = c.conn.SetWriteDeadline(time.Now().Add(patience)) // if it fails, so does the write
	_, err := c.conn.Write(b)
	return err
}

func (c *client) read() (packet.Packet, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(patience)) // if it fails, so does the read
	return packet.Read(c.reader, c.version, 64<<20)
}

// await returns the first packet of type P that matches, and keeps the others
// for later. A nil match takes any.
func await[P packet.Packet](c *client, match func(P) bool) P {
	c.t.Helper()
	for i := 0; ; i++ {
		if i == len(c.skipped) {
			p, err := c.read()
			if err != nil {
				c.t.Fatalf("awaiting %T: %v; other packets: %s", *new(P), err, describe(c.skipped...))
			}
			c.skipped = append(c.skipped, p)
		}
		if p, ok := c.skipped[i].(P); ok && (match == nil || match(p)) {
			c.skipped = slices.Delete(c.skipped, i, i+1)
			return p
		}
	}
}

// next returns the next packet of any type.
func (c *client) next() packet.Packet {
	c.t.Helper()
	return await[packet.Packet](c, nil)
}

// pending reports whether a packet, or the connection's end, comes within d.
func (c *client) pending(d time.Duration) bool {
	if len(c.skipped) > 0 {
		return true
	}
	_ = c.conn.SetReadDeadline(time.Now().Add(d)) // if it fails, so does the read
	_, err := c.reader.Peek(1)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// wantSilence checks that the connection lives and that nothing arrives on it.
func (c *client) wantSilence() {
	c.t.Helper()
	c.ping()
	if c.pending(lull) {
		c.t.Fatalf("got %s, want nothing", describe(c.next()))
	}
}

func (c *client) ping() {
	c.t.Helper()
	c.send(&packet.Pingreq{})
	await[*packet.Pingresp](c, nil)
}

func (c *client) newID() uint16 {
	c.lastID = max(c.lastID+1, 1)
	return c.lastID
}

// subscribe fails the test if the subscription is refused, and returns the granted QoS.
func (c *client) subscribe(filter string, qos byte) byte {
	c.t.Helper()
	return c.subscribeWith(packet.Subscription{Filter: filter, QoS: qos})
}

func (c *client) subscribeWith(s packet.Subscription) byte {
	c.t.Helper()
	answer := c.trySubscribe(&packet.Subscribe{Subscriptions: []packet.Subscription{s}})
	if len(answer.Reasons) != 1 || answer.Reasons[0] > packet.GrantedQoS2 {
		c.t.Fatalf("subscribing to %q: %v %s", s.Filter, answer.Reasons, answer.Properties.ReasonString)
	}
	return byte(answer.Reasons[0])
}

// trySubscribe gives p an ID, sends it and returns the answer.
func (c *client) trySubscribe(p *packet.Subscribe) *packet.Suback {
	c.t.Helper()
	p.ID = c.newID()
	c.send(p)
	return await(c, func(a *packet.Suback) bool { return a.ID == p.ID })
}

func (c *client) unsubscribe(filters ...string) *packet.Unsuback {
	c.t.Helper()
	id := c.newID()
	c.send(&packet.Unsubscribe{ID: id, Filters: filters})
	return await(c, func(a *packet.Unsuback) bool { return a.ID == id })
}

// publish fails the test if the message is refused.
func (c *client) publish(topic string, qos byte, payload string) {
	c.t.Helper()
	c.publishWith(packet.Publish{Topic: topic, QoS: qos, Payload: []byte(payload)})
}

func (c *client) publishWith(p packet.Publish) {
	c.t.Helper()
	if a := c.tryPublish(p); a != nil && a.Reason >= packet.UnspecifiedError {
		c.t.Fatalf("publishing to %q: %v %s", p.Topic, a.Reason, a.Properties.ReasonString)
	}
}

// tryPublish gives p an ID and sees its whole flow through. It returns the
// PUBACK or PUBREC, and nil at QoS 0.
func (c *client) tryPublish(p packet.Publish) *packet.Ack {
	c.t.Helper()
	p.ID = c.newID()
	c.send(&p)
	switch p.QoS {
	case 0:
		return nil
	case 1:
		return c.awaitAck(packet.Puback, p.ID)
	}
	received := c.awaitAck(packet.Pubrec, p.ID)
	if received.Reason < packet.UnspecifiedError {
		c.send(&packet.Ack{Kind: packet.Pubrel, ID: p.ID})
		c.awaitAck(packet.Pubcomp, p.ID)
	}
	return received
}

func (c *client) awaitAck(kind packet.Kind, id uint16) *packet.Ack {
	c.t.Helper()
	return await(c, func(a *packet.Ack) bool { return a.Kind == kind && a.ID == id })
}

// receive returns the next message, and does not acknowledge it.
func (c *client) receive() *packet.Publish {
	c.t.Helper()
	return await[*packet.Publish](c, nil)
}

// expect receives the next message, which must have this payload.
func (c *client) expect(payload string) *packet.Publish {
	c.t.Helper()
	p := c.receive()
	if string(p.Payload) != payload {
		c.t.Fatalf("got %s, want the payload %q", describe(p), payload)
	}
	return p
}

// ack sees the whole flow of a received message through, and returns the message.
func (c *client) ack(p *packet.Publish) *packet.Publish {
	c.t.Helper()
	switch p.QoS {
	case 1:
		c.send(&packet.Ack{Kind: packet.Puback, ID: p.ID})
	case 2:
		c.send(&packet.Ack{Kind: packet.Pubrec, ID: p.ID})
		c.awaitAck(packet.Pubrel, p.ID)
		c.send(&packet.Ack{Kind: packet.Pubcomp, ID: p.ID})
	}
	return p
}

// disconnect says goodbye, and waits for the broker to close the connection.
func (c *client) disconnect() {
	c.t.Helper()
	c.send(&packet.Disconnect{})
	c.awaitClose()
}

// drop closes the connection without a goodbye.
func (c *client) drop() { c.conn.Close() }

// awaitClose reads until the broker closes the connection, and returns the
// packets that the test had not taken.
func (c *client) awaitClose() []packet.Packet {
	c.t.Helper()
	for {
		p, err := c.read()
		if _, bad := errors.AsType[*packet.Error](err); bad || errors.Is(err, os.ErrDeadlineExceeded) {
			c.t.Fatalf("awaiting the connection's end: %v; packets: %s", err, describe(c.skipped...))
		}
		if err != nil {
			c.drop()
			return c.skipped
		}
		c.skipped = append(c.skipped, p)
	}
}

// wantDisconnect checks that the broker closes the connection, and in MQTT 5
// that its last packet gives this reason. It returns the packets before that.
func (c *client) wantDisconnect(reason packet.Reason) []packet.Packet {
	c.t.Helper()
	got := c.awaitClose()
	at := slices.IndexFunc(got, func(p packet.Packet) bool { _, ok := p.(*packet.Disconnect); return ok })
	if c.version == packet.V311 {
		if at >= 0 {
			c.t.Fatal("got a DISCONNECT, which an MQTT 3.1.1 server never sends")
		}
		return got
	}
	if at < 0 || at != len(got)-1 || got[at].(*packet.Disconnect).Reason != reason {
		c.t.Fatalf("got %s, want a final DISCONNECT with %v", describe(got...), reason)
	}
	return got[:at]
}

// describe summarises the last few packets for a failure message.
func describe(packets ...packet.Packet) string {
	var list []string
	for _, p := range packets[max(0, len(packets)-10):] {
		text := fmt.Sprintf("%T", p)
		switch p := p.(type) {
		case *packet.Publish:
			text = fmt.Sprintf("PUBLISH %q %.40q qos=%d id=%d dup=%t retain=%t", p.Topic, p.Payload, p.QoS, p.ID, p.Dup, p.Retain)
		case *packet.Ack:
			text = fmt.Sprintf("%v id=%d %v %s", p.Kind, p.ID, p.Reason, p.Properties.ReasonString)
		case *packet.Connack:
			text = fmt.Sprintf("CONNACK %v %s", p.Reason, p.Properties.ReasonString)
		case *packet.Disconnect:
			text = fmt.Sprintf("DISCONNECT %v %s", p.Reason, p.Properties.ReasonString)
		}
		list = append(list, "{"+text+"}")
	}
	return fmt.Sprint(list)
}
