package shard

import (
	"cmp"
	"slices"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// lineQuantum is how many mailboxes a line serves in a turn before the
	// others, and waiting commands, get theirs.
	lineQuantum = 512
	// lookAhead is how many of a line's mailboxes are loaded together.
	lookAhead = 32
	// prefetchAfter is how many it serves first, to show that there are takers.
	prefetchAfter = 4
)

// A dispatcher leases ready messages to consumers that have room for them.
type dispatcher struct {
	// due holds the lines to serve this turn, and starved those that wait for
	// room in the lease table.
	due     []*line
	starved map[*line]struct{}
	// paused holds those that wait for a checkpoint.
	paused  []*line
	running bool
	// ready counts the ready cursors of all groups.
	ready int

	// listing holds the lines that list the mailbox of the current step.
	listing []*line
	routes  []*line
	items   []item
	dealt   []dealt
	content mailbox.Content // of the message being sorted
}

// A pace says what a line does after its front has been seen to.
type pace uint8

const (
	goOn  pace = iota
	yield      // go on in the next turn
	rest       // until it is scheduled again
)

func (e *loop) schedule(l *line) {
	if !l.scheduled && e.resumed {
		l.scheduled = true
		e.dispatcher.due = append(e.dispatcher.due, l)
	}
}

// dispatch runs at the end of a turn, so that a message and its first lease are
// in one record, and so that a send is on offer before it is answered.
func (e *loop) dispatch() {
	d := &e.dispatcher
	d.running = true
	var unfinished []*line
	for class := range mailbox.Classes {
		for i := 0; i < len(d.due); i++ {
			if l := d.due[i]; l != nil && l.class <= class {
				d.due[i] = nil
				if l.scheduled = e.pump(l); l.scheduled {
					unfinished = append(unfinished, l)
				}
			}
		}
	}
	d.due, d.running = append(d.due[:0], unfinished...), false
}

// pump serves a line until it is empty, blocked or out of credit. It reports
// whether it stopped only because its share of the turn was up.
func (e *loop) pump(l *line) bool {
	d, pool := &e.dispatcher, l.group.pool
	var front item
	var next pace
	var waited bool
	serve := func(b *box, _ int) (done bool) {
		if waited && l.list != nil && l.list.next() < front.at { // overtaken during its read
			next, done = goOn, true
		} else {
			next, done = e.serve(l, front, b)
		}
		if done {
			// With no taker the line rests until its offer is woken. Coming back now
			// could find the mailbox evicted, and load it again without end.
			if l.blocked = false; waited && next != rest {
				e.schedule(l)
			}
		}
		return done
	}
	for served := range lineQuantum {
		if l.closed || l.blocked {
			return false
		}
		if served%lookAhead == prefetchAfter {
			e.prefetchLine(l)
		}
		if d.items = l.front(d.items[:0], 1); len(d.items) == 0 {
			e.refill(l)
			return false
		}
		front = d.items[0]
		if next == yield || l.role != delivers && l.class == mailbox.OrdinaryWork && e.isBehind() {
			return e.pause(l, front)
		}
		l.blocked = true
		if e.visit(l.topic, front.name, task{group: l.group, run: serve}); l.blocked {
			waited = true
			e.warm(l, pool.Post(l.offer, l.since(front.at)) || l.role == sorts)
			return false
		}
		if next == rest {
			return false
		}
	}
	e.announce(l)
	pool.Post(l.offer, l.since(front.at))
	return true
}

// announce posts the offers of the lines that l may have moved work to. It comes
// before l gives up its place, so that no poll ends, or takes lesser work, in between.
func (e *loop) announce(l *line) {
	g := l.group
	if l.role == delivers && g.plan == nil && l.lane == nil {
		return
	}
	for other := range g.lists() {
		if other != l && other.scheduled && !other.isEmpty() {
			g.pool.Post(other.offer, other.since(other.list.next()))
		}
	}
}

// pause ends a line's turn. Sorting and dealing pin memory with no consumer's room
// to bound it, so like sends they wait while checkpoints are behind.
func (e *loop) pause(l *line, front item) (unfinished bool) {
	e.announce(l)
	l.group.pool.Post(l.offer, l.since(front.at))
	if l.blocked = e.isBehind(); l.blocked {
		e.dispatcher.paused = append(e.dispatcher.paused, l)
	}
	return !l.blocked
}

func (e *loop) unpause() {
	for _, l := range e.dispatcher.paused {
		l.blocked = false
		e.schedule(l)
	}
	e.dispatcher.paused = nil
}

// refill loads the next page of a line that has nothing in memory, or retracts
// its offer if there is none.
func (e *loop) refill(l *line) {
	g := l.group
	switch {
	case !l.isEmpty():
		g.pool.Post(l.offer, l.since(l.list.horizon))
		l.blocked = true
		e.loadPage(l.list, func() {
			l.blocked = false
			e.schedule(l)
		})
	default:
		e.announce(l)
		g.pool.Retract(l.offer)
		if l.role == sorts && l.lane != nil && l.lane.classes[l.class].digest == 0 {
			e.resort(g)
		}
	}
}

// warm loads the heads of a line's next mailboxes, and their messages if those
// are wanted, so that they do not each wait for a read of their own.
func (e *loop) warm(l *line, wanted bool) {
	g := l.group
	loadNext := func(b *box, _ int) bool {
		// Large messages would push each other out of the cache before their turn.
		isSmall := b.Bytes <= b.Len()*int64(e.budget()/(4*lookAhead))
		if c := b.Cursor(g.ID); c != nil && wanted && isSmall {
			if work, ok := b.Work(c, g.Terms.Window); ok {
				if _, ok := e.step.Peek(c, work); !ok {
					return e.loadMissing(b)
				}
			}
		}
		return true
	}
	for _, it := range l.front(nil, lookAhead) {
		if b := l.topic.boxes[it.name]; b == nil || !b.reading {
			e.visit(l.topic, it.name, task{group: g, run: loadNext})
		}
	}
}

// serve is the task for the front of a line.
func (e *loop) serve(l *line, it item, b *box) (next pace, done bool) {
	if l.closed {
		return rest, true
	}
	g, c := l.group, b.Cursor(l.group.ID)
	if c == nil || l.list != nil && (!l.isListing(it, c) || b.rank(c) != it.at) {
		e.dequeue(l, it, b, c)
		return goOn, true
	}
	work, lines := e.route(b, g, c)
	isOwn := func(other *line) bool {
		return other == l || l.lane != nil && other.lane == l.lane && other.class == l.class
	}
	switch {
	case !slices.ContainsFunc(lines, isOwn):
		e.dequeue(l, it, b, c)
		return goOn, true
	case l.role == deals:
		return e.deal(l, it, b, c)
	case l.role == sorts:
		return e.sort(l, it, b, c, work)
	case !e.hasRoom(l):
		e.starve(l)
		return rest, true
	}
	message, loaded := e.step.Peek(c, work)
	switch {
	// A member's lane and filter are certain only while it has a poll.
	case (!loaded || l.member != nil && g.plan != nil) && !g.pool.Post(l.offer, it.at):
		return rest, true
	case !loaded:
		return rest, e.loadMissing(b)
	case message == nil || e.divert(l, it, b, c, message, work):
		return goOn, true
	}

	prefer := c.Last
	if l.member != nil && (g.plan != nil || !slices.ContainsFunc(lines, func(l *line) bool { return l.member.name == prefer })) {
		prefer = "" // another subscriber may have another filter
	}
	claim, ok := g.pool.Claim(l.offer, it.at, prefer, len(message.Content))
	if !ok {
		return rest, true
	}
	e.dequeue(l, it, b, c)
	e.lease(b, g, c, claim, message)
	return goOn, true
}

// lease gives a poll the message that it was claimed for, and as much of the
// mailbox's window as it has room for.
func (e *loop) lease(b *box, g *group, c *mailbox.Cursor, claim credit.Claim, message *mailbox.Message) {
	poll := claim.Poll
	m := e.member(g, poll.Consumer.Name)
	lease := mailbox.Lease{Holder: m.name, Lane: poll.Lane, Term: cmp.Or(poll.Lease, g.Terms.Lease), Poll: poll.ID}
	lease.Renewed, lease.Alone = poll.Push, poll.Push && !poll.IsForStream()
	for {
		m.leases++
		handout := b.Handout(c, e.step.Lease(c, message, lease), message)
		e.batch.fills = append(e.batch.fills, fill{claim, handout})

		work, ok := b.Work(c, g.Terms.Window)
		if !ok || work.Class != mailbox.OrdinaryWork || message.Kind != mailbox.Ordinary { // a control message travels alone
			return
		}
		if message, _ = e.step.Peek(c, work); message == nil || !e.followsOn(b, m, poll.Lane, message) {
			// The holder's line goes on from here, and the poll must wait for it.
			own := e.lineOf(m, work.Class)
			g.pool.Post(own.offer, e.step.Stamp)
			e.schedule(own)
			return
		}
		if claim, ok = g.pool.ClaimMore(claim, len(message.Content)); !ok {
			return
		}
	}
}

// starve sets a line aside until the lease table has room.
func (e *loop) starve(l *line) {
	d := &e.dispatcher
	if d.starved == nil {
		d.starved = map[*line]struct{}{}
	}
	d.starved[l] = struct{}{}
	l.group.pool.Retract(l.offer)
}

func (e *loop) feedStarved() {
	for l := range e.dispatcher.starved {
		e.schedule(l)
	}
	e.dispatcher.starved = nil
}
