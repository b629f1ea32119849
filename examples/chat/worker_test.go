package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient returns a context that only a failing test sees the end of.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// A worker usually hears of a stop in time. This one never does, so only the fence is left.
func TestATokenAfterAStopIsRefused(t *testing.T) {
	ctx, c := patient(t), cubbytest.Start(t).Client
	site := web{c}
	w := worker{c, "deaf", func(ctx context.Context, _ string, _, said []string) (string, error) {
		if len(said) == 0 {
			return "early", nil
		}
		return "late", site.stop(ctx, "chat", event{Turn: 0})
	}}
	must(t, site.prompt(ctx, "chat", event{Text: "hello"}))
	ended := make(chan error, 1)
	_, err := c.Consume(ctx, client.Subscription{Topic: prompts, Group: group, Mailboxes: []string{"chat"}},
		func(_ context.Context, d *client.Delivery) error {
			if d.Control == "" {
				ended <- w.handle(ctx, d)
			}
			return nil
		})
	must(t, err)

	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code != client.CodeFenced {
		t.Fatalf("the turn ended with %v, want it fenced", err)
	}
	_, err = c.Send(ctx, replies, event{Text: "end"}.message("chat"))
	must(t, err)
	var texts []string
	for m, err := range c.Read(ctx, replies, "chat", client.Oldest()) {
		must(t, err)
		e, err := parse(m)
		if must(t, err); e.Text == "end" {
			break
		}
		texts = append(texts, e.Text)
	}
	if want := []string{"hello", "deaf", "early"}; !slices.Equal(texts, want) {
		t.Errorf("the reply mailbox has %q, want %q", texts, want)
	}
}

func TestAStreamResumesAfterTheLastEventID(t *testing.T) {
	ctx, site := patient(t), web{cubbytest.Start(t).Client}
	server := httptest.NewServer(site.handler())
	defer server.Close()
	must(t, site.prompt(ctx, "chat", event{Text: "seen"}))
	must(t, site.prompt(ctx, "chat", event{Text: "two\n\nlines"}))

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/chats/chat/events", nil)
	must(t, err)
	request.Header.Set("Last-Event-ID", "0")
	response, err := server.Client().Do(request)
	must(t, err)
	defer response.Body.Close()
	want := "id: 1\n" + `data: {"kind":"prompt","turn":1,"text":"two\n\nlines"}` + "\n\n"
	if got, err := io.ReadAll(io.LimitReader(response.Body, int64(len(want)))); string(got) != want {
		t.Errorf("the stream began with %q (%v), want %q", got, err, want)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	handler := web{cubbytest.Start(t).Client}.handler()
	for name, c := range map[string]struct {
		host, site, body string
		status           int
	}{
		"a good one":          {"localhost:8090", "same-origin", `{"text":"hi"}`, http.StatusOK},
		"another site's page": {"127.0.0.1:8090", "cross-site", `{"text":"hi"}`, http.StatusForbidden},
		"another site's name": {"example.com:8090", "same-origin", `{"text":"hi"}`, http.StatusNotFound},
		"no JSON":             {"127.0.0.1:8090", "same-origin", "hi", http.StatusBadRequest},
		"too long":            {"127.0.0.1:8090", "same-origin", `{"text":"` + strings.Repeat("a", 1<<17) + `"}`, http.StatusBadRequest},
	} {
		request := httptest.NewRequestWithContext(patient(t), http.MethodPost, "/chats/chat/prompt", strings.NewReader(c.body))
		request.Host = c.host
		request.Header.Set("Sec-Fetch-Site", c.site)
		answer := httptest.NewRecorder()
		if handler.ServeHTTP(answer, request); answer.Code != c.status {
			t.Errorf("%s got %d, want %d", name, answer.Code, c.status)
		}
	}
}
