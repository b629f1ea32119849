package shard

import (
	"time"

	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	// dealSize is how many messages leave a queue in one turn.
	dealSize = 128
	// dealAhead is how many tickets a group may have waiting on a shard before it is
	// dealt more only on demand. So a small backlog is sorted and ready at once, and
	// a large one costs nothing until a lane that has run out looks through it.
	dealAhead = 64
	trimPause = 500 * time.Millisecond
)

// A group of an unordered topic keeps its tickets in a tray: a topic that only this
// shard knows, whose id is the group's. The catalog never gives one id to both.
func (e *loop) attachTray(g *group) {
	id := TopicID(g.ID)
	if e.topics[id] == nil {
		e.addTopic(&topic{TopicSpec: TopicSpec{ID: id, Layout: mailbox.Ticket, Policy: g.topic.Policy}})
	}
	g.workTopic = e.topics[id]
	g.workTopic.source, g.workTopic.owner, g.workTopic.groups[g.ID] = g.topic, g, g
}

func (g *group) ledgerOf(name string) *ledger {
	level := levelOf(name)
	for len(g.ledgers) <= level {
		g.ledgers = append(g.ledgers, ledger{})
	}
	return &g.ledgers[level]
}

// mayHave is false for a ticket that is yet to be issued. Such a name must not be
// visited, since issuing counts on its having no box.
func (g *group) mayHave(name string) bool {
	if g.workTopic == g.topic {
		return true
	}
	_, number := SplitTicket(name)
	return number <= g.ledgerOf(name).issued
}

// A dealt is a message that is owed a ticket by the end of the present attempt.
type dealt struct {
	group       *group
	queue, lane string
	message     mailbox.Message
}

// deal is the task for the front of a group's line of queues. It ends the line's turn.
func (e *loop) deal(l *line, it item, b *box, c *mailbox.Cursor) (next pace, done bool) {
	g := l.group
	if wanted := g.pool.Post(l.offer, it.at); !wanted && g.Ready >= dealAhead {
		return rest, true
	}
	for n := 0; n < dealSize && c.Next < b.End; n++ {
		message, loaded := e.step.Peek(c, mailbox.Work{Offset: c.Next})
		if !loaded && n == 0 {
			return rest, e.loadMissing(b)
		}
		if !loaded {
			break
		}
		if message == nil {
			continue
		}
		if lane, ok := e.triage(b, g, c, message, mailbox.Work{Class: mailbox.OrdinaryWork}); ok {
			e.dispatcher.dealt = append(e.dispatcher.dealt, dealt{g, b.Name, lane, *message})
			e.step.Deal(c, message)
		}
	}
	e.dequeue(l, it, b, c)
	return yield, true
}

// issueTickets follows a deal in the same journal record.
func (e *loop) issueTickets() {
	owed := e.dispatcher.dealt
	for i := range owed {
		d := &owed[i]
		b := e.newBox(d.group.workTopic, ticketName(d.queue, d.group.ledgerOf(d.queue).issued+1))
		e.beginStep(b, e.tick())
		e.step.Issue(d.group.ID, d.message)
		if d.group.plan.Divides() {
			b.Cursors[0].Sorted = mailbox.Sorting{Lane: d.lane, Offset: d.message.Offset}
		}
		e.recordStep(b)
		e.endStep(b)
	}
	if len(owed) > 0 { // the tickets' line may be waiting for a read, and would not say so in time
		e.announce(owed[0].group.queues)
	}
	clear(owed)
	e.dispatcher.dealt = owed[:0]
}

// absorbUnordered keeps the ledgers up to date with an event of a queue or a ticket.
func (e *loop) absorbUnordered(b *box, event *mailbox.Event) {
	g := b.topic.groups[event.Group]
	if g == nil {
		return
	}
	switch event.Kind {
	case mailbox.Issued:
		_, number := SplitTicket(b.Name)
		g.ledgerOf(b.Name).open(number, event.Offset)
	case mailbox.Closed:
		queue, number := SplitTicket(b.Name)
		l := g.ledgerOf(queue)
		lowest := l.lowest()
		if l.close(number, event.Offset, uint64(event.N)); l.awaited && l.lowest() != lowest {
			l.awaited = false // the pause lets a drained backlog be trimmed in batches
			e.file(e.chores.agenda, item{e.now.Add(trimPause), g.Topic, queue})
		}
	case mailbox.Rewound:
		g.ledgerOf(b.Name).rewind(event.Offset)
		g.workTopic.version++
		e.startSweep(g.workTopic)
	}
}

// awaitTickets has the groups that keep a queue from being trimmed say when they stop.
func (e *loop) awaitTickets(b *box) {
	if e.step.Topic.Ticketed = b.topic.ticketed(b.Name); !e.step.AwaitsTickets() {
		return
	}
	for _, g := range b.topic.groups {
		if l := g.ledgerOf(b.Name); l.lowest() <= b.First && !l.awaited {
			l.awaited = true
			e.unsaved(0)
		}
	}
}

// prepareTicket closes one that a rewind of its queue has voided.
func (e *loop) prepareTicket(b *box) {
	l := b.topic.owner.ledgerOf(b.Name)
	switch _, number := SplitTicket(b.Name); {
	case number > l.voided:
	case b.First < l.rewoundTo:
		e.step.Close(mailbox.ByOperator)
	default:
		e.step.Close(0)
	}
}

// fileLingering gives a ticket its chore once a checkpoint is about to store it.
// Most are gone before that.
func (e *loop) fileLingering(b *box) {
	if b.topic.Layout == mailbox.Ticket && b.Exists && !b.stored {
		e.beginStep(b, e.tick())
		b.stored, b.storedFirst = true, b.First
		e.endStep(b)
	}
}

// borrowed returns a ticket's message, if its queue has that in memory.
func (b *box) borrowed() []mailbox.Message {
	if t, name := b.origin(); t != b.topic && t.boxes[name] != nil {
		if run := t.boxes[name].Log.From(b.First); run != nil {
			return []mailbox.Message{run[0]}
		}
	}
	return nil
}
