package rocketmq_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// marks returns the system properties that are particular to each type but lite.
func marks() map[broker.TopicType]*pb.SystemProperties {
	return map[broker.TopicType]*pb.SystemProperties{
		broker.Normal:      {MessageType: pb.MessageType_NORMAL},
		broker.FIFO:        {MessageType: pb.MessageType_FIFO, MessageGroup: new("order 7/ü")},
		broker.Priority:    {MessageType: pb.MessageType_PRIORITY, Priority: new(int32(7))},
		broker.Delay:       {MessageType: pb.MessageType_DELAY, DeliveryTimestamp: &timestamppb.Timestamp{Seconds: 1000}},
		broker.Transaction: {MessageType: pb.MessageType_TRANSACTION},
	}
}

func eachType(t *testing.T, test func(*testing.T, *fixture, broker.TopicType)) {
	for kind := range marks() {
		t.Run(string(kind), func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) { test(t, f, kind) })
		})
	}
}

// sendAs sends a message that can be delivered at once.
func (f *fixture) sendAs(kind broker.TopicType, body string) {
	f.t.Helper()
	if sent := f.store(f.typed(body, marks()[kind])); kind == broker.Transaction {
		wantCode(f.t, f.end(sent.GetTransactionId(), pb.TransactionResolution_COMMIT), pb.Code_OK)
	}
}

func TestFirstUseFixesTheType(t *testing.T) {
	eachType(t, func(t *testing.T, f *fixture, kind broker.TopicType) {
		f.sendAs(kind, "A")
		accepted := []pb.MessageType{marks()[kind].GetMessageType()}
		if kind == broker.Priority {
			accepted = append(accepted, pb.MessageType_NORMAL)
		}
		if got := f.route().GetAcceptMessageTypes(); !slices.Equal(got, accepted) {
			t.Errorf("the route accepts %v, want %v", got, accepted)
		}
		for _, other := range marks() {
			if !slices.Contains(accepted, other.GetMessageType()) {
				wantCode(t, f.trySend(f.typed("B", other)).GetStatus(), pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE)
			}
		}
		wantCode(t, f.trySend(f.message("chat-1", "B")).GetStatus(), pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE)

		s := f.simple("x").expectWithin(time.Second, "A").GetSystemProperties()
		got := &pb.SystemProperties{
			MessageType: s.MessageType, MessageGroup: s.MessageGroup, LiteTopic: s.LiteTopic,
			Priority: s.Priority, DeliveryTimestamp: s.DeliveryTimestamp, DeadLetterQueue: s.DeadLetterQueue,
		}
		if want := marks()[kind]; !proto.Equal(got, want) {
			t.Errorf("it arrives with %v, want %v", got, want)
		}
	})
}

func TestPriorityZeroMayComeAsNormal(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.store(f.typed("low", &pb.SystemProperties{MessageType: pb.MessageType_NORMAL, Priority: new(int32(0))}))
		f.sendAs(broker.Priority, "high")
		f.store(f.normal("low"))
		req := f.simple("x").request()
		req.BatchSize = 1
		for _, body := range []string{"high", "low", "low"} {
			if s := f.simple("x").expectFrom(req, body).GetSystemProperties(); s.Priority == nil || s.MessageType != pb.MessageType_PRIORITY {
				t.Fatalf("it arrives with %v", s)
			}
		}
	})
}

func TestRefusedMessageFixesNoType(t *testing.T) {
	type system = pb.SystemProperties
	run(t, func(t *testing.T, f *fixture) {
		delay := func(at *timestamppb.Timestamp) *system {
			return &system{MessageType: pb.MessageType_DELAY, DeliveryTimestamp: at}
		}
		for want, systems := range map[pb.Code][]*system{
			pb.Code_ILLEGAL_MESSAGE_GROUP: {{MessageType: pb.MessageType_FIFO}, {MessageType: pb.MessageType_FIFO, MessageGroup: new("a\nb")}},
			pb.Code_ILLEGAL_DELIVERY_TIME: {
				delay(timestamppb.New(time.Now().AddDate(0, 0, 31))),
				delay(timestamppb.New(time.Now().AddDate(1000, 0, 0))),
				delay(&timestamppb.Timestamp{Seconds: time.Now().UnixMilli()}),
				delay(&timestamppb.Timestamp{Seconds: -1}),
			},
			pb.Code_BAD_REQUEST: {
				{MessageType: pb.MessageType_PRIORITY, Priority: new(int32(-1))},
				{MessageType: pb.MessageType_PRIORITY, Priority: new(int32(10))},
			},
			pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE: {
				{MessageType: 99},
				{MessageType: pb.MessageType_NORMAL, MessageGroup: new("g")},
				{MessageType: pb.MessageType_NORMAL, Priority: new(int32(1))},
				{MessageType: pb.MessageType_TRANSACTION, DeliveryTimestamp: timestamppb.Now()},
			},
		} {
			for _, s := range systems {
				wantCode(t, f.trySend(f.typed("A", s)).GetStatus(), want)
			}
		}
		if types := f.route().GetAcceptMessageTypes(); len(types) != len(broker.TopicTypes) {
			t.Fatalf("the route accepts only %v", types)
		}
	})
}

// A listener's failure comes as either call, and the client's own delay is ignored.
func TestFailureEndsInTheDeadLetterTopic(t *testing.T) {
	eachType(t, func(t *testing.T, f *fixture, kind broker.TopicType) {
		f.sendAs(kind, "A")
		f.putGroup(broker.GroupPatch{MaxAttempts: patch.Set(3), Backoff: patch.Set([]time.Duration{2 * time.Second})})
		x := f.push("x")
		a, failed := x.expectWithin(time.Second, "A"), time.Now()
		wantCode(t, x.change(handleOf(a), 0, false), pb.Code_OK)
		a = x.expectWithin(5*time.Second, "A")
		wantElapsed(t, failed, 2*time.Second)
		failed = time.Now()
		x.fail(handleOf(a))
		a = x.expectWithin(5*time.Second, "A")
		wantElapsed(t, failed, 2*time.Second)
		wantAttempt(t, a, 3)
		wantCode(t, x.change(handleOf(a), time.Hour, false), pb.Code_OK)

		y := f.push("y")
		y.topic, y.group = &pb.Resource{Name: "%DLQ%agents"}, &pb.Resource{Name: "menders"}
		route, err := f.rpc.QueryRoute(t.Context(), &pb.QueryRouteRequest{Topic: y.topic, Endpoints: used})
		must(t, err)
		wantCode(t, route.GetStatus(), pb.Code_OK)
		letter := y.expectWithin(time.Second, "A")
		origin := &pb.DeadLetterQueue{Topic: topic.Name, MessageId: a.GetSystemProperties().GetMessageId()}
		if s := letter.GetSystemProperties(); !proto.Equal(s.GetDeadLetterQueue(), origin) || s.GetMessageType() != pb.MessageType_NORMAL {
			t.Fatalf("the dead letter has %v", s)
		}
		y.ack(letter)

		forged := f.normal("B")
		forged.Topic = y.topic
		wantCode(t, f.trySend(forged).GetStatus(), pb.Code_ILLEGAL_TOPIC)
	})
}

func TestOnlyUnorderedPushConsumersGetBatches(t *testing.T) {
	eachType(t, func(t *testing.T, f *fixture, kind broker.TopicType) {
		for range 40 {
			if kind == broker.FIFO {
				f.store(f.typed("A", &pb.SystemProperties{MessageType: pb.MessageType_FIFO, MessageGroup: new(f.newID())}))
			} else {
				f.sendAs(kind, "A")
			}
		}
		time.Sleep(time.Second) // for the delayed ones
		x, want := f.push("x"), 32
		told := x.telemetry().exchange(consumerSettings(pb.ClientType_PUSH_CONSUMER)).GetSubscription()
		if told.GetFifo() != kind.IsOrdered() || (told.GetReceiveBatchSize() == 1) != kind.IsOrdered() {
			t.Errorf("it is told %v", told)
		}
		if kind.IsOrdered() {
			want = 1
		}
		if got, _ := x.poll(x.request()); len(got) != want {
			t.Errorf("the response has %d messages, want %d", len(got), want)
		}
	})
}

func TestConsumerKeepsOrderIfAnyTopicMayNeedIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.create(broker.Normal)
		keepsOrder := func(m telemetry, other string) bool {
			settings := consumerSettings(pb.ClientType_PUSH_CONSUMER)
			s := settings.GetSubscription()
			s.Subscriptions = append(s.Subscriptions, &pb.SubscriptionEntry{Topic: &pb.Resource{Name: other}})
			return m.exchange(settings).GetSubscription().GetFifo()
		}
		early := f.push("x").telemetry()
		if !keepsOrder(early, "normal") {
			t.Error("not told to keep order for a topic that does not exist")
		}
		for _, kind := range broker.TopicTypes {
			_, _, err := f.broker.PutTopic(t.Context(), string(kind), broker.TopicPatch{Type: patch.Set(kind)})
			must(t, err)
			if got := keepsOrder(f.push("y").telemetry(), string(kind)); got != kind.IsOrdered() {
				t.Errorf("beside a %s topic, fifo is %t", kind, got)
			}
		}
		if !keepsOrder(early, "normal") {
			t.Error("a running consumer is told to change its ways")
		}
	})
}

func TestLiteSubscriptionNeedsALiteTopic(t *testing.T) {
	eachType(t, func(t *testing.T, f *fixture, kind broker.TopicType) {
		f.create(kind)
		for _, req := range []*pb.SyncLiteSubscriptionRequest{
			{Action: pb.LiteSubscriptionAction_PARTIAL_ADD, LiteTopicSet: []string{"chat-1"}},
			{Action: pb.LiteSubscriptionAction_PARTIAL_ADD, LiteTopicSet: []string{"*"}},
			{Action: pb.LiteSubscriptionAction_COMPLETE_ADD},
		} {
			wantCode(t, f.push("x").trySync(req), pb.Code_ILLEGAL_TOPIC)
		}
	})
}
