package shard

import (
	"maps"
	"slices"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// Leave ends a consumer's subscriptions and takes back its leases. One that
// leaves cleanly pays no attempt.
type Leave struct {
	Group    mailbox.GroupID
	Consumer string
	Clean    bool
}

func (cmd Leave) run(e *loop, c *call, _ *Done) {
	g := e.group(c, cmd.Group)
	if g == nil || g.members[cmd.Consumer] == nil {
		return
	}
	m := g.members[cmd.Consumer]
	m.leaving = true
	names := slices.Collect(maps.Keys(m.listed))
	e.dropIfSpent(m)
	e.unlist(c, g, m.name, names)
	e.reclaim(c, g, m.name, cmd.Clean, func(string, *mailbox.Delivery) bool { return true })
}

// Undeliver takes back, at no cost, leases that never reached their consumer: those
// of one poll, or of any if Poll is zero, apart from those in Except.
type Undeliver struct {
	Group    mailbox.GroupID
	Consumer string
	Poll     uint64
	Except   map[Receipt]bool
}

func (cmd Undeliver) run(e *loop, c *call, _ *Done) {
	if g := e.group(c, cmd.Group); g != nil {
		e.reclaim(c, g, cmd.Consumer, true, func(name string, d *mailbox.Delivery) bool {
			return (cmd.Poll == 0 || d.Poll == cmd.Poll) && !cmd.Except[Receipt{name, d.Offset, d.Serial}]
		})
	}
}

func (e *loop) reclaim(c *call, g *group, consumer string, clean bool, match func(name string, d *mailbox.Delivery) bool) {
	e.visitHeld(c, g, consumer, func(b *box, cursor *mailbox.Cursor) bool {
		held := func(d *mailbox.Delivery) bool { return d.Holder == consumer && match(b.Name, d) }
		return e.step.Reclaim(cursor, &g.Terms, clean, held) || e.loadMissing(b)
	})
}

// Redeliver returns again what a receive call took, for a consumer that never
// saw the reply.
type Redeliver struct {
	Group    mailbox.GroupID
	Consumer string
	Poll     uint64
}

func (cmd Redeliver) run(e *loop, c *call, handouts *[]mailbox.Handout) {
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	next := map[*box]uint64{}
	e.visitHeld(c, g, cmd.Consumer, func(b *box, cursor *mailbox.Cursor) bool {
		for {
			handout, ok := e.step.Repeat(cursor, cmd.Consumer, cmd.Poll, next[b])
			if handout == nil {
				return ok || e.loadMissing(b)
			}
			*handouts, next[b] = append(*handouts, *handout), handout.Message.Offset+1
		}
	})
}

// Reoffer looks again at the mailboxes that a consumer holds. It is for one that
// has just subscribed to all of them, which only one shard was told.
type Reoffer struct {
	Group    mailbox.GroupID
	Consumer string
}

func (cmd Reoffer) run(e *loop, c *call, _ *Done) {
	if g := e.group(c, cmd.Group); g != nil {
		e.visitHeld(c, g, cmd.Consumer, func(*box, *mailbox.Cursor) bool { return true })
	}
}

// visitHeld visits each mailbox in which a consumer has a lease.
func (e *loop) visitHeld(c *call, g *group, consumer string, run func(*box, *mailbox.Cursor) bool) {
	if m := g.members[consumer]; m == nil || m.leases == 0 {
		return
	}
	for _, name := range e.leased(g, func(d *mailbox.Delivery) bool { return d.Holder == consumer }) {
		e.visit(g.workTopic, name, task{call: c, group: g, run: func(b *box, _ int) bool {
			cursor := b.Cursor(g.ID)
			return cursor == nil || run(b, cursor)
		}})
	}
}

// leased returns the mailboxes in which g has a lease that matches.
func (e *loop) leased(g *group, match func(*mailbox.Delivery) bool) []string {
	var names []string
	e.eachLease(func(b *box, of *group, d *mailbox.Delivery) {
		if of == g && match(d) {
			names = append(names, b.Name)
		}
	})
	return slices.Compact(names)
}
