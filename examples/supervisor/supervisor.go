package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cubbymq/cubby/client"
)

// The topics. P is a job's name, and P~x that of one of its tasks.
const (
	requests = "requests" // P: what the user asks, and stops
	journal  = "journal"  // P: what the supervisor has decided, and its answers
	tasks    = "tasks"    // P~x: one task for a sub-agent
	results  = "results"  // P~x: what came of it
)

// The groups.
const (
	supervisors = "supervisors"
	agents      = "agents"
)

// An entry is a message of the journal.
type entry struct {
	// Kind is begin, plan, answer or stopped.
	Kind string `json:"kind"`
	// Request is the offset of the request, or the stop, that it is about.
	Request uint64   `json:"request"`
	Lines   []string `json:"lines,omitempty"`
}

// A supervisor remembers nothing, so another can take its place after any step. All that
// it sends has a fence, and so is refused once it has been stopped or replaced.
type supervisor struct {
	cubby *client.Client
	plan  func(request string) []string
	logf  func(format string, args ...any)
}

func (s supervisor) handle(ctx context.Context, d *client.Delivery) error {
	if d.Control == client.ControlSteer {
		return nil // this example has no use for hints
	}
	last, err := s.recall(ctx, d)
	switch {
	case err != nil:
		return err
	case d.Control == client.ControlSupersede:
		return s.stop(ctx, d, last)
	case last.Kind == "answer" && last.Request == d.Offset:
		return nil // only the ack was lost
	case last.Kind != "plan" || last.Request != d.Offset:
		// The plan is stored before any task is sent, since a model may not make the same one twice.
		last = entry{"plan", d.Offset, s.plan(string(d.Body))}
		if _, err := s.record(ctx, d, last); err != nil {
			return err
		}
	}
	return s.carryOut(ctx, d, last)
}

func (s supervisor) carryOut(ctx context.Context, d *client.Delivery, plan entry) error {
	for i, task := range plan.Lines {
		// With the request id, a task that an earlier attempt has sent is not sent again.
		m := client.Message{Mailbox: child(d, plan, i), Body: []byte(task), Fence: d.Receipt(), RequestID: "task"}
		if _, err := s.cubby.Send(ctx, tasks, m); err != nil {
			return err
		}
		s.logf("%s: dispatched", m.Mailbox)
	}
	answer := entry{Kind: "answer", Request: d.Offset}
	for i := range plan.Lines {
		for m, err := range s.cubby.Read(ctx, results, child(d, plan, i), client.Oldest()) {
			if err != nil {
				return err
			}
			answer.Lines = append(answer.Lines, string(m.Body))
			break // a task that ran twice may have two results, and the first counts
		}
	}
	if _, err := s.record(ctx, d, answer); err != nil {
		return err
	}
	s.logf("%s: answered", d.Mailbox)
	return nil
}

// stop cancels every task of an unfinished plan. No new one can slip past it: since the
// broker accepted the stop, the request's fence has been refusing them.
func (s supervisor) stop(ctx context.Context, d *client.Delivery, last entry) error {
	if last.Kind == "plan" {
		for i := range last.Lines {
			m := client.Message{Mailbox: child(d, last, i), Fence: d.Receipt(), RequestID: "stop"}
			if _, err := s.cubby.Supersede(ctx, tasks, agents, m); err != nil {
				return err
			}
			s.logf("%s: called off", m.Mailbox)
		}
	}
	if last.Kind == "stopped" && last.Request == d.Offset {
		return nil // only the ack was lost
	}
	_, err := s.record(ctx, d, entry{Kind: "stopped", Request: d.Offset})
	return err
}

// recall returns the journal's latest plan, answer or stop. It writes an entry first, so
// as to know where the journal ends.
func (s supervisor) recall(ctx context.Context, d *client.Delivery) (last entry, err error) {
	end, err := s.record(ctx, d, entry{Kind: "begin", Request: d.Offset})
	if err != nil {
		return last, err
	}
	for m, err := range s.cubby.Read(ctx, journal, d.Mailbox, client.Oldest()) {
		if err != nil || m.Offset == end {
			return last, err
		}
		var e entry
		if err := json.Unmarshal(m.Body, &e); err != nil {
			return last, err
		}
		if e.Kind != "begin" {
			last = e
		}
	}
	return last, context.Cause(ctx)
}

func (s supervisor) record(ctx context.Context, d *client.Delivery, e entry) (offset uint64, err error) {
	body, _ := json.Marshal(e) // cannot fail
	sent, err := s.cubby.Send(ctx, journal, client.Message{Mailbox: d.Mailbox, Body: body, Fence: d.Receipt()})
	return sent.Offset, err
}

// child names a task's mailbox. The "~" makes it a child of d's, which d may fence.
func child(d *client.Delivery, plan entry, task int) string {
	return fmt.Sprintf("%s~%d.%d", d.Mailbox, plan.Request, task+1)
}

// split stands in for a model that plans.
func split(request string) []string { return strings.Split(request, ", ") }
