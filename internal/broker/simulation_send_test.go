package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

// The steps of a simulation that a producer or an operator takes.

func (s *simulation) newMessage() broker.Outgoing {
	s.serial++
	out := broker.Outgoing{Mailbox: pick(s, s.names...)}
	out.ID = fmt.Sprint("m", s.serial)
	out.Body = []byte(strings.Repeat(out.ID, pick(s, 1, 1, 10, 300)))
	if s.oneIn(3) {
		out.RequestID = fmt.Sprint("r", s.serial)
	}
	if s.oneIn(s.ttlEvery) {
		out.TTL = s.someTTL()
	}
	return out
}

func (s *simulation) sendSome() {
	var batch []broker.Outgoing
	for range pick(s, 1, 1, 2, 5) {
		batch = append(batch, s.newMessage())
	}
	for i, result := range s.sendBatch(batch...) {
		s.checkSent(&message{request: batch[i]}, result)
	}
}

// repeatOne sends an earlier message again, now and then with a difference.
func (s *simulation) repeatOne() {
	if len(s.sent) == 0 {
		return
	}
	s.repeat(pick(s, s.sent[max(0, len(s.sent)-pick(s, 5, 100)):]...))
}

func (s *simulation) repeat(earlier *message) {
	if earlier.audience != "" && s.model.groups[earlier.audience] == nil {
		return
	}
	again := &message{request: earlier.request, control: earlier.control, audience: earlier.audience, fence: earlier.fence}
	if again.request.RequestID != "" && s.oneIn(2) {
		again.request.ID = s.newMessage().ID
	}
	if s.oneIn(4) {
		again.request.Body = []byte("something else")
	}
	s.submit(again)
}

func (s *simulation) submit(msg *message) { s.checkSent(msg, s.sendBatch(msg.request)[0]) }

func describeOrders(o broker.Orders) string {
	text := fmt.Sprintf("supersede=%q steer=%q if_idle=%q fence=%t ttl=%v", o.Supersede, o.Steer, o.IfIdle, o.Fence != "", o.TTL)
	if o.Through != nil {
		text += fmt.Sprint(" through=", *o.Through)
	}
	return text
}

func (s *simulation) checkSent(msg *message, got broker.Sent) {
	out := msg.request
	s.tell("send %s/%s to %s, %s: %s", out.ID, out.RequestID, out.Mailbox, describeOrders(out.Orders), describeSent(got))
	if first := s.model.original(out); first != nil {
		if string(first.request.Body) != string(out.Body) {
			s.refused(got.Err, fault.IDConflict)
			s.reach("conflict", true)
			return
		}
		want := first.result
		want.Duplicate = true
		s.equal("the result of a repeat", describeSent(got), describeSent(want))
		s.reach("duplicate send", !msg.control)
		s.reach("duplicate supersede", msg.isStop())
		s.reach("duplicate whose condition has failed", len(s.model.refusal(msg)) > 0)
		s.reach("duplicate after expiry", s.model.boxes[out.Mailbox] == nil)
		return
	}
	if codes := s.model.refusal(msg); codes != nil {
		s.refused(got.Err, codes...)
		s.reach("send refused as "+string(codes[0]), true)
		return
	}
	s.ok(got.Err)
	b := s.model.boxes[out.Mailbox]
	if b == nil {
		b = s.newBox(out.Mailbox, got.Offset)
	}
	want := broker.Sent{ID: out.ID, Offset: b.end}
	if v := b.views[out.IfIdle]; v != nil {
		v.notice(func(*progress) bool { return true })
	}
	if msg.audience != "" {
		b.viewFor(s.model.groups[msg.audience]).notice(func(p *progress) bool { return p.begun })
	}
	switch s.model.append(b, msg); {
	case msg.isStop():
		want.Supersede = s.checkSuperseded(b, msg, got.Supersede)
	case msg.isSteer():
		if s.model.stats.Steers++; msg.audience == "" {
			b.steers = append(b.steers[max(0, len(b.steers)-maxSteers+1):], msg)
		}
	}
	s.equal("the result", describeSent(got), describeSent(want))
	msg.result = got
	s.sent = append(s.sent, msg)
}

// newBox takes the broker's word for a first offset that was never used.
func (s *simulation) newBox(name string, first uint64) *box {
	if first < s.model.highWater[name] || len(s.model.highWater) == 0 && first != 0 {
		s.t.Fatalf("mailbox %s starts at %d; removed mailboxes ended at %v", name, first, s.model.highWater)
	}
	return s.model.addBox(name, first)
}

// someGroup returns one of three groups, which it makes if need be.
func (s *simulation) someGroup() *group {
	name := pick(s, "named", "wild", "mixed", "mixed")
	if s.model.groups[name] == nil {
		g, created, err := s.PutGroup(s.ctx, topic, name, broker.GroupPatch{
			Start:       patch.Set(pick(s, broker.StartOldest, broker.StartOldest, broker.StartEnd)),
			Window:      patch.Set(pick(s, 1, 1, 2, 4)),
			Lease:       patch.Set(pick[time.Duration](s, 5, 15, 61) * time.Second),
			MaxAttempts: patch.Set(pick(s, 1, 2, 3, 17)),
			Backoff:     patch.Set([]time.Duration{time.Second, 5 * time.Second}),
		})
		s.ok(err)
		s.equal("created", created, true)
		s.tell("new group %s %+v", name, g.GroupSettings)
		s.model.addGroup(name, g.GroupSettings)
	}
	return s.model.groups[name]
}

func (s *simulation) somePosition() mailbox.Position {
	return pick(s,
		mailbox.Position{Kind: mailbox.AtOldest},
		mailbox.Position{Kind: mailbox.AtEnd},
		mailbox.Position{Kind: mailbox.AtOffset, N: s.dice.Uint64N(uint64(s.serial/len(s.names) + 1))},
		mailbox.Position{Kind: mailbox.AtLast, N: s.dice.Uint64N(6)},
		mailbox.Position{Kind: mailbox.AtTime, Time: time.Now().Add(-time.Duration(s.dice.IntN(20)) * time.Second)},
	)
}

func (s *simulation) rewindOne() {
	g, to := s.someGroup(), s.somePosition()
	views := s.model.viewsOf(g)
	if len(views) == 0 {
		return
	}
	name := broker.Wildcard
	if !s.oneIn(4) {
		views = []*view{pick(s, views...)}
		name = views[0].box.name
	}
	s.tell("rewind %s in %s to %+v", g.name, name, to)
	s.ok(s.Rewind(s.ctx, topic, g.name, name, to))
	for _, v := range views {
		v.rewind(to)
		s.reach("rewind", true)
		s.reach("rewind met a boundary", v.box.resolve(to) < v.floor)
		s.reach("rewind kept a steer", v.waitingSteers() > 0)
	}
}

func (s *simulation) releaseOne() {
	g := s.someGroup()
	views := s.model.viewsOf(g)
	if len(views) == 0 {
		return
	}
	v := pick(s, views...)
	offset, err := s.Release(s.ctx, topic, g.name, v.box.name, broker.ReleaseRetry)
	s.tell("release %s in %s: %d, %v", g.name, v.box.name, offset, err)
	if len(v.open()) == 0 {
		s.refused(err, fault.NothingToDo)
		return
	}
	s.ok(err)
	head := v.head()
	s.equal("the released offset", offset, head.offset)
	for _, p := range v.open() {
		if p == head || !p.control {
			v.takeBack(p)
			p.latest = nil
		}
	}
	head.retryAt = time.Time{}
}

func (s *simulation) deleteOneMailbox() {
	b := s.model.boxes[pick(s, s.names...)]
	if b == nil {
		return
	}
	s.tell("delete mailbox %s", b.name)
	s.ok(s.DeleteMailbox(s.ctx, topic, b.name))
	s.model.removeBox(b, &s.model.lostToDeletion)
	s.model.forget(b.name)
	s.reach("mailbox deleted", true)
}

func (s *simulation) deleteOneGroup() {
	g := s.someGroup()
	s.tell("delete group %s", g.name)
	s.ok(s.DeleteGroup(s.ctx, topic, g.name))
	s.model.deleteGroup(g)
	s.leases = slices.DeleteFunc(s.leases, func(l *lease) bool { return l.view.group == g })
	s.sent = slices.DeleteFunc(s.sent, func(msg *message) bool { return msg.audience == g.name })
	for _, b := range s.model.boxes {
		for _, msg := range b.messages {
			if msg.audience == g.name {
				msg.audience = "a deleted group" // not the next one of that name
			}
		}
	}
	s.reach("group deleted", true)
}
