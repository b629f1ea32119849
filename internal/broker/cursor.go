package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A CursorState sums up where a group stands in a mailbox.
type CursorState string

// The states.
const (
	Idle     CursorState = "idle"
	Ready    CursorState = "ready"
	InFlight CursorState = "in_flight"
	Retrying CursorState = "retrying"
)

var cursorStates = []CursorState{mailbox.Idle: Idle, mailbox.Ready: Ready, mailbox.InFlight: InFlight, mailbox.Retrying: Retrying}

// A Cursor is where one group stands in one mailbox.
type Cursor struct {
	Group, Mailbox string
	State          CursorState
	Since          time.Time // when it entered that state; zero if idle
	Head           uint64    // the first unsettled offset, or the mailbox's end
	Backlog        int64
	InFlight       int
	Holder         string    // "" also for a caller that gave no name
	Lane           string    // the holder's, or the one that it waits for, if that is known
	Attempt        int       // of the head; 0 if never delivered
	LeaseUntil     time.Time // zero unless in flight
	RetryAt        time.Time // zero unless retrying
	Boundary       *uint64   // the highest of its supersedes
}

func (g *group) describeCursor(s mailbox.Standing) Cursor {
	c := Cursor{
		Group: g.name(), Mailbox: s.Mailbox, State: cursorStates[s.State], Since: s.Since.Std(),
		Head: s.Head, Backlog: s.Backlog, InFlight: s.InFlight, Attempt: s.Attempt, Lane: s.Lane,
		LeaseUntil: s.Until.Std(), RetryAt: s.RetryAt.Std(), Boundary: s.Boundary,
	}
	if !credit.IsUnnamed(s.Holder) {
		c.Holder = s.Holder
	}
	return c
}

// Cursors finds stuck mailboxes: those in which a group has been in state, or
// with "" in any but idle, for at least olderThan. Each call does a bounded
// amount of work, so a page may be short, or empty, and not be the last. On an
// unordered topic it finds single messages, by the names of their tickets.
func (b *Broker) Cursors(ctx context.Context, topic, group string, state CursorState, olderThan time.Duration, page Page) (cursors []Cursor, next string, err error) {
	if err := b.needToRead(ctx, topic, access.All, group); err != nil {
		return nil, "", err
	}
	wanted := slices.Index(cursorStates, cmp.Or(state, Idle))
	if wanted < 0 || state == Idle {
		return nil, "", fault.New(fault.InvalidArgument, "state must be %s, %s or %s, not %s", InFlight, Retrying, Ready, quote(string(state)))
	}
	g, missing := b.findGroup(topic, group)
	_, err = page.limit()
	if err = cmp.Or(err, checkDuration(fault.InvalidArgument, "older_than", olderThan, 0, maxAge), missing); err != nil {
		return nil, "", err
	}
	ask := func(names shard.Range) shard.Command[shard.Listing[mailbox.Standing]] {
		return shard.Cursors{Group: g.id(), State: mailbox.State(wanted), OlderThan: olderThan, Range: names}
	}
	return pageOfShards(ctx, b, "", page, ask, g.describeCursor)
}

// A ReleaseAction is what [Broker.Release] does to a message.
type ReleaseAction string

// The actions.
const (
	ReleaseRetry      ReleaseAction = "retry"
	ReleaseSkip       ReleaseAction = "skip"
	ReleaseDeadLetter ReleaseAction = "dead_letter"
)

var remedies = map[ReleaseAction]mailbox.Remedy{
	ReleaseRetry: mailbox.RetryNow, ReleaseSkip: mailbox.SkipHead, ReleaseDeadLetter: mailbox.DeadLetterHead,
}

// Release acts on a group's first unsettled message in a mailbox, voids the
// receipts of its window, and returns its offset.
func (b *Broker) Release(ctx context.Context, topic, group, name string, action ReleaseAction) (offset uint64, err error) {
	if err := b.need(ctx, access.Admin, topic, name, group); err != nil {
		return 0, err
	}
	remedy, ok := remedies[action]
	if !ok {
		return 0, fault.New(fault.InvalidArgument, "action must be %s, %s or %s, not %s",
			ReleaseRetry, ReleaseSkip, ReleaseDeadLetter, quote(string(action)))
	}
	g, err := b.findGroup(topic, group)
	if err != nil {
		return 0, cmp.Or(checkMailboxName(name), err)
	}
	if err := g.topic.kind().checkMailbox(name); err != nil {
		return 0, err
	}
	if _, number := shard.SplitTicket(name); number == 0 && !g.topic.kind().IsOrdered() {
		return 0, fault.New(fault.InvalidMailbox, "a %s topic releases single messages; name one as the group's list of mailboxes does", g.topic.kind())
	}
	offset, err = shard.Do(ctx, b.shardOf(name), shard.Release{Group: g.id(), Mailbox: name, Remedy: remedy})
	return offset, b.audited(ctx, err, "release", "topic", topic, "group", group, "mailbox", name, "remedy", action, "offset", offset)
}

// Rewind moves a group's cursor in one mailbox, or in all if name is "*", and
// voids the receipts in flight. No cursor goes below the boundary of a supersede.
func (b *Broker) Rewind(ctx context.Context, topic, group, name string, to mailbox.Position) error {
	if err := b.need(ctx, access.Admin, topic, name, group); err != nil {
		return err
	}
	if to.Kind == mailbox.AtCursor {
		return fault.New(fault.InvalidArgument, "say where to rewind to")
	}
	g, err := b.findGroup(topic, group)
	t, _ := b.catalog.topic(topic)
	if err = cmp.Or(t.checkMailboxOrWildcard(name), err); err != nil {
		return err
	}
	return b.audited(ctx, b.rewind(ctx, g, name, to), "rewind", "topic", topic, "group", group, "mailbox", name)
}

func (b *Broker) rewind(ctx context.Context, g *group, name string, to mailbox.Position) (err error) {
	command := shard.Rewind{Group: g.id(), Mailbox: name, To: to}
	if name == Wildcard {
		_, err = broadcast(ctx, b, command)
	} else {
		_, err = shard.Do(ctx, b.shardOf(name), command)
	}
	if err == nil && !g.topic.kind().IsOrdered() {
		_, err = broadcast(ctx, b, shard.AwaitSweep{Group: g.id()})
	}
	return err
}
