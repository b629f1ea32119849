package mqtt

import (
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	// The header of a PUBLISH of 256 MiB, the most that MQTT can express.
	oversizedHeader = "\x30\xff\xff\xff\x7f"
	// The header of a PUBLISH that is just within the default limit of 4 MiB.
	largeHeader = "\x30\xf0\xff\xff\x01"
)

func TestBadPackets(t *testing.T) {
	play(t, scenes{
		"a bad packet closes only its connection": func(s scene) {
			bystander := s.listener(1)
			for bytes, reason := range map[string]packet.Reason{
				"\x00\x00":                      packet.MalformedPacket, // reserved type
				"\xc1\x00":                      packet.MalformedPacket, // reserved flag
				"\x30\xff\xff\xff\xff\x01":      packet.MalformedPacket, // five bytes of length
				"\x36\x06\x00\x01a\x00\x01\x00": packet.MalformedPacket, // QoS 3
				"\x30\x04\x00\x01\xff\x00":      packet.MalformedPacket, // not UTF-8
				"\x30\x04\x00\x01\x00\x00":      packet.MalformedPacket, // U+0000
				"\x30\x03\xff\xffa":             packet.MalformedPacket, // a topic longer than its packet
				"\x82\x06\x00\x01\x00\x00\x01a": packet.MalformedPacket, // no subscription options
				"\x32\x06\x00\x01a\x00\x00\x00": packet.ProtocolError,   // packet id 0
				"\xd0\x00":                      packet.ProtocolError,   // PINGRESP, which only a server sends
				"\x90\x04\x00\x01\x00\x00":      packet.ProtocolError,   // SUBACK, likewise
				"\xf0\x06\x19\x04\x15\x00\x01m": packet.ProtocolError,   // AUTH that CONNECT did not announce
				oversizedHeader:                 packet.PacketTooLarge,
			} {
				c := s.guest()
				wantEqual(s, "write", c.write([]byte(bytes)), nil)
				wantNone(s, c.wantDisconnect(reason))
				bystander.publish(s.topic, 1, "unharmed")
				bystander.ack(bystander.expect("unharmed"))
			}
		},
		"a malformed CONNECT takes over no session": func(s scene) {
			owner, c := s.connect(s.clean("a")), s.dial()
			hello := s.clean("a").Append(nil, s.version)
			hello[9] |= 1 // the reserved flag
			wantEqual(s, "write", c.write(hello), nil)
			if s.version == packet.V5 {
				wantEqual(s, "CONNACK", await[*packet.Connack](c, nil).Reason, packet.MalformedPacket)
			}
			wantNone(s, c.awaitClose()) // 3.1.1 has no CONNACK for this (MQTT-3.1.4-1)
			owner.wantSilence()
		},
		"a packet that never ends is no sign of life": func(s scene) {
			hello := s.clean("a")
			hello.KeepAlive = 1
			c := s.connect(hello)
			wantEqual(s, "write", c.write([]byte(largeHeader)), nil)
			for began := time.Now(); !c.pending(100*time.Millisecond) && c.write([]byte{0}) == nil; {
				wantEqual(s, "closed in time", time.Since(began) < patience, true)
			}
			c.wantDisconnect(packet.KeepAliveTimeout)
		},
	}, scenes{
		"text that a subscriber may hang up on is not passed on": func(s scene) {
			listener := s.guest()
			listener.subscribe(s.topic+"/#", 1)
			for _, p := range []packet.Publish{
				{Topic: s.topic + "/\n"},
				{Topic: s.topic, Properties: labelled("\u0085", "a")},
				{Topic: s.topic, Properties: labelled("a", "\uffff")},
				{Topic: s.topic, Properties: packet.Properties{ContentType: "\t"}},
				{Topic: s.topic, Properties: packet.Properties{ResponseTopic: "\x7f"}},
			} {
				c := s.guest()
				c.send(&p)
				wantNone(s, c.wantDisconnect(packet.MalformedPacket))
			}
			listener.wantSilence()
		},
		"a connection that never finishes CONNECT is closed": func(s scene) {
			var clients []*client
			for _, bytes := range []string{"", "\x10", "\x10\x20\x00\x04MQTT", "\x16\x03\x01\x02\x00", "GET / HTTP/1.1\r\n\r\n"} {
				c := s.dial()
				wantEqual(s, "write", c.write([]byte(bytes)), nil)
				clients = append(clients, c)
			}
			s.guest().ping()
			for _, c := range clients {
				wantNone(s, c.awaitClose())
			}
		},
	})
}

func TestHeadersAloneCostLittleMemory(t *testing.T) {
	t.Parallel()
	const connections, mostEach = 100, 512 << 10
	node := harness.Start(t).Node()
	s := newScene(t, harness.Of(node), packet.V5)
	bystander := s.listener(1)
	for what, open := range map[string]func() (*client, string){
		"a large PUBLISH":      func() (*client, string) { return s.guest(), largeHeader },
		"an oversized PUBLISH": func() (*client, string) { return s.guest(), oversizedHeader },
		"a large CONNECT":      func() (*client, string) { return s.dial(), "\x10" + largeHeader[1:] },
		"an oversized CONNECT": func() (*client, string) { return s.dial(), "\x10" + oversizedHeader[1:] },
	} {
		before := allocatedBytes(s, node)
		var clients []*client
		for range connections {
			c, header := open()
			wantEqual(s, "write", c.write([]byte(header)), nil)
			clients = append(clients, c)
		}
		bystander.publish(s.topic, 1, what)
		bystander.ack(bystander.expect(what))
		// A broker that has seen the stream end has acted on the header.
		for _, c := range clients {
			_ = c.conn.(*net.TCPConn).CloseWrite() // fails if the broker closed first
			c.awaitClose()
		}
		each := (allocatedBytes(s, node) - before) / connections
		t.Logf("%s: %.0f bytes allocated for each connection", what, each)
		if each > mostEach {
			t.Errorf("%s: want at most %d bytes", what, mostEach)
		}
	}
}

var allocatedMetric = regexp.MustCompile(`(?m)^go_memstats_alloc_bytes_total (\S+)$`)

// allocatedBytes counts all that a node has ever allocated, so that no garbage
// collection can hide a peak.
func allocatedBytes(s scene, node *harness.Node) float64 {
	s.Helper()
	response, err := http.Get(node.HTTP + "/metrics")
	wantEqual(s, "error", err, nil)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	wantEqual(s, "error", err, nil)
	match := allocatedMetric.FindSubmatch(page)
	if match == nil {
		s.Fatalf("the metrics lack %v", allocatedMetric)
	}
	total, err := strconv.ParseFloat(string(match[1]), 64)
	wantEqual(s, "error", err, nil)
	return total
}
