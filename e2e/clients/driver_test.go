//go:build clients

package clients

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A driver is a program from ./drivers, which owns a producer and some consumers.
// It reads a command per line, with tabs between the words, and answers "ok" or
// "error TEXT". These commands are for the lite topic that it is started with:
//
//	push GROUP, simple GROUP        start that kind of lite consumer
//	subscribe MAILBOX [OPTION [N]]  last, min, max, offset N, tail N or time N
//	unsubscribe MAILBOX
//	lists MAILBOX                   fail unless it is in the client's own set
//	send MAILBOX BODY [KEY=VALUE]…  with no mailbox, a normal message
//
// These are for the other types:
//
//	listen GROUP TYPE FILTER TOPIC…  start a PushConsumer; TYPE is TAG or SQL92
//	poll GROUP TYPE FILTER TOPIC…    start a SimpleConsumer
//	produce TOPIC…                   start the producer
//	publish TOPIC BODY [KEY=VALUE]…  see below
//	recall TOPIC                     the message that was published last
//
// And these for both. Those that need a consumer take the newest:
//
//	secure KEY SECRET  later clients, and a new producer, sign with these and use TLS
//	finish NUMBER HOW  success, failure, suspend or throw
//	receive [MAX], ack NUMBER, invisible NUMBER SECONDS
//	close
//
// A key is a property, or one of @tag, @group, @priority, @at (in Unix seconds)
// and @transaction (commit, rollback or open). The producer answers a check-back
// with the message's property "outcome".
//
// It prints "message NUMBER MAILBOX ATTEMPT BASE64 [KEY=VALUE]…" for each
// message that it gets, with the keys above and @topic. A listener then stays
// blocked until "finish".
type driver struct {
	*process
	arrived []message
}

type message struct {
	number, mailbox, body string
	attempt               int
	properties, fields    map[string]string // fields are the keys with an @
}

// drive starts a driver. In a cluster, its producer and consumers use different nodes.
func (c cubby) drive(lang language) *driver {
	c.t.Helper()
	return c.driveVia(lang, c.GRPC())
}

// driveVia starts a driver whose consumers call endpoint.
func (c cubby) driveVia(lang language, endpoint string) *driver {
	c.t.Helper()
	return &driver{process: start(c.t, lang.driver, endpoint, c.GRPC(), topic)}
}

// do runs a command that must succeed.
func (d *driver) do(words ...string) {
	d.t.Helper()
	if err := d.try(words...); err != nil {
		d.t.Fatalf("%q: %v", words, err)
	}
}

func (d *driver) try(words ...string) error {
	d.t.Helper()
	_, err := fmt.Fprintln(d.input, strings.Join(words, "\t"))
	must(d.t, err)
	for {
		switch kind, rest, _ := strings.Cut(d.line(), "\t"); kind {
		case "ok":
			return nil
		case "error":
			return errors.New(rest)
		default:
			d.note(kind, rest)
		}
	}
}

func (d *driver) note(kind, rest string) {
	d.t.Helper()
	fields := strings.Split(rest, "\t")
	if kind != "message" || len(fields) < 4 {
		d.t.Fatalf("the driver printed %q %.200q", kind, rest)
	}
	attempt, err := strconv.Atoi(fields[2])
	must(d.t, err)
	body, err := base64.StdEncoding.DecodeString(fields[3])
	must(d.t, err)
	m := message{number: fields[0], mailbox: fields[1], attempt: attempt, body: string(body)}
	m.properties, m.fields = map[string]string{}, map[string]string{}
	for _, pair := range fields[4:] {
		key, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(key, "@") {
			m.fields[key] = value
		} else {
			m.properties[key] = value
		}
	}
	d.arrived = append(d.arrived, m)
}

// next returns the next message that the client handed over.
func (d *driver) next() message {
	d.t.Helper()
	if len(d.arrived) == 0 {
		kind, rest, _ := strings.Cut(d.line(), "\t")
		d.note(kind, rest)
	}
	m := d.arrived[0]
	d.arrived = d.arrived[1:]
	return m
}

// expect fails unless the very next message is this one, on its first attempt.
func (d *driver) expect(mailbox, body string) message {
	d.t.Helper()
	return d.expectAttempt(mailbox, body, 1)
}

func (d *driver) expectAttempt(mailbox, body string, attempt int) message {
	d.t.Helper()
	m := d.next()
	if m.mailbox != mailbox || m.body != body || m.attempt != attempt {
		d.t.Fatalf("got %.40q from %s on attempt %d, want %.40q from %s on attempt %d", m.body, m.mailbox, m.attempt, body, mailbox, attempt)
	}
	return m
}

// expectSet fails unless the next messages have these bodies, in any order. It
// returns them by body.
func (d *driver) expectSet(bodies ...string) map[string]message {
	d.t.Helper()
	got := map[string]message{}
	for range bodies {
		m := d.next()
		if _, again := got[m.body]; again || !slices.Contains(bodies, m.body) {
			d.t.Fatalf("got %.40q after %d others, want one each of %q", m.body, len(got), bodies)
		}
		got[m.body] = m
	}
	return got
}

// consumeSet expects exactly these messages next, in any order, and lets each succeed.
func (d *driver) consumeSet(bodies ...string) {
	d.t.Helper()
	for _, m := range d.expectSet(bodies...) {
		d.finish(m, "success")
	}
}

// expectStop fails unless the very next message is a supersede's control message.
func (d *driver) expectStop(mailbox string) message {
	d.t.Helper()
	m := d.expect(mailbox, "stop")
	p := m.properties
	if p["cubby_control"] != "supersede" || p["cubby_boundary"] == "" || p["cubby_boundary"] != p["cubby_offset"] || p["cubby_supersede"] != "" {
		d.t.Fatalf("the control message has the properties %v", p)
	}
	return m
}

func (d *driver) send(mailbox string, bodies ...string) {
	d.t.Helper()
	for _, body := range bodies {
		d.do("send", mailbox, body)
	}
}

func (d *driver) publish(topic, body string, pairs ...string) {
	d.t.Helper()
	d.do(append([]string{"publish", topic, body}, pairs...)...)
}

func (d *driver) sendStop(mailbox string) {
	d.t.Helper()
	d.do("send", mailbox, "stop", "cubby_supersede="+group)
}

func (d *driver) finish(m message, how string) {
	d.t.Helper()
	d.do("finish", m.number, how)
}

// consume expects exactly these messages next, and lets each succeed.
func (d *driver) consume(mailbox string, bodies ...string) {
	d.t.Helper()
	for _, body := range bodies {
		d.finish(d.expect(mailbox, body), "success")
	}
}
