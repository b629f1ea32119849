package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	// An open transaction is checked back at firstCheck of age, and then in rounds.
	firstCheck = 6 * time.Second
	checkRound = 30 * time.Second
	checkPage  = 64
	// MaxCheckedTopics is how many topics one producer may take checks for.
	MaxCheckedTopics = 1000
)

// checks deals a topic's open transactions to the producers that wait for one. It
// works only when asked, and stores nothing: after a restart all are checked anew.
type checks struct {
	gate chan struct{}
	due  []HeldMessage
	// fresh is the last that has had its first check, and again how far the present
	// round has come.
	fresh, again      shard.HoldID
	nextLook, roundAt time.Time
}

// AwaitCheck returns an open transaction of one of the topics, whose producer should
// say how it ended. Each check goes to one caller. A transaction that stays open is
// checked again within a minute. Topics that are missing, of another type or not the
// caller's are watched in case that changes.
func (b *Broker) AwaitCheck(ctx context.Context, topics []string) (HeldMessage, error) {
	if err := checkCount(fault.InvalidArgument, "the number of topics", len(topics), 1, MaxCheckedTopics); err != nil {
		return HeldMessage{}, err
	}
	return b.awaitCheck(ctx, topics, nil)
}

func (b *Broker) awaitCheck(ctx context.Context, topics []string, timeout <-chan time.Time) (HeldMessage, error) {
	for {
		var tick <-chan time.Time
		_, grown := b.catalog.topic("")
		for _, name := range topics {
			if t, _ := b.catalog.topic(name); t != nil && t.kind() == Transaction && b.need(ctx, access.Send, name, access.All, "") == nil {
				if held, ok := b.askForCheck(ctx, t); ok {
					return held, nil
				}
				if tick == nil {
					tick = time.After(time.Second)
				}
			}
		}
		select {
		case <-tick:
		case <-grown:
		case <-timeout:
			return HeldMessage{}, nil
		case <-b.serving.Done():
			return HeldMessage{}, errDraining
		case <-ctx.Done():
			return HeldMessage{}, ctx.Err()
		}
	}
}

// NextCheck is AwaitCheck for one topic and a limited time. It looks at least once, and
// returns nil if there is no check by then.
func (b *Broker) NextCheck(ctx context.Context, topic string, wait time.Duration) (*HeldMessage, error) {
	if err := b.need(ctx, access.Send, topic, access.All, ""); err != nil {
		return nil, err
	}
	t, err := b.findTopic(topic)
	if b.mayCreate(err) {
		err = nil
	} else if err == nil && t.kind() != Transaction {
		err = fault.New(fault.WrongType, "topic %q is of type %s, so it has no transactions to check", topic, t.kind())
	}
	if err = cmp.Or(checkDuration(fault.InvalidArgument, "wait", wait, 0, MaxWait), err); err != nil {
		return nil, err
	}
	held, err := b.awaitCheck(ctx, []string{topic}, time.After(wait))
	if held.Handle == "" {
		return nil, err
	}
	return &held, nil
}

// A checkCall asks a topic's home for a check, so that each goes to one node.
type checkCall struct{ Topic string }

func (b *Broker) askForCheck(ctx context.Context, t *topic) (held HeldMessage, ok bool) {
	if b.node == nil {
		return b.takeCheck(ctx, t)
	}
	_ = b.node.atHome(ctx, uint64(t.id()), func(p *peer.Peer) (err error) { // a check that is lost comes again
		held, err = peer.Call[checkCall, HeldMessage](ctx, p, checkCall{t.name()})
		return err
	})
	return held, held.Handle != ""
}

func (n *node) answerCheck(ctx context.Context, call checkCall) (held HeldMessage, _ error) {
	if t, _ := n.broker.catalog.topic(call.Topic); t != nil && t.kind() == Transaction {
		held, _ = n.broker.takeCheck(ctx, t)
	}
	return held, nil
}

func (b *Broker) takeCheck(ctx context.Context, t *topic) (held HeldMessage, ok bool) {
	c := &t.checks
	select {
	case c.gate <- struct{}{}:
		defer func() { <-c.gate }()
	case <-ctx.Done():
		return held, false
	}
	if len(c.due) == 0 && !time.Now().Before(c.nextLook) {
		if err := b.findChecks(ctx, t); err != nil {
			b.options.Logger.Debug("transactions cannot be checked for now", "error", err)
		}
		if len(c.due) == 0 {
			c.nextLook = time.Now().Add(time.Second / 2)
		}
	}
	if len(c.due) == 0 {
		return held, false
	}
	held, c.due[0], c.due = c.due[0], HeldMessage{}, c.due[1:]
	return held, true
}

func (b *Broker) findChecks(ctx context.Context, t *topic) (err error) {
	c := &t.checks
	atAge := func(age time.Duration) mailbox.Time { return now().Add(transactionLife - age) }
	if c.roundAt.IsZero() {
		c.roundAt = time.Now().Add(checkRound)
	}
	if c.due, c.fresh, _, err = b.held(ctx, t, c.fresh, atAge(firstCheck), checkPage); err != nil || time.Now().Before(c.roundAt) {
		return err
	}
	// Both kinds have a share of each page, so a flood of one cannot starve the other.
	old, reached, more, err := b.held(ctx, t, c.again, min(atAge(firstCheck+checkRound), c.fresh.Until), checkPage)
	if c.due, c.again = append(c.due, old...), reached; !more && err == nil {
		c.again, c.roundAt = shard.HoldID{}, time.Now().Add(checkRound)
	}
	return err
}
