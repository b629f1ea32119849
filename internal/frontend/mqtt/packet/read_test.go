package packet

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
)

// refusals are written without their remaining length.
var refusals = []struct {
	version Version
	bytes   string
	reason  Reason
	text    string
}{
	{V5, "00", MalformedPacket, "type 0 is reserved"},
	{V311, "f0", MalformedPacket, "type 15 is reserved"},
	{V5, "c1", MalformedPacket, "reserved flags"},
	{V5, "42 0001", MalformedPacket, "reserved flags"},
	{V311, "60 0001", MalformedPacket, "reserved flags"},
	{V311, "80 0001 0001'a' 00", MalformedPacket, "reserved flags"},
	{V311, "a0 0001 0001'a'", MalformedPacket, "reserved flags"},
	{V5, "c0 00", MalformedPacket, "follow the last field"},
	{V311, "e0 00", MalformedPacket, "follow the last field"},

	{V5, "10 0004'HTTP' 05 00 0000 00 0000", UnsupportedProtocolVersion, "HTTP"},
	{V5, "10 0006'MQIsdp' 03 00 0000 0000", UnsupportedProtocolVersion, "level 3"},
	{V5, "10 0004'MQTT' 06 00 0000 00 0000", UnsupportedProtocolVersion, "level 6"},
	{V5, "10 0004'MQTT' 04 01 0000 0000", MalformedPacket, "reserved flag"},
	{V5, "10 0004'MQTT' 04 1c 0000 0000 0001'w' 0000", MalformedPacket, "QoS is 3"},
	{V5, "10 0004'MQTT' 04 08 0000 0000", MalformedPacket, "without a will"},
	{V5, "10 0004'MQTT' 04 20 0000 0000", MalformedPacket, "without a will"},
	{V5, "10 0004'MQTT' 04 40 0000 0000 0001'p'", MalformedPacket, "needs a user name"},
	{V5, "10 0004'MQTT' 04 80 0000 0000", MalformedPacket, "cut short"},
	{V5, "10 0004'MQTT' 04 00 0000 0000 0001'u'", MalformedPacket, "follow the last field"},
	{V5, "10 0004'MQTT' 04 04 0000 0000 0000 0000", ProtocolError, "will topic is empty"},
	{V5, "10 0004'MQTT' 05 00 0000 03 210000 0000", ProtocolError, "receive maximum is 0"},
	{V5, "10 0004'MQTT' 05 00 0000 05 2700000000 0000", ProtocolError, "packet size is 0"},
	{V5, "10 0004'MQTT' 05 00 0000 02 1702 0000", ProtocolError, "not 0 or 1"},
	{V5, "10 0004'MQTT' 05 00 0000 03 160000 0000", ProtocolError, "needs an authentication method"},
	{V5, "10 0004'MQTT' 05 04 0000 00 0000 03 230001 0001'w' 0000", MalformedPacket, "not a will property"},

	{V311, "20 02 00", MalformedPacket, "reserved flags"},
	{V311, "20 00 06", ProtocolError, "return code 6"},
	{V311, "20 01 05", ProtocolError, "session present"},
	{V5, "20 00 01 00", ProtocolError, "reason code"},
	{V5, "20 00 00 02 2402", ProtocolError, "not 0 or 1"},

	{V311, "36 0001'a' 0001", MalformedPacket, "QoS is 3"},
	{V311, "38 0001'a'", MalformedPacket, "DUP"},
	{V311, "32 0001'a' 0000", ProtocolError, "identifier is 0"},
	{V311, "32 0001'a' 00", MalformedPacket, "cut short"},
	{V311, "30 0005'a'", MalformedPacket, "cut short"},
	{V311, "30 0000", ProtocolError, "topic name is empty"},
	{V311, "30 0001 ff", MalformedPacket, "UTF-8"},
	{V311, "30 0002 c080", MalformedPacket, "UTF-8"},
	{V311, "30 0003 eda080", MalformedPacket, "UTF-8"},
	{V311, "30 0002'a'00", MalformedPacket, "U+0000"},
	{V5, "30 0000 00", ProtocolError, "topic name is empty"},
	{V5, "30 0001'a'", MalformedPacket, "variable byte integer"},
	{V5, "30 0001'a' 8000", MalformedPacket, "variable byte integer"},
	{V5, "30 0001'a' 09 0101", MalformedPacket, "cut short"},
	{V5, "30 0001'a' 02 0200 'payload'", MalformedPacket, "cut short"},
	{V5, "30 0001'a' 02 7f00", MalformedPacket, "0x7F is not a PUBLISH property"},
	{V5, "30 0001'a' 05 1100000001", MalformedPacket, "0x11 is not a PUBLISH property"},
	{V5, "30 0001'a' 04 0100 0100", ProtocolError, "twice"},
	{V5, "30 0001'a' 02 0102", ProtocolError, "not 0 or 1"},
	{V5, "30 0001'a' 03 230000", TopicAliasInvalid, "alias is 0"},
	{V5, "30 0001'a' 03 080000", ProtocolError, "response topic is empty"},
	{V5, "30 0001'a' 06 26 0000 0001ff", MalformedPacket, "UTF-8"},
	{V5, "30 0001'a' 03 26 0000", MalformedPacket, "cut short"},

	{V5, "40 0000", ProtocolError, "identifier is 0"},
	{V5, "40 0001 92", ProtocolError, "reason code"},
	{V5, "62 0001 80", ProtocolError, "reason code"},
	{V5, "40 0001 00 00 00", MalformedPacket, "follow the last field"},
	{V311, "40 0001 00", MalformedPacket, "follow the last field"},

	{V311, "82 0001", ProtocolError, "no topic filter"},
	{V311, "82 0000 0001'a' 00", ProtocolError, "identifier is 0"},
	{V311, "82 0001 0001'a'", MalformedPacket, "cut short"},
	{V311, "82 0001 0000 00", ProtocolError, "filter is empty"},
	{V311, "82 0001 0001'a' 04", MalformedPacket, "reserved options"},
	{V5, "82 0001 00 0001'a' 40", MalformedPacket, "reserved options"},
	{V5, "82 0001 00 0001'a' 03", ProtocolError, "QoS is 3"},
	{V5, "82 0001 00 0001'a' 30", ProtocolError, "retain handling"},
	{V5, "82 0001 00 000a'$share/g/a' 04", ProtocolError, "No Local"},
	{V5, "82 0001 02 0b00 0001'a' 00", ProtocolError, "subscription identifier is 0"},
	{V5, "82 0001 04 0b01 0b02 0001'a' 00", ProtocolError, "twice"},
	{V311, "90 0001 8f", ProtocolError, "return code 0x8F"},
	{V5, "90 0001 00 03", ProtocolError, "reason code"},
	{V5, "90 0001 00", ProtocolError, "no reason code"},
	{V5, "a2 0001 00", ProtocolError, "no topic filter"},
	{V311, "b0 0001 00", MalformedPacket, "follow the last field"},

	{V5, "e0 01", ProtocolError, "reason code"},
	{V5, "f0 18 00", ProtocolError, "method is missing"},
}

func wantRefusal(t *testing.T, err error, reason Reason, text string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Reason != reason || !strings.Contains(e.Text, text) {
		t.Errorf("got %v, want %v with %q", err, reason, text)
	}
}

func TestRefusals(t *testing.T) {
	for _, r := range refusals {
		t.Run(r.bytes, func(t *testing.T) {
			_, err := parse(framed(r.bytes), r.version)
			wantRefusal(t, err, r.reason, r.text)
		})
	}
	for _, header := range []string{"c0 8000", "30 ffffffff"} {
		_, err := parse(wire(header), V5)
		wantRefusal(t, err, MalformedPacket, "remaining length")
	}
}

func TestABadConnectStillNamesItsVersion(t *testing.T) {
	for notation, want := range map[string]Packet{
		"10 0004'MQTT' 04 01 003c 0000": &Connect{Version: V311},
		"10 0004'MQTT' 05 01 003c 0000": &Connect{Version: V5},
		"10 0004'MQTT' 06 00 003c 0000": nil,
	} {
		if got, err := parse(framed(notation), 0); err == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v and an error", notation, got, err, want)
		}
	}
}

func TestLimitCountsTheWholePacket(t *testing.T) {
	b := typical.Append(nil, V5)
	if _, err := Read(bufio.NewReader(bytes.NewReader(b)), V5, len(b)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	_, err := Read(bufio.NewReader(bytes.NewReader(b[:3])), V5, len(b)-1)
	wantRefusal(t, err, PacketTooLarge, "the limit is")
}

func TestMemoryFollowsTheBytesThatArrive(t *testing.T) {
	for _, sent := range []int{0, 1 << 20} {
		b := append(wire("30 ffffff7f"), make([]byte, sent)...) // claims 256 MiB
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := parse(b, V5)
		runtime.ReadMemStats(&after)
		if used := int(after.TotalAlloc - before.TotalAlloc); !errors.Is(err, io.ErrUnexpectedEOF) || used > 4*sent+64<<10 {
			t.Errorf("%d bytes sent: allocated %d, and got %v", sent, used, err)
		}
	}
}

func TestStreamErrorsPassThrough(t *testing.T) {
	broken := errors.New("broken")
	for _, e := range examples {
		b := wire(e.bytes)
		for n := range b {
			want := io.ErrUnexpectedEOF
			if n == 0 {
				want = io.EOF
			}
			if _, err := parse(b[:n], e.version); !errors.Is(err, want) {
				t.Errorf("%s, ending after %d bytes: got %v, want %v", e.name, n, err, want)
			}
			r := bufio.NewReader(io.MultiReader(bytes.NewReader(b[:n]), iotest.ErrReader(broken)))
			if _, err := Read(r, e.version, noLimit); !errors.Is(err, broken) {
				t.Errorf("%s, failing after %d bytes: got %v", e.name, n, err)
			}
		}
	}
}

func TestPacketsOutliveTheReadersBuffer(t *testing.T) {
	var stream []byte
	for _, e := range examples {
		stream = e.packet.Append(stream, e.version)
	}
	r := bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(stream)), 26)
	var got []Packet
	for _, e := range examples {
		p, err := Read(r, e.version, noLimit)
		if err != nil {
			t.Fatalf("%s: %v", e.name, err)
		}
		got = append(got, p)
	}
	for i, e := range examples {
		if !reflect.DeepEqual(got[i], e.packet) {
			t.Errorf("%s became %+v", e.name, got[i])
		}
	}
}

// FuzzRead checks that any bytes are refused with a code that can be sent back,
// or make a packet that is written no longer than it came and reads the same.
func FuzzRead(f *testing.F) {
	for _, e := range examples {
		f.Add(wire(e.bytes), e.version == V5)
	}
	for _, r := range refusals {
		f.Add(framed(r.bytes), r.version == V5)
	}
	for _, pair := range pahoPairs() {
		f.Add(pair.ours.Append(nil, V5), true)
	}
	f.Fuzz(func(t *testing.T, b []byte, five bool) {
		v := V311
		if five {
			v = V5
		}
		p, err := parse(b, v)
		if refusal, ok := errors.AsType[*Error](err); ok {
			var answer Packet = &Disconnect{Reason: refusal.Reason, Properties: Properties{ReasonString: refusal.Text}}
			if refusal.Reason == UnsupportedProtocolVersion {
				answer = &Connack{Reason: refusal.Reason, Properties: Properties{ReasonString: refusal.Text}}
			}
			wantPacket(t, answer.Append(nil, V5), V5, answer)
			return
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return
		}
		if err != nil {
			t.Fatal(err)
		}
		again := p.Append(nil, v)
		if len(again) > len(b) {
			t.Errorf("% x grew to % x", b, again)
		}
		wantPacket(t, again, v, p)
	})
}
