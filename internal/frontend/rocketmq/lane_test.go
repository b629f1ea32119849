package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

func (c consumer) inLane(name string) consumer {
	c.group = &pb.Resource{Name: group.Name + "--lane-" + name}
	return c
}

func (f *fixture) canary() broker.Lane {
	f.t.Helper()
	lane, err := f.broker.Lane(f.t.Context(), topic.Name, group.Name, "canary")
	must(f.t, err)
	return lane
}

func (f *fixture) sendTagged(tag string) {
	f.t.Helper()
	f.store(f.typed(tag, &pb.SystemProperties{MessageType: pb.MessageType_NORMAL, Tag: &tag}))
}

func (c consumer) filtered(kind pb.FilterType, expression string) *pb.ReceiveMessageRequest {
	req := c.request()
	req.FilterExpression = &pb.FilterExpression{Type: kind, Expression: expression}
	return req
}

func TestEveryCallKnowsTheLane(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.create(broker.Normal)
		f.putGroup(broker.GroupPatch{Lanes: patch.Set([]broker.RulePatch{{Name: "canary", Match: patch.Set("TAGS = 'new'")}})})
		x, y := f.push("x"), f.push("y").inLane("canary")
		assigned, err := f.rpc.QueryAssignment(y.ctx, &pb.QueryAssignmentRequest{Topic: topic, Group: y.group, Endpoints: used})
		must(t, err)
		wantCode(t, assigned.GetStatus(), pb.Code_OK)
		f.sendTagged("new")
		f.sendTagged("old")
		x.ack(x.expect("old"))

		wantCode(t, y.change(handleOf(y.expect("new")), 0, false), pb.Code_OK)
		y.fail(handleOf(y.expectWithin(10*time.Second, "new")))
		third := y.expectWithin(10*time.Second, "new")
		wantAttempt(t, third, 3)
		y.live(3 * time.Minute)
		x.expect("")
		y.ack(third)
		if got := f.canary(); got.Consumers != 1 || f.stats().Backlog != 0 {
			t.Fatalf("the lane is %+v, and the group %+v", got, f.stats())
		}

		left, err := f.rpc.NotifyClientTermination(y.ctx, &pb.NotifyClientTerminationRequest{Group: y.group})
		must(t, err)
		wantCode(t, left.GetStatus(), pb.Code_OK)
		if got := f.canary(); got.Consumers != 0 {
			t.Fatalf("the lane is %+v", got)
		}
	})
}

func TestLiteConsumerInALaneIsToldOfEviction(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{Exclusive: patch.Set(true)})
		x := f.push("x").inLane("canary")
		x.sync(pb.LiteSubscriptionAction_PARTIAL_ADD, "chat-2")
		if got := f.canary(); got.Consumers != 1 {
			t.Fatalf("the lane is %+v", got)
		}
		settings, loser := consumerSettings(pb.ClientType_LITE_PUSH_CONSUMER), x.telemetry()
		settings.GetSubscription().Group = x.group
		loser.exchange(settings)
		f.push("y", "chat-2")
		loser.wantNotice("chat-2")
	})
}

func TestBadLaneNameIsRefused(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, name := range []string{"", "a%b", "a--lane-b"} {
			x := f.push("x").inLane(name)
			_, status := x.poll(x.request())
			wantCode(t, status, pb.Code_ILLEGAL_CONSUMER_GROUP)
			wantCode(t, x.trySync(&pb.SyncLiteSubscriptionRequest{}), pb.Code_ILLEGAL_CONSUMER_GROUP)
			wantCode(t, x.tryAck("any").GetStatus(), pb.Code_ILLEGAL_CONSUMER_GROUP)
		}
	})
}

func TestEachLaneHasOneFilter(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.create(broker.Normal)
		f.putGroup(broker.GroupPatch{Lanes: patch.Set([]broker.RulePatch{{Name: "canary", Match: patch.Set("TAGS STARTSWITH 'new'")}})})
		for _, tag := range []string{"old-red", "old-blue", "new-red", "new-blue"} {
			f.sendTagged(tag)
		}
		x, y := f.simple("x"), f.simple("y")
		x.ack(x.expectFrom(x.filtered(pb.FilterType_TAG, "old-red || new-red"), "old-red"))
		_, status := y.poll(y.filtered(pb.FilterType_SQL, "TAGS ENDSWITH 'blue'"))
		wantCode(t, status, pb.Code_ILLEGAL_FILTER_EXPRESSION)

		y = y.inLane("canary")
		_, status = y.poll(y.filtered(pb.FilterType_SQL, "size > AND"))
		if wantCode(t, status, pb.Code_ILLEGAL_FILTER_EXPRESSION); !strings.Contains(status.GetMessage(), "character 8") {
			t.Errorf("%q does not say where the fault is", status.GetMessage())
		}
		y.ack(y.expectFrom(y.filtered(pb.FilterType_SQL, "TAGS ENDSWITH 'blue'"), "new-blue"))
		if got := f.stats(); got.Backlog != 0 {
			t.Fatalf("the group is %+v", got)
		}
	})
}
