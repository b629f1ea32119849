package shard

import "github.com/cubbymq/cubby/internal/mailbox"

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

// AwaitSweep is answered like a change that sweeps a group's tickets. It follows a
// [Rewind] on an unordered topic.
type AwaitSweep struct{ Group mailbox.GroupID }

func (cmd AwaitSweep) run(e *loop, c *call, _ *Done) {
	if g := e.group(c, cmd.Group); g != nil {
		e.awaitSweep(g.workTopic, c)
	}
}

func (e *loop) rewindGroup(g *group, to mailbox.Position, stamp mailbox.Time) {
	g.rewind.epoch, g.rewind.to = uint64(stamp), to
	g.regroup()
	e.startSweep(g.topic)
}
