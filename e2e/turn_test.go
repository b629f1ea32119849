package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
)

// A conversation is one mailbox of the topic chat, with a worker of the group agents.
type conversation struct {
	t    *testing.T
	b    *harness.Broker
	name string
}

type messageStatus struct {
	message
	States    map[string]string `json:"states"`
	SentAt    time.Time         `json:"sent_at"`
	ExpiresAt time.Time         `json:"expires_at"`
}

func (c conversation) path(rest string) string { return topicPath + "/mailboxes/" + c.name + rest }

func (c conversation) pathOf(m message) string { return c.path(fmt.Sprint("/messages/", m.Offset)) }

func (c conversation) replies() string { return "/v1/topics/replies/mailboxes/" + c.name + "/messages" }

func (c conversation) post(route string, request object) message {
	c.t.Helper()
	return call[message](c.t, c.b, http.MethodPost, c.path(route), request)
}

func (c conversation) send(body string) message {
	c.t.Helper()
	return c.post("/messages", object{"body": body})
}

func (c conversation) receive(consumer, lease, wait string) []message {
	c.t.Helper()
	request := object{"consumer": consumer + "-" + c.name, "mailboxes": []string{c.name}, "max": 32, "wait": wait, "lease": lease}
	return call[messages](c.t, c.b, http.MethodPost, groupPath+"/receive", request).Messages
}

// expect fails unless the worker gets this message and no other.
func (c conversation) expect(body string) message {
	c.t.Helper()
	got := c.receive("worker", "10m", "30s")
	if len(got) != 1 || got[0].Body != body {
		c.t.Fatalf("%s: received %+v, want %q alone", c.name, got, body)
	}
	return got[0]
}

func (c conversation) wantNothing() {
	c.t.Helper()
	if got := c.receive("worker", "10m", "20ms"); len(got) > 0 {
		c.t.Fatalf("%s: received %+v, want nothing", c.name, got)
	}
}

func (c conversation) settle(action string, m message) {
	c.t.Helper()
	reply := call[struct{ Results []object }](c.t, c.b, http.MethodPost, groupPath+"/"+action, object{"receipts": []string{m.Receipt}})
	if reply.Results[0]["status"] != "ok" {
		c.t.Fatalf("%s: %s of %q = %v, want ok", c.name, action, m.Body, reply.Results)
	}
}

func (c conversation) status(m message) messageStatus {
	c.t.Helper()
	return call[messageStatus](c.t, c.b, http.MethodGet, c.pathOf(m), nil)
}

func (c conversation) wantState(m message, want string) {
	c.t.Helper()
	if got := c.status(m); got.States["agents"] != want {
		c.t.Errorf("%s: %q has the states %v, want %s", c.name, got.Body, got.States, want)
	}
}

func (c conversation) wantProblem(status int, code, path string, request object) {
	c.t.Helper()
	var problem struct{ Code string }
	err := c.b.Call(http.MethodPost, path, request, nil)
	refused, ok := errors.AsType[*harness.Refusal](err)
	if !ok || json.Unmarshal([]byte(refused.Body), &problem) != nil || refused.Status != status || problem.Code != code {
		c.t.Errorf("POST %s %v = %v, want %d %s", path, request, err, status, code)
	}
}

// Each of these does its first half, and returns the second.
var turnStories = map[string]func(c conversation) func(){
	"through": func(c conversation) func() {
		c.send("A")
		a, b, d := c.expect("A"), c.send("B"), c.send("D")
		request := object{"body": "stop", "through": b.Offset, "request_id": "stop-1"}
		stop := func() {
			cut := call[superseded](c.t, c.b, http.MethodPost, c.path("/supersede"), request)
			if cut.Boundary != d.Offset || cut.Offset != d.Offset+1 || cut.Skipped != 1 || !slices.Equal(cut.InFlight, []string{a.ID}) {
				c.t.Errorf("supersede = %+v, want it to cancel A, skip B and keep D", cut)
			}
		}
		stop()
		return func() {
			control := c.expect("stop")
			if control.Control != "supersede" || control.Boundary != d.Offset {
				c.t.Errorf("the control message is %+v, want the boundary %d", control, d.Offset)
			}
			c.settle("ack", control)
			c.wantNothing()
			c.settle("nack", a)
			c.settle("ack", c.expect("D"))
			stop()
			c.wantState(a, "superseded")
			c.wantState(b, "superseded")
			c.wantState(d, "acked")
			c.wantProblem(http.StatusConflict, "too_late", c.path("/supersede"), object{"through": a.Offset})
			c.wantProblem(http.StatusNotFound, "message_not_found", c.path("/supersede"), object{"through": a.Offset + 99})
		}
	},
	"steer": func(c conversation) func() {
		c.send("A")
		a, b := c.expect("A"), c.send("B")
		c.post("/steer", object{"body": "first"})
		second := c.post("/steer", object{"body": "second", "group": "agents"})
		first := c.expect("first")
		return func() {
			c.wantNothing()
			c.wantState(second, "queued")
			c.settle("ack", first)
			c.settle("ack", c.expect("second"))
			c.wantState(a, "in_flight")
			c.wantState(b, "queued")
			c.settle("ack", a)
			c.expect("B")
			shown := call[object](c.t, c.b, http.MethodGet, c.pathOf(first), nil)
			if _, hasBoundary := shown["boundary"]; hasBoundary || shown["control"] != "steer" || first.Control != "steer" {
				c.t.Errorf("the steer is %v, and was delivered as %+v", shown, first)
			}
		}
	},
	"too-many-steers": func(c conversation) func() {
		steers := slices.Repeat([]object{{"mailbox": c.name, "properties": object{"cubby_steer": "agents"}}}, 64)
		call[object](c.t, c.b, http.MethodPost, topicPath+"/messages", object{"messages": steers})
		return func() {
			c.wantProblem(http.StatusTooManyRequests, "too_many_steers", c.path("/steer"), object{})
			c.post("/supersede", object{"body": "stop"})
			c.post("/steer", object{"body": "hint"})
			c.settle("ack", c.expect("stop"))
			c.expect("hint")
		}
	},
	"withdraw": func(c conversation) func() {
		c.send("A")
		a, b, last := c.expect("A"), c.send("B"), c.send("C")
		withdraw := func() {
			got := call[messageStatus](c.t, c.b, http.MethodPost, c.pathOf(b)+"/withdraw", nil)
			if got.Offset != b.Offset || got.Body != "B" || got.States["agents"] != "withdrawn" {
				c.t.Errorf("withdraw = %+v, want B with its state", got)
			}
		}
		withdraw()
		return func() {
			c.wantState(b, "withdrawn")
			c.wantProblem(http.StatusConflict, "too_late", c.pathOf(a)+"/withdraw", nil)
			c.settle("ack", a)
			c.settle("reject", c.expect("C"))
			c.wantState(last, "dead")
			withdraw()
			c.wantProblem(http.StatusConflict, "too_late", c.pathOf(a)+"/withdraw", nil)
			c.wantProblem(http.StatusNotFound, "message_not_found", c.pathOf(message{Offset: a.Offset + 99})+"/withdraw", nil)
			c.wantProblem(http.StatusBadRequest, "invalid_argument", c.path("/messages/last/withdraw"), nil)
		}
	},
	"if-idle": func(c conversation) func() {
		first := object{"body": "A", "if_idle": "agents", "request_id": "turn-1"}
		a := c.post("/messages", first)
		return func() {
			next := object{"body": "B", "if_idle": "agents"}
			c.wantProblem(http.StatusConflict, "busy", c.path("/messages"), next)
			if again := c.post("/messages", first); again.Offset != a.Offset {
				c.t.Errorf("a retry was stored at %d, want the first result, %d", again.Offset, a.Offset)
			}
			c.settle("ack", c.expect("A"))
			c.post("/messages", next)
			c.expect("B")
		}
	},
	"ttl": func(c conversation) func() {
		c.wantNothing() // the device is known, and then goes silent
		stale, fresh := c.post("/messages", object{"body": "stale", "ttl": "500ms"}), c.post("/messages", object{"body": "fresh", "ttl": "1h"})
		return func() {
			time.Sleep(time.Until(c.status(stale).ExpiresAt))
			c.wantState(stale, "expired")
			c.expect("fresh")
			c.wantState(stale, "expired")
			if got := c.status(fresh); got.ExpiresAt.Sub(got.SentAt).Round(time.Minute) != time.Hour {
				c.t.Errorf("a message sent at %v expires at %v, want an hour later", got.SentAt, got.ExpiresAt)
			}
			c.wantProblem(http.StatusBadRequest, "invalid_argument", c.path("/messages"), object{"ttl": "0s"})
		}
	},
	"fence-of-a-stopped-turn": func(c conversation) func() {
		c.send("A")
		fenced := object{"fence": c.expect("A").Receipt}
		return func() {
			child := conversation{c.t, c.b, c.name + "~task"}
			call[message](c.t, c.b, http.MethodPost, c.replies(), fenced)
			call[message](c.t, c.b, http.MethodPost, child.replies(), fenced)
			c.wantProblem(http.StatusBadRequest, "invalid_argument", conversation{name: "another"}.replies(), fenced)
			c.post("/supersede", object{})
			c.wantProblem(http.StatusConflict, "fenced", c.replies(), fenced)
			c.wantProblem(http.StatusConflict, "fenced", child.replies(), fenced)
		}
	},
	"fence-of-a-lost-lease": func(c conversation) func() {
		c.send("A")
		lost := c.receive("slow", "1s", "30s")
		taken := c.expect("A")
		return func() {
			c.wantProblem(http.StatusConflict, "fenced", c.replies(), object{"fence": lost[0].Receipt})
			call[message](c.t, c.b, http.MethodPost, c.replies(), object{"fence": taken.Receipt})
		}
	},
}

func TestTurnControlOverHTTP(t *testing.T) {
	t.Parallel()
	for _, kill := range []bool{false, true} {
		t.Run(fmt.Sprint("kill=", kill), func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			call[object](t, b, http.MethodPut, topicPath, object{})
			call[object](t, b, http.MethodPut, groupPath, object{})
			var endings []func()
			for name, begin := range turnStories {
				endings = append(endings, begin(conversation{t, b, name}))
			}
			if kill {
				b.Restart()
			}
			for _, end := range endings {
				end()
			}
			if !kill {
				wantMetric(t, b, "cubby_topic_steers_total", 2+64+1)
				wantMetric(t, b, "cubby_topic_withdrawn_total", 1)
				wantMetric(t, b, "cubby_group_expired_total", 1)
			}
		})
	}
}

// wantMetric waits for a metric of the topic chat to have a value.
func wantMetric(t *testing.T, b *harness.Broker, name string, want float64) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s is %v", name, want), func() bool {
		resp, err := web.Get(b.HTTP() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		page, _ := io.ReadAll(resp.Body)
		for line := range strings.Lines(string(page)) {
			if strings.HasPrefix(line, name+"{") && strings.Contains(line, `topic="chat"`) {
				got, _ := strconv.ParseFloat(strings.Fields(line)[1], 64)
				return got == want
			}
		}
		return false
	})
}

func TestWithdrawShowsTheMessageOnlyToAReader(t *testing.T) {
	t.Parallel()
	b := harness.StartWith(t, harness.Options{RootSecret: harness.RootSecret})
	c := conversation{t, b, "ada"}
	c.send("first")
	secret := c.send("secret")
	button := b.As(b.CreateKey("button", harness.Grant{"topic": "chat", "rights": []string{"supersede"}}))
	got := call[object](t, button, http.MethodPost, c.pathOf(secret)+"/withdraw", nil)
	if want := (object{"offset": secret.Offset, "states": object{}}); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("withdraw = %v, want %v", got, want)
	}
}
