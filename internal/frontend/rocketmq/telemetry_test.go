package rocketmq_test

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

type telemetry struct {
	t      *testing.T
	stream pb.MessagingService_TelemetryClient
}

func (c consumer) telemetry() telemetry {
	c.t.Helper()
	stream, err := c.rpc.Telemetry(c.ctx)
	must(c.t, err)
	return telemetry{c.t, stream}
}

func (m telemetry) next() *pb.TelemetryCommand {
	m.t.Helper()
	command, err := m.stream.Recv()
	must(m.t, err)
	return command
}

func (m telemetry) try(settings *pb.Settings) *pb.TelemetryCommand {
	m.t.Helper()
	must(m.t, m.stream.Send(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: settings}}))
	return m.next()
}

// exchange fails unless the very next command is the answer to settings.
func (m telemetry) exchange(settings *pb.Settings) *pb.Settings {
	m.t.Helper()
	command := m.try(settings)
	wantCode(m.t, command.GetStatus(), pb.Code_OK)
	if command.GetSettings() == nil {
		m.t.Fatalf("got %v, want settings", command)
	}
	return command.GetSettings()
}

func (m telemetry) wantNotice(mailbox string) {
	m.t.Helper()
	command := m.next()
	wantCode(m.t, command.GetStatus(), pb.Code_OK)
	if command.GetNotifyUnsubscribeLiteCommand().GetLiteTopic() != mailbox {
		m.t.Fatalf("got %v, want a notice for %s", command, mailbox)
	}
}

func (m telemetry) wantCleanEnd() {
	m.t.Helper()
	if command, err := m.stream.Recv(); !errors.Is(err, io.EOF) {
		m.t.Fatalf("got %v and %v, want the end of the stream", command, err)
	}
}

func consumerSettings(kind pb.ClientType) *pb.Settings {
	return &pb.Settings{ClientType: &kind, PubSub: &pb.Settings_Subscription{Subscription: &pb.Subscription{
		Group: group, Subscriptions: []*pb.SubscriptionEntry{{Topic: topic}},
	}}}
}

func TestSettings(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		m := f.push("x").telemetry()
		must(t, m.stream.Send(&pb.TelemetryCommand{})) // is ignored
		wantCode(t, m.try(&pb.Settings{}).GetStatus(), pb.Code_UNRECOGNIZED_CLIENT_TYPE)

		got := m.exchange(&pb.Settings{PubSub: &pb.Settings_Publishing{Publishing: &pb.Publishing{}}})
		if got.GetPublishing().GetMaxBodySize() != broker.MaxMessageBytes || got.GetBackoffPolicy().GetExponentialBackoff() == nil {
			t.Errorf("a producer is told %v", got)
		}

		got = m.exchange(consumerSettings(pb.ClientType_LITE_PUSH_CONSUMER))
		policy, s := got.GetBackoffPolicy(), got.GetSubscription()
		if policy.GetMaxAttempts() != 1 || len(policy.GetCustomizedBackoff().GetNext()) == 0 || !s.GetFifo() {
			t.Errorf("a push consumer is not told to try once: %v", got)
		}
		if s.GetLiteSubscriptionQuota() != broker.MaxSubscriptions || s.GetMaxLiteTopicSize() != broker.MaxMailboxName ||
			s.GetReceiveBatchSize() < 1 || s.GetLongPollingTimeout().GetSeconds() < 1 {
			t.Errorf("a push consumer is told the limits %v", s)
		}

		must(t, m.stream.CloseSend())
		m.wantCleanEnd()
	})
}

func TestNodeClientWithSeveralTopicsHearsItsSettingsAgain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		one, two := producerSettings(topic), producerSettings(topic, &pb.Resource{Name: "other"})
		for _, c := range []struct {
			language string
			settings *pb.Settings
			repeats  int
		}{{"HTTP", two, 8}, {"HTTP", one, 0}, {"JAVA", two, 0}} {
			x := f.simple("x")
			x.ctx = metadata.AppendToOutgoingContext(x.ctx, "x-mq-language", c.language)
			m := x.telemetry()
			answer := m.exchange(c.settings)
			for range c.repeats {
				if got := m.next().GetSettings(); !proto.Equal(got, answer) {
					t.Fatalf("%v was repeated as %v", answer, got)
				}
			}
			time.Sleep(time.Hour)
			must(t, m.stream.CloseSend())
			m.wantCleanEnd()
		}
	})
}

func TestEvictionNoticeGoesOnlyToTheLiteConsumerThatLost(t *testing.T) {
	for kind, told := range map[pb.ClientType]bool{
		pb.ClientType_LITE_PUSH_CONSUMER:   true,
		pb.ClientType_LITE_SIMPLE_CONSUMER: true,
		pb.ClientType_PUSH_CONSUMER:        false,
		pb.ClientType_SIMPLE_CONSUMER:      false,
	} {
		t.Run(kind.String(), func(t *testing.T) {
			run(t, func(_ *testing.T, f *fixture) {
				f.putGroup(broker.GroupPatch{Exclusive: patch.Set(true)})
				x, y := f.push("x", "chat-1"), f.push("y")
				loser, winner := x.telemetry(), y.telemetry()
				loser.exchange(consumerSettings(kind))
				winner.exchange(consumerSettings(kind))

				y.sync(pb.LiteSubscriptionAction_PARTIAL_ADD, "chat-1")
				if told {
					loser.wantNotice("chat-1")
					x.sync(pb.LiteSubscriptionAction_COMPLETE_ADD, "chat-1")
					loser.wantNotice("chat-1")
				}
				synctest.Wait()
				loser.exchange(consumerSettings(kind))
				winner.exchange(consumerSettings(kind))
			})
		})
	}
}

func TestNoticesFollowTheNewestStream(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{Exclusive: patch.Set(true)})
		x := f.push("x", "chat-1")
		older, newer := x.telemetry(), x.telemetry()
		older.exchange(consumerSettings(pb.ClientType_LITE_PUSH_CONSUMER))
		newer.exchange(consumerSettings(pb.ClientType_LITE_PUSH_CONSUMER))
		must(t, older.stream.CloseSend())
		older.wantCleanEnd()

		f.push("y", "chat-1")
		newer.wantNotice("chat-1")
	})
}

func TestUnreadNoticesDelayNobody(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{Exclusive: patch.Set(true)})
		names := make([]string, 3000) // more than the stream and its inbox hold
		for i := range names {
			names[i] = fmt.Sprintf("%0128d", i)
		}
		x, y := f.push("x"), f.push("y")
		x.telemetry().exchange(consumerSettings(pb.ClientType_LITE_PUSH_CONSUMER))
		x.sync(pb.LiteSubscriptionAction_PARTIAL_ADD, names...)
		y.sync(pb.LiteSubscriptionAction_PARTIAL_ADD, names...)
		f.send(names[len(names)-1], "A")
		x.expect("")
		y.expect("A")
	})
}

func TestDrainEndsTelemetry(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		x := f.push("x")
		open := x.telemetry()
		open.exchange(consumerSettings(pb.ClientType_LITE_PUSH_CONSUMER))
		f.service.Drain()
		f.service.Drain()
		open.wantCleanEnd()
		x.telemetry().wantCleanEnd()
	})
}

func TestTerminationReturnsLeasesAtNoCost(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		x, y := f.push("x", "chat-1"), f.push("y", "chat-1")
		f.send("chat-1", "A")
		x.expect("A")
		for range 2 {
			res, err := f.rpc.NotifyClientTermination(x.ctx, &pb.NotifyClientTerminationRequest{Group: group})
			must(t, err)
			wantCode(t, res.GetStatus(), pb.Code_OK)
		}
		wantAttempt(t, y.expect("A"), 1)
	})
}

// The Python client says goodbye without waiting for its polls.
func TestOpenPollGetsNothingAfterTermination(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{Wildcard: patch.Set(true)})
		x := f.push("x")
		req := x.request()
		req.LongPollingTimeout = durationpb.New(5 * time.Second)
		open, err := f.rpc.ReceiveMessage(x.ctx, req)
		must(t, err)
		synctest.Wait()
		_, err = f.rpc.NotifyClientTermination(x.ctx, &pb.NotifyClientTerminationRequest{Group: group})
		must(t, err)

		f.send("chat-1", "A")
		item, err := open.Recv()
		must(t, err)
		wantCode(t, item.GetStatus(), pb.Code_OK)
		wantAttempt(t, f.push("y").expect("A"), 1)
	})
}
