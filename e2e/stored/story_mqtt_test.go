package stored_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func (s *scene) connect(client string, req exchange.Connect) (session *broker.Session, present bool) {
	session = must(s.NewSession(s.ctx, s.name(client)))
	req.Expiry = 24 * time.Hour
	return session, must(session.Connect(s.ctx, req)).Present
}

func (s *scene) submit(session *broker.Session, req exchange.Request) {
	ok(must(session.Submit(s.ctx, []exchange.Request{req}))[0].Refusal.Err())
}

func (s *scene) subscribe(session *broker.Session, filter string, qos uint8) {
	s.submit(session, exchange.Request{Verb: exchange.Subscribe, Subscription: &exchange.Subscription{Filter: filter, QoS: qos, ID: 7, NoLocal: qos == 2}})
}

func payload(topic string, qos uint8, body string) *exchange.Message {
	return &exchange.Message{Topic: topic, QoS: qos, Content: (&mailbox.Content{Body: []byte(body)}).Pack()}
}

// trade returns what a session is given.
func (s *scene) trade(session *broker.Session) (got []string) {
	for _, d := range must(session.Trade(s.ctx, exchange.Trade{Room: 10})).Deliveries {
		got = append(got, fmt.Sprintf("%s qos=%d ids=%v", must(d.Content.Unpack()).Body, d.QoS, d.SubscriptionIDs))
	}
	return got
}

func (s *scene) exactlyOnce() exchange.Request {
	return exchange.Request{Verb: exchange.Publish, Packet: 5, Message: payload(s.name("home/door"), 2, "queued")}
}

func writeMQTT(s *scene) {
	reader, _ := s.connect("reader", exchange.Connect{Will: payload(s.name("wills"), 1, "gone"), WillDelay: time.Hour})
	s.subscribe(reader, s.name("home/#"), 2)
	member, _ := s.connect("member", exchange.Connect{})
	s.subscribe(member, "$share/team/"+s.name("work"), 1)
	writer, _ := s.connect("writer", exchange.Connect{Will: payload("$cubby/"+s.name("chat/wills"), 1, "last words")})
	s.submit(writer, s.exactlyOnce())
	retained := payload(s.name("status"), 1, "retained")
	retained.Retain, retained.ExpiresAt = true, mailbox.TimeOf(time.Now().Add(24*time.Hour))
	s.submit(writer, exchange.Request{Verb: exchange.Publish, Message: retained})
	s.submit(writer, exchange.Request{Verb: exchange.Publish, Message: payload(s.name("work"), 1, "lent")})
	equal("the share's message", s.trade(member), []string{"lent qos=1 ids=[7]"})

	// A session that ends with a message in its queue is counted.
	leaver, _ := s.connect("leaver", exchange.Connect{})
	s.subscribe(leaver, s.name("status"), 1)
	ok(leaver.Disconnect(s.ctx, exchange.Disconnect{Expiry: new(time.Duration)}))
	ok(writer.Disconnect(s.ctx, exchange.Disconnect{}))
	ok(reader.Disconnect(s.ctx, exchange.Disconnect{}))
}

func checkMQTT(s *scene) {
	equal("abandoned messages", must(s.SessionFigures(s.ctx)).Abandoned, int64(len(acts)))
	resume := func(client string) *broker.Session {
		session, present := s.connect(client, exchange.Connect{})
		equal("the session of "+client+" is present", present, true)
		return session
	}
	s.submit(resume("writer"), s.exactlyOnce())
	reader := resume("reader")
	s.subscribe(reader, s.name("status"), 1)
	equal("the session's queue", s.trade(reader), []string{"queued qos=2 ids=[7]", "retained qos=1 ids=[7]"})
	equal("the share's message", s.trade(resume("member")), []string{"lent qos=1 ids=[7]"})
	pass(exchange.WatchEvery) // the other act's call was offered it too
	wills := must(s.WatchSessions(s.ctx, nil)).Wills
	equal("a will is owed", slices.ContainsFunc(wills, func(w exchange.Will) bool { return w.Topic == "$cubby/"+s.name("chat/wills") }), true)
}
