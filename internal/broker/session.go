package broker

import (
	"cmp"
	"context"
	"math/rand/v2"

	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Session is one connection's hold on an MQTT session. Package exchange has the rules.
// Its calls fail with [fault.Replaced] or [fault.ConsumerNotFound] once it has lost that.
type Session struct {
	broker *Broker
	ref    exchange.Ref
}

// NewSession returns a hold that is not yet connected.
func (b *Broker) NewSession(client string) (*Session, error) {
	if client == "" || len(client) > exchange.MaxName {
		return nil, fault.New(fault.InvalidConsumer, "a client id has 1 to %d bytes", exchange.MaxName)
	}
	return &Session{b, exchange.Ref{Client: client, Token: rand.Uint64()}}, nil
}

func (b *Broker) exchangeShard() shard.Port { return b.shards[shard.ExchangeShard] }

// Connect takes the session. Unless it is plainly refused, [Session.Disconnect] must follow.
func (s *Session) Connect(ctx context.Context, req exchange.Connect) (exchange.Connected, error) {
	if s.broker.serving.Err() != nil {
		return exchange.Connected{}, errDraining
	}
	if req.Will != nil {
		if err := exchange.CheckTopic(req.Will.Topic); err != nil {
			return exchange.Connected{}, err
		}
	}
	req.Ref, req.Host = s.ref, s.broker.RunID()
	return shard.Do(ctx, s.broker.exchangeShard(), shard.SessionConnect{Connect: req})
}

// Disconnect lets go of the session. It may be repeated.
func (s *Session) Disconnect(ctx context.Context, req exchange.Disconnect) error {
	req.Ref = s.ref
	_, err := shard.Do(ctx, s.broker.exchangeShard(), shard.SessionDisconnect{Disconnect: req})
	return err
}

// Submit carries out requests in order, up to a final refusal. With an error, it returns the results so far.
func (s *Session) Submit(ctx context.Context, requests []exchange.Request) (results []exchange.Result, err error) {
	if noSpace := fault.Flatten(s.broker.checkSpace()); noSpace != nil {
		for i := range requests {
			requests[i].NoSpace = noSpace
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
		results = append(results, some...)
	}
	return results, nil
}

// Trade settles deliveries and returns the next. It may be repeated.
func (s *Session) Trade(ctx context.Context, req exchange.Trade) (exchange.Traded, error) {
	req.Ref = s.ref
	return shard.Do(ctx, s.broker.exchangeShard(), shard.SessionTrade{Trade: req})
}

// WatchSessions waits a few seconds for news of this broker's sessions, which stay connected
// only while it keeps being called. After an error, any of them may have news.
func (b *Broker) WatchSessions(ctx context.Context, sentWills []uint64) (exchange.News, error) {
	watch := exchange.Watch{Host: b.RunID(), Alone: b.node == nil, Sent: sentWills}
	return shard.Do(ctx, b.exchangeShard(), shard.SessionWatch{Watch: watch})
}

// SessionFigures describes ordinary MQTT, on all nodes.
func (b *Broker) SessionFigures(ctx context.Context) (exchange.Figures, error) {
	return shard.Do(ctx, b.exchangeShard(), shard.SessionFigures{})
}

// CheckSource refuses a mailbox, or [Wildcard], that could never be subscribed to or followed.
func (b *Broker) CheckSource(ctx context.Context, topic, name string) error {
	_, err := b.Route(ctx, topic)
	return cmp.Or(err, checkMailboxOrWildcard(name))
}
