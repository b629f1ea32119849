package cli

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const (
	byteOrderMark = "\ufeff"

	first  = `{"mailbox":"a","body":"héllo\r\n🙂"}`
	second = `{"mailbox":"b","body_base64":"AP8="}`
)

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func bodyOf(t *testing.T, e entry) []byte {
	t.Helper()
	var m wire.BatchMessage
	if err := json.Unmarshal(e.json, &m); err != nil {
		t.Fatal(err)
	}
	return m.Bytes()
}

func TestEveryLayoutGivesTheSameMessages(t *testing.T) {
	for name, file := range map[string]struct {
		text  string
		lines []int
	}{
		"plain":            {first + "\n" + second + "\n", []int{1, 2}},
		"no final newline": {first + "\n" + second, []int{1, 2}},
		"CRLF":             {first + "\r\n" + second + "\r\n", []int{1, 2}},
		"CR":               {first + "\r" + second + "\r", []int{1, 2}},
		"blank lines":      {"\n" + first + "\n \t\n" + second + "\n\n", []int{2, 4}},
		"joined files":     {byteOrderMark + first + "\r\n" + byteOrderMark + second, []int{1, 2}},
		"one line":         {first + second, []int{1, 1}},
		"array":            {"[\n" + first + ",\n" + second + "\n]\n", []int{2, 3}},
		"two arrays":       {"[" + first + "]\n[]\n[" + second + "]", []int{1, 3}},
		"pretty":           {strings.ReplaceAll(first+"\n"+second, ",", ",\n  "), []int{1, 3}},
		"UTF-16 LE":        {asUTF16(byteOrderMark+first+"\r\n"+second, binary.LittleEndian), []int{1, 2}},
		"UTF-16 BE":        {asUTF16(byteOrderMark+first+"\n"+second, binary.BigEndian), []int{1, 2}},
		"UTF-16, no mark":  {asUTF16(first+"\n"+second, binary.LittleEndian), []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			entries, err := parseMessages([]byte(file.text), broker.Lite)
			if err != nil || len(entries) != 2 {
				t.Fatalf("got %d entries and error %v, want 2", len(entries), err)
			}
			a, b := entries[0], entries[1]
			if a.mailbox != "a" || string(bodyOf(t, a)) != "héllo\r\n🙂" || b.mailbox != "b" || string(bodyOf(t, b)) != "\x00\xff" {
				t.Errorf("got %s and %s", a.json, b.json)
			}
			if lines := []int{a.line, b.line}; !slices.Equal(lines, file.lines) {
				t.Errorf("lines = %v, want %v", lines, file.lines)
			}
		})
	}
}

func TestBadLineIsNamed(t *testing.T) {
	for line, cause := range map[string]string{
		`{"body":"x"}`:                                     `"mailbox" is missing`,
		`{"mailbox":"a b"}`:                                `"a b"`,
		`{"mailbox":"a","Body":"x"}`:                       `unknown field "Body"`,
		`{"mailbox":"a","body":{"n":1}}`:                   `"body" must be a string`,
		`{"mailbox":"a","body":"x","body":"y"}`:            `"body" is given twice`,
		`{"mailbox":"a","body":"","body_base64":"AA=="}`:   `not both`,
		`{"mailbox":"a","properties":{"n":null}}`:          `"properties.n"`,
		`{"mailbox":"a","body":"\ud83d"}`:                  `surrogate`,
		"{\"mailbox\":\"a\",\"body\":\"caf\xe9\"}":         `not UTF-8`,
		`{"mailbox":"a",}`:                                 `remove the comma`,
		`[{"mailbox":"a"}, ]`:                              `remove the comma`,
		`{"mailbox":"a","fence":"junk"}`:                   `not a receipt`,
		`{"mailbox":"a","properties":{"cubby_fence":"x"}}`: `not a receipt`,
		`{"mailbox":"a","fence":"AQABAWIAAAAA"}`:           `a receipt of mailbox "b"`,
		`// a note`:                                        `no comments`,
		`{"mailbox":"a"`:                                   `found at line 3`,
		`"hello"`:                                          `where a message should be`,
		`null`:                                             `where a message should be`,
		`]`:                                                `bad JSON`,
	} {
		_, err := parseMessages([]byte(first+"\n"+line+"\n"+second+"\n"), "")
		if err == nil || !strings.HasPrefix(err.Error(), "line 2") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want line 2 and %s", line, err, cause)
		}
	}
}

func TestAnIDStandsForOneMessageOfAMailbox(t *testing.T) {
	for _, id := range []string{`"id":"1"`, `"request_id":"1"`} {
		for _, file := range []struct {
			first, second string
			conflicts     bool
		}{
			{`"mailbox":"a","body":"x"`, `"mailbox":"a","body":"x"`, false},
			{`"mailbox":"a","body":"x"`, `"mailbox":"b","body":"y"`, false},
			{`"mailbox":"a","body":"x"`, `"mailbox":"a","body":"y"`, true},
			{`"mailbox":"a","tag":"x"`, `"mailbox":"a","tag":"y"`, true},
			{`"mailbox":"a"`, `"mailbox":"a","properties":{"cubby_steer":"g"}`, true},
			{`"mailbox":"a","properties":{"cubby_supersede":"g"}`, `"mailbox":"a","properties":{"cubby_supersede":"g"}`, false},
			{`"mailbox":"a","properties":{"cubby_supersede":"g"}`, `"mailbox":"a","properties":{"cubby_supersede":"h"}`, true},
			{`"body":"x"`, `"body":"y"`, true},
			{`"delay":"1h"`, `"delay":"60m"`, false},
			{`"delay":"1h"`, `"delay":"2h"`, true},
		} {
			text := "{" + id + "," + file.first + "}\n\n{" + id + "," + file.second + "}"
			_, err := parseMessages([]byte(text), "")
			if (err != nil) != file.conflicts || err != nil && !strings.HasPrefix(err.Error(), "line 3") || err != nil && !strings.Contains(err.Error(), `id "1" is on line 1 too`) {
				t.Errorf("%s\ngot %v; want a conflict: %t", text, err, file.conflicts)
			}
		}
	}
}

func TestEveryLineMustFitTheTopicsType(t *testing.T) {
	const plain, delayed = `{"body":"x"}`, `{"delay":"1h"}`
	for _, file := range []struct {
		kind             broker.TopicType
		good, bad, cause string
	}{
		{broker.Lite, first, delayed, "has a delay"},
		{broker.FIFO, `{"mailbox":"order 17/ü"}`, plain, `"mailbox" is missing`},
		{broker.Normal, plain, first, "has a mailbox"},
		{broker.Normal, plain, `{"transaction":true}`, "has a transaction"},
		{broker.Priority, plain, `{"priority":10}`, "priority"},
		{broker.Priority, `{"priority":0}`, `{"priority":"9"}`, `"priority" must be`},
		{broker.Delay, delayed, plain, "whose messages have a delay"},
		{broker.Delay, delayed, `{"delay":"31d"}`, "30d"},
		{broker.Delay, delayed, `{"delay":60}`, `"delay"`},
		{broker.Delay, `{"deliver_at":"2001-02-03T04:05:06+01:00"}`, `{"deliver_at":"2001-02-03 04:05"}`, `"deliver_at"`},
		{broker.Delay, delayed, `{"delay":"1h","deliver_at":"2001-02-03T04:05:06Z"}`, "not both"},
		{broker.Transaction, `{"transaction":true}`, `{"transaction":true,"priority":1}`, "cannot have a priority"},
		{"", plain, delayed, "of type normal"},
		{"", delayed, plain, "gets its type from line 1"},
	} {
		_, err := parseMessages([]byte(file.good+"\n"+file.bad), file.kind)
		if err == nil || !strings.HasPrefix(err.Error(), "line 2") || !strings.Contains(err.Error(), file.cause) {
			t.Errorf("%s on a %q topic: got %v, want line 2 and %s", file.bad, file.kind, err, file.cause)
		}
	}
}

func TestFileCutShortIsRefused(t *testing.T) {
	wide := asUTF16(byteOrderMark+first+"\n"+second+"\n", binary.LittleEndian)
	for _, text := range []string{first + "\n" + second[:20], "[" + first + ",\n" + second, "[" + first + ",\n", wide[:len(wide)-1]} {
		if _, err := parseMessages([]byte(text), broker.Lite); err == nil || !strings.HasPrefix(err.Error(), "line 2") {
			t.Errorf("%q: got %v, want an error in line 2", text, err)
		}
	}
}

func TestEscapesCannotOverflowARequest(t *testing.T) {
	const size = broker.MaxRequestBytes/len(`\u0001`) + 1
	entries, err := parseMessages([]byte(`{"mailbox":"a","body":"`+strings.Repeat(`\u0001`, size)+`"}`), broker.Lite)
	if err != nil {
		t.Fatal(err)
	}
	if e := entries[0]; len(e.json) > broker.MaxRequestBytes/2 || !bytes.Equal(bodyOf(t, e), bytes.Repeat([]byte{1}, size)) {
		t.Errorf("the message became %d bytes of JSON, or its body changed", len(e.json))
	}
}

func TestBatchesStayWithinTheRequestLimits(t *testing.T) {
	for size, want := range map[int]int{10: broker.MaxBatch, broker.MaxRequestBytes / 4: 3, broker.MaxRequestBytes/4 - 10: 4} {
		entries := slices.Repeat([]entry{{json: make([]byte, size)}}, 2*broker.MaxBatch)
		if got := batchSize(entries); got != want {
			t.Errorf("a batch takes %d messages of %d bytes, want %d", got, size, want)
		}
	}
}

// powershell FROM TO copies a file as the > of Windows PowerShell would write it.
func powershell(ts *testscript.TestScript, _ bool, args []string) {
	text := byteOrderMark + strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n")
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(asUTF16(text, binary.LittleEndian)), 0o600))
}
