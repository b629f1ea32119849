//go:build linux && !race

package limits

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/coder/websocket"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

type device struct {
	conn net.Conn
	in   *bufio.Reader
}

func (r rig) dialMQTT() device {
	conn := r.dial(r.MQTT())
	return device{conn, bufio.NewReader(conn)}
}

func hello(id string) *packet.Connect {
	return &packet.Connect{Version: packet.V5, ClientID: id, CleanStart: true}
}

func (r rig) connect() device {
	r.Helper()
	d := r.dialMQTT()
	r.ok(d.ask(hello("")))
	return d
}

func (d device) ask(p packet.Packet) error { return d.askRaw(p.Append(nil, packet.V5)) }

func (d device) askRaw(request []byte) error {
	_, _ = d.conn.Write(request) // a refusal may come before its end
	return d.answer()
}

// answer returns the worst code of the next answer, if that is a failure.
func (d device) answer() error {
	p, err := packet.Read(d.in, packet.V5, 8*mib)
	var code packet.Reason
	var said packet.Properties
	switch p := p.(type) {
	case *packet.Connack:
		code, said = p.Reason, p.Properties
	case *packet.Ack:
		code, said = p.Reason, p.Properties
	case *packet.Suback:
		code, said = slices.Max(p.Reasons), p.Properties
	case *packet.Disconnect:
		code, said = p.Reason, p.Properties
	}
	if code >= packet.UnspecifiedError {
		return fmt.Errorf("0x%02X: %s", byte(code), said.ReasonString)
	}
	return err
}

func publish(topic string, size int) *packet.Publish {
	return &packet.Publish{ID: 1, QoS: 1, Topic: topic, Payload: make([]byte, size)}
}

func subscribe(filters ...string) *packet.Subscribe {
	return &packet.Subscribe{ID: 1, Subscriptions: listOf(len(filters), func(i int) packet.Subscription { return packet.Subscription{Filter: filters[i]} })}
}

// header starts a packet of size bytes in all, whose length takes lengthBytes.
func header(first byte, size, lengthBytes int) []byte {
	return binary.AppendUvarint([]byte{first}, uint64(size-1-lengthBytes))
}

// filling returns a publish of exactly size bytes.
func filling(topic string, size int) []byte {
	spare := len(publish(topic, size).Append(nil, packet.V5)) - size
	return publish(topic, size-spare).Append(nil, packet.V5)
}

func TestMQTT(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	withProperties := func(topic string) func(int) error {
		return func(n int) error {
			p := publish(topic, 1)
			p.Properties.User = copies(n, packet.User{Key: "a"})
			return r.connect().ask(p)
		}
	}
	r.passAndMeet(
		limit{"packet", 4 * mib, "0x95", "", func(n int) error {
			if n > 4*mib { // none of it is sent
				return r.connect().askRaw(header(0x32, n, 4))
			}
			return r.connect().askRaw(filling("plain", n))
		}},
		limit{"message", largestMessage, "0x83", "", func(n int) error { return r.connect().ask(publish("$cubby/chat/alice", n)) }},
		limit{"properties of a message", 128, "0x83", "", withProperties("$cubby/chat/alice")},
		limit{"properties of a packet", 10_000, "0x95", "", withProperties("plain")},
		limit{"filters of a packet", 10_000, "0x95", "", func(n int) error { return r.connect().ask(subscribe(copies(n, "a")...)) }},
		limit{"topic name", 1024, "0x90", "", func(n int) error { return r.connect().ask(publish(text(n), 1)) }},
		limit{"filter", 1024, "0x8F", "", func(n int) error { return r.connect().ask(subscribe(text(n))) }},
		limit{"client id", 1024, "0x85", "", func(n int) error { return r.dialMQTT().ask(hello(text(n))) }},
	)
	r.run("CONNECT", func(r rig) { // too early to know in which version to say why
		r.refuses(func() error { return r.dialMQTT().askRaw(header(0x10, 256*kib+1, 3)) }, "EOF")
	})
	r.run("subscriptions", func(r rig) {
		d := r.connect()
		r.ok(d.ask(subscribe(listOf(10_000, numbered)...)))
		r.refuses(func() error { return d.ask(subscribe("more")) }, "0x97", "10000")
	})
	reader := r.connect()
	r.fillAndPass(limit{"readers", 256, "0x97", "", func(n int) error { return reader.ask(subscribe("$cubby/chat/" + numbered(n))) }})
	r.run("copies", func(r rig) {
		for range 33 {
			r.ok(r.connect().ask(subscribe("popular")))
		}
		r.refuses(func() error { return r.connect().ask(publish("popular", 4*mib-kib)) }, "0x97", "128 MiB")
	})
	r.run("WebSocket compression", func(r rig) {
		offer := &websocket.DialOptions{Subprotocols: []string{"mqtt"}, CompressionMode: websocket.CompressionContextTakeover}
		socket, reply, err := websocket.Dial(r.Context(), r.HTTP()+"/mqtt", offer) //nolint:bodyclose // the socket has it
		r.ok(err)
		defer func() { _ = socket.CloseNow() }()
		if agreed := reply.Header.Get("Sec-WebSocket-Extensions"); agreed != "" {
			r.Errorf("the broker has agreed to %q", agreed)
		}
		conn := websocket.NetConn(r.Context(), socket, websocket.MessageBinary)
		d := device{conn, bufio.NewReader(conn)}
		r.ok(d.ask(hello("")))
		r.refuses(func() error { return d.askRaw(header(0x32, 4*mib+1, 4)) }, "0x95", "4194304")
	})
}

func TestHalfSentPacketsAreBoundedInTotal(t *testing.T) {
	t.Parallel()
	r := start(t, 640*mib, harness.Options{})
	whole := filling("plain", 4*mib)
	// Once it has half, the broker makes room for all. 64 of them fit.
	const connections, sent = 70, 2*mib + kib
	answers := make(chan error)
	var all []device
	for range connections {
		d := r.connect()
		all = append(all, d)
		go func() { answers <- d.askRaw(whole[:sent]) }()
	}
	for range connections - 64 {
		r.wantError(<-answers, "0x89", "too many large packets")
	}
	r.ok(r.connect().ask(publish("plain", 15*kib)))

	for _, d := range all {
		_ = d.conn.(*net.TCPConn).CloseWrite() // fails if the broker has closed it
	}
	for range 64 {
		r.wantError(<-answers, "EOF")
	}
	r.ok(r.connect().askRaw(whole))
}
