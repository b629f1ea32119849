package shard

import (
	"cmp"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// A task is work on one mailbox. run is called inside a step, with the cursors
// up to date. It returns false once it has asked for something to be read, and
// is then called again. It must not visit; see [loop.deferred].
type task struct {
	call  *call  // told when the task ends; may be nil
	group *group // the task is dropped if this is deleted first; may be nil
	item  int    // passed to run, so that one function serves a whole batch
	run   func(b *box, item int) bool
}

// visit runs a task now if it can, and otherwise after those before it.
func (e *loop) visit(t *topic, name string, work task) {
	b := e.box(t, name)
	if work.call != nil {
		work.call.pending++
	}
	if b.reading || len(b.waiting) > 0 || !e.attempt(b, work) {
		b.waiting = append(b.waiting, work)
	}
}

// resume runs the tasks that waited for a read.
func (e *loop) resume(b *box) {
	b.reading = false
	for len(b.waiting) > 0 && e.attempt(b, b.waiting[0]) {
		b.waiting[0], b.waiting = task{}, b.waiting[1:]
	}
	if len(b.waiting) == 0 {
		b.waiting = nil
	}
	if !b.topic.retired {
		e.account(b)
	}
}

func (e *loop) attempt(b *box, work task) bool {
	var gone error
	switch {
	case b.topic.retired:
		gone = errTopicGone
	case work.group != nil && work.group.retired:
		gone = errGroupGone
	default:
		existed := b.Exists
		e.beginStep(b, e.tick())
		done := e.prepare(b) && work.run(b, work.item)
		e.step.Tidy()
		e.recordStep(b)
		e.endStep(b)
		if existed && !b.Exists {
			b.topic.census.Add(-1)
		}
		if e.issueTickets(); !done {
			return false
		}
	}
	b.fetched = nil
	if work.call != nil {
		work.call.fail(gone)
		e.finish(work.call)
	}
	return true
}

// beginStep takes b out of the figures, and endStep puts it back as it then is.
func (e *loop) beginStep(b *box, stamp mailbox.Time) {
	t := b.topic
	e.step.Begin(&b.Mailbox, mailbox.Topic{Policy: t.Policy, HasGroups: len(t.groups) > 0, Layout: t.Layout}, e.now, stamp)
	if t.Layout == mailbox.Queue {
		e.step.Topic.Ticketed = t.ticketed(b.Name)
	}
	e.dispatcher.listing = e.dispatcher.listing[:0]
	e.bulletin.wasUnsettled = b.isUnsettled()
	e.tally(b, -1)
	b.steps++
}

// endStep draws the consequences of a step, whether live or replayed.
func (e *loop) endStep(b *box) {
	if len(e.step.Events) > 0 {
		e.touch(b)
		e.absorb(b)
		e.keepHistory(b)
		e.recheckLists()
	}
	e.tally(b, +1)
	e.leases.track(b)
	if b.topic.Layout == mailbox.Queue {
		e.awaitTickets(b)
	}
	e.fileUnsettled(b)
	e.fileChores(b)
	e.fileWork(b)
	e.account(b)
}

// absorb does what a step's events mean outside the mailbox.
func (e *loop) absorb(b *box) {
	t := b.topic
	for i := range e.step.Events {
		switch event := &e.step.Events[i]; {
		case event.Kind == mailbox.Appended:
			t.highWater = max(t.highWater, event.Message.Offset+1)
			if e.wakeReaders(t, b.Name); event.Message.Kind == mailbox.Supersede {
				e.post(b, &event.Message)
			}
		case event.Kind == mailbox.Remembered:
			e.remember(t, b.Name, event.Request)
		case event.Kind == mailbox.Deleted:
			e.meta.highWater = max(e.meta.highWater, event.Offset)
			if event.Cause == mailbox.ByOperator {
				e.forgetRequests(t, b.Name)
			}
		case event.Dead != nil:
			_, name := b.origin()
			e.bury(t.groups[event.Group], name, event.Dead)
		case event.Kind == mailbox.Withheld || event.Kind == mailbox.Unheld:
			e.absorbHold(b, event)
		case t.isUnordered():
			e.absorbUnordered(b, event)
		}
	}
	for i := range e.step.Effects.Counts {
		if count := &e.step.Effects.Counts[i]; count.Group == 0 {
			cmp.Or(t.source, t).Counters[count.Counter] += count.N
		} else if g := t.groups[count.Group]; g != nil {
			if g.Counters[count.Counter] += count.N; count.Lane != "" {
				e.lane(g, count.Lane).Counters[count.Counter] += count.N
			}
		}
	}
	for i := range e.step.Effects.Ended {
		e.leaseEnded(&e.step.Effects.Ended[i])
	}
}

// prepare brings b's cursors up to date with its topic's groups. Doing so on
// each visit is what lets a change to a group take effect at once, while the
// sweep that reaches the other mailboxes takes its time.
func (e *loop) prepare(b *box) bool {
	t := b.topic
	if !b.Exists || b.prepared == t.version {
		return true
	}
	if t.Layout == mailbox.Ticket {
		e.prepareTicket(b)
		b.prepared = t.version
		return true
	}
	if b.DropCursors(func(id mailbox.GroupID) bool { return t.groups[id] == nil }) {
		e.touch(b)
	}
	for _, g := range t.wildcards {
		if b.Cursor(g.ID) == nil && !e.openCursor(b, g) {
			return false
		}
	}
	for i := range b.Cursors {
		c := &b.Cursors[i]
		if g := t.groups[c.Group]; c.Epoch < g.rewind.epoch {
			offset, ok := e.resolve(b, g.rewind.to)
			if !ok {
				return false
			}
			e.step.Rewind(c, offset, g.rewind.epoch)
		}
	}
	b.prepared = t.version
	return true
}

// startOf returns where a group's new cursor starts, and how old a control message may be for it.
// g may be nil.
func (e *loop) startOf(b *box, g *group) (offset uint64, skipBefore mailbox.Time, ok bool) {
	if g == nil || !g.StartAtEnd {
		return b.First, 0, true
	}
	offset, ok = e.resolve(b, mailbox.Position{Kind: mailbox.AtTime, Time: g.createdAt.Std()})
	return offset, g.createdAt, ok
}

func (e *loop) openCursor(b *box, g *group) bool {
	offset, skipBefore, ok := e.startOf(b, g)
	if !ok {
		return false
	}
	// A rewind of the whole group is still owed to a mailbox that was the
	// group's by then, but that the sweep had not given a cursor yet.
	epoch := g.rewind.epoch
	if g.Wildcard && uint64(max(g.wildcardAt, b.CreatedAt)) < epoch {
		epoch = 0
	}
	e.step.Open(g.ID, offset, skipBefore, epoch)
	return true
}

// ensure makes b exist, and gives g, if there is one, a cursor on it.
func (e *loop) ensure(b *box, g *group) (done bool, err error) {
	t := b.topic
	if !b.Exists {
		if done, err := e.admit(b); !done || err != nil {
			return done, err
		}
		e.step.Create(e.meta.highWater)
		// An empty mailbox needs no reads, so none of this has to wait.
		b.prepared = 0
		e.prepare(b)
		for _, m := range t.subscribers[b.Name] {
			if b.Cursor(m.group.ID) == nil {
				e.openCursor(b, m.group)
			}
		}
	}
	switch {
	case g == nil || b.Cursor(g.ID) != nil:
		return true, nil
	case len(b.Cursors) >= mailbox.MaxGroups:
		return true, tooManyGroups(b.Name)
	default:
		return e.openCursor(b, g), nil
	}
}

// visitExisting visits a mailbox for a group, and fails the call if it is not there.
func (e *loop) visitExisting(c *call, g *group, t *topic, name string, run func(*box) bool) {
	e.visit(t, name, task{call: c, group: g, run: func(b *box, _ int) bool {
		if !b.Exists {
			c.fail(NoSuchMailbox(name))
			return true
		}
		return run(b)
	}})
}
