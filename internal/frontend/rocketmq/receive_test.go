package rocketmq_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// Even with a wide window, B and C must stay where a supersede can skip them.
func TestPushConsumerThatAsksFor32NeverGetsBOrC(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{Window: patch.Set(32)})
		x := f.push("x", "chat-1")
		f.send("chat-1", "A", "B", "C")
		a := x.expect("A")
		x.expect("")

		f.sendStop("chat-1")
		f.send("chat-1", "D")
		stop := x.expect("stop")
		if p := stop.GetUserProperties(); p["cubby_control"] != "supersede" || p["cubby_boundary"] != fmt.Sprint(stop.GetSystemProperties().GetQueueOffset()) {
			t.Fatalf("the control message has the properties %v", p)
		}
		x.ack(stop)
		x.expect("")
		x.fail(handleOf(a))
		x.ack(x.expect("D"))
		x.expectWithin(30*time.Second, "")
		if stats := f.stats(); stats.Delivered != 3 || stats.Backlog != 0 {
			t.Fatalf("%+v", stats)
		}
	})
}

func TestOnlyASimpleConsumerGetsABatch(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{Window: patch.Set(32)})
		x := f.push("x", "chat-1", "chat-2")
		f.send("chat-1", "A")
		f.send("chat-2", "A")
		x.expect("A")
		x.expect("A")

		y := f.simple("y", "chat-3")
		f.send("chat-3", "A", "B", "C")
		y.expect("A B C")
	})
}

func TestLostResponseIsRecoveredByItsAttemptID(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		x := f.push("x", "chat-1")
		f.send("chat-1", "A")
		req := x.request()
		lost := x.expectFrom(req, "A")
		wantAttempt(t, x.expectFrom(req, "A"), 1)
		f.crash()
		wantAttempt(t, x.expectFrom(req, "A"), 1)
		x.ack(lost)
		x.expectFrom(req, "")
	})
}

func TestLostResponseWithANewAttemptID(t *testing.T) {
	const maxHold = 2 * time.Minute
	run(t, func(t *testing.T, f *fixture) {
		f.putGroup(broker.GroupPatch{MaxHold: patch.Set(maxHold), Lease: patch.Set(10 * time.Second)})
		x := f.push("x", "chat-1")
		f.send("chat-1", "A")
		x.expect("A")

		// It comes back by itself after max_hold.
		x.live(maxHold - time.Second)
		x.expect("")
		wantAttempt(t, x.expectWithin(20*time.Second, "A"), 2)

		// An operator need not wait that long.
		x.live(time.Minute)
		stuck, _, err := f.broker.Cursors(t.Context(), topic.Name, group.Name, broker.InFlight, 30*time.Second, broker.Page{})
		must(t, err)
		if len(stuck) != 1 || stuck[0].Mailbox != "chat-1" || stuck[0].Holder != "x" {
			t.Fatalf("found %+v", stuck)
		}
		_, err = f.broker.Release(t.Context(), topic.Name, group.Name, "chat-1", broker.ReleaseRetry)
		must(t, err)
		x.expect("A")
	})
}

// After the crash the consumers repeat neither settings nor subscriptions.
func TestConsumersCarryOnAfterACrash(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		x, y := f.push("x", "chat-1", "chat-2"), f.simple("y", "chat-3")
		f.send("chat-1", "A")
		f.send("chat-3", "A")
		pushed, polled := x.expect("A"), y.expect("A")

		f.crash()
		f.send("chat-2", "new")
		x.expect("new")

		// Each handle still says what its holder means by the same call.
		wantCode(t, x.change(handleOf(pushed), 5*time.Second, true), pb.Code_OK)
		wantCode(t, y.change(handleOf(polled), 5*time.Second, true), pb.Code_OK)
		if inFlight := f.stats().InFlight; inFlight != 2 {
			t.Fatalf("%d in flight, want the new message and the simple consumer's", inFlight)
		}
		y.ack(polled)
		wantAttempt(t, x.expectWithin(10*time.Second, "A"), 1)
	})
}

func TestLeaseIsRenewedWhileAPushConsumerLives(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		x := f.push("x", "chat-1")
		f.send("chat-1", "A")
		a := x.expect("A")
		for range 20 { // ten lease periods, with its routine calls
			x.live(30 * time.Second)
			x.sync(pb.LiteSubscriptionAction_COMPLETE_ADD, "chat-1")
		}
		y := f.push("y", "chat-1")
		y.expect("")

		// x freezes.
		y.live(40 * time.Second)
		taken := y.expect("A")
		wantCode(t, x.tryAck(handleOf(a)).GetStatus(), pb.Code_INVALID_RECEIPT_HANDLE)
		y.ack(taken)
	})
}

func TestPollEndsBeforeItsDeadline(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, c := range []struct {
			asked          *durationpb.Duration
			deadline, want time.Duration
		}{
			{durationpb.New(5 * time.Second), 8 * time.Second, 5 * time.Second},
			{durationpb.New(20 * time.Second), 8 * time.Second, 7 * time.Second},
			{durationpb.New(time.Hour), 2 * time.Hour, broker.MaxWait},
			{durationpb.New(-time.Second), 8 * time.Second, 0},
			{nil, 13 * time.Second, 10 * time.Second},
			{nil, 3 * time.Second, 0},
		} {
			x := f.simple("x", "chat-1")
			ctx, cancel := context.WithTimeout(x.ctx, c.deadline)
			x.ctx = ctx
			req, began := x.request(), time.Now()
			req.LongPollingTimeout = c.asked
			x.expectFrom(req, "")
			wantElapsed(t, began, c.want)
			cancel()
		}
	})
}

func TestReceiveRefusals(t *testing.T) {
	type request = pb.ReceiveMessageRequest
	run(t, func(t *testing.T, f *fixture) {
		x := f.simple("x", "chat-1")
		f.send("chat-1", "A")
		for _, c := range []struct {
			want  pb.Code
			spoil func(*request)
		}{
			{pb.Code_ILLEGAL_FILTER_EXPRESSION, func(r *request) { r.FilterExpression.Type = 3 }},
			{pb.Code_ILLEGAL_FILTER_EXPRESSION, func(r *request) {
				r.FilterExpression = &pb.FilterExpression{Type: pb.FilterType_SQL, Expression: "a >"}
			}},
			{pb.Code_ILLEGAL_INVISIBLE_TIME, func(r *request) { r.InvisibleDuration = durationpb.New(13 * time.Hour) }},
			{pb.Code_ILLEGAL_CONSUMER_GROUP, func(r *request) { r.Group = nil }},
			{pb.Code_ILLEGAL_TOPIC, func(r *request) { r.MessageQueue = nil }},
			{pb.Code_BAD_REQUEST, func(r *request) { r.BatchSize = -1 }},
		} {
			req := x.request()
			c.spoil(req)
			_, status := x.poll(req)
			wantCode(t, status, c.want)
		}

		req := x.request()
		req.FilterExpression, req.BatchSize = nil, 1<<30
		wantAttempt(t, x.expectFrom(req, "A"), 1)
	})
}

// Clients pause after a refusal, but would spin on empty polls.
func TestDrainingBrokerRefusesPollsAndTakesAcks(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		x := f.push("x", "chat-1")
		f.send("chat-1", "A")
		a := x.expect("A")
		f.broker.Drain()
		_, status := x.poll(x.request())
		wantCode(t, status, pb.Code_INTERNAL_SERVER_ERROR)
		x.ack(a)
	})
}
