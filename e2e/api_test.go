package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/waittest"
)

const (
	topicPath   = "/v1/topics/chat"
	mailboxPath = topicPath + "/mailboxes/user-42"
	groupPath   = topicPath + "/groups/agents"
)

// The shapes are declared here rather than imported, so that renaming a field
// of the API fails these tests as it would fail a user.
type (
	object = map[string]any

	message struct {
		ID       string `json:"id"`
		Offset   uint64 `json:"offset"`
		Body     string `json:"body"`
		Control  string `json:"control"`
		Boundary uint64 `json:"boundary"`
		Attempt  int    `json:"attempt"`
		Receipt  string `json:"receipt"`
	}

	messages struct {
		Messages []message `json:"messages"`
	}
)

// web keeps no connections, since a broker may have been killed under them.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// call makes a request that must succeed, and returns its reply.
func call[Reply any](t *testing.T, b *harness.Broker, method, path string, request any) (reply Reply) {
	t.Helper()
	if err := b.Call(method, path, request, &reply); err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	return reply
}

// wantRefusal makes a request that must be answered with status.
func wantRefusal(t *testing.T, status int, b *harness.Broker, method, path string, request any) {
	t.Helper()
	err := b.Call(method, path, request, nil)
	if refused, ok := errors.AsType[*harness.Refusal](err); !ok || refused.Status != status {
		t.Errorf("%s %s = %v, want status %d", method, path, err, status)
	}
}

func send(t *testing.T, b *harness.Broker, body string) {
	t.Helper()
	call[message](t, b, http.MethodPost, mailboxPath+"/messages", object{"body": body})
}

// readAll returns every message stored in the mailbox at path.
func readAll(t *testing.T, b *harness.Broker, path string) (all []message) {
	t.Helper()
	for from := "oldest"; ; from = fmt.Sprint(all[len(all)-1].Offset + 1) {
		page := call[messages](t, b, http.MethodGet, path+"/messages?limit=1000&from="+from, nil).Messages
		if len(page) == 0 {
			return all
		}
		all = append(all, page...)
	}
}

func bodies(list []message) (bodies []string) {
	for _, m := range list {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

// awaitConsumers returns once the group has exactly count consumers.
func awaitConsumers(t *testing.T, b *harness.Broker, count int) {
	t.Helper()
	eventually(t, fmt.Sprintf("the group has %d consumers", count), func() bool {
		var reply struct{ Consumers []object }
		return b.Call(http.MethodGet, groupPath+"/consumers", nil, &reply) == nil && len(reply.Consumers) == count
	})
}

var eventually = waittest.Until
