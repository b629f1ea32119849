package broker_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// The steps of a simulation that a consumer takes.

func memberOf(g *group, c *consumer) broker.Member {
	return broker.Member{Topic: topic, Group: g.name, Consumer: c.name, Push: c.push}
}

// someConsumer returns one of a group's three consumers, subscribed.
func (s *simulation) someConsumer(g *group) *consumer {
	name := pick(s, "x", "x", "y", "push")
	if g.consumers[name] == nil {
		g.consumers[name] = &consumer{name: name, push: name == "push"}
	}
	if !g.consumers[name].present {
		s.resubscribe(g, g.consumers[name])
	}
	return g.consumers[name]
}

func (s *simulation) subscribeOne() {
	g := s.someGroup()
	s.resubscribe(g, s.someConsumer(g))
}

func (s *simulation) resubscribe(g *group, c *consumer) {
	if g.name == "wild" || g.name == "mixed" && s.oneIn(2) {
		s.subscribe(g, c, []string{broker.Wildcard}, mailbox.Position{})
		return
	}
	var start mailbox.Position
	if s.oneIn(5) {
		start = s.somePosition()
	}
	s.subscribe(g, c, slices.DeleteFunc(slices.Clone(s.names), func(string) bool { return s.oneIn(3) }), start)
}

func (s *simulation) subscribe(g *group, c *consumer, names []string, start mailbox.Position) {
	s.tell("%s/%s subscribes to %v from %+v", g.name, c.name, names, start)
	s.ok(s.Subscribe(s.ctx, memberOf(g, c), broker.Replace, names, start))
	added := slices.DeleteFunc(slices.Clone(names), c.wants)
	g.consumers[c.name], c.names, c.present = c, names, true
	for _, name := range added {
		if name == broker.Wildcard {
			s.model.becomeWildcard(g)
			continue
		}
		b := s.model.boxes[name]
		if b == nil {
			b = s.newBox(name, s.mailbox(name).First)
		}
		if v := b.viewFor(g); start.Kind != mailbox.AtCursor {
			v.rewind(start)
		}
	}
	s.followHousekeeping()
}

func (s *simulation) leaveOne() {
	g := s.someGroup()
	s.leave(g, s.someConsumer(g))
}

func (s *simulation) leave(g *group, c *consumer) {
	s.tell("%s/%s leaves", g.name, c.name)
	s.ok(s.Leave(s.ctx, topic, g.name, c.name))
	c.names, c.present = nil, false
	for _, l := range s.leases {
		if l.holder == c && l.progress.lease == l {
			l.view.takeBack(l.progress)
			s.reach("leave with work in flight", true)
		}
	}
	s.followHousekeeping()
}

func (s *simulation) receiveSome() {
	g := s.someGroup()
	s.receive(g, s.someConsumer(g), pick(s, 0, 1, 1, 1, 2, 10), pick[time.Duration](s, 0, 0, 0, 3, 25)*time.Second)
}

// receive lets the broker choose among mailboxes, and checks everything else.
func (s *simulation) receive(g *group, c *consumer, limit int, period time.Duration) []*lease {
	got, err := s.Receive(s.ctx, broker.Receive{Member: memberOf(g, c), Mailboxes: c.names, Max: limit, Lease: period})
	s.tell("%s/%s receives up to %d for %v: %v", g.name, c.name, limit, period, describeDeliveries(got.Deliveries))
	s.ok(err)
	period = cmp.Or(period, g.settings.Lease)

	controls, ordinary, ready := map[string][]*progress{}, map[string][]*progress{}, 0
	for _, v := range s.model.viewsOf(g) {
		control, next := v.offer(c)
		if control != nil {
			controls[v.box.name] = []*progress{control}
		}
		ordinary[v.box.name] = next
		ready += len(next)
	}
	offered, count := ordinary, min(limit, ready)
	if len(controls) > 0 {
		offered, count = controls, 1
	}
	s.equal("the number of deliveries", len(got.Deliveries), count)

	var leases []*lease
	for _, d := range got.Deliveries {
		if len(offered[d.Mailbox]) == 0 {
			s.t.Fatalf("%s was delivered, but its mailbox had nothing for this consumer", d.ID)
		}
		p, v := offered[d.Mailbox][0], s.model.boxes[d.Mailbox].views[g.name]
		offered[d.Mailbox] = offered[d.Mailbox][1:]
		s.reach("control message to the holder", p.control && v.holder() == c)
		s.reach("control message retried", p.control && p.paid > 0)
		s.reach("steer to the holder", p.isSteer() && v.holder() == c)
		s.reach("steer ahead of the queue", p.isSteer() && v.open()[0].lease == nil && v.open()[0] != p)
		s.reach("message beside a later steer", !p.control && slices.ContainsFunc(v.inFlight(), (*progress).isSteer))
		s.reach("window of several", !p.control && v.holder() == c)
		s.reach("redelivery", p.paid > 0)
		s.reach("wildcard delivery", c.wants(broker.Wildcard))
		s.reach("push delivery", c.push)

		l := v.deliver(p, c, period)
		l.receipt = d.Receipt
		s.checkMessage(d.Message, p.message, v.floor)
		s.equal("the attempt", d.Attempt, l.attempt)
		s.equal("the lease", time.Until(d.LeaseUntil), period)
		leases = append(leases, l)
	}
	s.leases = append(s.leases, leases...)
	return leases
}

// someLease mostly returns one whose receipt works, but also recent and old ones, or nil.
func (s *simulation) someLease() *lease {
	leases := s.leases[max(0, len(s.leases)-pick(s, 5, 5, 1000)):]
	if !s.oneIn(4) {
		leases = slices.DeleteFunc(slices.Clone(s.leases), func(l *lease) bool { return !l.works() })
	}
	if len(leases) == 0 {
		return nil
	}
	return pick(s, leases...)
}

func (s *simulation) settleOne() {
	l := s.someLease()
	if l == nil {
		return
	}
	s.settleLease(l, broker.Settle{
		Action: pick(s, broker.Ack, broker.Ack, broker.Ack, broker.Ack, broker.Nack, broker.Nack, broker.Suspend, broker.Extend, broker.Reject),
		Delay:  pick(s, nil, nil, new(time.Duration(0)), new(7*time.Second)),
		Lease:  pick[time.Duration](s, 0, 9) * time.Second,
	})
}

func (s *simulation) settleLease(l *lease, req broker.Settle) {
	v, p, g := l.view, l.progress, l.view.group
	req.Topic, req.Group, req.Receipts = topic, g.name, []string{l.receipt}
	outcomes, err := s.Settle(s.ctx, req)
	s.tell("%s/%s: %s %s (%s@%d, attempt %d) delay=%v lease=%v: %+v",
		g.name, l.holder.name, actionNames[req.Action], p.request.ID, v.box.name, p.offset, l.attempt, req.Delay, req.Lease, outcomes)
	s.ok(err)
	got := outcomes[0]

	if l.acked && req.Action == broker.Ack {
		// After a rewind or a removal, either answer changes nothing.
		if s.model.boxes[v.box.name] == v.box && v.of[p.message] == p {
			s.equal("a repeated ack is stale", got.Stale, false)
			s.reach("repeated ack", true)
		}
		return
	}
	blocked := req.Action == broker.Extend && !v.mayExtend(l)
	s.equal("stale", got.Stale, !l.works() || blocked)
	if got.Stale {
		s.reach("stale receipt", true)
		return
	}
	superseded := v.superseded(p.message)
	s.equal("superseded", got.Superseded, superseded)
	s.reach("late receipt", p.lease == nil)
	s.reach("settled after its ttl", p.outlived())

	switch req.Action {
	case broker.Ack:
		p.settle(broker.StatusAcked)
		l.acked = true
		g.stats.Acked++
		g.stats.WorkedMicroseconds += time.Since(l.since).Microseconds()
	case broker.Nack, broker.Suspend:
		delay := v.backoff(l.attempt)
		if req.Delay != nil {
			delay = *req.Delay
		}
		if req.Action == broker.Nack && !l.paid {
			g.stats.Nacked++
		}
		v.fail(l, req.Action == broker.Nack, delay)
		s.reach("superseded lease failed", superseded)
	case broker.Extend:
		if superseded {
			return
		}
		l.period = cmp.Or(req.Lease, g.settings.Lease)
		v.extend(l)
		s.equal("the extended lease", time.Until(got.LeaseUntil), l.period)
	case broker.Reject:
		v.deadLetter(p, l.attempt)
	}
}
