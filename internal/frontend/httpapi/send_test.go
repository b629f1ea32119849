package httpapi

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestMessagesComeBackAsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const full = `{"id":"m1","body":"né <b>\n😀","properties":{"a":"1","b":""},"tag":"t","keys":["k1","k2"],
		"content_type":"text/plain","response_topic":"replies/7","correlation_data_base64":"/wA="}`
	r.post(alice+"/messages", full).is(200).equals(`{"id":"m1","offset":0,"duplicate":false}`)
	r.post(alice+"/messages", `{"body_base64":"/wA="}`, "Content-Type", "text/plain").has(`{"offset":1}`)
	r.post(alice+"/messages", `{"body_base64":"aGk="}`, "Content-Type", "application/json; charset=utf-8").has(`{"offset":2}`)

	r.get(alice + "/messages/0").has(full).has(`{"mailbox":"alice","offset":0}`)
	r.get(alice + "/messages/1").has(`{"body_base64":"/wA=","properties":{},"tag":"","keys":[]}`)
	r.get(alice + "/messages/2").has(`{"body":"hi"}`)
	r.get(alice+"/messages/3").refused(404, fault.MessageNotFound)
	r.get(alice+"/messages/-1").refused(400, fault.InvalidArgument, "not an offset")
	r.post(alice+"/messages", `{"body":"","body_base64":""}`).refused(400, fault.InvalidArgument, "not both")
	r.post(alice+"/messages", `{"fence":""}`).refused(400, fault.InvalidArgument, `"fence" is empty`)
	r.post(alice+"/steer", `{"if_idle":" "}`).refused(400, fault.InvalidArgument, `"if_idle" is empty`)
	r.post(alice+"/messages", `{"body":`).refused(400, wire.MalformedJSON, "line 1, column 9")
	r.post(alice+"/messages", ``).refused(400, wire.MalformedJSON, "empty")
	r.get(alice).has(`{"messages":3}`)
}

func TestRetryIsNoDuplicateHoweverItOrdersProperties(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := parse[wire.Sent](r.post(alice+"/messages", `{"request_id":"r","body":"A","properties":{"a":"1","b":"2","c":"3"}}`))
	r.settle("ack", r.receive(`{}`, "A")[0]).is(200)
	r.powerCut()
	r.post(alice+"/messages", `{"properties":{"c":"3","b":"2","a":"1"},"body":"A","request_id":"r"}`).
		equals(fmt.Sprintf(`{"id":%q,"offset":0,"duplicate":true}`, first.ID))
	r.post(alice+"/messages", `{"request_id":"r","body":"B"}`).refused(409, fault.IDConflict)
	r.receive(`{}`)
}

func TestBatchHasOneResultPerMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put(chat, `{"max_mailbox_messages":1}`).is(201)
	r.post(chat+"/messages", `{"messages":[
		{"mailbox":"alice","id":"A"},
		{"mailbox":"no good"},
		{"mailbox":"alice","id":"B"},
		{"mailbox":"alice","id":"C"},
		{"mailbox":"bob","id":"S","properties":{"cubby_supersede":"*"}}
	]}`).is(200).has(`{"results":[
		{"id":"A","offset":0,"duplicate":false},
		{"error":{"status":400,"code":"invalid_mailbox"}},
		{"error":{"status":429,"code":"mailbox_full"}},
		{"error":{}},
		{"id":"S","boundary":0,"skipped":0,"in_flight":[]}
	]}`)
	res := r.post(alice+"/messages", `{"body":"D"}`)
	if res.refused(429, fault.MailboxFull); res.header.Get("Retry-After") != "" {
		t.Error("a quota is no reason to retry in a second")
	}
	r.post(chat+"/messages", `{}`).refused(400, fault.InvalidArgument, `"messages" is missing`)
	r.post(chat+"/messages", `{"messages":[{"mailbox":"carol"},{"mailbox":"carol","body":"","body_base64":""}]}`).
		refused(400, fault.InvalidArgument, "messages.1", "not both")
	r.get(chat+"/mailboxes/carol").refused(404, fault.MailboxNotFound)
}

func TestDecodeMessageJudgesAsABatchDoes(t *testing.T) {
	t.Parallel()
	got, err := DecodeMessage([]byte(`{"mailbox":"alice","body_base64":"aGk=","request_id":"r"}`))
	if err != nil || got.Mailbox != "alice" || string(got.Body) != "hi" || got.RequestID != "r" {
		t.Errorf("got %+v, %v", got, err)
	}
	for object, want := range map[string]fault.Code{
		`{"Mailbox":"alice"}`:          wire.UnknownField,
		`{"body":"","body_base64":""}`: fault.InvalidArgument,
	} {
		if _, err := DecodeMessage([]byte(object)); fault.CodeOf(err) != want {
			t.Errorf("%s gave %v, want %s", object, err, want)
		}
	}
}

func TestLargestMessageFitsAsBase64(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := bytes.Repeat([]byte{0xff}, broker.MaxMessageBytes)
	r.post(alice+"/messages", `{"body_base64":"`+base64.StdEncoding.EncodeToString(body)+`"}`).is(200)
	r.post(alice+"/messages", `{"body":"`+strings.Repeat("x", broker.MaxMessageBytes+1)+`"}`).refused(413, fault.MessageTooLarge)
	if got := parse[wire.MessageList](r.get(alice + "/messages")).Messages; len(got) != 1 || !bytes.Equal(got[0].Bytes(), body) {
		t.Errorf("got %d messages, want the one that was sent", len(got))
	}
}

func TestTooManyProperties(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, count := range []int{broker.MaxProperties + 1, 5000} {
		pairs := make([]string, count)
		for i := range pairs {
			pairs[i] = fmt.Sprintf(`"p%d":""`, i)
		}
		r.post(alice+"/messages", `{"properties":{`+strings.Join(pairs, ",")+`}}`).refused(413, fault.PropertiesTooLarge, "128")
	}
}

func TestBadNamesCreateNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	long := strings.Repeat("x", 50_000)
	for _, name := range []string{"ab", "a%20b", "TBW102", "%25DLQ%25agents", long} {
		r.post("/v1/topics/"+name+"/mailboxes/alice/messages", `{}`).refused(400, fault.InvalidTopic)
		r.put("/v1/topics/"+name, ``).refused(400, fault.InvalidTopic)
	}
	for _, name := range []string{"a%2Fb", "%2E%2E", "...", "%00", "%FF", "caf%C3%A9", "*", long} {
		r.post(chat+"/mailboxes/"+name+"/messages", `{}`).refused(400, fault.InvalidMailbox)
		r.post(chat+"/mailboxes/"+name+"/supersede", `{}`).refused(400, fault.InvalidMailbox)
	}
	for _, name := range []string{"a%20b", "agents--lane-x", long} {
		r.put(chat+"/groups/"+name, ``).refused(400, fault.InvalidGroup)
		r.post(chat+"/groups/"+name+"/receive", ``).refused(400, fault.InvalidGroup)
	}
	r.get("/v1/topics").equals(`{"topics":[],"next":null}`)

	r.send("a_-.:@=~Z", "A")
	r.get(chat + "/mailboxes/a_-.%3A%40%3D%7EZ").has(`{"name":"a_-.:@=~Z"}`)
}

func TestBatchMayBeLaidOutAsAFileIs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const a, b = `{"mailbox":"alice","body":" A\r\n","ttl":" 1h "}`, "{\r\n  \"mailbox\": \"alice\",\r\n  \"body\": \"B\"\r\n}"
	for i, body := range []string{" [" + a + "," + b + "]", "\ufeff" + a + "\r\n\r\n" + b + "\r\n", a + b, "\ufeff" + a + "\r\n\ufeff" + b} {
		r.post(chat+"/messages", body).has(fmt.Sprintf(`{"results":[{"offset":%d},{"offset":%d}]}`, 2*i, 2*i+1))
		r.get(fmt.Sprint(alice, "/messages?from=", 2*i)).has(`{"messages":[{"body":" A\r\n"},{"body":"B"}]}`)
	}
	r.post(chat+"/messages", a+"\n"+`{"mailbox":"alice","bdy":""}`).refused(400, wire.UnknownField, "line 2")
	r.get(alice).has(`{"messages":8}`)
}
