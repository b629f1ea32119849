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
		if !b.Exists && b.topic.Layout == mailbox.Ticket && out.Stale && cmd.Verdict.Action == mailbox.Ack {
			_, number := SplitTicket(b.Name)
			out.Stale = !g.ledgerOf(b.Name).wasAcked(number, r.Serial)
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
	e.prefetchBoxes(g.home, len(cmd.Receipts), func(i int) string { return cmd.Receipts[i].Mailbox })
	for i := range cmd.Receipts {
		if name := cmd.Receipts[i].Mailbox; g.mayHave(name) {
			e.visit(g.home, name, task{call: c, group: g, item: i, run: settle})
		} else {
			(*outcomes)[i].Stale = true
		}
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
	g := e.group(c, cmd.Group)
	if g == nil {
		return
	}
	if !g.mayHave(cmd.Mailbox) {
		c.fail(NoSuchMailbox(cmd.Mailbox))
		return
	}
	e.visitExisting(c, g, g.home, cmd.Mailbox, func(b *box) bool {
		head, done, err := e.step.Release(g.ID, cmd.Remedy)
		*offset = head
		c.fail(err)
		return done || e.loadMissing(b)
	})
}

// AwaitSweep is answered like a change that sweeps a group's tickets. It follows a
// [Rewind] on an unordered topic.
type AwaitSweep struct{ Group mailbox.GroupID }

func (cmd AwaitSweep) run(e *loop, c *call, _ *Done) {
	if g := e.group(c, cmd.Group); g != nil {
		e.awaitSweep(g.home, c)
	}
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
	if g == nil {
		return
	}
	if cmd.Mailbox == Wildcard {
		e.record(entry{kind: groupRewound, group: g.ID, to: cmd.To})
		e.awaitSweep(g.topic, c)
		return
	}
	e.visitExisting(c, g, g.topic, cmd.Mailbox, func(b *box) bool {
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
