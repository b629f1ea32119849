package shard

import (
	"iter"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const priorityStep = credit.PriorityStep

// A line is the mailboxes that wait with one class of work: for one member, for
// the wildcard consumers of one lane, or with neither, for their group. Like an
// agenda's, its items are hints that are checked when they reach the front.
type line struct {
	group  *group
	topic  *topic
	member *member
	lane   *laneState
	class  mailbox.Class
	role   role
	offer  *credit.Offer

	// A group's or lane's line may hold millions, so it is an agenda. A member's is
	// bounded by its subscriptions and leases, so it is in memory, and rebuilt at start.
	list   *agenda
	queue  []item
	queued map[string]bool

	scheduled, closed bool
	// blocked says that the line is waiting for a read.
	blocked bool
}

// A role says what is done with the front of a line.
type role uint8

const (
	delivers role = iota
	sorts         // it moves to the line of its lane
	deals         // it is a queue, whose messages get tickets
)

func (e *loop) newGroupLine(g *group, t *topic, class mailbox.Class, prefix key) *line {
	l := &line{group: g, topic: t, class: class, list: newAgenda(prefix)}
	e.assignRole(l)
	return l
}

func (e *loop) newMemberLine(m *member, class mailbox.Class) *line {
	l := &line{group: m.group, topic: m.group.workTopic, member: m, class: class, queued: map[string]bool{}}
	l.offer = credit.NewOffer(class, m.consumer, "", e.waker(l))
	return l
}

func (e *loop) waker(l *line) func() {
	schedule := func() { e.schedule(l) }
	return func() { e.inbox.post(schedule) }
}

// assignRole gives a group's or lane's line the role that it has now, and an offer to match.
func (e *loop) assignRole(l *line) {
	role, name := sorts, ""
	switch {
	case l.topic.Layout == mailbox.Queue:
		role = deals
	case l.lane == nil && !l.group.plan.Divides(), l.lane != nil && l.lane.line(l.class) == l:
		role, name = delivers, l.laneName()
	}
	if l.offer != nil && l.role == role {
		return
	}
	before := l.offer
	l.role, l.offer = role, credit.NewOffer(l.class, nil, name, e.waker(l))
	if before != nil && e.live {
		if !l.isEmpty() { // so that no poll gives up in between
			l.group.pool.Post(l.offer, l.since(l.list.next()))
		}
		l.group.pool.Retract(before)
	}
}

func (l *line) laneName() string {
	if l.lane == nil {
		return lane.Default
	}
	return l.lane.name
}

// since returns the time to offer work under. What is being sorted again has
// waited long, but mostly for a lane that is stuck, so it holds up nothing else.
func (l *line) since(at mailbox.Time) mailbox.Time {
	if l.role == sorts && l.lane != nil {
		return mailbox.Never
	}
	return at
}

// lists yields the lines of a group and of its lanes.
func (g *group) lists() iter.Seq[*line] {
	return func(yield func(*line) bool) {
		if !yield(g.lines[mailbox.ControlWork]) || !yield(g.lines[mailbox.OrdinaryWork]) || g.queues != nil && !yield(g.queues) {
			return
		}
		for _, s := range g.lanes {
			for _, pair := range s.classes {
				if !yield(pair.lines[0]) || !yield(pair.lines[1]) {
					return
				}
			}
		}
	}
}

func (e *loop) closeLine(l *line) {
	if l.closed = true; e.live {
		l.group.pool.Retract(l.offer)
	}
}

func (l *line) isEmpty() bool {
	return len(l.queue) == 0 && (l.list == nil || l.list.next() == mailbox.Never)
}

// front appends up to n items from the front of the line to items.
func (l *line) front(items []item, n int) []item {
	if l.list != nil {
		return l.list.front(items, n)
	}
	return append(items, l.queue[:min(n, len(l.queue))]...)
}

// enqueue puts a mailbox in a member's line, unless it is there already.
func (e *loop) enqueue(l *line, name string, since mailbox.Time) {
	if !l.queued[name] {
		l.queued[name] = true
		l.queue = append(l.queue, item{at: since, name: name})
		e.schedule(l)
	}
}

// isListing reports whether an item of a list is the one that c's notes speak of.
func (l *line) isListing(it item, c *mailbox.Cursor) bool {
	if l.lane == nil {
		return c.Listed[l.class] == it.at && c.Sorted.Lane == ""
	}
	return c.Listed[l.class] == it.at && c.Sorted.Lane == l.lane.name
}

// dequeue removes the front item. If its mailbox still has work for the line,
// the end of the step files it again.
func (e *loop) dequeue(l *line, it item, b *box, c *mailbox.Cursor) {
	if l.list == nil {
		delete(l.queued, it.name)
		l.queue[0], l.queue = item{}, l.queue[1:]
		return
	}
	if e.unfile(l.list, it); c != nil && l.isListing(it, c) {
		c.Listed, c.Sorted = [mailbox.Classes]mailbox.Time{}, mailbox.Sorting{}
		e.touch(b)
	}
}

// fileWork puts b in the lines of those who may be given something from it.
func (e *loop) fileWork(b *box) {
	for i := range b.Cursors {
		c := &b.Cursors[i]
		g := b.topic.groups[c.Group]
		if g == nil {
			continue
		}
		if c.Sorted.Lane != "" && b.WaitsIn(c) == "" { // the next message may be another lane's
			c.Listed, c.Sorted = [mailbox.Classes]mailbox.Time{}, mailbox.Sorting{}
			e.touch(b)
		}
		work, lines := e.route(b, g, c)
		for _, l := range lines {
			switch {
			case l.list == nil && work.Holder != "":
				e.enqueue(l, b.Name, e.step.Stamp)
			case l.list == nil:
				e.enqueue(l, b.Name, c.Since)
			case c.Listed[l.class] == 0:
				c.Listed[l.class] = b.rank(c)
				e.touch(b)
				e.file(l.list, item{at: c.Listed[l.class], name: b.Name})
				e.schedule(l)
			}
		}
	}
}

// listOf returns the line in which a cursor waits for no member in particular.
func (e *loop) listOf(b *box, g *group, c *mailbox.Cursor, class mailbox.Class) *line {
	switch {
	case b.topic.Layout == mailbox.Queue:
		return g.queues
	case c.Sorted.Lane != "":
		return e.lane(g, c.Sorted.Lane).line(class)
	default:
		return g.lines[class]
	}
}

// noteLists is for a ready cursor that may be about to change.
func (e *loop) noteLists(b *box, g *group, c *mailbox.Cursor) {
	d := &e.dispatcher
	for class, listed := range c.Listed {
		if listed != 0 && !d.running {
			d.listing = append(d.listing, e.listOf(b, g, c, mailbox.Class(class)))
		}
	}
}

// recheckLists is for a mailbox that did change. If it is at the front of a list,
// the age that the list reports must change with it.
func (e *loop) recheckLists() {
	for _, l := range e.dispatcher.listing {
		e.schedule(l)
	}
}

// route returns a cursor's work and the lines that it belongs in: its holder's,
// or else its named subscribers', or else a list. The slice is good until the
// next call.
func (e *loop) route(b *box, g *group, c *mailbox.Cursor) (mailbox.Work, []*line) {
	work, ok := b.Work(c, g.Terms.Window)
	if !ok {
		return work, nil
	}
	lines := e.dispatcher.routes[:0]
	// Nobody can address a caller that gave no name, so any may take its
	// control message.
	if work.Holder != "" && (work.Class != mailbox.ControlWork || !credit.IsUnnamed(work.Holder)) {
		m := g.members[work.Holder]
		if !e.live || work.Class == mailbox.OrdinaryWork && (c.Yields == work.Offset+1 || !m.isDue(b.Name)) {
			return work, nil
		}
		lines = append(lines, e.lineOf(m, work.Class))
	} else {
		for _, m := range b.topic.subscribers[b.Name] {
			if m.group != g {
				continue
			}
			if !e.live {
				return work, nil
			}
			lines = append(lines, e.lineOf(m, work.Class))
		}
		if len(lines) == 0 {
			lines = append(lines, e.listOf(b, g, c, work.Class))
		}
	}
	e.dispatcher.routes = lines
	return work, lines
}
