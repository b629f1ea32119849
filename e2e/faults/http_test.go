//go:build postgres

package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
)

const (
	freePort  = "127.0.0.1:0"
	topic     = "work"
	topicPath = "/v1/topics/" + topic
	// patience bounds every wait. It is far above what a loaded machine needs.
	patience = time.Minute
)

type object = map[string]any

// A reply has the fields of all the answers that the tests read.
type reply struct {
	ID, Mailbox, Body, Control, Receipt, Status string
	Offset                                      uint64
	Duplicate                                   bool
	InFlight                                    []string `json:"in_flight"`
	Messages, Results                           []reply
	Next                                        *uint64
}

func (r *reply) message() Message { return Message{r.Mailbox, r.Offset, r.Body, r.Control != ""} }

// A problem is a refusal.
type problem struct {
	Status       int
	Code, Detail string
	retryAfter   string
}

func (p *problem) Error() string { return fmt.Sprintf("%d %s: %s", p.Status, p.Code, p.Detail) }

func (p *problem) isRetryable() bool {
	return p.Status == http.StatusServiceUnavailable && p.retryAfter != "" &&
		(p.Code == client.CodeUnavailable || p.Code == client.CodeOutcomeUnknown)
}

// codeOf returns "no answer" for a failure that is not a refusal.
func codeOf(err error) string {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.Code
	}
	if e, ok := errors.AsType[*client.Error](err); ok {
		return e.Code
	}
	return "no answer"
}

var errDown = errors.New("the node is not running")

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// call makes one try.
func (n *node) call(ctx context.Context, method, path string, body object) (r reply, err error) {
	process, into := n.process.Load(), any(&r)
	if process == nil {
		return r, errDown
	}
	if method != http.MethodPost && !strings.Contains(path, "/messages") {
		into = new(any) // settings and figures have fields of the same names
	}
	err = exchange(ctx, method, process.HTTP+path, body, into)
	return r, err
}

func exchange(ctx context.Context, method, url string, body object, into any) (err error) {
	var text []byte
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(text))
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return json.NewDecoder(response.Body).Decode(into)
	}
	refusal := &problem{retryAfter: response.Header.Get("Retry-After")}
	if err := json.NewDecoder(response.Body).Decode(refusal); err != nil {
		return err
	}
	return refusal
}

// insist repeats a call until it succeeds.
func (n *node) insist(t *testing.T, method, path string, body object) (r reply) {
	t.Helper()
	await(t, method+" "+path+" at "+n.name, func(ctx context.Context) (err error) {
		r, err = n.call(ctx, method, path, body)
		if p, ok := errors.AsType[*problem](err); ok && !p.isRetryable() {
			t.Fatalf("%s %s at %s: %v", method, path, n.name, p)
		}
		return err
	})
	return r
}

// await repeats a check until it passes, and returns how long that took.
func await(t *testing.T, what string, check func(context.Context) error) time.Duration {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var last error
	for began := time.Now(); ; {
		err := check(ctx)
		if err == nil {
			return time.Since(began).Round(10 * time.Millisecond)
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !pause(ctx, 100*time.Millisecond) {
			t.Fatalf("waited %v in vain for %s: %v", patience, what, last)
		}
	}
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mailboxPath(name string) string { return topicPath + "/mailboxes/" + name }
func groupPath(name string) string   { return topicPath + "/groups/" + name }
