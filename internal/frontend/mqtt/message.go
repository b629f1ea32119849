package mqtt

import (
	"math"
	"strconv"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func contentOf(p *packet.Publish) mailbox.Content {
	given := &p.Properties
	content := mailbox.Content{
		Body: p.Payload, IsText: given.PayloadIsText, ContentType: given.ContentType,
		ResponseTopic: given.ResponseTopic, CorrelationData: given.CorrelationData,
	}
	for _, user := range given.User {
		content.Properties = append(content.Properties, mailbox.Property(user))
	}
	return content
}

// messageOf counts any expiry from since.
func messageOf(p *packet.Publish, since mailbox.Time) *exchange.Message {
	content := contentOf(p)
	m := &exchange.Message{Topic: p.Topic, QoS: p.QoS, Retain: p.Retain, Empty: len(p.Payload) == 0, Content: content.Pack()}
	if interval := p.Properties.MessageExpiry; interval != nil {
		m.ExpiresAt = since.Add(max(seconds(*interval), 1))
	}
	return m
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func sessionExpiry(n uint32) time.Duration {
	if n == math.MaxUint32 {
		return exchange.Forever
	}
	return seconds(n)
}

func publishOf(topic string, content *mailbox.Content) *packet.Publish {
	p := &packet.Publish{Topic: topic, Payload: content.Body, Properties: packet.Properties{
		PayloadIsText: content.IsText, ContentType: harmless(content.ContentType),
		ResponseTopic: harmless(content.ResponseTopic), CorrelationData: content.CorrelationData,
	}}
	for _, property := range content.Properties {
		p.Properties.User = append(p.Properties.User, packet.User{Key: harmless(property.Key), Value: harmless(property.Value)})
	}
	return p
}

func publishOfEntry(e *exchange.Entry) (*packet.Publish, error) {
	content, err := e.Content.Unpack()
	p := publishOf(e.Topic, &content)
	p.QoS, p.Retain, p.Properties.SubscriptionIDs = e.QoS, e.Retain, e.SubscriptionIDs
	p.Properties.MessageExpiry = expiryOf(e.ExpiresAt)
	return p, err
}

// expiryOf returns the seconds left until a time, or nil for none.
func expiryOf(at mailbox.Time) *uint32 {
	if at == 0 {
		return nil
	}
	return new(uint32(max(math.Ceil(time.Until(at.Std()).Seconds()), 0)))
}

// publishOfMessage is for a mailbox's message, which has no receipt if it is for a reader.
func publishOfMessage(topic string, d *broker.Delivery, sub *exchange.Subscription) *packet.Publish {
	content := d.Content
	content.Properties = append(d.StockProperties(), mailbox.Property{Key: broker.PropertyID, Value: d.ID})
	if d.Receipt != "" {
		content.Properties = append(content.Properties, mailbox.Property{Key: broker.PropertyAttempt, Value: strconv.Itoa(d.Attempt)})
	}
	p := publishOf(address{topic, d.Mailbox}.String(), &content)
	p.Properties.MessageExpiry = expiryOf(d.ExpiresAt)
	if p.QoS = min(sub.QoS, 1); sub.ID != 0 {
		p.Properties.SubscriptionIDs = []uint32{sub.ID}
	}
	return p
}
