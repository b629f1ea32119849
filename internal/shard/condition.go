package shard

import (
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Conditions must hold for a message to be accepted.
type Conditions struct {
	// Idle, unless it is zero, is a group that must have nothing unsettled in the mailbox.
	// It need not exist.
	Idle mailbox.GroupID
	// Fence is a receipt of Fencer, unless that is zero. Its mailbox is on the same shard.
	Fencer mailbox.GroupID
	Fence  Receipt
}

func (conditions *Conditions) code(c *codec.Coder) {
	codec.Uint(c, &conditions.Idle)
	codec.Uint(c, &conditions.Fencer)
	codec.String(c, &conditions.Fence.Mailbox)
	codec.Uint(c, &conditions.Fence.Offset)
	codec.Uint(c, &conditions.Fence.Serial)
}

// check is part of the task that sends to b, so nothing comes between the two.
func (e *loop) check(b *box, conditions *Conditions) (done bool, err error) {
	if conditions.Fencer != 0 {
		if done, err := e.checkFence(b, e.groups[conditions.Fencer], conditions.Fence); !done || err != nil {
			return done, err
		}
	}
	if conditions.Idle == 0 || !b.Exists {
		return true, nil
	}
	c, ok := e.cursorFor(b, conditions.Idle)
	if !ok {
		return false, nil
	}
	var from uint64
	if b.fetched != nil {
		from = b.fetched.idleBelow
	}
	switch busy, done := e.step.IsBusy(c, from); {
	case !done:
		b.results().idleBelow = e.step.Missing
		return e.loadMissing(b), nil
	case busy:
		return true, fault.New(fault.Busy, "the group has an unsettled message in mailbox %q", b.Name)
	default:
		return true, nil
	}
}

// checkControl refuses a control message that b has no use or no room for.
func (e *loop) checkControl(b *box, d *mailbox.Draft) (done bool, err error) {
	if d.Kind != mailbox.Steer && d.Through == 0 {
		return true, nil
	}
	var only *mailbox.Cursor
	if d.Audience != 0 {
		if only, done = e.cursorFor(b, d.Audience); !done {
			return false, nil
		}
	}
	done, err = e.step.CheckControl(d, only, e.meta.highWater)
	return done || e.loadMissing(b), err
}

// cursorFor returns a group's cursor, or the one that it would start with, so that a refusal
// leaves none behind. The group need not exist.
func (e *loop) cursorFor(b *box, id mailbox.GroupID) (*mailbox.Cursor, bool) {
	if c := b.Cursor(id); c != nil {
		return c, true
	}
	offset, skipBefore, ok := e.startOf(b, b.topic.groups[id])
	return new(b.NewCursor(id, offset, skipBefore)), ok
}

// checkFence looks at another mailbox on behalf of b. It never waits for that one's tasks,
// which may be waiting for b in turn.
func (e *loop) checkFence(b *box, g *group, r Receipt) (done bool, err error) {
	if g == nil || !g.mayHave(r.Mailbox) {
		return true, mailbox.ErrStaleFence
	}
	source := e.box(g.workTopic, r.Mailbox)
	if source.headless {
		b.reading = true // gets are answered in order
		e.gets.queue = append(e.gets.queue, get{headKey(g.workTopic.ID, r.Mailbox), func([]byte) error {
			e.resume(b)
			return nil
		}})
		return false, nil
	}
	if source != b {
		e.account(source)
	}
	return true, source.CheckFence(g.ID, g.rewind.epoch, r.Offset, r.Serial)
}

// CheckFence refuses a receipt as a send that is fenced by it would be.
type CheckFence struct {
	Group mailbox.GroupID
	Receipt
}

func (cmd CheckFence) run(e *loop, c *call, _ *Done) {
	g := e.groups[cmd.Group]
	if g == nil || !g.mayHave(cmd.Mailbox) {
		c.fail(mailbox.ErrStaleFence)
		return
	}
	e.visit(g.workTopic, cmd.Mailbox, task{call: c, run: func(b *box, _ int) bool {
		c.fail(b.CheckFence(g.ID, g.rewind.epoch, cmd.Offset, cmd.Serial))
		return true
	}})
}

// checkRoomForGroup refuses b, as [loop.ensure] would, to a group that has no cursor on it.
// It changes nothing.
func (e *loop) checkRoomForGroup(b *box) (done bool, err error) {
	cursors := len(b.Cursors)
	if !b.Exists {
		if done, err := e.admit(b); !done || err != nil {
			return done, err
		}
		b.topic.census.Add(-1)
		cursors = len(b.topic.wildcards)
	}
	if cursors >= mailbox.MaxGroups {
		return true, tooManyGroups(b.Name)
	}
	return true, nil
}
