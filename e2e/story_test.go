package e2e

import (
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

// A story is a worker busy with A while B and C wait, then a stop, then D.
type story struct {
	t      *testing.T
	broker *harness.Broker

	a, control, d message // as delivered
	stop          superseded
}

type superseded struct {
	ID       string   `json:"id"`
	Offset   uint64   `json:"offset"`
	Boundary uint64   `json:"boundary"`
	Skipped  uint64   `json:"skipped"`
	InFlight []string `json:"in_flight"`
}

var storySteps = []struct {
	name string
	play func(*story)
}{
	{"send A", func(s *story) { send(s.t, s.broker, "A") }},
	{"receive A", func(s *story) { s.a = s.wantDelivery("A") }},
	{"send B", func(s *story) { send(s.t, s.broker, "B") }},
	{"send C", func(s *story) {
		send(s.t, s.broker, "C")
		s.wantNothing("worker")
	}},
	{"supersede", func(s *story) {
		s.stop = s.supersede()
		want := superseded{ID: s.stop.ID, Offset: s.a.Offset + 3, Boundary: s.a.Offset + 3, Skipped: 2, InFlight: []string{s.a.ID}}
		if !reflect.DeepEqual(s.stop, want) {
			s.t.Fatalf("supersede = %+v, want %+v", s.stop, want)
		}
	}},
	{"receive the stop while holding A", func(s *story) {
		s.wantNothing("bystander")
		s.control = s.wantDelivery("stop")
		if s.control.ID != s.stop.ID || s.control.Control != "supersede" || s.control.Boundary != s.stop.Boundary {
			s.t.Fatalf("control message = %+v, want that of %+v", s.control, s.stop)
		}
	}},
	{"send D", func(s *story) {
		send(s.t, s.broker, "D")
		s.wantNothing("worker")
	}},
	{"repeat the supersede", (*story).wantSameSupersede},
	{"ack the stop", func(s *story) {
		s.ack(s.control)
		s.wantNothing("worker")
	}},
	{"ack A", func(s *story) { s.ack(s.a) }},
	{"receive D", func(s *story) { s.d = s.wantDelivery("D") }},
	{"ack D", func(s *story) { s.ack(s.d) }},
}

func TestStory(t *testing.T) {
	t.Parallel()
	run := func(name string, crashAfter func(step string) bool) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &story{t: t, broker: harness.Start(t)}
			s.tell(func(step string) {
				if crashAfter(step) {
					s.broker.Kill()
					s.broker.Restart()
				}
			})
		})
	}
	run("no crash", func(string) bool { return false })
	run("crash after every step", func(string) bool { return true })
	for _, step := range storySteps {
		run("crash after "+step.name, func(name string) bool { return name == step.name })
	}
}

// tell plays the whole story, and calls after at the end of each step.
func (s *story) tell(after func(step string)) {
	for _, step := range storySteps {
		s.t.Log(step.name)
		step.play(s)
		after(step.name)
	}
	s.wantEnding()
}

func (s *story) wantEnding() {
	s.wantSameSupersede()
	s.wantNothing("worker")
	s.wantNothing("bystander")
	group := call[object](s.t, s.broker, http.MethodGet, groupPath, nil)
	if group["backlog"] != 0.0 || group["in_flight"] != 0.0 {
		s.t.Errorf("group = %v, want no backlog and nothing in flight", group)
	}
	if got, want := bodies(readAll(s.t, s.broker, mailboxPath)), []string{"A", "B", "C", "stop", "D"}; !slices.Equal(got, want) {
		s.t.Errorf("a reader sees %q, want %q", got, want)
	}
}

// receive asks for many, to show that the broker is what holds B and C back.
func (s *story) receive(consumer, wait string) []message {
	s.t.Helper()
	request := object{"consumer": consumer, "mailboxes": []string{"user-42"}, "max": 32, "wait": wait, "lease": "10m"}
	return call[messages](s.t, s.broker, http.MethodPost, groupPath+"/receive", request).Messages
}

func (s *story) wantDelivery(body string) message {
	s.t.Helper()
	got := s.receive("worker", "30s")
	if len(got) != 1 || got[0].Body != body || got[0].Attempt != 1 {
		s.t.Fatalf("received %+v, want the first attempt of %q alone", got, body)
	}
	return got[0]
}

func (s *story) wantNothing(consumer string) {
	s.t.Helper()
	if got := s.receive(consumer, "20ms"); len(got) > 0 {
		s.t.Fatalf("%s received %+v, want nothing", consumer, got)
	}
}

func (s *story) supersede() superseded {
	s.t.Helper()
	request := object{"group": "agents", "body": "stop", "request_id": "stop-1"}
	return call[superseded](s.t, s.broker, http.MethodPost, mailboxPath+"/supersede", request)
}

func (s *story) wantSameSupersede() {
	s.t.Helper()
	if again := s.supersede(); !reflect.DeepEqual(again, s.stop) {
		s.t.Fatalf("repeated supersede = %+v, want %+v", again, s.stop)
	}
}

func (s *story) ack(m message) {
	s.t.Helper()
	reply := call[struct{ Results []object }](s.t, s.broker, http.MethodPost, groupPath+"/ack", object{"receipts": []string{m.Receipt}})
	if len(reply.Results) != 1 || reply.Results[0]["status"] != "ok" {
		s.t.Fatalf("ack of %q = %v, want ok", m.Body, reply.Results)
	}
}
