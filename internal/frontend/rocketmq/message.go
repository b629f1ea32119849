package rocketmq

import (
	"crypto/md5"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// delivered is a message as a consumer gets it.
func delivered(topic *pb.Resource, d *broker.Delivery, push bool) *pb.Message {
	content := d.Content
	content.Properties = d.StockProperties()
	message := messageOf(topic, d.Type, &content, d.SentAt)
	system := message.SystemProperties
	system.ReceiptHandle = new(handle{receipt: d.Receipt, push: push}.String())
	system.QueueOffset = new(int64(d.Offset))
	system.DeliveryAttempt = new(int32(d.Attempt))
	switch {
	case d.Type == broker.Lite:
		system.LiteTopic = &d.Mailbox
	case d.Type == broker.FIFO:
		system.MessageGroup = &d.Mailbox
	case d.Origin != nil:
		system.DeadLetterQueue = &pb.DeadLetterQueue{Topic: d.Origin.Topic, MessageId: d.ID}
	}
	return message
}

// messageOf is a message as its producer sent it.
func messageOf(topic *pb.Resource, kind broker.TopicType, content *mailbox.Content, sentAt time.Time) *pb.Message {
	stamp := timestamppb.New(sentAt)
	system := &pb.SystemProperties{
		Keys:           content.Keys,
		MessageId:      content.ID,
		BodyDigest:     digest(content.Body),
		BodyEncoding:   pb.Encoding_IDENTITY,
		MessageType:    messageTypes[kind],
		BornTimestamp:  stamp,
		StoreTimestamp: stamp,
	}
	if content.Tag != "" {
		system.Tag = new(content.Tag)
	}
	switch kind {
	case broker.Priority:
		system.Priority = new(int32(content.Priority))
	case broker.Delay:
		system.DeliveryTimestamp = timestamppb.New(content.DeliverAt.Std())
	default:
	}
	return &pb.Message{Topic: topic, UserProperties: broker.PropertyMap(content.Properties), SystemProperties: system, Body: content.Body}
}

// digest is MD5 in upper-case hex. Node drops a message that has no digest, and
// the clients disagree on how to spell a CRC.
func digest(body []byte) *pb.Digest {
	const digits = "0123456789ABCDEF"
	var text [2 * md5.Size]byte
	for i, b := range md5.Sum(body) {
		text[2*i], text[2*i+1] = digits[b>>4], digits[b&0xf]
	}
	return &pb.Digest{Type: pb.DigestType_MD5, Checksum: string(text[:])}
}
