package shard

import "github.com/cubbymq/cubby/internal/mailbox"

// Settle passes one verdict on several deliveries.
type Settle struct {
	Group    mailbox.GroupID
	Verdict  mailbox.Verdict
	Receipts []Receipt
	// Unhurried says that the caller goes on without waiting for the answer.
	Unhurried bool
}

func (cmd Settle) load() load { return load{unhurried: cmd.Unhurried} }

// A Receipt names one lease of a group.
type Receipt struct {
	Mailbox        string
	Offset, Serial uint64
}

func (cmd Settle) run(e *loop, c *call, outcomes *[]mailbox.Outcome) {
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	*outcomes = make([]mailbox.Outcome, len(cmd.Receipts))
	var seen string
	settle := func(b *box, i int) bool {
		r := &cmd.Receipts[i]
		out, ok := e.step.Settle(g.ID, &g.Terms, r.Offset, r.Serial, &cmd.Verdict)
		if !ok {
			return e.loadMissing(b)
		}
		if (*outcomes)[i] = out; out.Regained {
			e.hold(g, out.Control, &out.Lease)
		}
		if holder := out.Lease.Holder; holder != "" && holder != seen {
			seen = holder
			g.pool.Touch(holder, e.now)
		}
		return true
	}
	e.prefetchBoxes(g.topic, len(cmd.Receipts), func(i int) string { return cmd.Receipts[i].Mailbox })
	for i := range cmd.Receipts {
		e.visit(g.topic, cmd.Receipts[i].Mailbox, task{call: c, group: g, item: i, run: settle})
	}
}

// Release applies an operator's remedy to a stuck mailbox. Its result is the
// offset that it acted on.
type Release struct {
	Group   mailbox.GroupID
	Mailbox string
	Remedy  mailbox.Remedy
}

func (cmd Release) run(e *loop, c *call, offset *uint64) {
	e.visitExisting(c, e.group(c, cmd.Group), cmd.Mailbox, func(b *box, g *group) bool {
		head, done, err := e.step.Release(g.ID, cmd.Remedy)
		*offset = head
		c.fail(err)
		return done || e.loadMissing(b)
	})
}

// Rewind moves a group's cursor in one mailbox, or in all if the name is
// [Wildcard].
type Rewind struct {
	Group   mailbox.GroupID
	Mailbox string
	To      mailbox.Position
}

func (cmd Rewind) run(e *loop, c *call, _ *Done) {
	g := e.group(c, cmd.Group)
	if g != nil && cmd.Mailbox == Wildcard {
		e.record(entry{kind: groupRewound, group: g.ID, to: cmd.To})
		e.awaitSweep(g.topic, c)
		return
	}
	e.visitExisting(c, g, cmd.Mailbox, func(b *box, g *group) bool {
		if done, err := e.ensure(b, g); !done || err != nil {
			c.fail(err)
			return done
		}
		offset, ok := e.resolve(b, cmd.To)
		if cursor := b.Cursor(g.ID); ok {
			e.step.Rewind(cursor, offset, cursor.Epoch)
		}
		return ok
	})
}

// visitExisting visits a mailbox for a group, if the call has one, and fails the
// call if the mailbox is not there.
func (e *loop) visitExisting(c *call, g *group, name string, run func(*box, *group) bool) {
	if g == nil {
		return
	}
	e.visit(g.topic, name, task{call: c, group: g, run: func(b *box, _ int) bool {
		if !b.Exists {
			c.fail(NoSuchMailbox(name))
			return true
		}
		return run(b, g)
	}})
}
