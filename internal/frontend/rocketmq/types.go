package rocketmq

import (
	"context"
	"maps"
	"slices"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

var messageTypes = map[broker.TopicType]pb.MessageType{
	broker.Lite:        pb.MessageType_LITE,
	broker.Normal:      pb.MessageType_NORMAL,
	broker.FIFO:        pb.MessageType_FIFO,
	broker.Delay:       pb.MessageType_DELAY,
	broker.Priority:    pb.MessageType_PRIORITY,
	broker.Transaction: pb.MessageType_TRANSACTION,
}

// typeOf returns the type of topic that a message is for.
func typeOf(system *pb.SystemProperties) (broker.TopicType, error) {
	given := system.GetMessageType()
	if given == pb.MessageType_NORMAL && system.Priority != nil && *system.Priority == 0 {
		return broker.Priority, nil // as the Node client sends priority 0
	}
	i := slices.IndexFunc(broker.TopicTypes, func(t broker.TopicType) bool { return messageTypes[t] == given })
	if i < 0 {
		return "", refuse(pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "the message type %s is unknown: give that of the topic", given)
	}
	return broker.TopicTypes[i], nil
}

// acceptedTypes returns what a producer may send to a topic. Clients check it themselves.
func acceptedTypes(topic broker.TopicType) []pb.MessageType {
	if topic == "" { // first use will fix the type
		return slices.Sorted(maps.Values(messageTypes))
	}
	accepted := []pb.MessageType{messageTypes[topic]}
	for _, other := range broker.TopicTypes {
		if other != topic && topic.Accepts(other) {
			accepted = append(accepted, messageTypes[other])
		}
	}
	return accepted
}

// mayBeOrdered reports whether a topic is ordered, or is missing and may come to be.
func (s *Service) mayBeOrdered(ctx context.Context, topic string) bool {
	kind, err := s.broker.Route(ctx, topic)
	return err != nil || kind == "" || kind.IsOrdered()
}
