//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/cubbymq/cubby/e2e/faults"
)

const (
	chat = "chat"
	// Each front end has a group on chat.
	overHTTP, overGo, overRocketMQ, overMQTT = "http", "go", "rocketmq", "mqtt"

	lease      = 2 * time.Second
	retryDelay = 50 * time.Millisecond
	// longestStay is how long a consumer with a connection of its own may keep it.
	longestStay = 40 * time.Second
)

var groups = []string{overHTTP, overGo, overRocketMQ, overMQTT}

// A talk is a conversation that is under way. The run's lock guards it.
type talk struct {
	Conversation
	// handling counts the deliveries that have no verdict yet.
	handling int
}

// converse takes a new mailbox through its life. All front ends write to it in turn, all
// groups consume it, and a reader follows. It is then checked, and left to expire.
func (r *run) converse(longestPause time.Duration) {
	mailbox := r.name("talk")
	t := &talk{Conversation: Conversation{History: faults.History{Groups: groups}, InOrder: []string{overHTTP, overRocketMQ, overMQTT}}}
	r.mu.Lock()
	r.talks[mailbox] = t
	r.mu.Unlock()

	length := 4 + rand.N(8)
	last := fmt.Sprint(mailbox, ".", length-1)
	reading, stopReading := context.WithCancel(r.ctx)
	defer stopReading()
	follow := r.followHTTP
	if oneIn(2) {
		follow = r.followGo
	}
	r.consumers.Go(func() {
		defer stopReading()
		follow(reading, mailbox, func(m faults.Message) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			t.Read = append(t.Read, m)
			return m.Body != last
		})
	})

	sends := r.write(mailbox, length, longestPause)
	var stored []faults.Message
	r.stored(chat, mailbox, func(m reply) { stored = append(stored, m.message()) })
	if len(stored) == 0 || stored[len(stored)-1].Body != last {
		r.fail(faults.Lost, "%s is not the last of %v", last, stored)
	}
	r.awaitAcks(t, stored[len(stored)-1])
	r.await("the reader of "+mailbox, func() error { return unless(reading.Err() != nil, "it has not seen the last message") })

	r.mu.Lock()
	delete(r.talks, mailbox)
	r.ended[mailbox] = r.now()
	r.mu.Unlock()
	t.Sends, t.Stored = sends, stored
	t.fillIn()
	r.report(t.Check())
	r.put(mailboxPath(chat, mailbox), object{"auto_delete": true})
	r.count("conversations", 1)
	r.count("messages of conversations", len(stored))
	r.count("deliveries", len(t.Deliveries))
}

// write supersedes in half of the mailboxes, so that in the others no loss can pass for a skip.
func (r *run) write(mailbox string, length int, longestPause time.Duration) (sends []faults.Send) {
	senders := []func(s *faults.Send, mayGiveUp bool){r.sendHTTP, r.sendGo, r.sendRocketMQ, r.sendMQTT}
	first, maySupersede := rand.N(len(senders)), oneIn(2)
	for i := range length {
		pause(r.ctx, rand.N(longestPause))
		turn, isLast := (first+i)%len(senders), i == length-1
		s := faults.Send{Message: faults.Message{Mailbox: mailbox, Body: fmt.Sprint(mailbox, ".", i)}, Writer: groups[turn]}
		if s.Control = maySupersede && !isLast && oneIn(3); s.Control {
			r.count("supersedes", 1)
		}
		s.Began = r.now()
		senders[turn](&s, !isLast && oneIn(2))
		s.Ended = r.now()
		sends = append(sends, s)
	}
	if oneIn(4) { // it would be found as a message that nobody sent
		r.expect("unknown_field", http.MethodPost, mailboxPath(chat, mailbox)+"/messages", object{"body": "bad", "urgent": true})
	}
	return sends
}

func (r *run) awaitAcks(t *talk, last faults.Message) {
	r.await("every group to ack "+last.Body, func() error {
		answer := r.ask(http.MethodGet, fmt.Sprint(mailboxPath(chat, last.Mailbox), "/messages/", last.Offset), nil)
		if answer.Body != last.Body {
			r.fail(faults.Lost, "%+v is now %s", last, answer.raw)
		}
		if slices.ContainsFunc(groups, func(group string) bool { return answer.States[group] != "acked" }) {
			return fmt.Errorf("its states are %v, in %s", answer.States, r.get(mailboxPath(chat, last.Mailbox)).raw)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		return unless(t.handling == 0, "a verdict has had no answer")
	})
}

// fillIn makes up for what some protocols do not tell.
func (t *talk) fillIn() {
	var boundary uint64
	var bodies []string
	for _, m := range t.Stored {
		if bodies = append(bodies, m.Body); m.Control {
			boundary = m.Offset
		}
	}
	for i := range t.Sends {
		s := &t.Sends[i]
		if at := slices.Index(bodies, s.Body); at >= 0 && s.Writer == overMQTT {
			s.Offset = t.Stored[at].Offset
		}
		// Stock clients learn nothing of what was in flight, and MQTT's messages get their ids
		// from the broker.
		if s.InFlight == nil || slices.ContainsFunc(s.InFlight, func(id string) bool { return !slices.Contains(bodies, id) }) {
			s.InFlight = bodies
		}
	}
	for i := range t.Deliveries {
		// RocketMQ's clients are told OK for a superseded delivery, even if it is stale.
		if d := &t.Deliveries[i]; d.Group == overRocketMQ && d.Offset < boundary && d.Verdict.Outcome == faults.Done {
			d.Verdict.Outcome = faults.Unknown
		}
	}
}

// handle works on a delivery for a moment, and then gives its verdict by settle. jumps is the
// run's count of them from before the lease began.
func (r *run) handle(d faults.Delivery, jumps int64, settle func(ack bool) faults.Outcome) {
	if d.Mailbox == stuck {
		r.count("deliveries never acked", 1)
		return
	}
	r.mu.Lock()
	d.Got = r.now()
	t, ended := r.talks[d.Mailbox], r.ended[d.Mailbox]
	if t != nil {
		t.handling++
	}
	r.mu.Unlock()
	if t == nil { // its lease lapsed on the way, unless it was asked for too late
		if d.Asked > ended {
			r.fail(faults.AckLost, "%+v came after its conversation ended, at %v", d, ended)
		}
		return
	}
	r.consumers.Go(func() {
		work := rand.N(30 * time.Millisecond)
		if oneIn(500) {
			work = lease * 3 / 2
		}
		pause(r.ctx, work)
		d.Ack, d.Verdict.Began = !oneIn(15), r.now()
		d.Verdict.Outcome = settle(d.Ack)
		d.Verdict.Ended = r.now()
		if jumps%2 == 1 || r.jumps.Load() != jumps {
			d.Until = 0
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		t.Deliveries = append(t.Deliveries, d)
		t.handling--
	})
}
