package broker_test

import (
	"cmp"
	"slices"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// followHousekeeping learns what expiry and retention have removed. The broker
// picks the moment, but may be neither early nor more than a little late.
func (s *simulation) followHousekeeping() {
	synctest.Wait()
	m := s.model
	// What a group has begun on expires on time, but retention may have come just before that.
	m.eachView((*view).expire)
	defer m.eachView(func(v *view) { v.notice(func(p *progress) bool { return p.begun }) })
	m.noteWhatIsDue()
	for _, b := range inOrder(m.boxes) {
		if !b.expiry.due() && (len(b.messages) == 0 || !b.messages[0].retention.due()) {
			continue
		}
		// A look that comes before a sweep does sets off the removal, so only the second tells.
		_, _ = s.Mailbox(s.ctx, topic, b.name)
		synctest.Wait()
		got, err := s.Mailbox(s.ctx, topic, b.name)
		if fault.CodeOf(err) == fault.MailboxNotFound {
			s.tell("%s has expired", b.name)
			s.equal("it was due to", b.expiry.due(), true)
			m.removeBox(b, &m.lostToClock)
			m.stats.ExpiredMailboxes++
			s.reach("expiry", true)
			continue
		}
		s.ok(err)
		if b.expiry.overdue(max(m.policy.Expiration/10, 2*time.Second)) {
			s.t.Fatalf("%s was due to expire %v ago", b.name, time.Since(b.expiry.required))
		}
		for b.first() < got.First {
			s.followRetention(b)
		}
		if len(b.messages) > 0 && b.messages[0].retention.overdue(m.policy.Retention/10) {
			s.t.Fatalf("%s@%d was due for removal %v ago", b.name, b.first(), time.Since(b.messages[0].retention.required))
		}
	}
	s.reach("unsettled message removed", m.lostToClock.least > 0)
}

func (s *simulation) followRetention(b *box) {
	msg := b.messages[0]
	s.tell("retention has removed %s@%d", b.name, msg.offset)
	s.equal("it was due to", msg.retention.due(), true)
	s.model.lostToClock.add(unread(b.audience(), msg))
	for _, v := range b.views {
		v.of[msg].settle("")
		delete(v.of, msg)
	}
	b.messages = b.messages[1:]
	b.steers = slices.DeleteFunc(b.steers, func(steer *message) bool { return steer == msg })
	s.reach("retention", true)
}

// compare checks everything that the broker shows against the model.
func (s *simulation) compare() {
	want := s.model.stats
	var names []string
	for _, b := range inOrder(s.model.boxes) {
		names = append(names, b.name)
		want.Mailboxes++
		want.Messages += int64(len(b.messages))
		want.Bytes += s.compareMailbox(b)
	}
	s.wantMailboxes(names...)

	got := s.topicStats()
	clock, deletion := s.model.lostToClock, s.model.lostToDeletion
	s.between("messages lost to expiry and retention", got.LostToExpiry+got.LostToRetention, clock.least, clock.most)
	s.between("messages lost to deletion", got.LostToDeletion, deletion.least, deletion.most)
	want.LostToExpiry, want.LostToRetention, want.LostToDeletion = got.LostToExpiry, got.LostToRetention, got.LostToDeletion
	want.SentBytes = got.SentBytes
	s.equal("the topic's figures", got, want)

	for _, g := range inOrder(s.model.groups) {
		s.compareGroup(g)
	}
	s.compareReplies()
}

func (s *simulation) compareMailbox(b *box) (size int64) {
	got := s.mailbox(b.name)
	s.equal("the offsets of "+b.name, []uint64{got.First, got.End}, []uint64{b.first(), b.end})
	s.equal("the age of the last write to "+b.name, age(got.LastWrite), time.Since(b.lastWrite))

	stored := s.readAll(b.name)
	s.equal("the number of messages in "+b.name, len(stored), len(b.messages))
	var bodies int64
	for i, msg := range b.messages {
		s.checkMessage(stored[i], msg, msg.boundary())
		bodies += int64(len(msg.request.Body))
	}
	s.compareStatuses(b, stored)
	s.between("the size of "+b.name, got.Bytes, bodies, bodies+64*int64(len(stored)))

	for _, cursor := range got.Cursors {
		v, what := b.views[cursor.Group], "the cursor of "+cursor.Group+" on "+b.name
		if v == nil {
			s.t.Fatalf("%s should not exist", what)
		}
		open := v.open()
		s.between(what+": backlog", cursor.Backlog, int64(len(open)), int64(len(open)+v.unnoticed()))
		s.equal(what+": in flight", cursor.InFlight, len(v.inFlight()))
		if holder := v.holder(); holder != nil {
			s.equal(what+": holder", cursor.Holder, holder.name)
		}
		if v.unnoticed() == 0 {
			head := b.end
			if len(open) > 0 {
				head = v.head().offset
			}
			s.equal(what+": head", cursor.Head, head)
			s.equal(what+": state", cursor.State, v.state())
		}
	}
	return got.Bytes
}

func (s *simulation) checkMessage(got broker.Message, msg *message, boundary uint64) {
	s.equal("the message", []any{got.ID, got.Mailbox, got.Offset}, []any{msg.request.ID, msg.request.Mailbox, msg.offset})
	s.equal("the body of "+got.ID, string(got.Body), string(msg.request.Body))
	s.equal("the age of "+got.ID, age(got.SentAt), time.Since(msg.sentAt))
	// A ttl runs from the call, which in a cluster may wait a moment for its shard.
	s.equal("how far off the expiry of "+got.ID+" is", got.ExpiresAt.Std().Sub(msg.expiresAt).Round(time.Second), time.Duration(0))
	switch {
	case msg.isStop():
		s.equal("the control and boundary of "+got.ID, []any{got.Control, got.Boundary}, []any{"supersede", boundary})
	case msg.isSteer():
		s.equal("the control and boundary of "+got.ID, []any{got.Control, got.Boundary}, []any{"steer", 0})
	default:
		s.equal("the control of "+got.ID, got.Control, "")
	}
}

func (s *simulation) compareGroup(g *group) {
	got := s.group(g.name).stats()
	want, most := s.model.figures(g)
	s.between("the backlog of "+g.name, got.Backlog, want.Backlog, most.Backlog)
	s.between("the ready mailboxes of "+g.name, got.ReadyMailboxes, want.ReadyMailboxes, most.ReadyMailboxes)
	s.between("the messages superseded for "+g.name, got.Superseded, g.superseded.least, g.superseded.most)
	s.between("the messages skipped for "+g.name, got.Skipped, g.skipped.least, g.skipped.most)
	s.between("the messages expired for "+g.name, got.Expired, g.expired.least, g.expired.most)
	want.Backlog, want.ReadyMailboxes, want.Expired = got.Backlog, got.ReadyMailboxes, got.Expired
	want.OldestReadyAge, want.Superseded, want.Skipped = got.OldestReadyAge, got.Superseded, got.Skipped
	for _, sum := range []*int64{&got.WaitedMicroseconds, &got.WorkedMicroseconds} { // stamps run nanoseconds ahead of the clock
		*sum = (time.Duration(*sum) * time.Microsecond).Round(10 * time.Millisecond).Microseconds()
	}
	s.equal("the figures of "+g.name, got, want)

	dead := collect(s.group(g.name).deadLetters(), func(d broker.DeadLetter) deadLetter {
		return deadLetter{d.Mailbox, d.Offset, d.ID, d.Attempts}
	})
	slices.SortStableFunc(g.dead, func(a, b deadLetter) int {
		return cmp.Or(cmp.Compare(a.mailbox, b.mailbox), cmp.Compare(a.offset, b.offset))
	})
	s.equal("the dead letters of "+g.name, dead, g.dead)
	s.reach("dead letter", len(dead) > 0)

	busy := s.group(g.name).cursors("", 0)
	for _, v := range s.model.viewsOf(g) {
		listed := slices.ContainsFunc(busy, func(c broker.Cursor) bool { return c.Mailbox == v.box.name })
		if v.unnoticed() == 0 {
			s.equal("whether "+g.name+" lists "+v.box.name+" as having work", listed, v.state() != broker.Idle)
		}
	}
}
