package packet

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
)

const noLimit = 1 << 30

// wire turns hex digits and 'quoted text' into bytes.
func wire(notation string) (b []byte) {
	for i, part := range strings.Split(notation, "'") {
		if i%2 == 1 {
			b = append(b, part...)
			continue
		}
		digits, err := hex.DecodeString(strings.ReplaceAll(part, " ", ""))
		if err != nil {
			panic(err)
		}
		b = append(b, digits...)
	}
	return b
}

// framed is wire, with the remaining length put in after the first byte.
func framed(notation string) []byte { return finish(wire(notation), 1) }

func parse(b []byte, v Version) (Packet, error) {
	return Read(bufio.NewReader(bytes.NewReader(b)), v, noLimit)
}

func wantPacket(t *testing.T, b []byte, v Version, want Packet) {
	t.Helper()
	if got, err := parse(b, v); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %.200x\n got %+v, %v\nwant %+v", b, got, err, want)
	}
}

// examples are packets with their bytes, worked out by hand from the standards.
var examples = []struct {
	name    string
	version Version
	bytes   string
	packet  Packet
}{
	{"3.1.1 CONNECT", V311, "10 0c 0004'MQTT' 04 02 003c 0000", &Connect{Version: V311, CleanStart: true, KeepAlive: 60}},
	{"3.1.1 CONNECT with everything", V311, "10 19 0004'MQTT' 04 f4 0000 0001'c' 0001'w' 0001'x' 0001'u' 0001'p'", &Connect{
		Version: V311, ClientID: "c", UserName: new("u"), Password: []byte("p"),
		Will: &Publish{Topic: "w", QoS: 2, Retain: true, Payload: []byte("x")},
	}},
	{"CONNECT with an empty name and password", V5, "10 11 0004'MQTT' 05 c0 0000 00 0000 0000 0000",
		&Connect{Version: V5, UserName: new(""), Password: []byte{}}},
	{"CONNECT with only a password", V5, "10 10 0004'MQTT' 05 40 0000 00 0000 0001'p'", &Connect{Version: V5, Password: []byte("p")}},
	{"CONNECT with a delayed will", V5, "10 21 0004'MQTT' 05 04 0000 05 1100000000 0000 09 030001't' 1800000009 0001'w' 0000", &Connect{
		Version: V5, Properties: Properties{SessionExpiry: new(uint32(0))},
		Will: &Publish{Topic: "w", Properties: Properties{ContentType: "t", WillDelay: 9}},
	}},
	{"3.1.1 CONNACK", V311, "20 02 01 00", &Connack{SessionPresent: true}},
	{"3.1.1 CONNACK that refuses", V311, "20 02 00 02", &Connack{Reason: ClientIdentifierNotValid}},
	{"CONNACK", V5, "20 06 00 00 03 130000", &Connack{Properties: Properties{ServerKeepAlive: new(uint16(0))}}},
	{"3.1.1 PUBLISH", V311, "31 07 0003'a/b' 'hi'", &Publish{Topic: "a/b", Retain: true, Payload: []byte("hi")}},
	{"PUBLISH again", V5, "3c 06 0001'a' 0102 00", &Publish{Topic: "a", ID: 258, QoS: 2, Dup: true}},
	{"PUBLISH by alias", V5, "30 07 0000 03 230007 00", &Publish{Properties: Properties{TopicAlias: 7}, Payload: []byte{0}}},
	{"PUBLISH with repeated properties", V5, "30 17 0001'a' 13 0b01 0bffffff7f 26 0001'k' 0000 26 0001'k' 0000", &Publish{
		Topic: "a", Properties: Properties{SubscriptionIDs: []uint32{1, 268_435_455}, User: []User{{"k", ""}, {"k", ""}}},
	}},
	{"PUBLISH with empty correlation data", V5, "30 07 0001'a' 03 090000", &Publish{Topic: "a", Properties: Properties{CorrelationData: []byte{}}}},
	{"PUBLISH that keeps a byte order mark", V311, "30 05 0003 efbbbf", &Publish{Topic: "\ufeff"}},
	{"3.1.1 PUBACK", V311, "40 02 0001", &Ack{Kind: Puback, ID: 1}},
	{"PUBREC with a reason", V5, "50 03 0001 97", &Ack{Kind: Pubrec, ID: 1, Reason: QuotaExceeded}},
	{"PUBREL", V5, "62 02 ffff", &Ack{Kind: Pubrel, ID: 65535}},
	{"PUBCOMP with properties", V5, "70 09 0001 00 05 1f0002'ok'", &Ack{Kind: Pubcomp, ID: 1, Properties: Properties{ReasonString: "ok"}}},
	{"3.1.1 SUBSCRIBE", V311, "82 0a 0001 0001'#' 02 0001'+' 00", &Subscribe{ID: 1, Subscriptions: []Subscription{{Filter: "#", QoS: 2}, {Filter: "+"}}}},
	{"SUBSCRIBE", V5, "82 0a 0001 03 0b8001 0001'a' 2d", &Subscribe{
		ID: 1, Properties: Properties{SubscriptionIDs: []uint32{128}},
		Subscriptions: []Subscription{{Filter: "a", QoS: 1, NoLocal: true, RetainAsPublished: true, RetainHandling: 2}},
	}},
	{"3.1.1 SUBACK", V311, "90 04 0001 02 80", &Suback{ID: 1, Reasons: []Reason{GrantedQoS2, UnspecifiedError}}},
	{"SUBACK", V5, "90 05 0001 00 00 8f", &Suback{ID: 1, Reasons: []Reason{GrantedQoS0, TopicFilterInvalid}}},
	{"3.1.1 UNSUBSCRIBE", V311, "a2 08 0001 0001'a' 0001'b'", &Unsubscribe{ID: 1, Filters: []string{"a", "b"}}},
	{"UNSUBSCRIBE", V5, "a2 06 0001 00 0001'a'", &Unsubscribe{ID: 1, Filters: []string{"a"}}},
	{"3.1.1 UNSUBACK", V311, "b0 02 0001", &Unsuback{ID: 1}},
	{"UNSUBACK", V5, "b0 04 0001 00 11", &Unsuback{ID: 1, Reasons: []Reason{NoSubscriptionExisted}}},
	{"PINGREQ", V5, "c0 00", &Pingreq{}},
	{"PINGRESP", V311, "d0 00", &Pingresp{}},
	{"3.1.1 DISCONNECT", V311, "e0 00", &Disconnect{}},
	{"DISCONNECT", V5, "e0 00", &Disconnect{}},
	{"DISCONNECT with a reason", V5, "e0 01 04", &Disconnect{Reason: DisconnectWithWill}},
	{"AUTH", V5, "f0 00", &Auth{}},
	{"AUTH that continues", V5, "f0 06 18 04 150001'm'", &Auth{Reason: ContinueAuthentication, Properties: Properties{AuthenticationMethod: "m"}}},
}

func TestExamples(t *testing.T) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			wantPacket(t, wire(e.bytes), e.version, e.packet)
			if got, want := e.packet.Append([]byte("before"), e.version), wire("'before'"+e.bytes); !bytes.Equal(got, want) {
				t.Errorf("wrote % x, want % x", got, want)
			}
		})
	}
}

func TestDefaultsMayBeSpelledOut(t *testing.T) {
	for notation, want := range map[string]Packet{
		"40 0001 00":                            &Ack{Kind: Puback, ID: 1},
		"40 0001 00 00":                         &Ack{Kind: Puback, ID: 1},
		"e0 00 00":                              &Disconnect{},
		"30 0001'a' 02 0100":                    &Publish{Topic: "a"},
		"20 00 00 08 2501 2801 2901 2a01":       &Connack{},
		"10 0004'MQTT' 05 00 0000 02 1701 0000": &Connect{Version: V5},
	} {
		wantPacket(t, framed(notation), V5, want)
	}
}

func TestAppendLeavesOutWhatCannotBeSaid(t *testing.T) {
	why := Properties{ReasonString: "why"}
	for _, c := range []struct {
		version Version
		packet  Packet
		want    string
	}{
		{V311, &Connack{Reason: UnsupportedProtocolVersion, Properties: why}, "20 00 01"},
		{V311, &Connack{Reason: ServerBusy}, "20 00 03"},
		{V311, &Connack{Reason: BadUserNameOrPassword}, "20 00 04"},
		{V311, &Connack{Reason: Banned}, "20 00 05"},
		{V311, &Ack{Kind: Puback, ID: 1, Reason: QuotaExceeded, Properties: why}, "40 0001"},
		{V311, &Subscribe{ID: 1, Subscriptions: []Subscription{{"a", 1, true, true, 2}}}, "82 0001 0001'a' 01"},
		{V311, &Suback{ID: 1, Reasons: []Reason{GrantedQoS1, TopicFilterInvalid}}, "90 0001 01 80"},
		{V311, &Unsuback{ID: 1, Reasons: []Reason{NoSubscriptionExisted}}, "b0 0001"},
		{V311, &Disconnect{Reason: SessionTakenOver, Properties: why}, "e0"},
		{V5, &Publish{Topic: "a", ID: 9, Properties: Properties{WillDelay: 1, ReasonString: "why"}}, "30 0001'a' 00"},
	} {
		if got, want := c.packet.Append(nil, c.version), framed(c.want); !bytes.Equal(got, want) {
			t.Errorf("%+v: wrote % x, want % x", c.packet, got, want)
		}
	}
}

func TestAppendCutsLongFieldsBetweenCharacters(t *testing.T) {
	long := &Publish{Topic: "a", Properties: Properties{ContentType: strings.Repeat("é", 40_000), CorrelationData: make([]byte, 70_000)}}
	cut := &Publish{Topic: "a", Properties: Properties{ContentType: strings.Repeat("é", 32_767), CorrelationData: make([]byte, 65_535)}}
	wantPacket(t, long.Append(nil, V5), V5, cut)
}

func TestEverySizeOfRemainingLength(t *testing.T) {
	for length, want := range map[int]string{
		127: "7f", 128: "8001", 16_383: "ff7f", 16_384: "808001", 2_097_151: "ffff7f", 2_097_152: "80808001",
	} {
		p := &Publish{Topic: "a", Payload: bytes.Repeat([]byte("0123456"), length)[:length-3]}
		b := p.Append(nil, V311)
		if !bytes.HasPrefix(b, wire("30"+want+"0001'a'")) {
			t.Errorf("length %d begins % x, want 30 %s", length, b[:8], want)
		}
		wantPacket(t, b, V311, p)
	}
}

func TestAppendAllocatesNothing(t *testing.T) {
	buf := make([]byte, 0, 1024)
	for _, e := range examples {
		if n := testing.AllocsPerRun(10, func() { e.packet.Append(buf, e.version) }); n != 0 {
			t.Errorf("%s: %v allocations", e.name, n)
		}
	}
}

var typical = &Publish{
	Topic: "devices/17/state", ID: 1, QoS: 1, Payload: make([]byte, 1024),
	Properties: Properties{User: []User{{"tenant", "acme"}, {"trace", "0af7651916cd43dd"}}},
}

// reread returns a function that reads p anew each time.
func reread(tb testing.TB, p Packet) func() {
	b, source := p.Append(nil, V5), &bytes.Reader{}
	r := bufio.NewReader(source)
	return func() {
		source.Reset(b)
		if _, err := Read(r, V5, noLimit); err != nil {
			tb.Fatal(err)
		}
	}
}

func TestReadAllocatesLittle(t *testing.T) {
	for p, most := range map[Packet]float64{
		&Ack{Kind: Puback, ID: 1}:                        1,
		&Publish{Topic: "a/b", Payload: []byte("hello")}: 3,
		typical: 5,
	} {
		if n := testing.AllocsPerRun(10, reread(t, p)); n > most {
			t.Errorf("%T: %v allocations, want at most %v", p, n, most)
		}
	}
}

func BenchmarkReadPublish(b *testing.B) {
	read := reread(b, typical)
	b.ReportAllocs()
	for b.Loop() {
		read()
	}
}

func BenchmarkAppendPublish(b *testing.B) {
	var buf []byte
	b.ReportAllocs()
	for b.Loop() {
		buf = typical.Append(buf[:0], V5)
	}
}
