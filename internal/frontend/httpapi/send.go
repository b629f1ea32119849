package httpapi

import (
	"cmp"
	"reflect"

	"time"

	"github.com/go-json-experiment/json"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/plaintext"
)

func (a *api) send(c *call, req *wire.Send) (*wire.Sent, error) {
	return a.sendOne(c, c.mailbox(), req)
}

func (a *api) sendOne(c *call, name string, req *wire.Send) (*wire.Sent, error) {
	message, err := outgoing(name, req)
	if err != nil {
		return nil, err
	}
	results, err := a.broker.Send(c.ctx, c.topic(), []broker.Outgoing{message})
	if err != nil {
		return nil, err
	}
	return sentReply(results[0]), results[0].Err
}

func (a *api) sendBatch(c *call, req *wire.SendBatch) (reply wire.BatchResults, err error) {
	switch isList, isOne := req.Messages != nil, !reflect.ValueOf(req.BatchMessage).IsZero(); {
	case isList && isOne:
		return reply, fault.New(fault.InvalidArgument, `give "messages" or the fields of one message, not both`)
	case isOne:
		reply.Sent, err = a.sendOne(c, req.Mailbox, &req.Send)
		return reply, err
	case !isList:
		return reply, missing("messages", `a list of messages, or the fields of one, such as "body"`)
	}
	messages := make([]broker.Outgoing, len(req.Messages))
	for i := range req.Messages {
		if messages[i], err = outgoing(req.Messages[i].Mailbox, &req.Messages[i].Send); err != nil {
			return reply, fault.New(fault.CodeOf(err), `"messages.%d": %v`, i, err)
		}
	}
	results, err := a.broker.Send(c.ctx, c.topic(), messages)
	reply.Results = convertAll(results, func(sent broker.Sent) wire.BatchResult {
		if sent.Err != nil {
			return wire.BatchResult{Error: c.problem(sent.Err)}
		}
		return wire.BatchResult{Sent: sentReply(sent)}
	})
	return reply, err
}

func (a *api) supersede(c *call, req *wire.Supersede) (wire.Superseded, error) {
	control, err := outgoing(c.mailbox(), &req.Send)
	if err != nil {
		return wire.Superseded{}, err
	}
	control.Through = req.Through
	sent, err := a.broker.Supersede(c.ctx, c.topic(), req.Group, control)
	if err != nil {
		return wire.Superseded{}, err
	}
	return wire.Superseded{ID: sent.ID, Offset: sent.Offset, Duplicate: sent.Duplicate, Cut: wire.Cut(*sent.Supersede)}, nil
}

func (a *api) steer(c *call, req *wire.Steer) (*wire.Sent, error) {
	control, err := outgoing(c.mailbox(), &req.Send)
	if err != nil {
		return nil, err
	}
	sent, err := a.broker.Steer(c.ctx, c.topic(), req.Group, control)
	return sentReply(sent), err
}

func (a *api) withdraw(c *call) (wire.Withdrawn, error) {
	offset, err := c.offset()
	if err == nil {
		err = a.broker.Withdraw(c.ctx, c.topic(), c.mailbox(), offset)
	}
	if err != nil {
		return wire.Withdrawn{}, err
	}
	// It is done, whether or not the caller can be shown the message.
	reply := wire.Withdrawn{Offset: offset, States: map[string]string{}}
	if status, err := a.getMessage(c); err == nil {
		reply.Message, reply.States = &status.Message, status.States
	}
	return reply, nil
}

// DecodeMessage reads one message of a batch exactly as the API does, so that a
// client can check a file before it sends any of it.
func DecodeMessage(object []byte) (broker.Outgoing, error) {
	var message wire.BatchMessage
	if err := json.Unmarshal(object, &message, decoding); err != nil {
		return broker.Outgoing{}, explain(err, object)
	}
	return outgoing(message.Mailbox, &message.Send)
}

func outgoing(name string, req *wire.Send) (broker.Outgoing, error) {
	if req.Body != nil && req.BodyBase64 != nil {
		return broker.Outgoing{}, fault.New(fault.InvalidArgument, `give "body" or "body_base64", not both`)
	}
	if req.DeliverAt != nil && req.Delay != nil {
		return broker.Outgoing{}, fault.New(fault.InvalidDelay, `give "deliver_at" or "delay", not both`)
	}
	ifIdle, idleErr := condition("if_idle", req.IfIdle)
	fence, fenceErr := condition("fence", req.Fence)
	if err := cmp.Or(idleErr, fenceErr); err != nil {
		return broker.Outgoing{}, err
	}
	message := broker.Outgoing{
		Mailbox:   name,
		RequestID: req.RequestID,
		Orders:    broker.Orders{IfIdle: ifIdle, Fence: fence, TTL: (*time.Duration)(req.TTL)},
		Content: mailbox.Content{
			ID:         req.ID,
			Tag:        req.Tag,
			Keys:       req.Keys,
			Properties: broker.PropertyList(req.Properties),
			Body:       req.Bytes(),

			ContentType:     req.ContentType,
			ResponseTopic:   req.ResponseTopic,
			CorrelationData: req.CorrelationData,
		},
	}
	// A field tells the type by being there, even as a priority of 0 or a delay of 0s.
	if req.Priority != nil {
		message.Type, message.Priority = broker.Priority, *req.Priority
	}
	if req.Delay != nil {
		message.Type, message.Delay = broker.Delay, time.Duration(*req.Delay)
	}
	if req.DeliverAt != nil {
		message.Type, message.DeliverAt = broker.Delay, mailbox.TimeOf(*req.DeliverAt)
	}
	if req.Transaction {
		message.Type = broker.Transaction
	}
	return message, nil
}

// condition refuses an empty one, which the broker would take for none.
func condition(field string, given *string) (string, error) {
	if given == nil {
		return "", nil
	}
	if text := plaintext.Trim(*given); text != "" {
		return text, nil
	}
	return "", fault.New(fault.InvalidArgument, "%q is empty; to send with no such condition, leave it out", field)
}

func sentReply(sent broker.Sent) *wire.Sent {
	reply := &wire.Sent{ID: sent.ID, Handle: sent.Handle, Duplicate: sent.Duplicate, Cut: (*wire.Cut)(sent.Supersede)}
	if sent.Handle == "" {
		reply.Place = &wire.Place{Mailbox: sent.Mailbox, Offset: sent.Offset}
	}
	return reply
}

// missing refuses a request that lacks a field with no default.
func missing(field, want string) error {
	return fault.New(fault.InvalidArgument, "%q is missing; give %s", field, want)
}
