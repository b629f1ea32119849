package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

// A rig is a broker, and a log that all who use it share.
type rig struct {
	*cubbytest.Broker
	t   *testing.T
	ctx context.Context // only a failing test sees it end

	mu    sync.Mutex
	lines []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return &rig{Broker: cubbytest.Start(t), t: t, ctx: ctx}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *rig) log() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if r.ctx.Err() != nil {
			r.t.Fatalf("waited in vain for %s; the log has %q", what, r.log())
		}
	}
}

// await waits for lines of the log, in any order.
func (r *rig) await(lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		r.until(line, func() bool { return slices.Contains(r.log(), line) })
	}
}

// start runs something until the test ends.
func (r *rig) start(run func() error) {
	ended := make(chan error, 1)
	go func() { ended <- run() }()
	r.t.Cleanup(func() { r.must(<-ended) })
}

func (r *rig) consume(topic, group string, handle client.Handler) {
	r.start(func() error { return consume(r.ctx, r.Client, topic, group, handle) })
}

// startAgent starts one that logs each task that it begins.
func (r *rig) startAgent() {
	r.consume(tasks, agents, func(ctx context.Context, d *client.Delivery) error {
		if d.Control == "" {
			r.logf("%s: begun", d.Mailbox)
		}
		return agent{r.Client, sleep, r.logf}.handle(ctx, d)
	})
}

func (r *rig) ask(job, request string) uint64 {
	r.t.Helper()
	sent, err := r.Client.Send(r.ctx, requests, client.Message{Mailbox: job, Body: []byte(request)})
	r.must(err)
	return sent.Offset
}

func (r *rig) stop(job string, request uint64) {
	r.t.Helper()
	_, err := r.Client.Supersede(r.ctx, requests, supervisors, client.Message{Mailbox: job}, client.Through(request))
	r.must(err)
}

func (r *rig) get(path string, reply any) {
	r.t.Helper()
	response, err := http.Get(r.HTTP + "/v1/topics/" + path)
	r.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		r.t.Fatalf("GET %s: %s", path, response.Status)
	}
	r.must(json.NewDecoder(response.Body).Decode(reply))
}

// bodies returns those of a mailbox's ordinary messages.
func (r *rig) bodies(topic, mailbox string) (bodies []string) {
	r.t.Helper()
	var page struct {
		Messages []struct{ Body, Control string }
	}
	r.get(topic+"/mailboxes/"+mailbox+"/messages", &page)
	for _, m := range page.Messages {
		if m.Control == "" {
			bodies = append(bodies, m.Body)
		}
	}
	return bodies
}

// awaitIdle waits until the supervisors, and then the agents, have settled everything.
func (r *rig) awaitIdle() {
	r.t.Helper()
	for _, path := range []string{requests + "/groups/" + supervisors, tasks + "/groups/" + agents} {
		r.until(path+" to be idle", func() bool {
			var group struct {
				Backlog  *int `json:"backlog"`
				InFlight int  `json:"in_flight"`
			}
			r.get(path, &group)
			return group.Backlog != nil && *group.Backlog+group.InFlight == 0
		})
	}
}

func (r *rig) wantStored(topic, mailbox string, want ...string) {
	r.t.Helper()
	if got := r.bodies(topic, mailbox); !slices.Equal(got, want) {
		r.t.Errorf("%s of %s has %q, want %q", mailbox, topic, got, want)
	}
}

// wantJournal compares all but the entries that mark a beginning.
func (r *rig) wantJournal(job string, want ...string) {
	r.t.Helper()
	var got []string
	for _, body := range r.bodies(journal, job) {
		var e entry
		if r.must(json.Unmarshal([]byte(body), &e)); e.Kind != "begin" {
			got = append(got, fmt.Sprintf("%s %d %v", e.Kind, e.Request, e.Lines))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the journal of %s has %q, want %q", job, got, want)
	}
}
