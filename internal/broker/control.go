package broker

import (
	"cmp"
	"context"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// The kinds of control message, as [Message.Control] has them.
const (
	ControlSupersede = "supersede"
	ControlSteer     = "steer"
)

// Supersede skips a mailbox's backlog and sends control ahead of everything, for
// one group, or for all if group is "" or "*".
func (b *Broker) Supersede(ctx context.Context, topic, group string, control Outgoing) (Sent, error) {
	control.Supersede = cmp.Or(group, Wildcard)
	return b.sendOne(ctx, topic, control)
}

// Steer is [Broker.Supersede] for a control message that skips and cancels nothing.
func (b *Broker) Steer(ctx context.Context, topic, group string, control Outgoing) (Sent, error) {
	control.Steer = cmp.Or(group, Wildcard)
	return b.sendOne(ctx, topic, control)
}

func (b *Broker) sendOne(ctx context.Context, topic string, m Outgoing) (Sent, error) {
	results, err := b.Send(ctx, topic, []Outgoing{m})
	if err == nil {
		err = results[0].Err
	}
	if err != nil {
		return Sent{}, err
	}
	return results[0], nil
}

// Withdraw skips a queued message for every group. It is too late once any group has it in flight
// or has settled it. Repeating it succeeds.
func (b *Broker) Withdraw(ctx context.Context, topic, name string, offset uint64) error {
	if err := b.need(ctx, access.Supersede, topic, name, access.All); err != nil {
		return err
	}
	t, err := b.findMailbox(topic, name)
	if err = cmp.Or(err, b.spend(ctx, access.Controls)); err != nil {
		return err
	}
	if !t.kind().IsOrdered() {
		return errUnordered(t.kind(), "withdraw")
	}
	_, err = shard.Do(ctx, b.shardOf(name), shard.Withdraw{Topic: t.id(), Mailbox: name, Offset: offset})
	return err
}

func errUnordered(t TopicType, operation string) error {
	return fault.New(fault.WrongType, "a %s topic has no order, and so no %s", t, operation)
}
