//go:build browser

package console

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/cubbymq/cubby/e2e/browser"
	"github.com/cubbymq/cubby/e2e/harness"
)

func TestMain(m *testing.M) { browser.Main(m) }

// The topic and the group that most tests use, in the API and in the console.
const (
	chat, agents         = "/v1/topics/chat", chat + "/groups/agents"
	chatPage, agentsPage = "/console/topics/chat", chatPage + "/groups/agents"
)

type object = map[string]any

// A rig is a test, a broker of its own and a window on its console.
type rig struct {
	*browser.Page
	t      *testing.T
	broker *harness.Broker
	site   string
}

func start(t *testing.T, rootSecret string, otherSites ...string) *rig {
	b := harness.StartWith(t, harness.Options{RootSecret: rootSecret, Flags: []string{"--shards=2", "--log-level=debug"}})
	site := b.HTTP()
	return &rig{browser.Open(t, append([]string{site}, otherSites...)...), t, b, site}
}

// asRoot returns a rig that is signed in.
func asRoot(t *testing.T) *rig {
	t.Parallel()
	r := start(t, harness.RootSecret)
	r.signIn(r.broker.Key())
	return r
}

func (r *rig) signIn(key harness.Key) {
	r.t.Helper()
	r.Go("/console/sign-in")
	r.enterKey(key)
}

func (r *rig) enterKey(key harness.Key) {
	r.t.Helper()
	r.Fill("#key", key.ID)
	r.Fill("#secret", key.Secret)
	r.submit("#sign-in")
}

func want[T comparable](r *rig, what string, got, wanted T) {
	r.t.Helper()
	if got != wanted {
		r.t.Fatalf("%s is %#v, want %#v", what, got, wanted)
	}
}

func (r *rig) visit(path string) {
	r.t.Helper()
	want(r, "the status of "+path, r.Go(path), http.StatusOK)
}

// submit clicks a button or a link that must work.
func (r *rig) submit(selector string) {
	r.t.Helper()
	want(r, "the status after "+selector, r.Follow(selector), http.StatusOK)
}

func (r *rig) search(field, text string) {
	r.t.Helper()
	r.Fill(field, text)
	r.Leave(func() { r.Press(browser.Enter) })
}

// wantBeside checks that a field is marked as wrong, and is described by its error.
func (r *rig) wantBeside(field string, parts ...string) {
	r.t.Helper()
	r.See("#"+field+"-error", parts...)
	r.See(fmt.Sprintf(`#%s[aria-invalid=true][aria-describedby~="%[1]s-error"]`, field))
}

func row(list, key string) string { return fmt.Sprintf("%s [data-key=%q] ", list, key) }

// call uses the HTTP API as root.
func (r *rig) call(method, path string, request any) (reply object) {
	r.t.Helper()
	var into any = &reply
	if method == http.MethodDelete {
		into = nil
	}
	if err := r.broker.Call(method, path, request, into); err != nil {
		r.t.Fatalf("%s %s: %v", method, path, err)
	}
	return reply
}

func (r *rig) get(path string) object { r.t.Helper(); return r.call(http.MethodGet, path, nil) }

func (r *rig) put(paths ...string) {
	r.t.Helper()
	for _, path := range paths {
		r.call(http.MethodPut, path, object{})
	}
}

// status returns that of a GET of the API.
func (r *rig) status(as harness.Key, path string) int {
	r.t.Helper()
	err := r.broker.As(as).Call(http.MethodGet, path, nil, nil)
	if refusal, ok := errors.AsType[*harness.Refusal](err); ok {
		return refusal.Status
	} else if err != nil {
		r.t.Fatal(err)
	}
	return http.StatusOK
}

func (r *rig) exists(path string) bool {
	r.t.Helper()
	return r.status(r.broker.Key(), path) != http.StatusNotFound
}

func (r *rig) send(mailbox string, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.call(http.MethodPost, chat+"/mailboxes/"+mailbox+"/messages", object{"body": body})
	}
}

// receive takes a message for the group, which must have the body given. request has
// whatever differs from a call by worker-1 for all mailboxes.
func (r *rig) receive(body string, request object) object {
	r.t.Helper()
	whole := object{"consumer": "worker-1", "wait": "20s", "lease": "10m"}
	for name, value := range request {
		whole[name] = value
	}
	messages := r.call(http.MethodPost, agents+"/receive", whole)["messages"].([]any)
	want(r, "the number of messages", len(messages), 1)
	delivery := messages[0].(object)
	want(r, "the body received", delivery["body"], any(body))
	return delivery
}

func (r *rig) ack(delivery object) {
	r.t.Helper()
	r.call(http.MethodPost, agents+"/ack", object{"receipts": []any{delivery["receipt"]}})
}

func (r *rig) reject(delivery object, reason string) {
	r.t.Helper()
	r.call(http.MethodPost, agents+"/reject", object{"receipts": []any{delivery["receipt"]}, "reason": reason})
}

func grant(topic, mailbox string, rights ...string) harness.Grant {
	return harness.Grant{"topic": topic, "mailbox": mailbox, "rights": rights}
}
