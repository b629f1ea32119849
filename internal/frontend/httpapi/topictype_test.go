package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestNormalTopicTakesOneMessageOrMany(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sent := parse[wire.Sent](r.post(chat+"/messages", `{"id":"A","body":"A"}`).has(`{"id":"A","offset":0}`).lacks("results", "handle"))
	r.get(chat).has(`{"type":"normal"}`)
	r.get(chat+"/mailboxes/"+sent.Mailbox+"/messages/0").has(`{"body":"A"}`).lacks("priority", "deliver_at")
	r.post(chat+"/messages", `{"messages":[{"id":"A","body":"A"},{"mailbox":"alice"},{"id":"B","body":"A"}]}`).
		has(fmt.Sprintf(`{"results":[{"mailbox":%q,"duplicate":true},{"error":{"code":"wrong_topic_type"}},{"id":"B"}]}`, sent.Mailbox))
	r.post(chat+"/messages", `{"id":"A","body":"other"}`).refused(409, fault.IDConflict)
	r.post(chat+"/messages", `{"messages":[{"body":"C"}],"tag":"t"}`).refused(400, fault.InvalidArgument, "not both")
	r.post(agents+"/receive", `{"mailboxes":["alice"]}`).refused(400, fault.WrongType)

	// Neither waits for the other to settle.
	first, second := r.receive(`{"consumer":"w1"}`, "A")[0], r.receive(`{"consumer":"w2"}`, "A")[0]
	r.settle("ack", second).equals(settledOK)
	r.settle("nack", first, `"delay":"1h"`).equals(settledOK)
	stuck := parse[wire.CursorList](r.get(agents + "/mailboxes?state=retrying").has(`{"mailboxes":[{}]}`)).Mailboxes[0]
	r.post(agents+"/release", fmt.Sprintf(`{"mailbox":%q,"action":"skip"}`, stuck.Name)).is(200)
	r.get(agents).has(`{"backlog":0,"acked":1,"skipped":1}`)
}

func TestOneMessageToAnOrderedTopicNamesItsMailbox(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.post(chat+"/messages", `{"mailbox":"alice","id":"A"}`).equals(`{"id":"A","offset":0,"duplicate":false}`)
	r.post(chat+"/messages", `{"body":"B"}`).refused(400, fault.InvalidMailbox)
}

func TestFirstMessageFixesTheType(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	messages := []struct{ kind, message string }{
		{"lite", `{"mailbox":"alice"}`},
		{"normal", `{"body":"","transaction":false,"priority":null}`},
		{"priority", `{"priority":0}`},
		{"delay", `{"delay":"0s"}`},
		{"delay", `{"deliver_at":"1970-01-01T00:00:00Z"}`},
		{"delay", `{"deliver_at":"0001-01-01T00:00:00Z"}`},
		{"transaction", `{"transaction":true}`},
	}
	for i, first := range messages {
		topic := fmt.Sprint("/v1/topics/topic-", i)
		r.post(topic+"/messages", first.message).is(200)
		r.get(topic).has(fmt.Sprintf(`{"type":%q}`, first.kind))
		for _, other := range messages[2:] {
			if other.kind != first.kind {
				r.post(topic+"/messages", other.message).refused(400, fault.WrongType, "type "+first.kind)
			}
		}
		r.put(topic, `{"type":"fifo"}`).refused(400, fault.WrongType, "cannot change")
	}
}

func TestMessageThatFitsNoTypeCreatesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for message, code := range map[string]fault.Code{
		`{"priority":10}`:                                    fault.InvalidArgument,
		`{"priority":-1}`:                                    fault.InvalidArgument,
		`{"delay":"31d"}`:                                    fault.InvalidDelay,
		`{"deliver_at":"9999-01-01T00:00:00Z"}`:              fault.InvalidDelay,
		`{"delay":"0s","deliver_at":"2020-01-01T00:00:00Z"}`: fault.InvalidDelay,
		`{"delay":"1s","priority":1}`:                        fault.WrongType,
		`{"delay":"1s","transaction":true}`:                  fault.WrongType,
		`{"delay":"1s","mailbox":"alice"}`:                   fault.WrongType,
		`{"properties":{"cubby_supersede":"*"}}`:             fault.WrongType,
	} {
		r.post(chat+"/messages", message).refused(400, code)
	}
	r.post(alice+"/supersede", `{"transaction":true}`).refused(400, fault.WrongType)
	r.get("/v1/topics").equals(`{"topics":[],"next":null}`)
}

func TestHighestPriorityGoesFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.post(chat+"/messages", `{"messages":[{"body":"mid","priority":4},{"body":"low"},{"body":"high","priority":9}]}`).lacks("error")
	r.post(agents+"/receive", ``).has(`{"messages":[{"body":"high","priority":9}]}`)
	r.post(agents+"/receive", ``).has(`{"messages":[{"body":"mid","priority":4}]}`)
	r.post(agents+"/receive", ``).has(`{"messages":[{"body":"low"}]}`).lacks("priority")
}

func TestFIFOMailboxMayHaveAnyName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put(chat, `{"type":"fifo"}`).is(201)
	for _, name := range []string{"a", "a/messages", "/", "//", ".", "..", "../..", "100%", "%2F", "*", "a?b#c", "né 😀", `"<b>\`, "q0~t1"} {
		path := chat + "/mailboxes/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
		named := fmt.Sprintf(`{"mailbox":%q}`, name)
		r.post(path+"/messages", `{"body":"A"}`).is(200)
		r.post(chat+"/messages", fmt.Sprintf(`{"mailbox":%q,"body":"B"}`, name)).is(200)
		r.get(path).has(fmt.Sprintf(`{"name":%q,"messages":2}`, name))
		r.get(path + "/messages").has(`{"messages":[` + named + "," + named + `]}`)
		r.settle("ack", r.receive(`{}`, "A")[0]).equals(settledOK)
		r.post(path+"/supersede", `{"body":"stop"}`).has(`{"skipped":1}`)
		r.settle("reject", r.receive(`{}`, "stop")[0]).equals(settledOK)
		r.get(agents + "/dead?mailbox=" + url.QueryEscape(name)).has(`{"messages":[` + named + `]}`)
		r.delete(path).is(204)
		r.get(chat).has(`{"mailboxes":0}`)
	}
	for _, name := range []string{"%20", "%0A", "%FF", strings.Repeat("x", 129)} {
		r.post(chat+"/mailboxes/"+name+"/messages", `{}`).refused(400, fault.InvalidMailbox)
	}
}

func TestEscapedSlashStaysInANameThatIsOnlyPartlyEscaped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put(chat, `{"type":"fifo"}`).is(201)
	r.post(chat+"/messages", `{"messages":[{"mailbox":"a|b"},{"mailbox":"a|b/messages"}]}`).lacks("error")
	req := r.request(http.MethodGet, chat+"/mailboxes/a%7Cb%2Fmessages", nil)
	req.URL.Opaque = chat + "/mailboxes/a|b%2Fmessages" // as curl sends it
	r.roundTrip(req).has(`{"name":"a|b/messages"}`)
}

func TestDeadLetterTopicShowsOrigins(t *testing.T) {
	t.Parallel()
	const dead = "/v1/topics/%25DLQ%25agents"
	r := newRig(t)
	r.send("alice", "A")
	r.settle("reject", r.receive(`{}`, "A")[0], `"reason":"poison"`).equals(settledOK)
	res := r.post(dead+"/groups/audit/receive", `{"wait":"20s"}`).
		has(`{"messages":[{"id":"A","body":"A","origin":{"topic":"chat","mailbox":"alice","offset":0,"reason":"poison","attempts":1}}]}`)
	r.post(dead+"/groups/audit/ack", fmt.Sprintf(`{"receipts":[%q]}`, parse[wire.Received](res).Messages[0].Receipt)).equals(settledOK)
	r.get(dead + "/groups/audit").has(`{"topic":"%DLQ%agents","acked":1}`)
	r.get(agents + "/dead").has(`{"messages":[{"body":"A"}]}`)
	r.get("/metrics").hasLines(`cubby_group_acked_total{group="audit",topic="%DLQ%agents"} 1`)
	r.post(dead+"/messages", `{"body":"B"}`).refused(400, fault.InvalidTopic, "only be consumed")

	r.send("alice", "B")
	r.post(agents+"/receive", ``).has(`{"messages":[{"body":"B"}]}`).lacks("origin")
}
