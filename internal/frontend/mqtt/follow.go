package mqtt

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A follower waits for the next publishes of a reader or a watch.
type follower func(context.Context) ([]packet.Packet, error)

// follow starts a live reader or a watch for supersedes, in place of any with the same filter.
// Both are QoS 0, and so pass the window by.
func (c *conn) follow(from source, sub exchange.Subscription) error {
	b, s := c.service.broker, &c.sources
	open := func(ctx context.Context, start mailbox.Position) (follower, error) {
		if from.notices {
			return watchSupersedes(ctx, b, from.address, &sub)
		}
		return readMailbox(ctx, b, from.address, start, &sub)
	}
	live := mailbox.Position{Kind: mailbox.AtEnd}
	next, err := open(c.working, live)
	if err != nil && fault.CodeOf(err) != fault.TopicNotFound {
		return err
	}
	if stop := s.followers[sub.Filter]; stop != nil {
		stop()
	}
	ctx, stop := context.WithCancel(c.open)
	s.followers[sub.Filter] = stop
	s.following.Go(func() {
		for ctx.Err() == nil {
			var publishes []packet.Packet
			if next != nil {
				publishes, err = next(ctx)
			}
			switch {
			case ctx.Err() != nil:
			case err == nil:
				c.write(publishes...)
			case isPassing(err):
				if pause(ctx); next == nil {
					next, err = open(ctx, broker.AwaitedStart(live))
				}
			default:
				if err = b.AwaitTopic(ctx, from.topic, err, func() error { return nil }); err == nil {
					next, err = open(ctx, broker.AwaitedStart(live))
				} else if ctx.Err() == nil {
					c.hangUp(err)
				}
			}
		}
	})
	return nil
}

func readMailbox(ctx context.Context, b *broker.Broker, from address, start mailbox.Position, sub *exchange.Subscription) (follower, error) {
	reader, err := paced(ctx, func() (*broker.Reader, error) { return b.Follow(ctx, from.topic, from.mailbox, start) })
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (publishes []packet.Packet, err error) {
		stretch, err := reader.Next(ctx, time.Hour)
		for _, m := range stretch.Messages {
			publishes = append(publishes, publishOfMessage(from.topic, &broker.Delivery{Message: m}, sub))
		}
		return publishes, err
	}, nil
}

type notice struct {
	Mailbox  string `json:"mailbox"`
	ID       string `json:"id"`
	Boundary uint64 `json:"boundary"`
}

func watchSupersedes(ctx context.Context, b *broker.Broker, from address, sub *exchange.Subscription) (follower, error) {
	watch, err := b.WatchSupersedes(ctx, from.topic, from.mailbox)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (publishes []packet.Packet, err error) {
		notices, err := watch.Next(ctx)
		for _, n := range notices {
			p := &packet.Publish{Topic: address{from.topic, n.Mailbox}.String() + "/control"}
			p.Payload, _ = json.Marshal(notice{n.Mailbox, n.ID, n.Boundary}) // text and a number cannot fail
			if p.Properties.ContentType, p.Properties.PayloadIsText = "application/json", true; sub.ID != 0 {
				p.Properties.SubscriptionIDs = []uint32{sub.ID}
			}
			publishes = append(publishes, p)
		}
		return publishes, err
	}, nil
}
