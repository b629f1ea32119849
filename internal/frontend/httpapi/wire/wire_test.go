package wire_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func TestRequestsSurviveEncodingJSON(t *testing.T) {
	for want, request := range map[string]any{
		`{"window":0,"lease":null,"backoff":["60s","7d"]}`: &wire.GroupPatch{
			Window:  wire.Set(0),
			Lease:   wire.Setting[wire.Duration]{Given: true},
			Backoff: wire.Set([]wire.Duration{wire.Duration(time.Minute), wire.Duration(168 * time.Hour)}),
		},
		`{"body":""}`:                &wire.Send{Payload: wire.NewPayload(nil)},
		`{"body_base64":"/w=="}`:     &wire.Send{Payload: wire.NewPayload([]byte{0xff})},
		`{"mailboxes":[],"max":0}`:   &wire.Receive{Mailboxes: []string{}, Max: new(0)},
		`{"mailbox":"a","offset":0}`: &wire.PickDead{Mailbox: "a", Offset: new(uint64(0))},
		`{"mailbox":"*","to":"7"}`:   &wire.Rewind{Mailbox: "*", To: "7"},
	} {
		got, err := json.Marshal(request)
		if err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
		back := reflect.New(reflect.TypeOf(request).Elem()).Interface()
		if err := json.Unmarshal(got, back); err != nil || !reflect.DeepEqual(back, request) {
			t.Errorf("%s came back as %+v, %v", want, back, err)
		}
	}
}

func TestParsePosition(t *testing.T) {
	for text, want := range map[string]mailbox.Position{
		"oldest":                      {Kind: mailbox.AtOldest},
		"end":                         {Kind: mailbox.AtEnd},
		" End\r\n":                    {Kind: mailbox.AtEnd},
		"last: 3":                     {Kind: mailbox.AtLast, N: 3},
		"0":                           {Kind: mailbox.AtOffset},
		"18446744073709551615":        {Kind: mailbox.AtOffset, N: 1<<64 - 1},
		"last:3":                      {Kind: mailbox.AtLast, N: 3},
		"2026-01-02T17:04:05.5+02:00": {Kind: mailbox.AtTime, Time: time.Date(2026, 1, 2, 15, 4, 5, 5e8, time.UTC)},
	} {
		got, err := wire.ParsePosition(text)
		if err != nil || got.Kind != want.Kind || got.N != want.N || !got.Time.Equal(want.Time) {
			t.Errorf("ParsePosition(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "ends", "-1", "1.5", "last:", "last:-1", "18446744073709551616", "2026-01-02", "2026-01-02T15:04:05"} {
		if got, err := wire.ParsePosition(text); err == nil {
			t.Errorf("ParsePosition(%q) = %+v, want an error", text, got)
		}
	}
}
