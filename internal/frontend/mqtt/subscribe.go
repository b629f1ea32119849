package mqtt

import (
	"cmp"
	"context"
	"sync"

	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// maxSources is how many groups, readers and watches one connection may have. Each takes a goroutine.
const maxSources = 256

// sources are a connection's subscriptions under $cubby/. They are changed by one goroutine
// at a time: that which connects, then answering, then that which closes.
type sources struct {
	// consumer is its name in every group.
	consumer string
	feeds    map[groupKey]*feed
	// followers has the way to stop each reader or watch, by its filter.
	followers map[string]context.CancelFunc
	following sync.WaitGroup
}

type groupKey struct{ topic, group string }

func (c *conn) subscribe(p *packet.Subscribe) ([]packet.Packet, error) {
	c.holdOutbox()
	c.retireFeeds()
	subs, refusals := make([]exchange.Subscription, len(p.Subscriptions)), make([]error, len(p.Subscriptions))
	var asked []exchange.Request
	var places []int
	for i, s := range p.Subscriptions {
		sub := &subs[i]
		*sub = exchange.Subscription{Filter: s.Filter, QoS: s.QoS, NoLocal: s.NoLocal, RetainAsPublished: s.RetainAsPublished, RetainHandling: s.RetainHandling}
		if ids := p.Properties.SubscriptionIDs; len(ids) > 0 {
			sub.ID = ids[0]
		}
		if isForMailboxes(s.Filter) {
			refusals[i] = c.addSource(sub)
		}
	}
	c.reopenFeeds()
	for i := range subs {
		if refusals[i] == nil && isForMailboxes(subs[i].Filter) {
			refusals[i] = c.awaitSource(&subs[i])
		}
		if isPassing(refusals[i]) {
			return nil, refusals[i]
		}
		if refusals[i] == nil {
			asked, places = append(asked, exchange.Request{Verb: exchange.Subscribe, Subscription: &subs[i]}), append(places, i)
		}
	}
	results, err := c.session.Submit(c.working, asked)
	if err != nil {
		return nil, err
	}
	for j, result := range results {
		refusals[places[j]] = result.Refusal.Err()
	}

	reply := &packet.Suback{ID: p.ID, Properties: c.explain(cmp.Or(refusals...), false)}
	for i, sub := range subs {
		if refusals[i] == nil {
			reply.Reasons = append(reply.Reasons, packet.Reason(sub.QoS))
			continue
		}
		reply.Reasons = append(reply.Reasons, reasonFor(refusals[i], packet.TopicFilterInvalid))
		c.dropSource(sub.Filter, sub.QoS)
	}
	c.reopenFeeds()
	return []packet.Packet{reply}, nil
}

func (c *conn) unsubscribe(p *packet.Unsubscribe) ([]packet.Packet, error) {
	asked := make([]exchange.Request, len(p.Filters))
	for i, filter := range p.Filters {
		asked[i] = exchange.Request{Verb: exchange.Unsubscribe, Subscription: &exchange.Subscription{Filter: filter}}
		c.dropSource(filter, 0)
	}
	for _, o := range c.reopenFeeds() {
		_ = o.await(c.working) // if it failed, it delivers nothing
	}
	c.retireFeeds()
	results, err := c.session.Submit(c.working, asked)
	if err != nil {
		return nil, err
	}
	reply := &packet.Unsuback{ID: p.ID, Reasons: make([]packet.Reason, len(results))}
	for i, result := range results {
		if result.Unknown {
			reply.Reasons[i] = packet.NoSubscriptionExisted
		}
	}
	return []packet.Packet{reply}, nil
}

// resumeSources takes up the subscriptions that a session has stored. One that no longer
// works ends the connection, rather than being silent. If the key has lost the grant for it, or
// it does not fit its topic's type, it is dropped as well, or the client could never come back
// to its session.
func (c *conn) resumeSources(subs []exchange.Subscription) {
	for i := range subs {
		if err := c.addSource(&subs[i]); err != nil {
			if code := fault.CodeOf(err); code == fault.Forbidden || code == fault.InvalidMailbox || code == fault.WrongType {
				// If this fails, it is tried again next time.
				_, _ = c.session.Submit(c.working, []exchange.Request{{Verb: exchange.Unsubscribe, Subscription: &subs[i]}})
			}
			c.hangUp(err)
			return
		}
	}
	for _, o := range c.reopenFeeds() {
		c.sources.following.Go(func() {
			if err := o.await(c.open); err != nil && !isPassing(err) {
				c.hangUp(err)
			}
		})
	}
}

// addSource lowers the subscription's QoS to what is granted. A feed takes effect with reopenFeeds.
func (c *conn) addSource(sub *exchange.Subscription) error {
	s := &c.sources
	from, err := parseSource(sub.Filter, sub.QoS)
	if err != nil {
		return err
	}
	if err := c.service.broker.CheckSource(c.working, from.topic, from.mailbox, from.group); err != nil {
		return err
	}
	key := groupKey{from.topic, from.group}
	if s.feeds[key] == nil && s.followers[sub.Filter] == nil && len(s.feeds)+len(s.followers) >= maxSources {
		return fault.New(fault.TooManySubscriptions, "a connection may use %d groups, readers and control topics", maxSources)
	}
	if s.feeds == nil {
		s.consumer, s.feeds, s.followers = c.service.broker.TransientName(c.client), map[groupKey]*feed{}, map[string]context.CancelFunc{}
	}
	if from.group == "" {
		sub.QoS = 0
		return c.follow(from, *sub)
	}
	if s.feeds[key] == nil {
		s.feeds[key] = &feed{conn: c, groupKey: key, wanted: map[string]listing{}, held: map[string]struct{}{}}
	}
	sub.QoS = min(sub.QoS, 1)
	return s.feeds[key].add(from, *sub)
}

// awaitSource returns why the broker has refused a group's subscription, if it has.
func (c *conn) awaitSource(sub *exchange.Subscription) error {
	from, _ := parseSource(sub.Filter, sub.QoS) // addSource has seen it work
	if f := c.sources.feeds[groupKey{from.topic, from.group}]; f != nil {
		return f.opening.await(c.working)
	}
	return nil
}

func (c *conn) dropSource(filter string, qos uint8) {
	s := &c.sources
	from, err := parseSource(filter, qos)
	if err != nil || !isForMailboxes(filter) {
		return
	}
	if stop := s.followers[filter]; stop != nil {
		delete(s.followers, filter)
		stop()
	} else if f := s.feeds[groupKey{from.topic, from.group}]; f != nil {
		f.remove(filter)
	}
}

// reopenFeeds shares the window out, and returns the openings of the feeds that have changed.
func (c *conn) reopenFeeds() (openings []*opening) {
	active := 0
	for _, f := range c.sources.feeds {
		active += min(len(f.wanted), 1)
	}
	c.outbox.mu.Lock()
	c.outbox.reserving = active > 0
	c.outbox.mu.Unlock()
	credit := max((c.outbox.window-1)/max(active, 1), 1)
	for _, f := range c.sources.feeds {
		if f.changed || f.credit != credit && len(f.wanted) > 0 {
			openings = append(openings, f.reopen(credit))
		}
	}
	return openings
}

// retireFeeds leaves the groups in which the connection has neither a subscription nor a lease.
func (c *conn) retireFeeds() {
	for key, f := range c.sources.feeds {
		if len(f.wanted) > 0 || f.holdsAny() {
			continue
		}
		if f.halt(); f.holdsAny() {
			f.reopen(f.credit)
			continue
		}
		c.leave(key)
		delete(c.sources.feeds, key)
	}
}

// leave may fail, and then the broker does the same once the consumer has been silent.
func (c *conn) leave(key groupKey) {
	_ = persist(c.working, func() error { return c.session.Leave(c.working, key.topic, key.group, c.sources.consumer) })
}

// closeSources gives the connection's leases back, at no cost.
func (c *conn) closeSources() {
	s := &c.sources
	s.following.Wait()
	for key := range s.feeds {
		c.leave(key)
	}
}
