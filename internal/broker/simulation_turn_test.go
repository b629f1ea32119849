package broker_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// The steps of a simulation that are turn control.

// replies is a second topic, which has no groups and takes only fenced messages.
const replies = "replies"

func (s *simulation) someTTL() *time.Duration {
	return new(pick[time.Duration](s, 1, 3, 9, 25) * time.Second)
}

// someOffset mostly picks a message that some group has yet to settle, and often one that it has begun on.
func (s *simulation) someOffset(name string) uint64 {
	b := s.model.boxes[name]
	if b == nil {
		return s.dice.Uint64N(20)
	}
	var open, delivered []*progress
	for _, v := range b.audience() {
		open = append(open, v.open()...)
		delivered = append(delivered, v.where(func(p *progress) bool { return p.latest != nil })...)
	}
	if some := pick(s, open, delivered, delivered); len(some) > 0 {
		return pick(s, some...).offset
	}
	if len(open) > 0 && s.oneIn(2) {
		return pick(s, open...).offset
	}
	return b.end - min(b.end, pick(s, 0, s.dice.Uint64N(8)))
}

// busyName mostly picks a mailbox that has been delivered from lately.
func (s *simulation) busyName() string {
	if l := s.someLease(); l != nil && !s.oneIn(3) {
		return l.view.box.name
	}
	return pick(s, s.names...)
}

// newControl returns a message, and whom it is to be for.
func (s *simulation) newControl() (msg *message, group string) {
	msg = &message{request: s.newMessage(), control: true}
	if msg.request.Mailbox = s.busyName(); s.oneIn(2) {
		msg.audience = s.someGroup().name
	}
	return msg, cmp.Or(msg.audience, broker.Wildcard)
}

func (s *simulation) supersedeOne() {
	msg, group := s.newControl()
	if msg.request.Supersede = group; s.oneIn(2) {
		msg.request.Through = new(s.someOffset(msg.request.Mailbox))
	}
	s.submit(msg)
}

func (s *simulation) steerSome() {
	msg, group := s.newControl()
	n := pick(s, 1, 1, 2)
	if s.floods > 0 {
		n, s.floods = maxSteers+1, s.floods-1
	}
	for range n {
		steer := &message{request: s.newMessage(), control: true, audience: msg.audience}
		steer.request.Mailbox, steer.request.Steer = msg.request.Mailbox, group
		s.submit(steer)
	}
}

func (s *simulation) sendIfIdle() {
	msg := &message{request: s.newMessage()}
	if msg.request.IfIdle = "stranger"; !s.oneIn(5) {
		g := s.someGroup()
		msg.request.IfIdle = g.name
		for _, v := range s.model.viewsOf(g) {
			if v.unnoticed() > 0 {
				msg.request.Mailbox = v.box.name
			}
		}
	}
	s.submit(msg)
}

// sendFenced writes to a delivery's own mailbox or its child, in either topic.
func (s *simulation) sendFenced() {
	l := s.someLease()
	if l == nil {
		return
	}
	msg := &message{request: s.newMessage(), fence: l}
	out, source := &msg.request, l.view.box.name
	out.Fence = l.receipt
	for out.Mailbox != source && !strings.HasPrefix(out.Mailbox, source+"~") {
		out.Mailbox = pick(s, s.names...)
	}
	passes := l.works() && !l.view.superseded(l.progress.message)
	s.reach("fence passed for a child", passes && out.Mailbox != source)
	s.reach("fence passed though lapsed", passes && l.lapsed)
	s.reach("fence superseded", l.works() && !passes)
	if s.oneIn(2) {
		s.submit(msg)
		return
	}
	results, err := s.Send(s.ctx, replies, []broker.Outgoing{*out})
	s.ok(err)
	s.tell("reply %s to %s, fenced by %s: %v", out.ID, out.Mailbox, l.progress.request.ID, results[0].Err)
	if s.reach("fence across topics", true); !passes {
		s.refused(results[0].Err, fault.Fenced)
		return
	}
	s.ok(results[0].Err)
	s.replied++
}

func (s *simulation) withdrawOne() {
	name := s.busyName()
	offset := s.someOffset(name)
	for range pick(s, 1, 1, 2) {
		s.withdraw(name, offset)
		s.followHousekeeping()
	}
}

func (s *simulation) withdraw(name string, offset uint64) {
	b := s.model.boxes[name]
	err := s.Withdraw(s.ctx, topic, name, offset)
	s.tell("withdraw %s@%d: %v", name, offset, err)
	if b == nil {
		s.refused(err, fault.MailboxNotFound)
		return
	}
	if code := b.withdrawal(offset); code != "" {
		s.refused(err, code)
		s.reach("withdraw refused as "+string(code), true)
		return
	}
	s.ok(err)
	msg := b.at(offset)
	s.reach("withdrawn twice", msg.withdrawn)
	s.reach("steer withdrawn", msg.control)
	s.reach("retry withdrawn", slices.ContainsFunc(inOrder(b.views), func(v *view) bool { return v.of[msg].latest != nil }))
	s.model.withdraw(b, msg)
}

func (s *simulation) checkSuperseded(b *box, stop *message, got *broker.Superseded) *broker.Superseded {
	want := &broker.Superseded{Boundary: stop.boundary()}
	var least, most int64
	for _, v := range b.audience() {
		if !v.addressed(stop) {
			continue
		}
		if through := stop.request.Through; through != nil && !v.awaits(*through) {
			v.of[stop].settle(broker.StatusSkipped)
			s.reach("through spared a group", true)
			continue
		}
		s.reach("through below an earlier boundary", stop.boundary() < v.floor)
		s.reach("supersede skipped a steer", v.waitingSteers() > 0)
		skipped, inFlight := v.supersede(stop)
		least, most = max(least, skipped.least), max(most, skipped.most)
		want.InFlight = append(want.InFlight, inFlight...)
		for _, p := range v.open() {
			s.reach("through kept a message", !p.control && !v.superseded(p.message))
			s.reach("through kept one in flight", p.lease != nil && !v.superseded(p.message))
		}
	}
	if stop.audience == "" {
		b.stopAll, b.floor, b.steers = stop, max(b.floor, stop.boundary()), nil
	}
	s.model.stats.Supersedes++
	s.between("skipped", int64(got.Skipped), least, most)
	want.Skipped = got.Skipped
	slices.Sort(want.InFlight)
	want.InFlight = slices.Compact(want.InFlight)

	s.reach("supersede for all", stop.audience == "")
	s.reach("supersede for one group", stop.audience != "")
	s.reach("supersede skipped a backlog", least > 1)
	s.reach("supersede met work in flight", len(want.InFlight) > 0)
	return want
}

// compareStatuses checks every group's of every message.
func (s *simulation) compareStatuses(b *box, stored []broker.Message) {
	got, err := s.Statuses(s.ctx, topic, b.name, stored)
	s.ok(err)
	for i, msg := range b.messages {
		for name, status := range got[i] {
			if b.views[name] == nil {
				s.t.Fatalf("%s@%d is %s for %s, which is not a group of its mailbox", b.name, msg.offset, status, name)
			}
		}
		for name, v := range b.views {
			status, want, rival := got[i][name], v.status(msg), v.of[msg].rival
			if status != want && (rival == "" || status != rival) {
				s.equal(fmt.Sprintf("the status of %s@%d for %s", b.name, msg.offset, name), status, want)
			}
			s.reach("status "+string(status), status != "")
		}
	}
}

func (s *simulation) compareReplies() {
	got, err := s.TopicStats(s.ctx, replies)
	s.ok(err)
	s.equal("the replies", got.Sent, s.replied)
}
