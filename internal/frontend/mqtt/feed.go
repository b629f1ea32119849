package mqtt

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// heartbeatEvery keeps a consumer present while its connection lives.
const heartbeatEvery = 10 * time.Second

// A feed is a connection's consumer in one group. Each change to its subscription opens a
// new stream, which takes over the leases.
type feed struct {
	conn *conn
	groupKey
	lane string
	// wanted has the subscriptions by filter.
	wanted  map[string]listing
	changed bool
	credit  int
	opening *opening

	mu sync.Mutex
	// held has the receipts that have not been settled.
	held map[string]struct{}
	// evicted has the mailboxes that another consumer has taken. Only subscribing again wins one back.
	evicted map[string]bool
}

type listing struct {
	mailbox string
	exchange.Subscription
}

// An opening is one run of a feed, with one subscription.
type opening struct {
	stop context.CancelFunc
	// opened is closed, after err is set, once the broker has answered, and ended with the run.
	opened, ended chan struct{}
	err           error
}

func (o *opening) await(ctx context.Context) error {
	select {
	case <-o.opened:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *feed) add(from source, sub exchange.Subscription) error {
	if len(f.wanted) > 0 && from.lane != f.lane {
		return fault.New(fault.InvalidLane, "this connection is in another lane of group %q already", f.group)
	}
	f.lane, f.wanted[sub.Filter], f.changed = from.lane, listing{from.mailbox, sub}, true
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.evicted, from.mailbox)
	return nil
}

func (f *feed) remove(filter string) {
	if _, ok := f.wanted[filter]; ok {
		delete(f.wanted, filter)
		f.changed = true
	}
}

func (f *feed) letGo(receipt string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.held, receipt)
}

func (f *feed) holdsAny() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.held) > 0
}

func (f *feed) halt() {
	if o := f.opening; o != nil {
		o.stop()
		<-o.ended
	}
}

func (f *feed) reopen(credit int) *opening {
	f.halt()
	c, subs := f.conn, map[string]*exchange.Subscription{}
	for _, l := range f.wanted {
		subs[l.mailbox] = &l.Subscription
	}
	req := broker.Consume{Topic: f.topic, Group: f.group, Consumer: c.sources.consumer, Lane: f.lane, Credit: credit}
	ctx, stop := context.WithCancel(c.open)
	o := &opening{stop: stop, opened: make(chan struct{}), ended: make(chan struct{})}
	f.opening, f.credit, f.changed = o, credit, false
	c.sources.following.Go(func() {
		defer close(o.ended)
		defer stop()
		f.run(ctx, o, req, subs)
	})
	return o
}

func (f *feed) run(ctx context.Context, o *opening, req broker.Consume, subs map[string]*exchange.Subscription) {
	b, answered := f.conn.service.broker, false
	answer := func(err error) {
		if !answered {
			answered, o.err = true, err
			close(o.opened)
		}
	}
	defer answer(nil)
	defer o.stop()
	keepPresent(ctx, b, req.Group, req.Consumer)

	// A wildcard does not create its topic, and the client cannot wait for its SUBACK until another does.
	if kind, _ := b.Route(ctx, req.Topic); kind == "" && !broker.HasNamed(slices.Collect(maps.Keys(subs))) {
		answer(nil)
	}
	for {
		f.mu.Lock()
		req.Holding = slices.Collect(maps.Keys(f.held))
		req.Mailboxes = slices.DeleteFunc(slices.Collect(maps.Keys(subs)), func(name string) bool { return f.evicted[name] })
		f.mu.Unlock()
		stream, err := paced(ctx, func() (*broker.Stream, error) { return b.Consume(ctx, req) })
		if err == nil {
			answer(nil)
			err = f.deliver(ctx, stream, subs)
			stream.Close()
			req.Resumed = true
		}
		switch {
		case ctx.Err() != nil:
			return
		case !answered && !isPassing(err):
			answer(err)
			return
		case !isPassing(err):
			f.conn.hangUp(err)
			return
		}
		if answer(err); !pause(ctx) {
			return
		}
	}
}

// keepPresent calls for a consumer until ctx ends. A timer costs an idle connection far less
// than a goroutine would.
func keepPresent(ctx context.Context, b *broker.Broker, group, consumer string) {
	time.AfterFunc(heartbeatEvery, func() {
		if ctx.Err() == nil {
			b.Heartbeat(ctx, group, consumer)
			keepPresent(ctx, b, group, consumer)
		}
	})
}

func (f *feed) deliver(ctx context.Context, stream *broker.Stream, subs map[string]*exchange.Subscription) error {
	for ctx.Err() == nil {
		pushed, err := stream.Next(ctx)
		if err != nil {
			return err
		}
		parcels := make([]*parcel, len(pushed.Deliveries))
		f.mu.Lock()
		for i := range parcels {
			d := &pushed.Deliveries[i]
			sub := subs[d.Mailbox]
			if sub == nil {
				sub = subs[broker.Wildcard]
			}
			if sub == nil { // the control message for a lease that outlasts its subscription
				sub = &exchange.Subscription{QoS: 1}
			}
			p := publishOfMessage(f.topic, d, sub)
			parcels[i] = &parcel{Publish: p, qos: p.QoS, offset: d.Offset, feed: f, mailbox: d.Strand, receipt: d.Receipt}
			parcels[i].control, parcels[i].boundary, parcels[i].expiresAt = d.Control, d.Boundary, d.ExpiresAt
			f.held[d.Receipt] = struct{}{}
		}
		for _, name := range pushed.Evicted {
			if f.evicted == nil {
				f.evicted = map[string]bool{}
			}
			f.evicted[name] = true
		}
		f.mu.Unlock()
		f.conn.post(parcels...)
		f.revoke(pushed.Revoked)
	}
	return ctx.Err()
}

// revoke acts on leases that are over. A packet id cannot be taken back, so a client that has
// kept one until its lease ran out is disconnected.
func (f *feed) revoke(revoked []broker.Revoked) {
	if len(revoked) == 0 {
		return
	}
	lapsed := map[string]bool{}
	for _, r := range revoked {
		lapsed[r.Receipt] = r.Lapsed
		f.letGo(r.Receipt)
	}
	o := &f.conn.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = slices.DeleteFunc(o.waiting, func(p *parcel) bool { _, isOver := lapsed[p.receipt]; return isOver })
	for _, p := range o.flights {
		if lapsed[p.receipt] {
			f.conn.hangUp(refuse(packet.AdministrativeAction, "message %d of mailbox %q was not acknowledged before its lease ended", p.offset, p.mailbox))
		}
	}
}
