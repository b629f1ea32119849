//go:build unix

package broker_test

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

// growths are the things that a broker can have many of. Each is made, used, listed and removed.
var growths = []struct {
	name  string
	usual int
	live  func(s *subject, n int)
}{
	{"mailboxes", 20_000, (*subject).mailboxes},
	{"mailboxes-on-disk", 200_000, (*subject).mailboxes},
	{"backlog", 20_000, func(s *subject, n int) {
		s.fillOneMailbox(n)
		s.weigh()
		s.drain(n, []string{"one"}, broker.Ack)
	}},
	{"dead-letters", 5000, func(s *subject, n int) {
		s.fillOneMailbox(n)
		s.drain(n, []string{"one"}, broker.Reject)
		s.weigh()
		listAll(s, n, func(p broker.Page) ([]broker.DeadLetter, string, error) {
			return s.DeadLetters(s.ctx, topic, "agents", broker.DeadFilter{Mailbox: broker.Wildcard}, p)
		})
		sentBack, err := s.Redrive(s.ctx, topic, "agents", broker.DeadFilter{Mailbox: broker.Wildcard})
		s.ok(err)
		s.want("letters sent back", sentBack, n)
	}},
	{"delayed", 5000, func(s *subject, n int) {
		s.fill(n, func(int) broker.Outgoing {
			m := padded("", "", 256)
			m.Delay = 3 * time.Second
			return m
		})
		s.weigh()
		s.drain(n, []string{broker.Wildcard}, broker.Ack)
	}},
	{"subscriptions", 5000, func(s *subject, n int) {
		for i := 0; i < n; i += 50 {
			var names []string
			for j := range 50 {
				names = append(names, item(i+j))
			}
			s.ok(s.subscribe("worker", names...))
		}
		s.weigh()
		s.fill(n, func(i int) broker.Outgoing { return text(item(i), "A") })
		s.drain(n, nil, broker.Ack)
		s.ok(s.Leave(s.ctx, topic, "agents", "worker"))
	}},
	{"consumers", 2000, func(s *subject, n int) { s.consumers(n, item) }},
	{"consumers-of-all", 2000, func(s *subject, n int) { s.consumers(n, func(int) string { return broker.Wildcard }) }},
	{"readers", 2000, (*subject).readers},
	{"topics", 500, func(s *subject, n int) {
		s.each(n, func(i int) error { return errOf(s.Send(s.ctx, item(i), []broker.Outgoing{text("one", "A")})) })
		s.weigh()
		listAll(s, n, func(p broker.Page) ([]broker.Topic, string, error) { return s.Topics(s.ctx, p) })
		s.each(n, func(i int) error { return errOf(s.Report(s.ctx, item(i))) })
		s.each(n, func(i int) error { return s.DeleteTopic(s.ctx, item(i), false) })
	}},
	{"groups", 500, func(s *subject, n int) {
		s.ok(errOf2(s.PutTopic(s.ctx, topic, broker.TopicPatch{})))
		s.each(n, func(i int) error {
			who := broker.Member{Topic: topic, Group: item(i), Consumer: "worker"}
			return s.Subscribe(s.ctx, who, broker.Add, []string{item(i)}, mailbox.Position{})
		})
		s.weigh()
		listAll(s, n, func(p broker.Page) ([]broker.Group, string, error) { return s.Groups(s.ctx, topic, p) })
		s.each(n, func(i int) error { return errOf(s.GroupStats(s.ctx, topic, item(i))) })
		s.each(n, func(i int) error { return s.DeleteGroup(s.ctx, topic, item(i)) })
	}},
	{"keys", 999, func(s *subject, n int) {
		s.each(n, func(i int) error {
			_, secret, err := s.CreateKey(s.ctx, item(i), granting(on(access.Send, topic)))
			return cmp.Or(err, errOf(s.SignIn(access.Credentials{Key: item(i), Secret: secret})))
		})
		s.weigh()
		listAll(s, n+1, func(p broker.Page) ([]access.Key, string, error) { return s.Keys(s.ctx, "", p) })
		s.each(n, func(i int) error { return s.RevokeKey(s.ctx, item(i)) })
	}},
	{"mqtt-sessions", 1000, func(s *subject, n int) { s.sessions(n, item, item) }},
	{"mqtt-share-members", 1000, func(s *subject, n int) {
		s.sessions(n, func(int) string { return "$share/workers/jobs" }, func(int) string { return "jobs" })
	}},
	{"mqtt-subscriptions", 1000, func(s *subject, n int) {
		session, err := s.connect("one")
		s.ok(err)
		s.each(n, func(i int) error { return s.submit(session, subscribing(item(i)+"/+")) })
		s.weigh()
		s.each(n, func(i int) error { return s.submit(session, publishing(item(i)+"/state", false)) })
		s.ok(session.Disconnect(s.ctx, exchange.Disconnect{}))
	}},
	{"mqtt-retained", 2000, func(s *subject, n int) {
		session, err := s.connect("one")
		s.ok(err)
		s.each(n, func(i int) error { return s.submit(session, publishing(item(i)+"/state", true)) })
		s.weigh()
		s.each(n, func(i int) error {
			drop := subscribing(item(i) + "/#")
			drop.Verb = exchange.Unsubscribe
			return s.submit(session, subscribing(item(i)+"/#"), drop)
		})
	}},
}

func (s *subject) mailboxes(n int) {
	s.fill(n, func(i int) broker.Outgoing { return padded(item(i), "", 256) })
	s.weigh()
	listAll(s, n, func(p broker.Page) ([]broker.Mailbox, string, error) { return s.Mailboxes(s.ctx, topic, "", p) })
	s.drain(n, []string{broker.Wildcard}, broker.Ack)
}

// readers has n follow one mailbox, and waits for all to get each of its 20 messages.
func (s *subject) readers(n int) {
	const messages = 20
	s.fill(1, func(int) broker.Outgoing { return text("one", "first") })
	failures := make(chan error, n)
	for range n {
		reader, err := s.Follow(s.ctx, topic, "one", atOffset(1))
		s.ok(err)
		go func() {
			for range messages {
				failures <- errOf(reader.Next(s.ctx, time.Minute))
			}
		}()
	}
	s.weigh()
	for i := range messages {
		s.fill(1, func(int) broker.Outgoing { return text("one", item(i)) })
		for range n {
			s.ok(<-failures)
		}
	}
}

func (s *subject) fill(n int, message func(i int) broker.Outgoing) {
	for sent := 0; sent < n; {
		var batch []broker.Outgoing
		for ; sent < n && len(batch) < broker.MaxBatch; sent++ {
			batch = append(batch, message(sent))
		}
		results, err := s.Send(s.ctx, topic, batch)
		s.ok(err)
		s.ok(results[len(results)-1].Err)
	}
}

func (s *subject) fillOneMailbox(n int) {
	s.fill(n, func(int) broker.Outgoing { return padded("one", "", 256) })
	wide := broker.GroupPatch{Window: patch.Set(100)}
	s.ok(errOf2(s.PutGroup(s.ctx, topic, "agents", wide)))
}

func agent(name string) broker.Member {
	return broker.Member{Topic: topic, Group: "agents", Consumer: name}
}

func (s *subject) subscribe(consumer string, names ...string) error {
	return s.Subscribe(s.ctx, agent(consumer), broker.Add, names, mailbox.Position{})
}

// take receives up to most messages, and settles them.
func (s *subject) take(consumer string, names []string, most int, action broker.Action) (int, error) {
	got, err := s.Receive(s.ctx, broker.Receive{Member: agent(consumer), Mailboxes: names, Max: most, Wait: time.Minute})
	if err != nil || len(got.Deliveries) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("%s got nothing", consumer))
	}
	receipts := collect(got.Deliveries, func(d broker.Delivery) string { return d.Receipt })
	return len(receipts), errOf(s.Settle(s.ctx, broker.Settle{Topic: topic, Group: "agents", Action: action, Receipts: receipts}))
}

func (s *subject) drain(n int, names []string, action broker.Action) {
	for n > 0 {
		taken, err := s.take("worker", names, broker.MaxBatch, action)
		s.ok(err)
		n -= taken
	}
}

// consumers has n wait at once, and gives each a message.
func (s *subject) consumers(n int, subscription func(i int) string) {
	s.each(n, func(i int) error { return s.subscribe(item(i), subscription(i)) })
	failures := make(chan error, n)
	for i := range n {
		go func() { failures <- errOf(s.take(item(i), nil, 1, broker.Ack)) }()
	}
	listAll(s, n, func(p broker.Page) ([]broker.Consumer, string, error) { return s.Consumers(s.ctx, topic, "agents", p) })
	s.weigh()
	s.fill(n, func(i int) broker.Outgoing { return text(item(i), "A") })
	for range n {
		s.ok(<-failures)
	}
	s.each(n, func(i int) error { return s.Leave(s.ctx, topic, "agents", item(i)) })
}

func (s *subject) connect(client string) (*broker.Session, error) {
	session, err := s.NewSession(s.ctx, client)
	if err != nil {
		return nil, err
	}
	return session, errOf(session.Connect(s.ctx, exchange.Connect{}))
}

func (s *subject) submit(session *broker.Session, requests ...exchange.Request) error {
	results, err := session.Submit(s.ctx, requests)
	if err != nil {
		return err
	}
	return results[0].Refusal.Err()
}

// sessions has n subscribe, and each publish a message and take one.
func (s *subject) sessions(n int, filter, name func(i int) string) {
	go func() { // as the front end does; without it the sessions would be taken for disconnected
		for err := error(nil); err == nil; {
			_, err = s.WatchSessions(s.ctx, nil)
		}
	}()
	sessions := make([]*broker.Session, n)
	s.each(n, func(i int) (err error) {
		if sessions[i], err = s.connect(item(i)); err != nil {
			return err
		}
		return s.submit(sessions[i], subscribing(filter(i)))
	})
	s.weigh()
	s.each(n, func(i int) error { return s.submit(sessions[i], publishing(name(i), false)) })
	s.each(n, func(i int) error {
		traded, err := sessions[i].Trade(s.ctx, exchange.Trade{Room: 1})
		if err != nil || len(traded.Deliveries) != 1 {
			return cmp.Or(err, fmt.Errorf("%s got %d messages", item(i), len(traded.Deliveries)))
		}
		ack := exchange.Ack{Offset: traded.Deliveries[0].Offset, Mark: exchange.Settled}
		return errOf(sessions[i].Trade(s.ctx, exchange.Trade{Acks: []exchange.Ack{ack}, Room: -1}))
	})
	s.each(n, func(i int) error { return sessions[i].Disconnect(s.ctx, exchange.Disconnect{}) })
}
