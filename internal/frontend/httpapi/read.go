package httpapi

import (
	"strconv"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) listMessages(c *call) (reply wire.MessageList, err error) {
	from, err := c.from()
	if err != nil {
		return reply, err
	}
	limit, err := c.limit()
	if err != nil {
		return reply, err
	}
	stretch, err := a.broker.Read(c.ctx, c.topic(), c.mailbox(), from, limit)
	reply = wire.MessageList{Messages: convertAll(stretch.Messages, messageReply), Gap: (*wire.Gap)(stretch.Gap)}
	if stretch.More {
		reply.Next = &stretch.Next
	}
	return reply, err
}

func (c *call) offset() (uint64, error) {
	text := c.pathValue("offset")
	offset, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fault.New(fault.InvalidArgument, "%.40q is not an offset; give a whole number from 0 up", text)
	}
	return offset, nil
}

func (a *api) getMessage(c *call) (reply wire.MessageStatus, err error) {
	offset, err := c.offset()
	if err != nil {
		return reply, err
	}
	message, err := a.broker.Message(c.ctx, c.topic(), c.mailbox(), offset)
	if err != nil {
		return reply, err
	}
	statuses, err := a.broker.Statuses(c.ctx, c.topic(), c.mailbox(), []broker.Message{message})
	if err != nil {
		return reply, err
	}
	reply = wire.MessageStatus{Message: messageReply(message), States: map[string]string{}}
	for group, status := range statuses[0] {
		reply.States[group] = string(status)
	}
	return reply, nil
}

func messageReply(message broker.Message) wire.Message {
	reply := wire.Message{
		ID:         message.ID,
		Mailbox:    message.Mailbox,
		Offset:     message.Offset,
		Payload:    wire.NewPayload(message.Body),
		Properties: broker.PropertyMap(message.Properties),
		Tag:        message.Tag,
		Keys:       message.Keys,
		SentAt:     message.SentAt.UTC(),
		DeliverAt:  message.DeliverAt.Std(),
		ExpiresAt:  message.ExpiresAt.Std(),
		Priority:   message.Priority,
		Control:    message.Control,
		Envelope:   wire.Envelope{ContentType: message.ContentType, ResponseTopic: message.ResponseTopic, CorrelationData: message.CorrelationData},
	}
	if message.Control == broker.ControlSupersede {
		reply.Boundary = new(message.Boundary)
	}
	return reply
}
