package mqttack_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/eclipse/paho.golang/packets"

	"github.com/cubbymq/cubby/mqttack"
)

// A peer is a broker that does what a test tells it to, over pipes and in fake time.
type peer struct {
	t   *testing.T
	sub *mqttack.Subscriber

	connack    packets.Connack
	suback     byte
	failWrites atomic.Bool
	deaf       atomic.Bool // it reads no more after the next packet

	connects, packets, errs, handled journal

	mu   sync.Mutex
	conn net.Conn
	held map[string]*mqttack.Delivery // the latest with each payload
	last error
}

// A journal collects what has happened since a test last looked.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, fmt.Sprintf(format, args...))
}

func (j *journal) take() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.entries
	j.entries = nil
	return entries
}

func (j *journal) want(t *testing.T, want ...string) {
	t.Helper()
	if got := j.take(); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func scripted(t *testing.T, script func(*testing.T, *peer)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		script(t, &peer{t: t, connack: packets.Connack{SessionPresent: true, Properties: &packets.Properties{}}, held: map[string]*mqttack.Delivery{}})
	})
}

func (p *peer) configure(config mqttack.Config) mqttack.Config {
	config.Filters, config.Dial = []mqttack.Filter{{Topic: "#", QoS: 2}}, p.dial
	config.OnError = func(err error) {
		p.mu.Lock()
		p.last = err
		p.mu.Unlock()
		p.errs.add("%v", err)
	}
	return config
}

// start subscribes with h, which may be nil for a handler that succeeds.
func (p *peer) start(config mqttack.Config, h mqttack.Handler) {
	p.adopt(mqttack.Subscribe(p.t.Context(), "peer:1883", p.configure(config), func(ctx context.Context, d *mqttack.Delivery) error {
		p.note(d)
		if h == nil {
			return nil
		}
		return h(ctx, d)
	}))
}

func (p *peer) startBatches(config mqttack.Config, b mqttack.Batch, h mqttack.BatchHandler) {
	p.adopt(mqttack.SubscribeBatches(p.t.Context(), "peer:1883", p.configure(config), b, func(ctx context.Context, batch []*mqttack.Delivery) error {
		p.note(batch...)
		return h(ctx, batch)
	}))
}

func (p *peer) adopt(sub *mqttack.Subscriber, err error) {
	check(p.t, err)
	p.sub = sub
	p.t.Cleanup(func() { _ = sub.Close(p.t.Context()) }) // that context has ended
}

func (p *peer) note(batch ...*mqttack.Delivery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var payloads []string
	for _, d := range batch {
		p.held[string(d.Payload)] = d
		payloads = append(payloads, string(d.Payload))
	}
	p.handled.add("%s", strings.Join(payloads, "+"))
}

func (p *peer) delivery(payload string) *mqttack.Delivery {
	p.t.Helper()
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[payload] == nil {
		p.t.Fatalf("the handler has not had %q", payload)
	}
	return p.held[payload]
}

func (p *peer) lastError() error {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

var errCable = errors.New("the cable is cut")

type faultyConn struct {
	net.Conn
	fail *atomic.Bool
}

func (c faultyConn) Write(b []byte) (int, error) {
	if c.fail.Load() {
		return 0, errCable
	}
	if len(b) == 0 { // which would wait for a reader, on a pipe
		return 0, nil
	}
	return c.Conn.Write(b)
}

func (p *peer) dial(context.Context, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = packets.NewThreadSafeConn(faultyConn{far, new(atomic.Bool)})
	go p.serve(p.conn, p.connack)
	return faultyConn{near, &p.failWrites}, nil
}

func (p *peer) serve(conn net.Conn, connack packets.Connack) {
	for !p.deaf.Load() {
		packet, err := packets.ReadPacket(conn)
		if err != nil {
			return
		}
		switch in := packet.Content.(type) {
		case *packets.Connect:
			p.connects.add("window %d, expiry %d", *in.Properties.ReceiveMaximum, *in.Properties.SessionExpiryInterval)
			_, _ = connack.WriteTo(conn)
		case *packets.Subscribe:
			_, _ = (&packets.Suback{PacketID: in.PacketID, Reasons: []byte{p.suback}, Properties: &packets.Properties{ReasonString: "so there"}}).WriteTo(conn)
		case *packets.Pingreq:
			_, _ = packets.NewControlPacket(packets.PINGRESP).WriteTo(conn)
		case *packets.Puback:
			p.packets.add("PUBACK %d%s", in.PacketID, describe(in.ReasonCode, in.Properties))
		case *packets.Pubrec:
			p.packets.add("PUBREC %d%s", in.PacketID, describe(in.ReasonCode, in.Properties))
		case *packets.Pubcomp:
			p.packets.add("PUBCOMP %d", in.PacketID)
		case *packets.Disconnect:
			p.packets.add("DISCONNECT")
			conn.Close()
		}
	}
}

func describe(code byte, properties *packets.Properties) (s string) {
	if code != 0 {
		s += fmt.Sprintf(" %#x", code)
	}
	if properties.ReasonString != "" {
		s += " " + properties.ReasonString
	}
	for _, u := range properties.User {
		s += " " + u.Key + "=" + u.Value
	}
	return s
}

func (p *peer) current() net.Conn {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conn
}

func (p *peer) send(packet packets.Packet) {
	p.t.Helper()
	_, err := packet.WriteTo(p.current())
	check(p.t, err)
	synctest.Wait()
}

// publish sends a message with user properties, each given as "key=value".
func (p *peer) publish(qos byte, id uint16, topic, payload string, properties ...string) {
	p.t.Helper()
	message := &packets.Publish{QoS: qos, PacketID: id, Topic: topic, Payload: []byte(payload), Properties: &packets.Properties{}}
	for _, property := range properties {
		key, value, _ := strings.Cut(property, "=")
		message.Properties.User = append(message.Properties.User, packets.User{Key: key, Value: value})
	}
	p.send(message)
}

func (p *peer) release(id uint16) { p.send(&packets.Pubrel{PacketID: id}) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, target)
		}
	}
}

func wantBlocked(t testing.TB, err error, want mqttack.BlockedError) {
	t.Helper()
	if got, ok := errors.AsType[*mqttack.BlockedError](err); !ok || *got != want {
		t.Fatalf("got %v, want %v", err, &want)
	}
}
