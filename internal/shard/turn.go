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
	// It takes a cursor to get past the messages that have expired.
	if g := b.topic.groups[conditions.Idle]; g != nil && (g.StartAtEnd || b.Special > b.First) {
		if done, err := e.ensure(b, g); !done || err != nil {
			return done, err
		}
	}
	switch busy, done := e.step.IsBusy(conditions.Idle); {
	case !done:
		return e.loadMissing(b), nil
	case busy:
		return true, fault.New(fault.Busy, "the group has an unsettled message in mailbox %q", b.Name)
	default:
		return true, nil
	}
}

// checkFence looks at another mailbox on behalf of b. It never waits for that one's tasks,
// which may be waiting for b in turn.
func (e *loop) checkFence(b *box, g *group, r Receipt) (done bool, err error) {
	if g == nil || !g.mayHave(r.Mailbox) {
		return true, mailbox.ErrStaleFence
	}
	source := e.box(g.home, r.Mailbox)
	if source.headless {
		b.reading = true // gets are answered in order
		e.gets.queue = append(e.gets.queue, get{headKey(g.home.ID, r.Mailbox), func([]byte) error {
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

// Withdraw skips one queued message for every group.
type Withdraw struct {
	Topic   TopicID
	Mailbox string
	Offset  uint64
}

func (cmd Withdraw) run(e *loop, c *call, _ *Done) {
	if t := e.topic(c, cmd.Topic); t != nil {
		e.visitExisting(c, nil, t, cmd.Mailbox, func(b *box) bool {
			done, err := e.step.Withdraw(cmd.Offset)
			c.fail(err)
			return done || e.loadMissing(b)
		})
	}
}
