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

func (cmd Settle) burden() burden { return burden{unhurried: cmd.Unhurried} }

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
			e.countLease(g, out.Control, &out.Lease)
		}
		if holder := out.Lease.Holder; holder != "" && holder != seen {
			seen = holder
			g.pool.Touch(holder, e.now)
		}
		return true
	}
	e.prefetchBoxes(g.workTopic, g, len(cmd.Receipts), func(i int) string { return cmd.Receipts[i].Mailbox })
	for i := range cmd.Receipts {
		if name := cmd.Receipts[i].Mailbox; g.mayHave(name) {
			e.visit(g.workTopic, name, task{call: c, group: g, item: i, run: settle})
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
	e.visitExisting(c, g, g.workTopic, cmd.Mailbox, func(b *box) bool {
		head, done, err := e.step.Release(g.ID, cmd.Remedy)
		*offset = head
		c.fail(err)
		return done || e.loadMissing(b)
	})
}
