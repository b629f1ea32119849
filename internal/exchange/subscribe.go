package exchange

import (
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
)

// A Subscription is a filter and its options.
type Subscription struct {
	Filter                     string
	QoS                        uint8
	NoLocal, RetainAsPublished bool
	ID                         uint32 // 0 is none
	// RetainHandling is 0 to get the retained messages, 1 to get them unless the subscription
	// exists, and 2 never to. It is not stored.
	RetainHandling uint8
}

func (sub *Subscription) code(c *codec.Coder) {
	codec.String(c, &sub.Filter)
	codec.Uint(c, &sub.QoS)
	codec.Flags(c, &sub.NoLocal, &sub.RetainAsPublished)
	codec.Uint(c, &sub.ID)
}

// size allows for the nodes of its route.
func (sub *Subscription) size() int {
	return len(sub.Filter) + overhead*(1+strings.Count(sub.Filter, "/"))
}

// entry returns m as the subscriber gets it.
func (sub *Subscription) entry(m *Message) Entry {
	e := Entry{Message: *m}
	e.QoS, e.Retain = 0, false
	sub.widen(&e, m)
	return e
}

// widen makes e do for one more of its session's subscriptions.
func (sub *Subscription) widen(e *Entry, m *Message) {
	e.QoS, e.Retain = max(e.QoS, min(sub.QoS, m.QoS)), e.Retain || m.Retain && sub.RetainAsPublished
	if sub.ID != 0 {
		e.SubscriptionIDs = append(e.SubscriptionIDs, sub.ID)
	}
}

func subscriptionKey(s *session, filter string) []byte {
	return append(rowKey(subscriptionRow, s.ID), filter...)
}

func (x *Exchange) subscribe(s *session, sub Subscription) error {
	_, exists := s.subscriptions[sub.Filter]
	switch err := CheckFilter(sub.Filter); {
	case err != nil:
		return err
	case !exists && len(s.subscriptions) >= MaxSubscriptions:
		return fault.New(fault.TooManySubscriptions, "a session may have %d subscriptions", MaxSubscriptions)
	case !exists && x.subscriptionBytes+sub.size() > 4*maxHeldBytes:
		return fault.New(fault.TooManySubscriptions, "the subscriptions of all sessions together may take %d MiB", 4*maxHeldBytes>>20)
	}
	name, filter := SplitShare(sub.Filter)
	if name == "" && (sub.RetainHandling == 0 || sub.RetainHandling == 1 && !exists) {
		if err := x.sendRetained(s, &sub); err != nil {
			return err
		}
	}
	if name != "" && !IsMailbox(filter) && x.shares[sub.Filter] == nil {
		g := newShare(x.nextSerial())
		g.Filter = sub.Filter
		x.addShare(g)
		x.touch(&g.queue)
	}
	x.rows.Put(subscriptionKey(s, sub.Filter), codec.Encode(sub.code))
	x.addSubscription(s, &sub)
	return nil
}

func (x *Exchange) addSubscription(s *session, sub *Subscription) {
	if old := s.subscriptions[sub.Filter]; old != nil {
		*old = *sub
		return
	}
	s.subscriptions = with(s.subscriptions, sub.Filter, sub)
	x.subscriptionBytes += sub.size()
	if g := x.shares[sub.Filter]; g != nil {
		x.joinShare(g, s)
	} else if name, filter := SplitShare(sub.Filter); name == "" && !IsMailbox(filter) {
		x.routes.edit(filter, func(r *route) { r.sessions = with(r.sessions, s, sub) })
	}
}

// unsubscribe reports whether there was such a subscription.
func (x *Exchange) unsubscribe(s *session, filter string) bool {
	sub := s.subscriptions[filter]
	if sub == nil {
		return false
	}
	delete(s.subscriptions, filter)
	x.subscriptionBytes -= sub.size()
	x.rows.Put(subscriptionKey(s, filter), nil)
	if g := x.shares[filter]; g != nil {
		s.shares = slices.DeleteFunc(s.shares, func(other *share) bool { return other == g })
		x.leaveShare(g, s)
	} else {
		x.routes.edit(filter, func(r *route) { delete(r.sessions, s) })
	}
	return true
}

// sendRetained queues all the retained messages that match, or none.
func (x *Exchange) sendRetained(s *session, sub *Subscription) error {
	prefix := sub.Filter
	if i := strings.IndexAny(prefix, "+#"); i >= 0 {
		prefix = strings.TrimSuffix(prefix[:i], "/")
	}
	var found []Entry
	var expired []string
	size := 0
	x.retained.AscendGreaterOrEqual(Message{Topic: prefix}, func(m Message) bool {
		switch x.effort += overhead; {
		case m.hasExpired(x.now):
			expired = append(expired, m.Topic)
		case matches(sub.Filter, m.Topic):
			e := sub.entry(&m)
			e.Retain = true
			found, size = append(found, e), size+m.size()
		}
		return prefix != sub.Filter && strings.HasPrefix(m.Topic, prefix)
	})
	for _, topic := range expired {
		x.retain(&Message{Topic: topic, Empty: true})
	}
	for i := 0; i < len(found) && s.hasRoom(len(found)-i, size); i++ {
		x.enqueue(&s.queue, &found[i])
		size -= found[i].size()
		x.stir(s)
	}
	if size > 0 {
		return fault.New(fault.MailboxFull, "the session's queue has no room for the %d retained messages that match", len(found))
	}
	return nil
}

// retain replaces or removes a topic's retained message.
func (x *Exchange) retain(m *Message) {
	key := append(rowKey(retainedRow), m.Topic...)
	old, existed := x.retained.Delete(*m)
	if existed {
		x.retainedBytes -= old.size()
	}
	if !m.Empty {
		x.retained.ReplaceOrInsert(*m)
		x.retainedBytes += m.size()
		x.rows.Put(key, codec.Encode(m.code))
	} else if existed {
		x.rows.Put(key, nil)
	}
}
