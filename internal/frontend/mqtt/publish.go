package mqtt

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A kind says which requests can be done together.
type kind uint8

const (
	ordinary  kind = iota // publishes to ordinary names, and every PUBREL
	mailboxes             // publishes to mailboxes
	alone                 // a supersede, which a refused send must not stop, or a change of subscriptions
)

func kindOf(p packet.Packet) kind {
	switch p := p.(type) {
	case *packet.Ack:
		return ordinary
	case *packet.Publish:
		if !exchange.IsMailbox(p.Topic) {
			return ordinary
		}
		supersedes := func(user packet.User) bool { return user.Key == broker.PropertySupersede }
		if strings.Count(p.Topic, "/") <= 2 && !slices.ContainsFunc(p.Properties.User, supersedes) {
			return mailboxes
		}
	}
	return alone
}

// do returns the replies to requests, as far as they go. An error ends the connection.
func (c *conn) do(kind kind, requests []request) ([]packet.Packet, error) {
	switch p := requests[0].Packet.(type) {
	case *packet.Subscribe:
		return c.subscribe(p)
	case *packet.Unsubscribe:
		return c.unsubscribe(p)
	}
	if kind == ordinary {
		return c.submit(requests)
	}
	return c.send(requests, kind == alone)
}

func (c *conn) submit(requests []request) (replies []packet.Packet, err error) {
	asked, now := make([]exchange.Request, len(requests)), mailbox.TimeOf(time.Now())
	for i, req := range requests {
		switch p := req.Packet.(type) {
		case *packet.Publish:
			asked[i] = exchange.Request{Verb: exchange.Publish, Packet: p.ID, Message: messageOf(p, now), Final: !c.canRefuse(p)}
		case *packet.Ack:
			asked[i] = exchange.Request{Verb: exchange.Release, Packet: p.ID}
		}
	}
	results, failure := c.session.Submit(c.working, asked)
	for i, result := range results {
		if p, isPublish := requests[i].Packet.(*packet.Publish); isPublish {
			if replies, err = c.acknowledge(replies, p, result.Refusal.Err()); err != nil {
				return replies, err
			}
			continue
		}
		done := &packet.Ack{Kind: packet.Pubcomp, ID: asked[i].Packet}
		if replies = append(replies, done); result.Unknown {
			done.Reason = packet.PacketIdentifierNotFound
		}
	}
	return replies, failure
}

// canRefuse reports whether p has a reply with a reason code.
func (c *conn) canRefuse(p *packet.Publish) bool { return p.QoS > 0 && c.version == packet.V5 }

// acknowledge adds the reply to a publish. It fails instead if there is none that can tell
// of the refusal, or if the client should send the message again, which no code asks for.
func (c *conn) acknowledge(replies []packet.Packet, p *packet.Publish, refusal error) ([]packet.Packet, error) {
	switch {
	case refusal != nil && (!c.canRefuse(p) || isPassing(refusal) || c.working.Err() != nil):
		return replies, refusal
	case p.QoS == 0:
		return replies, nil
	}
	ack := &packet.Ack{Kind: packet.Puback, ID: p.ID}
	if p.QoS == 2 {
		ack.Kind = packet.Pubrec
	}
	if refusal != nil {
		ack.Reason, ack.Properties = reasonFor(refusal, packet.TopicNameInvalid), c.explain(refusal, false)
	}
	return append(replies, ack), nil
}

// outgoingOf refuses what no mailbox would take. A message expiry is a ttl.
func outgoingOf(p *packet.Publish) (to destination, content mailbox.Content, err error) {
	if to, err = parseDestination(p.Topic); err == nil && p.Retain {
		err = fault.New(fault.Unsupported, "a mailbox has no retained message, since it keeps them all: publish without the retain flag")
	}
	content = contentOf(p)
	if interval := p.Properties.MessageExpiry; interval != nil && !hasProperty(&content, broker.PropertyTTL) {
		ttl := min(max(seconds(*interval), broker.MinTTL), broker.MaxTTL)
		content.Properties = append(content.Properties, mailbox.Property{Key: broker.PropertyTTL, Value: ttl.String()})
	}
	return to, content, err
}

// A refusedUpTo keeps a mailbox from getting a hole: once it has refused a message, so are
// those that the client had sent before it could know.
type refusedUpTo struct {
	number uint64
	cause  error
}

// A shipment is the messages of a run that are for one topic.
type shipment struct {
	messages []broker.Outgoing
	places   []int
}

// send does a run of publishes to mailboxes.
func (c *conn) send(requests []request, supersedes bool) (replies []packet.Packet, err error) {
	reserved, err := c.reserve(requests)
	if err != nil {
		return nil, err
	}
	in := &c.inbox
	maps.DeleteFunc(in.refused, func(_ address, r refusedUpTo) bool { return r.number < requests[0].number })
	refusals, shipments := make([]error, len(requests)), map[string]*shipment{}
	refuse := func(i int, to address, cause error) {
		earlier, isLater := in.refused[to]
		if refusals[i] = cause; isLater && fault.CodeOf(cause) == fault.EarlierRefused {
			refusals[i] = earlier.cause
		} else if !isLater && fault.CodeOf(cause) != fault.TooLate { // a stop with nothing to cancel leaves no hole
			if in.refused == nil {
				in.refused = map[address]refusedUpTo{}
			}
			in.refused[to] = refusedUpTo{in.lastNumber(), cause}
		}
	}
	for i, req := range requests {
		to, content, err := outgoingOf(req.Packet.(*packet.Publish))
		if !supersedes {
			err = cmp.Or(err, in.refused[to.address].cause)
		}
		if err != nil {
			refuse(i, to.address, err)
			continue
		}
		s := shipments[to.topic]
		if s == nil {
			s = &shipment{messages: make([]broker.Outgoing, 0, len(requests)/(1+len(shipments)*len(shipments)))}
			shipments[to.topic] = s
		}
		s.messages, s.places = append(s.messages, to.outgoing(content, reserved[i].requestID)), append(s.places, i)
	}
	for topic, s := range shipments {
		results, err := c.service.broker.Send(c.working, topic, s.messages)
		for j, i := range s.places {
			if cause := err; cause != nil || results[j].Err != nil {
				if cause == nil {
					cause = results[j].Err
				}
				refuse(i, address{topic, s.messages[j].Mailbox}, cause)
			}
		}
	}

	if err := c.forget(requests, reserved, refusals); err != nil {
		return nil, err
	}
	for i, req := range requests {
		if replies, err = c.acknowledge(replies, req.Packet.(*packet.Publish), refusals[i]); err != nil {
			break
		}
	}
	return replies, err
}

type reservation struct {
	requestID string
	isNew     bool
}

// reserve returns a request id for each publish of QoS 2, by its place. The session and the
// mailbox are on different shards, so it is the id that makes a resend harmless.
func (c *conn) reserve(requests []request) (map[int]reservation, error) {
	var asked []exchange.Request
	var places []int
	for i, req := range requests {
		if p := req.Packet.(*packet.Publish); p.QoS == 2 {
			asked, places = append(asked, exchange.Request{Verb: exchange.Reserve, Packet: p.ID}), append(places, i)
		}
	}
	results, err := c.session.Submit(c.working, asked)
	ids := make(map[int]reservation, len(results))
	for j, result := range results {
		ids[places[j]] = reservation{requestID(result.Serial), result.Unknown}
	}
	return ids, err
}

// forget undoes reserve for those that are refused, since no PUBREL will follow and the packet
// id would swallow the next message. One that an earlier try may have stored, and that gets
// no answer now, keeps its reservation for the next.
func (c *conn) forget(requests []request, reserved map[int]reservation, refusals []error) error {
	var asked []exchange.Request
	isAnswered := true
	for i, req := range requests {
		p, refusal := req.Packet.(*packet.Publish), refusals[i]
		isAnswered = isAnswered && (refusal == nil || c.canRefuse(p) && !isPassing(refusal))
		if p.QoS == 2 && refusal != nil && !isPassing(refusal) && (isAnswered || reserved[i].isNew) {
			asked = append(asked, exchange.Request{Verb: exchange.Release, Packet: p.ID})
		}
	}
	_, err := c.session.Submit(c.working, asked)
	return err
}
