package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// longestLook bounds how long a receive that does not wait looks through a backlog
// that is for other lanes, or that its filter rejects.
const longestLook = 2 * time.Second

// A receiveJob is the desk's part of [Broker.Receive].
type receiveJob struct {
	Consumer  string
	Declared  declaration
	Mailboxes []string
	Start     mailbox.Position
	Request   credit.Request
	// Repeatable says that an earlier call may have had the request's ID.
	Repeatable bool
	Deadline   countdown
}

// A countdown is a deadline that travels as the time left, since clocks differ.
type countdown time.Time

func (c countdown) left() time.Duration { return time.Until(time.Time(c)) }

// MarshalBinary returns c as it travels.
func (c countdown) MarshalBinary() ([]byte, error) { return []byte(c.left().String()), nil }

// UnmarshalBinary undoes MarshalBinary.
func (c *countdown) UnmarshalBinary(text []byte) error {
	left, err := time.ParseDuration(string(text))
	*c = countdown(time.Now().Add(left))
	return err
}

// taken is what came of a receiveJob.
type taken struct {
	Handouts []mailbox.Handout
	Evicted  []string
	// Doubtful says that the poll may have taken leases beyond those.
	Doubtful bool
}

// A receiving is a receiveJob under way.
type receiving struct {
	receiveJob
	taken
	broker   *Broker
	desk     *desk
	consumer *credit.Consumer
}

func (job receiveJob) do(ctx context.Context, b *Broker, d *desk) (_ taken, err error) {
	r := receiving{receiveJob: job, broker: b, desk: d}
	if r.consumer, err = b.enterAs(ctx, d, job.Consumer, &job.Declared); err != nil {
		return taken{}, err
	}
	defer func() { r.consumer.Exit(now()) }()
	switch err := r.run(ctx); {
	case errors.Is(err, context.Canceled) && ctx.Err() == nil:
		return taken{}, nil // a repeat of its request id has taken its place
	case err != nil:
		return taken{Doubtful: r.Doubtful}, err
	}
	r.Evicted = r.consumer.TakeEvictions()
	return r.taken, nil
}

func (r *receiving) run(ctx context.Context) error {
	if r.Repeatable {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		held, disown, err := r.consumer.Own(ctx, r.Request.ID, cancel)
		if err != nil {
			return err
		}
		defer disown()
		if held {
			again, err := broadcast(ctx, r.broker, shard.Redeliver{Group: r.desk.id(), Consumer: r.Consumer, Poll: r.Request.ID})
			if r.Handouts = slices.Concat(again...); len(r.Handouts) > 0 || err != nil {
				slices.SortStableFunc(r.Handouts, func(x, y mailbox.Handout) int { return cmp.Compare(x.LeasedAt, y.LeasedAt) })
				return err
			}
		}
	}
	if credit.IsUnnamed(r.Consumer) {
		defer r.unsubscribe(ctx)
	}
	if err := r.subscribe(ctx); err != nil {
		return err
	}
	r.broker.replan(r.desk)
	return r.poll(ctx)
}

func (r *receiving) subscribe(ctx context.Context) error {
	switch {
	case credit.IsUnnamed(r.Consumer) && slices.Equal(r.Mailboxes, []string{Wildcard}):
		r.consumer.SetWildcard(true) // it ends with the call, so it need not be stored
		return r.broker.dealTo(ctx, r.desk.group)
	case r.Mailboxes != nil:
		return r.broker.subscribe(ctx, r.desk, r.consumer, Replace, r.Mailboxes, r.Start)
	default:
		// The consumer may be on its way out, and must not be given work to lose.
		err := r.consumer.Lock(ctx)
		if err == nil {
			r.consumer.Unlock()
		}
		return err
	}
}

// unsubscribe ends the subscription of a caller with no name. If that fails, the
// janitor tries again.
func (r *receiving) unsubscribe(ctx context.Context) {
	r.consumer.SetWildcard(false)
	if err := r.broker.subscribe(context.WithoutCancel(ctx), r.desk, r.consumer, Replace, nil, mailbox.Position{}); err != nil {
		r.broker.options.Logger.Debug("a subscription outlasts its call", "error", err)
	}
}

func (r *receiving) poll(ctx context.Context) error {
	b, d, wait := r.broker, r.desk, r.Deadline.left()
	var blind error
	if r.Request.Waits = wait > 0; !r.Request.Waits {
		// It must find whatever had been sent when it was made.
		if err := d.sync(ctx); err != nil {
			return err
		}
		if blind = b.hasAllWork(d); d.planning.plan.Load() != nil || !d.topic.kind().IsOrdered() {
			wait = longestLook
		}
	}
	poll, err := r.consumer.Open(r.Request)
	if err != nil {
		return err
	}
	var timeout <-chan time.Time
	if wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		timeout = timer.C
	}
	select {
	case <-poll.Done():
	case <-timeout:
		poll.Seal()
	case <-ctx.Done():
		poll.Seal()
	}
	<-poll.Done()

	r.Handouts, err = poll.Result()
	r.Doubtful = poll.HasFailed()
	switch closed := b.closed(d); {
	case ctx.Err() != nil:
		if len(r.Handouts) > 0 {
			b.undeliver(ctx, shard.Undeliver{Group: d.id(), Consumer: r.Consumer, Poll: r.Request.ID})
		}
		return ctx.Err()
	case len(r.Handouts) > 0:
		return nil
	case d.deleted.Load():
		return noSuchGroup(d.name())
	case err != nil:
		return err
	case fault.IsMoving(closed):
		return closed // it goes on at the new home
	case closed != nil:
		return nil
	default:
		return cmp.Or(blind, b.hasAllWork(d)) // "nothing" would not be true
	}
}
