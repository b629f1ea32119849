package rocketmq

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// SendMessage stores messages. One that carries cubby_supersede is a control
// message; the broker sees to that.
func (s *Service) SendMessage(ctx context.Context, req *pb.SendMessageRequest) (*pb.SendMessageResponse, error) {
	topic, batch, err := batchOf(req.GetMessages())
	var results []broker.Sent
	if err == nil {
		results, err = s.broker.Send(ctx, topic, batch)
	}
	if err != nil {
		return &pb.SendMessageResponse{Status: s.status(err)}, nil
	}
	entries := make([]*pb.SendResultEntry, len(results))
	for i := range results {
		entries[i] = s.sendResult(batch[i].Type, &results[i])
	}
	return &pb.SendMessageResponse{Status: overall(entries), Entries: entries}, nil
}

func (s *Service) sendResult(kind broker.TopicType, sent *broker.Sent) *pb.SendResultEntry {
	entry := &pb.SendResultEntry{MessageId: sent.ID, Offset: int64(sent.Offset)}
	err := sent.Err
	switch kind {
	case broker.FIFO:
		err = recode(err, fault.InvalidMailbox, pb.Code_ILLEGAL_MESSAGE_GROUP)
	case broker.Delay:
		entry.RecallHandle = sent.Handle
	case broker.Transaction:
		entry.TransactionId = sent.Handle
	default:
	}
	entry.Status = s.status(err)
	return entry
}

func batchOf(messages []*pb.Message) (topic string, batch []broker.Outgoing, err error) {
	if len(messages) == 0 {
		return "", nil, refuse(pb.Code_BAD_REQUEST, "the request holds no message")
	}
	if err := broker.CheckBatchCount(len(messages)); err != nil { // before any is unpacked
		return "", nil, err
	}
	topic, batch = messages[0].GetTopic().GetName(), make([]broker.Outgoing, len(messages))
	var bodies unpacker
	for i, message := range messages {
		if other := message.GetTopic().GetName(); other != topic {
			return "", nil, refuse(pb.Code_BAD_REQUEST, "the request mixes topics %.130q and %.130q: send one request for each", topic, other)
		}
		if batch[i], err = outgoing(message, &bodies); err != nil {
			return "", nil, err
		}
	}
	return topic, batch, nil
}

func outgoing(message *pb.Message, bodies *unpacker) (m broker.Outgoing, err error) {
	system := message.GetSystemProperties()
	if m.Type, err = typeOf(system); err != nil {
		return m, err
	}
	// The broker has one name for both, so it cannot tell a mix-up.
	group, lite := system.GetMessageGroup(), system.GetLiteTopic()
	if group != "" && m.Type != broker.FIFO || lite != "" && m.Type != broker.Lite {
		return m, refuse(pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE,
			"only a FIFO message can have a message group, and only a lite one a lite topic; this one is of type %s", system.GetMessageType())
	}
	m.Mailbox = cmp.Or(group, lite)
	m.Content = mailbox.Content{
		ID:         system.GetMessageId(),
		Tag:        system.GetTag(),
		Keys:       system.GetKeys(),
		Properties: broker.PropertyList(message.GetUserProperties()),
		Priority:   int(system.GetPriority()),
	}
	if m.DeliverAt, err = deliveryTime(system.GetDeliveryTimestamp()); err != nil {
		return m, err
	}
	m.Body, err = bodies.unpack(system.GetBodyEncoding(), message.GetBody())
	return m, err
}

func deliveryTime(stamp *timestamppb.Timestamp) (mailbox.Time, error) {
	if stamp == nil {
		return 0, nil
	}
	if !stamp.IsValid() || stamp.GetSeconds() < 0 {
		return 0, refuse(pb.Code_ILLEGAL_DELIVERY_TIME,
			"the delivery time, %d seconds after 1970, is out of range: check its unit", stamp.GetSeconds())
	}
	return mailbox.TimeOf(stamp.AsTime()), nil
}
