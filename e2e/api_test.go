package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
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

// A refusal is an answer other than success.
type refusal struct {
	status int
	body   string
}

func (r *refusal) Error() string { return fmt.Sprintf("status %d: %s", r.status, r.body) }

// try makes one request. A nil request has no body, and a nil reply is dropped.
func try(b *harness.Broker, method, path string, request, reply any) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	req, err := http.NewRequest(method, b.HTTP()+path, &body)
	if err != nil {
		return err
	}
	resp, err := web.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return &refusal{resp.StatusCode, string(text)}
	case reply == nil:
		return nil
	}
	return json.Unmarshal(text, reply)
}

// call makes a request that must succeed, and returns its reply.
func call[Reply any](t *testing.T, b *harness.Broker, method, path string, request any) (reply Reply) {
	t.Helper()
	if err := try(b, method, path, request, &reply); err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	return reply
}

// wantRefusal makes a request that must be answered with status.
func wantRefusal(t *testing.T, status int, b *harness.Broker, method, path string, request any) {
	t.Helper()
	err := try(b, method, path, request, nil)
	if refused, ok := errors.AsType[*refusal](err); !ok || refused.status != status {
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
		return try(b, http.MethodGet, groupPath+"/consumers", nil, &reply) == nil && len(reply.Consumers) == count
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}
