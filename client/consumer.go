package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// A Handler works on one delivery. Returning nil acks it, unless the subscription
// has ManualAck, and an error has it tried again after the group's backoff. Neither
// counts if it is settled already. A panic is not recovered.
//
// A mailbox's messages are handled in order and one at a time, and different
// mailboxes concurrently, as are all the messages of an unordered topic. A control
// message does not wait its turn, and nothing waits for a handler whose context is
// cancelled: it may overlap the next. A steer is handled beside the running message,
// or beside the next if none is running, so keep it by mailbox until a turn takes it.
//
// ctx has the values of the context given to [Client.Consume].
// It is cancelled when the work is no longer wanted, even after the handler has
// returned if the delivery is still unsettled. [context.Cause] is then a
// [*SupersededError], [ErrStale], [ErrClosed], or what ended the consumer.
type Handler func(ctx context.Context, d *Delivery) error

// A Consumer is a member of a group. The broker renews its leases for as long as
// it lives, and it reconnects by itself.
type Consumer struct {
	client  *Client
	member  *cubbypb.Member
	options Subscription
	rule    *cubbypb.Rule
	handler Handler
	values  context.Context // the parent of handlers' contexts; it never ends

	opened, done chan struct{}
	disconnect   context.CancelCauseFunc // for good
	leave        func() error
	wake         signal // for the writer

	mu sync.Mutex
	// mailboxes is the subscription as the broker has confirmed it.
	mailboxes map[string]struct{}
	// resumed says that a stream has opened, and joined that one has found the topic.
	resumed, joined bool
	shutOutAt       time.Time // when it was first refused on coming back
	// closing stops handlers from starting.
	closing bool
	lastErr error // why there is no stream
	err     error // why it ended

	dispatcher
	verdicts outbox[*Delivery]
	changes  outbox[*change]
}

// An outbox has the requests that the broker has not confirmed, in order. The
// first few are written to the present stream.
type outbox[T any] struct {
	items   []T
	written int
}

func (o *outbox[T]) unwritten() []T { return o.items[o.written:] }

func (o *outbox[T]) confirm(n int) {
	clear(o.items[:n])
	o.items, o.written = o.items[n:], o.written-n
}

type change struct {
	*cubbypb.Change
	result chan error
}

// Consume joins a group and has h handle its messages. It returns once the
// subscription is in force; ctx bounds only that wait, and lends its values to h.
//
// Only a subscription by name creates a missing topic, as a lite one. Any other
// returns at once, and joins its group when a send or an operator has made the topic.
// If it is refused then, the consumer ends.
func (c *Client) Consume(ctx context.Context, s Subscription, h Handler) (*Consumer, error) {
	s.MaxInFlight = cmp.Or(s.MaxInFlight, defaultMaxInFlight)
	switch {
	case h == nil:
		return nil, newError(fault.InvalidArgument, "a consumer needs a handler")
	case s.MaxInFlight < 1 || s.MaxInFlight > cubbypb.MaxCredit:
		return nil, newError(fault.InvalidArgument, "MaxInFlight must be from 1 to %d, not %d", cubbypb.MaxCredit, s.MaxInFlight)
	}
	consumer := &Consumer{
		client: c, options: s, rule: s.Rule.encode(), handler: h, values: context.WithoutCancel(ctx),
		member: &cubbypb.Member{Topic: s.Topic, Group: s.Group, Consumer: cmp.Or(s.Name, newConsumerName()), Lane: s.Lane},
		opened: make(chan struct{}), done: make(chan struct{}), wake: make(signal, 1),
		mailboxes: map[string]struct{}{},
	}
	for _, name := range s.Mailboxes {
		consumer.mailboxes[name] = struct{}{}
	}
	if len(s.Mailboxes) == 0 {
		consumer.mailboxes[AllMailboxes] = struct{}{}
	}
	consumer.boxes, consumer.work.L = map[string]*box{}, &consumer.mu
	consumer.leave = sync.OnceValue(consumer.flushAndLeave)
	if err := consumer.start(); err != nil {
		return nil, err
	}

	select {
	case <-consumer.opened:
		return consumer, nil
	case <-consumer.done:
		return nil, consumer.Err()
	case <-ctx.Done():
		consumer.disconnect(ErrClosed)
		<-consumer.done
		return nil, gaveUp(fault.Unavailable, "the consumer did not start", ended(ctx), consumer.trouble())
	}
}

func (c *Consumer) start() error {
	c.client.mu.Lock()
	defer c.client.mu.Unlock()
	if c.client.consumers == nil {
		return ErrClosed
	}
	c.client.consumers[c] = struct{}{}
	ctx, disconnect := context.WithCancelCause(context.Background())
	c.disconnect = disconnect
	go func() {
		c.end(c.run(ctx))
		disconnect(nil)
		c.client.mu.Lock()
		delete(c.client.consumers, c)
		c.client.mu.Unlock()
		close(c.done)
	}()
	return nil
}

// end fails whatever still waits for the broker.
func (c *Consumer) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	c.revokeAll(err)
	for _, d := range c.verdicts.items {
		d.conclude(err)
	}
	for _, ch := range c.changes.items {
		ch.result <- err
	}
	c.verdicts, c.changes = outbox[*Delivery]{}, outbox[*change]{}
}

// Done is closed when the consumer has ended for good.
func (c *Consumer) Done() <-chan struct{} { return c.done }

// Err returns nil while the consumer lives. Then it returns [ErrClosed], or an
// [*Error] that says, for example, that the group was deleted, that its key was
// revoked or that another consumer took its name.
func (c *Consumer) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Consumer) trouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastErr
}

// Subscribe adds mailboxes, each from the group's stored cursor. If ctx ends
// first, the change may still be made.
func (c *Consumer) Subscribe(ctx context.Context, mailboxes ...string) error {
	return c.change(ctx, &cubbypb.Change{Mailboxes: slices.Clone(mailboxes)})
}

// Unsubscribe drops mailboxes. Their messages that the consumer already holds are
// still handled. A consumer of [AllMailboxes] cannot drop single ones.
func (c *Consumer) Unsubscribe(ctx context.Context, mailboxes ...string) error {
	c.mu.Lock()
	_, takesAll := c.mailboxes[AllMailboxes]
	c.mu.Unlock()
	if takesAll && len(mailboxes) > 0 && !slices.Contains(mailboxes, AllMailboxes) {
		return newError(fault.InvalidArgument, "a consumer of AllMailboxes cannot drop mailbox %.40q; subscribe by name instead", mailboxes[0])
	}
	return c.change(ctx, &cubbypb.Change{Remove: true, Mailboxes: slices.Clone(mailboxes)})
}

func (c *Consumer) change(ctx context.Context, req *cubbypb.Change) error {
	// A request that is too large to arrive would end the consumer.
	if len(req.Mailboxes) > cubbypb.MaxMailboxes {
		return newError(fault.TooManySubscriptions, "that is %d mailboxes; a consumer may name %d", len(req.Mailboxes), cubbypb.MaxMailboxes)
	}
	for _, name := range req.Mailboxes {
		if len(name) > cubbypb.MaxMailboxName {
			return newError(fault.InvalidMailbox, "mailbox name %.40q… has %d characters; use 1 to %d", name, len(name), cubbypb.MaxMailboxName)
		}
	}
	ch := &change{req, make(chan error, 1)}
	c.mu.Lock()
	if c.closing {
		ch.result <- cmp.Or(c.err, ErrClosed)
	} else {
		c.changes.items = append(c.changes.items, ch)
		c.wake.raise()
	}
	c.mu.Unlock()
	select {
	case err := <-ch.result:
		return err
	case <-ctx.Done():
		return gaveUp(fault.OutcomeUnknown, "the change of subscription is not confirmed yet", ended(ctx), c.trouble())
	}
}

// Flush waits until the broker has dealt with every verdict given so far. It is
// [Delivery.Wait] that tells whether one was stale.
func (c *Consumer) Flush(ctx context.Context) error {
	c.mu.Lock()
	pending, err := c.verdicts.items, c.err
	if len(pending) == 0 {
		c.mu.Unlock()
		return err
	}
	last := pending[len(pending)-1]
	c.mu.Unlock()
	if err := last.Wait(ctx); !errors.Is(err, ErrStale) {
		return err
	}
	return nil
}

// Close starts no more handlers, and lets those that are running finish until ctx
// ends, when it cancels their contexts and stops waiting. It then takes a few
// seconds at most to flush the verdicts and leave the group. Whatever is unsettled
// goes back at no cost in attempts. If the broker cannot be reached by then, Close
// says so, and the leases lapse.
//
// Called from a handler, Close waits for that handler too, and so until ctx ends.
// Call it in a new goroutine there.
func (c *Consumer) Close(ctx context.Context) error {
	c.mu.Lock()
	c.stopStarting()
	if c.running > 0 && c.quiet == nil {
		c.quiet = make(chan struct{})
		if c.err == nil { // so that new work goes to the others meanwhile
			all := &cubbypb.Change{Remove: true, Pause: true, Mailboxes: slices.Collect(maps.Keys(c.mailboxes))}
			c.changes.items = append(c.changes.items, &change{all, make(chan error, 1)})
			c.wake.raise()
		}
	}
	quiet := c.quiet
	c.mu.Unlock()

	var late error
	if quiet != nil {
		select {
		case <-quiet:
		case <-ctx.Done():
			late = fmt.Errorf("cubby: handlers were still running: %w", ended(ctx))
		}
	}
	return errors.Join(late, c.leave())
}

func (c *Consumer) flushAndLeave() error {
	c.mu.Lock()
	c.revokeAll(ErrClosed)
	wasOver, opened := c.err != nil, c.resumed
	c.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	err := c.Flush(ctx)
	c.disconnect(ErrClosed)
	<-c.done
	if wasOver || !opened {
		return nil
	}
	if err == nil && errors.Is(c.Err(), ErrClosed) {
		_, err = insist(ctx, c.client.broker.Leave, c.member, notLeft, notLeft)
	}
	return err
}

func notLeft(cause, last error) *Error {
	return gaveUp(fault.Unavailable, "the consumer could not leave its group, so its leases will lapse", cause, last)
}

// newConsumerName has 60 random bits, and no more, since each mailbox stores who had it last.
func newConsumerName() string { return "go-" + rand.Text()[:12] }
