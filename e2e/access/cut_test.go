package access

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// lasting has each call that stays open, and what it is told when its key or token has ended.
// None has anything to receive.
var lasting = []struct {
	op   operation
	told verdict
}{
	{route("POST "+groupPath+"/receive", `{"consumer":"h","mailboxes":["quiet"],"wait":"5m"}`), unauthenticated},
	{route("POST /v1/topics/{topic}-new/checks", `{"wait":"5m"}`), unauthenticated},
	{operation{"an event stream", readEventsToTheEnd}, served},
	{native("Send"), unauthenticated},
	{native("Consume"), unauthenticated},
	{native("Consume", `open {`+member+`mailboxes: "quiet"}`), unauthenticated},
	{native("Consume", `open {member {topic: "{topic}-new" group: "g" consumer: "c"} credit: 1 mailboxes: "*"}`), unauthenticated},
	{native("Read", `topic: "{topic}" mailbox: "quiet"`), unauthenticated},
	{native("AwaitCheck", `topic: "{topic}-new"`), unauthenticated},
	{rocketMQ("ReceiveMessage", inIt+`message_queue {`+onIt+`} batch_size: 1 long_polling_timeout {seconds: 300}`), unauthenticated},
	{rocketMQ("Telemetry"), served}, // an error would crash the Node client
	{mqtt5.subscribe("$share/{group}/$cubby/{topic}/quiet", 1, nil), forbidden},
	{mqtt5.subscribe("$cubby/{topic}/quiet", 0, nil), forbidden},
	{webSocket.subscribe("{topic}/quiet", 1, nil), forbidden},
}

func readEventsToTheEnd(s *scene, c caller) answer {
	req := s.newRequest("GET "+topicPath+"/mailboxes/quiet/events", "")
	req.Header.Set("Authorization", c.authorization())
	resp, err := s.http.Do(req)
	s.ok(err)
	defer resp.Body.Close()
	if text, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		return answer{failed, fmt.Sprint(string(text), err)}
	}
	return answer{verdict: served}
}

func TestLastingCalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t, true)
	for name, end := range map[string]func(*scene){
		"end with their key":    func(s *scene) { s.must("DELETE "+keyPath, "") },
		"end with their secret": func(s *scene) { s.must("POST "+keyPath+"/rotate", `{"overlap":"1s"}`) },
	} {
		t.Run(name, func(t *testing.T) {
			s := w.newScene(t, len(name), row{shows: "nothing that will come"})
			s.cutAll(func() { end(s) })
		})
	}
}

// cutAll opens each lasting call with a key and with its token, and has end cut them.
func (s *scene) cutAll(end func()) {
	key := s.newKey(s.fill("{id}"), everything...)
	token := s.mint(key, "1h", everything...)
	// There is room for these calls and no more, so a refusal shows that all are open.
	limit := 2 * len(lasting)
	s.must("PUT "+keyPath, fmt.Sprintf(`{"max_connections":%d}`, limit))

	ended := make(chan string, limit)
	for i, call := range lasting {
		for _, c := range []caller{key, token} {
			own := *s
			own.clientID = fmt.Sprint("client", i)
			go func() {
				report := fmt.Sprintf("call %d, %s, gave up", i, call.op.name)
				defer func() { ended <- report }()
				got := call.op.try(&own, c)
				for isOverLimit(got) { // the probe below was in its place
					got = call.op.try(&own, c)
				}
				if report = ""; got.verdict != call.told {
					report = fmt.Sprintf("call %d, %s: got %s, want %s: %s", i, call.op.name, got.verdict, call.told, got.text)
				}
			}()
		}
	}
	for deadline := time.Now().Add(patience); !isOverLimit(s.call(key, "POST /v1/topics/{topic}-new/checks", "")); {
		if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) || len(ended) > 0 {
			s.Error("not every call stays open and is counted")
			break
		}
	}
	end()
	for range limit {
		if report := <-ended; report != "" {
			s.Error(report)
		}
	}
}

func isOverLimit(a answer) bool { return strings.Contains(a.text, "max_connections") }
