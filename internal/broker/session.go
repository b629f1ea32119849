package broker

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Session is one connection's hold on an MQTT session. Package exchange has the rules.
// Its calls fail with [fault.Replaced] or [fault.ConsumerNotFound] once it has lost that.
type Session struct {
	broker *Broker
	caller *access.Caller
	ref    exchange.Ref
}

// NewSession returns a hold that is not yet connected. Each key has client ids of its own.
func (b *Broker) NewSession(ctx context.Context, client string) (*Session, error) {
	c, err := b.Caller(ctx)
	if err != nil {
		return nil, err
	}
	if client == "" || len(client) > exchange.MaxName {
		return nil, fault.New(fault.InvalidConsumer, "a client id has 1 to %d bytes", exchange.MaxName)
	}
	return &Session{b, c, exchange.Ref{Client: c.Own(client), Token: rand.Uint64()}}, c.Spend(access.Calls)
}

// Name returns the client id as [Broker.WatchSessions] gives it.
func (s *Session) Name() string { return s.ref.Client }

func (b *Broker) exchangeShard() shard.Port { return b.shards[shard.ExchangeShard] }

// CheckWill refuses a will for an ordinary name, as [Session.Connect] would. will may be nil.
func (s *Session) CheckWill(will *exchange.Message) error {
	if will == nil {
		return nil
	}
	if err := exchange.CheckTopic(will.Topic); err != nil || exchange.IsMailbox(will.Topic) {
		return err
	}
	return s.caller.NeedMQTT(access.Send, will.Topic, "")
}

// Connect takes the session. Unless it is plainly refused, [Session.Disconnect] must follow.
// A will for a mailbox must have passed [Broker.CheckWill].
func (s *Session) Connect(ctx context.Context, req exchange.Connect) (exchange.Connected, error) {
	if s.broker.serving.Err() != nil {
		return exchange.Connected{}, errDraining
	}
	if err := cmp.Or(s.caller.Err(), s.CheckWill(req.Will)); err != nil {
		return exchange.Connected{}, err
	}
	req.Ref, req.Host, req.List = s.ref, s.broker.RunID(), s.caller != access.Anyone
	connected, err := shard.Do(ctx, s.broker.exchangeShard(), shard.SessionConnect{Connect: req})
	if err == nil && req.List {
		if err = s.dropForbidden(ctx, &connected); err != nil {
			err = fault.New(fault.OutcomeUnknown, "the session could not be resumed: %v", err)
		}
	}
	return connected, err
}

// dropForbidden ends the stored subscriptions for which the key has lost the grants.
func (s *Session) dropForbidden(ctx context.Context, connected *exchange.Connected) error {
	var drops []exchange.Request
	for _, filter := range connected.Filters {
		if s.permitFilter(filter) != nil {
			drops = append(drops, exchange.Request{Verb: exchange.Unsubscribe, Subscription: &exchange.Subscription{Filter: filter}})
		}
	}
	_, err := s.Submit(ctx, drops)
	return err
}

// permitFilter leaves a filter of mailboxes to the call that consumes or reads them.
func (s *Session) permitFilter(filter string) error {
	switch share, rest := exchange.SplitShare(filter); {
	case exchange.IsMailbox(rest) || exchange.CheckFilter(filter) != nil:
		return nil
	case share != "":
		return s.caller.NeedMQTT(access.Consume, rest, share)
	case s.caller.NeedMQTT(access.Consume, rest, access.All) == nil: // not if that is for some groups only
		return nil
	default:
		return s.caller.NeedMQTT(access.Read, rest, "")
	}
}

func (s *Session) permit(req *exchange.Request) error {
	switch req.Verb {
	case exchange.Publish:
		if err := cmp.Or(s.caller.Err(), s.caller.NeedMQTT(access.Send, req.Message.Topic, "")); err != nil {
			return err
		}
		return s.caller.Spend(access.Messages)
	case exchange.Subscribe:
		return cmp.Or(s.caller.Err(), s.permitFilter(req.Subscription.Filter))
	default:
		return nil
	}
}

// Disconnect lets go of the session. It may be repeated.
func (s *Session) Disconnect(ctx context.Context, req exchange.Disconnect) error {
	req.Ref = s.ref
	_, err := shard.Do(ctx, s.broker.exchangeShard(), shard.SessionDisconnect{Disconnect: req})
	return err
}

// Submit carries out requests in order, up to a final refusal. With an error, it returns the results so far.
func (s *Session) Submit(ctx context.Context, requests []exchange.Request) (results []exchange.Result, err error) {
	noSpace := s.broker.CheckSpace()
	for i := 0; i < len(requests) && (noSpace != nil || s.caller != access.Anyone); i++ {
		req := &requests[i]
		if req.Refusal = fault.Flatten(s.permit(req)); req.Refusal == nil && req.Verb == exchange.Publish {
			req.Refusal = fault.Flatten(noSpace)
		}
	}
	for n := 0; n < len(requests); n = len(results) {
		if n > 0 && requests[n-1].Final && results[n-1].Refusal != nil {
			break
		}
		some, err := shard.Do(ctx, s.broker.exchangeShard(), shard.SessionSubmit{Ref: s.ref, Requests: requests[n:]})
		if err != nil {
			return results, err
		}
		for i := range some {
			isFull := requests[n+i].Verb == exchange.Publish && fault.CodeOf(some[i].Refusal.Err()) == fault.MailboxFull
			if isFull && !s.caller.May(access.Read, access.Everything) {
				some[i].Refusal = fault.Flatten(errNoRoom) // the refusal may name another key's client
			}
		}
		results = append(results, some...)
	}
	return results, nil
}

var errNoRoom = fault.New(fault.MailboxFull, "there is no room for the message: a subscriber's queue is full, or the retained messages are at their limit")

// Trade settles deliveries and returns the next. It may be repeated. What was queued under
// grants that the key has lost since is declined.
func (s *Session) Trade(ctx context.Context, req exchange.Trade) (exchange.Traded, error) {
	req.Ref = s.ref
	traded, err := shard.Do(ctx, s.broker.exchangeShard(), shard.SessionTrade{Trade: req})
	if err != nil || s.caller == access.Anyone || len(traded.Deliveries) == 0 {
		return traded, err
	}
	declines := exchange.Trade{Ref: s.ref, Room: -1}
	traded.Deliveries = slices.DeleteFunc(traded.Deliveries, func(d exchange.Delivery) bool {
		forbidden := s.caller.NeedMQTT(access.Consume|access.Read, d.Topic, "") != nil
		if forbidden {
			declines.Acks = append(declines.Acks, exchange.Ack{Offset: d.Offset, Mark: exchange.Declined})
		}
		return forbidden
	})
	if err = s.caller.Err(); err == nil && len(declines.Acks) > 0 {
		traded.More = true
		_, err = shard.Do(ctx, s.broker.exchangeShard(), shard.SessionTrade{Trade: declines})
	}
	if err != nil {
		return exchange.Traded{}, err
	}
	return traded, nil
}

// CheckWill refuses a will for a mailbox that the caller could not send now.
func (b *Broker) CheckWill(ctx context.Context, topic string, will Outgoing) error {
	c, err := b.Caller(ctx)
	if err != nil {
		return err
	}
	if err = will.vet(); err == nil {
		_, err = b.permit(c, topic, &will)
	}
	if err != nil {
		return err
	}
	kind, err := b.Route(ctx, topic)
	if err == nil || fault.CodeOf(err) == fault.TopicNotFound { // it may exist by then
		kind = cmp.Or(kind, will.kind())
		err = will.checkType(kind)
	}
	return err
}

// SendWill sends one that has passed [Broker.CheckWill], whatever has become of its key.
func (b *Broker) SendWill(ctx context.Context, topic string, will Outgoing) error {
	_, err := b.sendOne(access.NewContext(ctx, access.Executor), topic, will)
	return err
}

// WatchSessions waits a few seconds for news of this broker's sessions, which stay connected
// only while it keeps being called. After an error, any of them may have news.
func (b *Broker) WatchSessions(ctx context.Context, sentWills []uint64) (exchange.News, error) {
	watch := exchange.Watch{Host: b.RunID(), Alone: b.node == nil, Sent: sentWills}
	return shard.Do(ctx, b.exchangeShard(), shard.SessionWatch{Watch: watch})
}

// SessionFigures describes ordinary MQTT, on all nodes.
func (b *Broker) SessionFigures(ctx context.Context) (exchange.Figures, error) {
	if err := b.CheckMonitor(ctx); err != nil {
		return exchange.Figures{}, err
	}
	return shard.Do(ctx, b.exchangeShard(), shard.SessionFigures{})
}

// CheckSource refuses a mailbox, or [Wildcard], that the caller could never consume in a group,
// or with "" follow or watch.
func (b *Broker) CheckSource(ctx context.Context, topic, name, group string) error {
	_, err := b.Route(ctx, topic)
	t, _ := b.findTopic(topic) // Route has said whether it may be missing
	if err = cmp.Or(err, t.checkMailboxOrWildcard(name)); err != nil || group == "" {
		return err
	}
	if _, _, err = b.admit(ctx, topic, group, []string{name}); err != nil || t == nil || name == Wildcard {
		return err
	}
	return t.checkLite()
}
