package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	// reconnectGrace is how long a consumer keeps its leases after its stream
	// breaks.
	reconnectGrace = 5 * time.Second
	// streamPoll is the poll ID that a consumer's streams take turns to own. Those
	// of receives are odd.
	streamPoll = 2
)

// A tapJob asks a desk for a tap.
type tapJob struct {
	Consumer  string
	Declared  declaration
	Action    SubscribeAction
	Mailboxes []string
	Start     mailbox.Position
	Credit    int
	Holding   []shard.Receipt
}

// A tap is the desk's part of a [Stream].
type tap struct {
	broker   *Broker
	desk     *desk
	consumer *credit.Consumer
	poll     *credit.Poll
	// replaced ends when the consumer opens another.
	replaced context.Context
	disown   func()
}

// drawn is what a tap has for its consumer. The handouts are good until the next.
type drawn struct {
	Handouts []mailbox.Handout
	Revoked  []mailbox.Revocation
	Evicted  []string
}

func (b *Broker) openTap(ctx context.Context, d *desk, job *tapJob) (_ *tap, err error) {
	t := &tap{broker: b, desk: d}
	if t.consumer, err = b.enterAs(ctx, d, job.Consumer, &job.Declared); err != nil {
		return nil, err
	}
	var replace context.CancelFunc
	t.replaced, replace = context.WithCancel(context.Background())
	if _, t.disown, err = t.consumer.Own(ctx, streamPoll, replace); err != nil {
		t.consumer.Exit(now())
		return nil, err
	}
	d.pool.Touch(job.Consumer, now()) // the stream before this one has just ended
	if err := t.open(ctx, job); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tap) open(ctx context.Context, job *tapJob) (err error) {
	b, d := t.broker, t.desk
	if err := b.subscribe(ctx, d, t.consumer, job.Action, job.Mailboxes, job.Start); err != nil {
		return err
	}
	lost := shard.Undeliver{Group: d.id(), Consumer: job.Consumer, Except: make(map[shard.Receipt]bool, len(job.Holding))}
	for _, r := range job.Holding {
		lost.Except[r] = true
	}
	if _, err := broadcast(ctx, b, lost); err != nil {
		return err
	}
	b.replan(d)
	t.poll, err = t.consumer.Open(credit.Request{Max: job.Credit, Waits: true, Push: true, Streams: true})
	return err
}

var errReplaced = fault.New(fault.Replaced, "another connection has taken this consumer's name")

func (t *tap) next(ctx context.Context) (got drawn, err error) {
	if ctx.Err() != nil {
		_ = t.desk.sync(t.replaced) // if that fails, the stream is over
	}
	for {
		got.Handouts, got.Revoked, err = t.poll.Take()
		switch got.Evicted = t.consumer.TakeEvictions(); {
		case len(got.Handouts)+len(got.Revoked)+len(got.Evicted) > 0:
			return got, nil
		case t.desk.deleted.Load():
			return got, noSuchGroup(t.desk.record.Load().name)
		case errors.Is(err, credit.ErrSealed):
			return got, cmp.Or(t.broker.closed(t.desk), fault.New(fault.Unavailable, "the consumer has left its group, or was silent for too long"))
		case err != nil:
			return got, err
		}
		select {
		case <-t.poll.Ready():
		case <-t.replaced.Done():
			return got, errReplaced
		case <-ctx.Done():
			return got, ctx.Err()
		}
	}
}

func (t *tap) pause() { t.poll.Pause() }

func (t *tap) close() { t.closeWith(reconnectGrace) }

// closeWith lets the consumer keep its leases for so long, at most.
func (t *tap) closeWith(grace time.Duration) {
	if t.poll != nil {
		t.poll.Seal()
		<-t.poll.Done()
	}
	t.consumer.Break(now().Add(grace))
	t.disown()
}
