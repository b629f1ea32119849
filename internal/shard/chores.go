package shard

import "github.com/cubbymq/cubby/internal/mailbox"

// choresRound is how many mailboxes are tended at once.
const choresRound = 128

// chores schedules expiry, retention and retries.
type chores struct {
	agenda *agenda
	busy   bool
}

func (c *chores) next() mailbox.Time {
	if c.busy {
		return mailbox.Never
	}
	return c.agenda.next()
}

// fileChores makes sure that b comes up no later than it is due. A time that has
// moved back, as it does with each write, is dealt with when the old one comes.
func (e *loop) fileChores(b *box) {
	reaping, waking := e.step.Due()
	if b.topic.Layout != mailbox.Ticket || b.stored { // see fileLingering
		e.fileChore(b, mailbox.Reaping, reaping)
	}
	e.fileChore(b, mailbox.Waking, waking)
}

func (e *loop) fileChore(b *box, chore mailbox.Chore, due mailbox.Time) {
	if filed := b.Filed[chore]; due != mailbox.Never && (filed == 0 || due < filed) {
		b.Filed[chore] = due
		e.touch(b)
		e.file(e.chores.agenda, item{due, b.topic.ID, b.Name})
	}
}

func (e *loop) doChores() {
	c := &e.chores
	if c.next() > e.now {
		return
	}
	c.busy = true
	items := c.agenda.front(nil, choresRound)
	if len(items) == 0 {
		e.loadPage(c.agenda, func() { c.busy = false })
		return
	}
	round := &call{pending: 1, then: func() { c.busy = false }}
	tend := func(b *box, i int) bool {
		if !e.endDueHolds(b) {
			return false
		}
		if !e.step.Tend() {
			return e.loadMissing(b)
		}
		e.unfile(c.agenda, items[i])
		for chore, filed := range b.Filed {
			if filed == items[i].at {
				b.Filed[chore] = 0
				e.touch(b)
			}
		}
		return true
	}
	for i, it := range items {
		switch t := e.topics[it.topic]; {
		case it.at > e.now:
		case t == nil:
			e.unfile(c.agenda, it)
		case it.name == "":
			e.unfile(c.agenda, it)
			e.dropRequestDay(t, it.at)
		default:
			e.visit(t, it.name, task{call: round, item: i, run: tend})
		}
	}
	e.finish(round)
}
