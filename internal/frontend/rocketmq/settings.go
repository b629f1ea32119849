package rocketmq

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

const (
	// pushPollTime is how long a push consumer's poll waits. It is short because
	// most clients wait out their open polls when they close.
	pushPollTime = 5 * time.Second

	// orderedBatch is how many messages a push consumer that keeps order gets in
	// one response. It runs them one after the other, so a second would wait
	// behind a stranger's turn, beyond recall.
	orderedBatch = 1
	// unorderedBatch is for the others. It is half of what a client caches for
	// each of its polls by default, since a poll whose cache is full rests for a second.
	unorderedBatch = 1024 / assignedQueues / 2
)

// resend is the producers' retry policy. The clients accept only the
// exponential kind here. A resend keeps its message id, so it is stored once.
var resend = &pb.RetryPolicy{
	MaxAttempts: 3,
	Strategy: &pb.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &pb.ExponentialBackoff{
		Initial:    durationpb.New(10 * time.Millisecond),
		Max:        durationpb.New(time.Second),
		Multiplier: 2,
	}},
}

// tryOnce stops a push consumer from running a failed listener again by
// itself, which could repeat a turn that has been superseded meanwhile. Python
// heeds only the customized kind, and Java wants a delay although it uses none.
var tryOnce = &pb.RetryPolicy{
	MaxAttempts: 1,
	Strategy: &pb.RetryPolicy_CustomizedBackoff{CustomizedBackoff: &pb.CustomizedBackoff{
		Next: []*durationpb.Duration{durationpb.New(time.Second)},
	}},
}

// mustKeepOrder reports whether any of a consumer's topics may be ordered.
func (s *Service) mustKeepOrder(ctx context.Context, client *pb.Settings) bool {
	return isLiteConsumer(client) || slices.ContainsFunc(client.GetSubscription().GetSubscriptions(), func(entry *pb.SubscriptionEntry) bool {
		return s.mayBeOrdered(ctx, entry.GetTopic().GetName())
	})
}

func isLiteConsumer(client *pb.Settings) bool {
	kind := client.GetClientType()
	return kind == pb.ClientType_LITE_PUSH_CONSUMER || kind == pb.ClientType_LITE_SIMPLE_CONSUMER
}

// settingsFor answers a client's settings with those it must work by.
func settingsFor(client *pb.Settings, keepOrder bool) (*pb.Settings, error) {
	reply := &pb.Settings{ClientType: client.ClientType}
	switch role := client.GetPubSub().(type) {
	case *pb.Settings_Publishing:
		reply.BackoffPolicy = resend
		reply.PubSub = &pb.Settings_Publishing{Publishing: &pb.Publishing{
			Topics:              role.Publishing.GetTopics(),
			MaxBodySize:         broker.MaxMessageBytes,
			ValidateMessageType: true,
		}}
	case *pb.Settings_Subscription:
		batch := int32(unorderedBatch)
		if keepOrder {
			batch = orderedBatch
		}
		reply.BackoffPolicy = tryOnce
		reply.PubSub = &pb.Settings_Subscription{Subscription: &pb.Subscription{
			Group:                 role.Subscription.GetGroup(),
			Subscriptions:         role.Subscription.GetSubscriptions(),
			Fifo:                  &keepOrder,
			ReceiveBatchSize:      &batch,
			LongPollingTimeout:    durationpb.New(pushPollTime),
			LiteSubscriptionQuota: new(int32(broker.MaxSubscriptions)),
			MaxLiteTopicSize:      new(int32(broker.MaxMailboxName)),
		}}
	default:
		return nil, refuse(pb.Code_UNRECOGNIZED_CLIENT_TYPE, "settings must describe either publishing or a subscription")
	}
	return reply, nil
}
