//go:build soak

package soak

import (
	"fmt"
	"net/http"
	"time"

	"github.com/cubbymq/cubby/client"
)

// The leases of agents outlast any jump of the clock, so each step of a turn has one right answer.
const turns, agents = "turns", "agents"

// A turn is a mailbox and the one consumer that works on it.
type turn struct {
	*run
	mailbox string
}

func (t turn) path() string { return mailboxPath(turns, t.mailbox) }

// send returns the offset. Its request id makes it safe to repeat.
func (t turn) send(route, body string, options object) uint64 {
	options["body"], options["request_id"] = body, body
	return t.post(t.path()+route, options).Offset
}

// receive demands the next message, and returns its receipt. A restart forgets the request id
// of a receive. If one has also lost the answer, there is nothing to go on with.
func (t turn) receive(body string) (receipt string, ok bool) {
	var m []reply
	t.await("the delivery of "+body+" in "+t.mailbox, func() error {
		answer := t.post(groupPath(turns, agents)+"/receive", object{"consumer": t.mailbox, "mailboxes": []string{t.mailbox}, "wait": "1s", "request_id": t.name("poll")})
		m = t.messages(answer)
		return unless(len(m) > 0 || answer.retried, "nothing came")
	})
	if len(m) == 0 {
		return "", false
	}
	if len(m) > 1 || m[0].Body != body {
		t.fail(misbehaved, "%s delivered %+v instead of %q", t.mailbox, m, body)
	}
	return m[0].Receipt, true
}

func (t turn) ack(receipt string) {
	if answer := t.post(groupPath(turns, agents)+"/ack", object{"receipts": []string{receipt}}); answer.Results[0].Status != "ok" {
		t.fail(misbehaved, "an ack in %s got %s", t.mailbox, answer.raw)
	}
}

func (t turn) take(body string) bool {
	receipt, ok := t.receive(body)
	if ok {
		t.ack(receipt)
	}
	return ok
}

func (t turn) state(offset uint64) string {
	return t.get(fmt.Sprint(t.path(), "/messages/", offset)).States[agents]
}

// takeTurn uses every turn control on a new mailbox, and then deletes it.
func (r *run) takeTurn() {
	t := turn{r, r.name("turn")}
	if t.play() {
		r.count("turns with every control", 1)
	} else {
		r.count("turns cut short", 1)
	}
	t.clear()
}

func (t turn) clear() {
	for _, path := range []string{groupPath(turns, agents) + "/consumers/" + t.mailbox, t.path(), t.path() + "~reply"} {
		t.ask(http.MethodDelete, path, nil) // it may be gone already
	}
}

func (t turn) play() (toTheEnd bool) {
	jumps := t.jumps.Load()
	running := t.send("/messages", "running", object{"if_idle": agents})
	receipt, ok := t.receive("running")
	if !ok {
		return false
	}
	t.expect(client.CodeBusy, http.MethodPost, t.path()+"/messages", object{"body": "busy", "if_idle": agents})
	t.post(t.path()+"~reply/messages", object{"body": "partial", "fence": receipt, "request_id": "partial"})
	skipped := t.send("/messages", "skipped", object{})
	withdrawn := t.send("/messages", "withdrawn", object{})
	expired := t.send("/messages", "expired", object{"ttl": "1ms"})
	next := t.send("/messages", "next", object{})
	t.post(fmt.Sprint(t.path(), "/messages/", withdrawn, "/withdraw"), nil)
	t.expect(client.CodeTooLate, http.MethodPost, fmt.Sprint(t.path(), "/messages/", running, "/withdraw"), nil)
	t.send("/steer", "hint", object{})
	if !t.take("hint") {
		return false
	}
	t.send("/supersede", "stop", object{"through": skipped})
	t.expect(client.CodeFenced, http.MethodPost, t.path()+"~reply/messages", object{"body": "late", "fence": receipt})
	if !t.take("stop") {
		return false
	}
	pause(t.ctx, 5*time.Millisecond)
	// A jump back would revive the message with the ttl.
	t.steady.RLock()
	defer t.steady.RUnlock()
	if jumps%2 == 1 || t.jumps.Load() != jumps {
		return false
	}
	if t.ack(receipt); !t.take("next") {
		return false
	}
	for offset, want := range map[uint64]string{running: "acked", skipped: "superseded", withdrawn: "withdrawn", expired: "expired", next: "acked"} {
		if got := t.state(offset); got != want {
			t.fail(misbehaved, "offset %d of %s is %s, not %s", offset, t.mailbox, got, want)
		}
	}
	return true
}
