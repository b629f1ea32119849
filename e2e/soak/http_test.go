//go:build soak

package soak

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/faults"
)

type object = map[string]any

func topicPath(topic string) string            { return "/v1/topics/" + topic }
func mailboxPath(topic, mailbox string) string { return topicPath(topic) + "/mailboxes/" + mailbox }
func groupPath(topic, group string) string     { return topicPath(topic) + "/groups/" + group }

// A reply has the fields of every answer that the soak reads. It may be a message.
type reply struct {
	Status                              any
	Code, Detail                        string
	ID, Mailbox, Body, Control, Receipt string
	Offset                              uint64
	InFlight                            any `json:"in_flight"`
	Next                                *uint64
	States                              map[string]string
	Messages                            json.RawMessage
	Results                             []reply
	Error                               *reply

	raw []byte
	// retried says that an earlier try may have taken effect.
	retried bool
}

func (m reply) message() faults.Message {
	return faults.Message{Mailbox: m.Mailbox, Offset: m.Offset, Body: m.Body, Control: m.Control != ""}
}

func (r *run) messages(of reply) (messages []reply) {
	r.must(json.Unmarshal(of.Messages, &messages))
	return messages
}

// isPassing reports whether a refusal is one that a fault explains.
func isPassing(code string) bool {
	return code == client.CodeUnavailable || code == client.CodeOutcomeUnknown || code == client.CodeDiskFull || code == client.CodeOverloaded
}

// try makes one request. A refusal is a reply with a code.
func (r *run) try(method, path string, body object) (answer reply, err error) {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // of plain values
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+r.broker.http+path, bytes.NewReader(text))
	r.must(err)
	response, err := r.web.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if answer.raw, err = io.ReadAll(response.Body); err != nil || len(answer.raw) == 0 {
		return answer, err
	}
	r.must(json.Unmarshal(answer.raw, &answer))
	if response.StatusCode >= http.StatusBadRequest {
		if r.count("refusals: "+answer.Code, 1); answer.Code == "" || answer.Detail == "" {
			r.fail(misbehaved, "%s %s was refused with no cause: %s", method, path, answer.raw)
		}
	}
	return answer, nil
}

// ask repeats a request until it gets an answer that no fault explains.
func (r *run) ask(method, path string, body object) (answer reply) {
	tries := 0
	r.await(method+" "+path, func() (err error) {
		if tries++; tries > 1 {
			r.count("repeated requests", 1)
		}
		if answer, err = r.try(method, path, body); err == nil && isPassing(answer.Code) {
			return errors.New(answer.Detail)
		}
		return err
	})
	answer.retried = tries > 1
	return answer
}

// expect is ask for a request that must get one code, which is "" for success.
func (r *run) expect(code, method, path string, body object) reply {
	answer := r.ask(method, path, body)
	if answer.Code != code {
		r.fail(misbehaved, "%s %s %.200v: want the code %q, got %s", method, path, body, code, answer.raw)
	}
	return answer
}

func (r *run) get(path string) reply               { return r.expect("", http.MethodGet, path, nil) }
func (r *run) put(path string, body object)        { r.expect("", http.MethodPut, path, body) }
func (r *run) post(path string, body object) reply { return r.expect("", http.MethodPost, path, body) }

func (r *run) counters(path string) Counters {
	var fields object
	r.must(json.Unmarshal(r.get(path).raw, &fields))
	counters := Counters{}
	for name, value := range fields {
		if n, ok := value.(float64); ok {
			counters[name] = int64(n)
		}
	}
	return counters
}

// stored visits a mailbox's messages.
func (r *run) stored(topic, mailbox string, visit func(reply)) {
	for from := "oldest"; ; {
		page := r.ask(http.MethodGet, mailboxPath(topic, mailbox)+"/messages?from="+from, nil)
		if page.Code != "" {
			r.fail(faults.Lost, "mailbox %s: %s", mailbox, page.raw)
		}
		for _, m := range r.messages(page) {
			visit(m)
		}
		if page.Next == nil {
			return
		}
		from = fmt.Sprint(*page.Next)
	}
}

// sendHTTP sometimes gives up at a first refusal that says that nothing was changed.
func (r *run) sendHTTP(s *faults.Send, mayGiveUp bool) {
	path, body := mailboxPath(chat, s.Mailbox)+"/messages", object{"body": s.Body, "id": s.Body, "request_id": s.Body}
	if s.Control {
		path = mailboxPath(chat, s.Mailbox) + "/supersede"
	}
	answer, err := r.try(http.MethodPost, path, body)
	if mayGiveUp && isPassing(answer.Code) && answer.Code != client.CodeOutcomeUnknown {
		s.Outcome = faults.Refused
		return
	}
	if err != nil || answer.Code != "" {
		answer = r.post(path, body)
	}
	s.Outcome, s.Offset, s.InFlight = faults.Done, answer.Offset, []string{}
	ids, _ := answer.InFlight.([]any)
	for _, id := range ids {
		s.InFlight = append(s.InFlight, fmt.Sprint(id))
	}
}

// consumeHTTP polls once.
func (r *run) consumeHTTP(name string) {
	path := groupPath(chat, overHTTP)
	asked, jumps := r.now(), r.jumps.Load()
	for _, m := range r.messages(r.post(path+"/receive", object{"consumer": name, "max": 8, "wait": "1s", "request_id": r.name("poll")})) {
		d := faults.Delivery{Message: m.message(), Group: overHTTP, Consumer: name, Asked: asked, Until: asked + lease}
		r.handle(d, jumps, func(ack bool) faults.Outcome {
			verb := "/nack"
			if ack {
				verb = "/ack"
			}
			if r.post(path+verb, object{"receipts": []string{m.Receipt}}).Results[0].Status == "stale" {
				return faults.Refused
			}
			return faults.Done
		})
	}
}

// followHTTP reads an event stream, and resumes it as a browser does, until visit returns false.
func (r *run) followHTTP(ctx context.Context, mailbox string, visit func(faults.Message) bool) {
	var last string
	follow := func() (more bool) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.broker.http+mailboxPath(chat, mailbox)+"/events", nil)
		r.must(err)
		if last != "" {
			request.Header.Set("Last-Event-ID", last)
		}
		response, err := r.web.Do(request)
		if err != nil {
			return true
		}
		defer response.Body.Close()
		for lines := bufio.NewReader(response.Body); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return true
			}
			var m reply
			if data, ok := strings.CutPrefix(line, "data: "); ok {
				if r.must(json.Unmarshal([]byte(data), &m)); m.ID == "" {
					r.fail(Misread, "mailbox %s has a gap after %q: %s", mailbox, last, data)
				}
				if last = fmt.Sprint(m.Offset); !visit(m.message()) {
					return false
				}
			}
		}
	}
	for follow() && pause(ctx, 100*time.Millisecond) {
		r.count("resumed event streams", 1)
	}
}
