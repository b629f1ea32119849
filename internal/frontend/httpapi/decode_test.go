package httpapi

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestDecodeTakesWhatWindowsWrites(t *testing.T) {
	t.Parallel()
	const marked = "\ufeff{\r\n\"body\": \"né 😀 \ufffd \\ud83d\\ude00\"}\r\n"
	for _, text := range []string{marked, inUTF16(marked, binary.LittleEndian), inUTF16(marked, binary.BigEndian), inUTF16(marked[3:], binary.LittleEndian)} {
		var got wire.Send
		if err := decode([]byte(text), false, &got); err != nil || string(got.Bytes()) != "né 😀 \ufffd 😀" {
			t.Errorf("%q gave %q, %v", text, got.Bytes(), err)
		}
	}
}

func TestDecodeNamesTheCause(t *testing.T) {
	t.Parallel()
	const malformed, unknown, invalid = wire.MalformedJSON, wire.UnknownField, fault.InvalidArgument
	long := strings.Repeat("x", 1<<16)
	for _, c := range []struct {
		into   any
		text   string
		code   fault.Code
		phrase string
	}{
		{wire.Send{}, ``, malformed, "empty"},
		{wire.Send{}, `hello`, malformed, "line 1, column 1"},
		{wire.Send{}, `{"body":"a"`, malformed, "line 1, column 12: it ends too soon"},
		{wire.Send{}, "{\n\"tag\":\"é\" \"id\":\"b\"}", malformed, "line 2, column 11"},
		{wire.Send{}, `{"body":"a",}`, malformed, "remove the comma"},
		{wire.Send{}, "```json\n{}\n```", malformed, "no comments or Markdown fences"},
		{wire.Send{}, `{'body':'a'}`, malformed, "column 2: JSON takes only straight double quotes"},
		{wire.Send{}, `{"body":“a”}`, malformed, "straight double quotes"},
		{wire.Send{}, "{\r\n\"body\": \"a\",\r\n\"ttl\": 5\r\n}", invalid, `line 3: "ttl" must be a duration`},
		{wire.SendBatch{}, "{}\n{}\n{\"bdy\":1}\n", unknown, `line 3: unknown field "bdy"`},
		{wire.SendBatch{}, "{}\nnull", invalid, "line 2"},
		{wire.SendBatch{}, "{}\n{\"body\":", malformed, "line 2"},
		{wire.SendBatch{}, "[\n{},\n{\"body\":1}]", invalid, `line 3: "1.body" must be a string`},
		{wire.SendBatch{}, `{"messages":[]} {}`, malformed, "column 17"},
		{wire.SendBatch{}, `{} {"messages":[]}`, unknown, `"messages"`},
		{wire.SendBatch{}, strings.Repeat("{}\n", 1001), fault.RequestTooLarge, "1000"},
		{wire.Ack{}, `{"receipts":[` + strings.Repeat("{},", broker.MaxObjects) + `{}]}`, fault.RequestTooLarge, "objects"},
		{wire.CreateKey{}, `{"grants":[{"topic":"chat","mailboxes":"a*","rights":["read"]}]}`, unknown, `"grants.0.mailboxes"`},
		{wire.KeyPatch{}, `{"grants":[{"topic":"chat","Topic":"*"}]}`, unknown, `"grants.0.Topic"`},
		{wire.KeyPatch{}, `{"grants":[{"rights":"read"}]}`, invalid, `"grants.0.rights" must be a list`},
		{wire.KeyPatch{}, `{"grants":[null]}`, invalid, `"grants.0" must be an object`},
		{wire.Send{}, `{"body":"a"} {"body":"b"}`, malformed, "column 14"},
		{wire.Send{}, `{"body":"a","body":"b"}`, malformed, `"body" is given twice`},
		{wire.Send{}, `{"properties":{"k":"1","\u006b":"2"}}`, malformed, `"properties.k" is given twice`},
		{wire.Send{}, `{"properties":{"k":"1"`, malformed, "ends too soon"},
		{wire.Send{}, `{"keys":["k"`, malformed, "ends too soon"},
		{wire.Send{}, "{\"body\":\"caf\xe9\"}", malformed, "not UTF-8"},
		{wire.Send{}, `{"body":"\ud83d and so on"}`, malformed, "surrogate"},
		{wire.Send{}, `{"body":"\ude00"}`, malformed, "surrogate"},
		{wire.TopicPatch{}, `{"description":"\ude00"}`, malformed, "surrogate"},
		{wire.Send{}, "\xff\xfe{\x00\x3d\xd8}\x00", malformed, "line 1: the text is neither UTF-8 nor whole UTF-16"},
		{wire.Send{}, "\xff\xfe{\x00}", malformed, "whole UTF-16"},
		{wire.Send{}, `{"deliver_at":"2026-01-02 15:04"}`, invalid, `"deliver_at" must be an RFC 3339 time with its zone`},
		{wire.Send{}, `{"deliver_at":"2026-01-02T15:04:05"}`, invalid, "with its zone"},
		{wire.Send{}, `{"deliver_at":1767366245000}`, invalid, "RFC 3339"},
		{wire.Send{}, `{"delay":30}`, invalid, `"delay" must be a duration`},
		{wire.Send{}, `{"priority":"high"}`, invalid, `"priority" must be a whole number`},
		{wire.Send{}, `{"transaction":"true"}`, invalid, "true or false"},
		{wire.Receive{}, `{"filter":"paid"}`, invalid, `{"tags":"paid || shipped"} or {"sql":`},
		{wire.Receive{}, `{"filter":{"tag":"paid"}}`, unknown, `"filter.tag"; the fields are tags, sql`},
		{wire.Receive{}, `{"filter":{"tags":["paid"]}}`, invalid, `"filter.tags" must be a string`},
		{wire.Receive{}, `{"rule":{"precent":5}}`, unknown, `"rule.precent"`},
		{wire.RulePatch{}, `{"percent":"5%"}`, invalid, `"percent" must be a number`},
		{wire.RulePatch{}, `{"percent":1e999}`, invalid, `"percent" must be a number`},
		{wire.GroupPatch{}, `{"lanes":[{"name":"a","percent":5,"mach":"x = 1"}]}`, unknown, `"lanes.0.mach"`},
		{wire.GroupPatch{}, `{"lanes":[{"name":"a","Percent":5}]}`, unknown, `"lanes.0.Percent"`},
		{wire.GroupPatch{}, `{"lanes":[{"name":"a","grace":5}]}`, invalid, `"lanes.0.grace" must be a duration`},
		{wire.GroupPatch{}, `{"lanes":[null]}`, invalid, `"lanes.0" must be an object`},
		{wire.GroupPatch{}, `{"lanes":{"a":{}}}`, invalid, `"lanes" must be a list`},
		{wire.GroupPatch{}, `{"lanes":[` + strings.Repeat("{},", 5000) + `{}]}`, fault.RequestTooLarge, "1000 items"},

		{wire.Send{}, `{"bdy":"a"}`, unknown, `"bdy"; the fields are body, body_base64, properties, id, tag, keys, request_id`},
		{wire.Send{}, `{"Body":"a"}`, unknown, `"Body"`},
		{wire.Send{}, `{"` + long + `":1}`, unknown, `"xxx`},
		{wire.SendBatch{}, `{"messages":[{},{"bdy":"a"}]}`, unknown, `"messages.1.bdy"`},
		{wire.Ack{}, `{"receipts":[],"delay":"1s"}`, unknown, `"delay"`},

		{wire.Send{}, `null`, invalid, "the request body must be an object"},
		{wire.Send{}, `[]`, invalid, "the request body must be an object"},
		{wire.Send{}, `{"body":{"a":1}}`, invalid, `"body" must be a string`},
		{wire.Send{}, `{"body_base64":"a?"}`, invalid, `"body_base64" must be a string in standard base64`},
		{wire.Send{}, `{"properties":{"n":1}}`, invalid, `"properties.n" must be a string`},
		{wire.Send{}, `{"properties":{"n":null}}`, invalid, `"properties.n" must be a string`},
		{wire.Send{}, `{"properties":[]}`, invalid, `"properties" must be an object`},
		{wire.Send{}, `{"keys":["k",null]}`, invalid, `"keys.1" must be a string`},
		{wire.Ack{}, `{"receipts":"r"}`, invalid, `"receipts" must be a list`},
		{wire.SendBatch{}, `{"messages":[null]}`, invalid, `"messages.0" must be an object`},
		{wire.Receive{}, `{"max":"1"}`, invalid, `"max" must be a whole number`},
		{wire.Receive{}, `{"max":2.0}`, invalid, `"max" must be a whole number, with no quotes or decimal point`},
		{wire.Receive{}, `{"wait":5}`, invalid, `"wait" must be a duration`},
		{wire.Receive{}, `{"wait":"5"}`, invalid, `"wait": "5" is not a duration`},
		{wire.Receive{}, `{"lease":"` + long + `"}`, invalid, `is not a duration`},
		{wire.Receive{}, `{"start":-1}`, invalid, `"start": "-1" is not a position`},
		{wire.PickDead{}, `{"offset":-1}`, invalid, `"offset" must be a whole number from 0 up`},
		{wire.GroupPatch{}, `{"window":"2"}`, invalid, `"window" must be a whole number`},
		{wire.GroupPatch{}, `{"exclusive":"true"}`, invalid, `"exclusive" must be true or false`},
		{wire.GroupPatch{}, `{"lease":60}`, invalid, `"lease" must be a duration`},
		{wire.GroupPatch{}, `{"lease":"-1s"}`, invalid, `"lease": "-1s" is negative`},
		{wire.GroupPatch{}, `{"backoff":"1s"}`, invalid, `"backoff" must be a list`},
		{wire.GroupPatch{}, `{"backoff":["1s",null]}`, invalid, `"backoff.1" must be a duration`},

		{wire.SendBatch{}, `{"messages":[` + strings.Repeat("{},", 1000) + `{}]}`, fault.RequestTooLarge, "1000"},
	} {
		err := decode([]byte(c.text), false, reflect.New(reflect.TypeOf(c.into)).Interface())
		if fault.CodeOf(err) != c.code || !strings.Contains(err.Error(), c.phrase) || len(err.Error()) > 400 {
			t.Errorf("%.60q gave %s %.500v; want a short %s that says %s", c.text, fault.CodeOf(err), err, c.code, c.phrase)
		}
	}
}

// Whatever arrives, decoding ends in a value or in a refusal that blames the input.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"messages":[{"mailbox":"a","body_base64":"AA==","keys":["k"],"properties":{"a":"b"}}]}`,
		`{"mailboxes":["*"],"start":3,"max":0,"wait":"1d2h"}`,
		`{"backoff":["1s"],"window":null,"exclusive":true}`,
		"\xff\xfe{\x00}\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, into := range []any{new(wire.SendBatch), new(wire.Receive), new(wire.GroupPatch)} {
			if err := decode(data, true, into); err != nil && wire.NewProblem(fault.Flatten(err)).Status/100 != 4 {
				t.Errorf("%T: %v", into, err)
			}
		}
	})
}
