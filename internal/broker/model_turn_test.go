package broker_test

import (
	"slices"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// The model's part in turn control.

const maxSteers = 64

// peek returns a group's view, or the one that it would start with. That counts nothing.
func (b *box) peek(g *group) *view {
	if v := b.views[g.name]; v != nil {
		return v
	}
	return b.newView(&group{name: g.name, skipFirst: g.skipFirst})
}

// audience returns the views of all groups. With none, a future group stands in.
func (b *box) audience() []*view {
	if len(b.views) == 0 {
		return []*view{b.peek(&group{name: "a future group"})}
	}
	return inOrder(b.views)
}

// expire settles what has outlived its ttl and is not in flight.
func (v *view) expire() {
	for _, p := range v.of {
		if !p.settled && p.lease == nil && p.outlived() {
			p.settle(broker.StatusExpired)
			p.unnoticed = true
			v.group.expired.most++
		}
	}
}

// notice is for expired messages that the broker must know of by now.
func (v *view) notice(match func(*progress) bool) {
	for _, p := range v.of {
		if p.unnoticed && match(p) {
			p.unnoticed = false
			v.group.expired.least++
		}
	}
}

func (v *view) unnoticed() int { return len(v.where(func(p *progress) bool { return p.unnoticed })) }

// overtake is for a rule that passes over an expired message, unless the broker knew of that.
func (p *progress) overtake(fate broker.Status, counter *tally) {
	p.unnoticed, p.rival = false, fate
	counter.add(false, true)
}

// status returns "" for a message that is not for the group.
func (v *view) status(msg *message) broker.Status {
	switch p := v.of[msg]; {
	case !v.addressed(msg):
		return ""
	case msg.withdrawn:
		return broker.StatusWithdrawn
	case p.settled:
		return p.fate
	case p.lease != nil:
		return broker.StatusInFlight
	default:
		return broker.StatusQueued
	}
}

func (b *box) at(offset uint64) *message {
	if offset < b.first() || offset >= b.end {
		return nil
	}
	return b.messages[offset-b.first()]
}

func (v *view) awaits(offset uint64) bool {
	msg := v.box.at(offset)
	return msg != nil && !v.of[msg].settled
}

func (v *view) waitingSteers() int {
	return len(v.where(func(p *progress) bool { return p.isSteer() && !p.settled && p.lease == nil }))
}

// refusal returns the codes with which a message that is new may be refused, or none.
func (m *model) refusal(msg *message) []fault.Code {
	out, b := msg.request, m.boxes[msg.request.Mailbox]
	if l := msg.fence; l != nil && (!l.works() || l.view.superseded(l.progress.message)) {
		return []fault.Code{fault.Fenced}
	}
	if b == nil && out.Through != nil { // which of them depends on what else its shard has had
		return []fault.Code{fault.TooLate, fault.MessageNotFound}
	} else if b == nil {
		return nil
	}
	if g := m.groups[out.IfIdle]; g != nil && len(b.peek(g).open()) > 0 ||
		g == nil && out.IfIdle != "" && len(b.peek(&group{name: "an unknown group"}).open()) > 0 {
		return []fault.Code{fault.Busy}
	}
	views := b.audience()
	if msg.audience != "" {
		views = []*view{b.peek(m.groups[msg.audience])}
	}
	switch {
	case out.Through != nil && *out.Through >= b.end:
		return []fault.Code{fault.MessageNotFound}
	case out.Through != nil && !slices.ContainsFunc(views, func(v *view) bool { return v.awaits(*out.Through) }):
		return []fault.Code{fault.TooLate}
	case msg.isSteer() && slices.ContainsFunc(views, func(v *view) bool { return v.waitingSteers() >= maxSteers }):
		return []fault.Code{fault.TooManySteers}
	default:
		return nil
	}
}

// withdrawal returns the code that refuses it, or "".
func (b *box) withdrawal(offset uint64) fault.Code {
	msg := b.at(offset)
	switch {
	case offset >= b.end:
		return fault.MessageNotFound
	case msg != nil && msg.withdrawn:
		return ""
	case msg == nil || msg.isStop() || msg.outlived():
		return fault.TooLate
	}
	views := slices.DeleteFunc(b.audience(), func(v *view) bool { return !v.addressed(msg) })
	if len(views) == 0 || slices.ContainsFunc(views, func(v *view) bool { return v.status(msg) != broker.StatusQueued }) {
		return fault.TooLate
	}
	return ""
}

func (m *model) withdraw(b *box, msg *message) {
	if msg.withdrawn {
		return
	}
	msg.withdrawn = true
	m.stats.Withdrawn++
	b.steers = slices.DeleteFunc(b.steers, func(steer *message) bool { return steer == msg })
	for _, v := range b.views {
		v.of[msg].settle(broker.StatusWithdrawn)
	}
}
