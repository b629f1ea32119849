package client_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
)

// These tests are about the mailbox ada.

func (r *rig) steer(body string) {
	r.Helper()
	_, err := r.direct.Steer(r.ctx, topic, group, text("ada", body))
	r.must(err)
}

func (r *rig) stopThrough(offset uint64) client.Superseded {
	r.Helper()
	result, err := r.direct.Supersede(r.ctx, topic, group, text("ada", "stop"), client.Through(offset))
	r.must(err)
	return result
}

func (r *rig) awaitState(offset uint64, want client.State) {
	r.Helper()
	r.eventually("the state "+string(want), func() bool {
		states, err := r.direct.Status(r.ctx, topic, "ada", offset)
		r.must(err)
		return states[group] == want
	})
}

// wantQuiet fails if a handler starts before that of a message that is sent now to another mailbox.
func (r *rig) wantQuiet(seen calls) {
	r.Helper()
	r.send("elsewhere", "probe")
	r.expect(seen, "probe", 1).finish <- nil
}

func (r *rig) wantStopped(c call) {
	r.Helper()
	if cause := r.cause(c.ctx); !errors.As(cause, new(*client.SupersededError)) {
		r.Fatalf("%q was cancelled by %v, want a supersede", c.Body, cause)
	}
}

// busyWithA starts a consumer whose handler is blocked in the first of so many messages in flight.
func (r *rig) busyWithA(settings string, inFlight int, bodies ...string) (calls, call) {
	r.Helper()
	r.call("PUT", groupPath, settings)
	handler, seen := r.blocking()
	r.send("ada", append([]string{"A"}, bodies...)...)
	r.consume(r.direct, client.Subscription{}, handler)
	a := r.expect(seen, "A", 1)
	r.awaitFigure("in_flight", inFlight)
	return seen, a
}

func TestSteersRunBesideTheHandlerAndInOrder(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{}`, 1, "B")
	r.steer("first")
	r.steer("second")
	r.send("ada", "C")
	first := r.expect(seen, "first", 1)
	if first.Control != client.ControlSteer || first.Boundary != 0 {
		t.Fatalf("got %+v, want a steer with no boundary", first.Message)
	}
	r.must(a.ctx.Err())

	// B has a lower offset than the running steer, and neither disturbs the other.
	a.finish <- nil
	b := r.expect(seen, "B", 1)
	r.must(first.ctx.Err())

	first.Ack()
	r.awaitState(3, client.StateInFlight)
	r.wantQuiet(seen)
	first.finish <- nil
	second := r.expect(seen, "second", 1)
	r.must(b.ctx.Err())

	b.finish <- nil
	second.Ack()
	r.awaitState(4, client.StateInFlight)
	r.wantQuiet(seen)
	second.finish <- nil
	r.expect(seen, "C", 1).finish <- nil
	r.awaitFigure("backlog", 0)
}

func TestARetriedSteerLeavesTheWindowAlone(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{"window":4,"backoff":["1ms"]}`, 2, "B")
	r.steer("hint")
	r.expect(seen, "hint", 1).finish <- errors.New("not now")
	r.expect(seen, "hint", 2).finish <- nil
	r.must(a.ctx.Err())
	a.finish <- nil
	b := r.expect(seen, "B", 1)
	b.finish <- nil
	r.must(b.Wait(r.ctx))
}

func TestARetriedMessageLeavesARunningSteerAlone(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{"backoff":["1ms"]}`, 1)
	r.steer("hint")
	hint := r.expect(seen, "hint", 1)
	a.finish <- errors.New("not now")
	r.expect(seen, "A", 2).finish <- nil
	r.must(hint.ctx.Err())
	hint.finish <- nil
	r.must(hint.Wait(r.ctx))
}

func TestALateStopSparesTheNextTurnButNoSteer(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{}`, 1, "D")
	r.steer("hint")
	hint := r.expect(seen, "hint", 1)
	if result := r.stopThrough(a.Offset); result.Boundary != 1 || result.Offset != 3 || result.Skipped != 0 || len(result.InFlight) != 2 {
		t.Fatalf("got %+v, want the boundary 1, and A and the steer in flight", result)
	}
	stop := r.expect(seen, "stop", 1)
	r.wantStopped(a)
	r.wantStopped(hint)
	r.must(stop.ctx.Err())

	// D has a lower offset than the stop, whose handler is still running.
	a.finish <- a.ctx.Err()
	hint.finish <- hint.ctx.Err()
	stop.Ack()
	r.awaitState(1, client.StateInFlight)
	r.wantQuiet(seen)
	r.must(stop.ctx.Err())
	stop.finish <- nil
	d := r.expect(seen, "D", 1)
	r.must(d.ctx.Err())
	d.finish <- nil
	r.awaitState(1, client.StateAcked)
	r.awaitState(0, client.StateSuperseded)

	_, err := r.direct.Supersede(r.ctx, topic, group, text("ada", "stop"), client.Through(a.Offset))
	r.wantCode(err, client.CodeTooLate)
}

func TestAKeptMessageInTheWindowRunsOnce(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{"window":4}`, 3, "B", "kept")
	r.stopThrough(1)
	stop := r.expect(seen, "stop", 1)
	r.wantStopped(a)
	r.awaitState(1, client.StateSuperseded)
	r.wantQuiet(seen)
	stop.finish <- nil
	kept := r.expect(seen, "kept", 1)

	a.finish <- a.ctx.Err()
	r.must(a.Wait(r.ctx))
	r.send("ada", "next")
	r.awaitState(4, client.StateInFlight)
	r.must(kept.ctx.Err())
	kept.finish <- nil
	r.must(kept.Wait(r.ctx))
	r.expect(seen, "next", 1).finish <- nil
}

func TestSendConditions(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{}`, 1)
	try := func(to string, m client.Message) error {
		_, err := r.direct.Send(r.ctx, to, m)
		return err
	}
	idle, reply := client.Message{Mailbox: "ada", Body: []byte("D"), IfIdle: group}, client.Message{Mailbox: "ada~task", Fence: a.Receipt()}
	r.wantCode(try(topic, idle), client.CodeBusy)
	r.must(try("replies", reply))
	r.wantCode(try("replies", client.Message{Mailbox: "bob", Fence: a.Receipt()}), client.CodeInvalidArgument)
	r.wantCode(try(topic, client.Message{Mailbox: "ada", TTL: -time.Second}), client.CodeInvalidArgument)

	r.stopThrough(a.Offset)
	r.wantCode(try("replies", reply), client.CodeFenced)
	r.expect(seen, "stop", 1).finish <- nil
	a.finish <- nil
	r.awaitFigure("backlog", 0)
	r.must(try(topic, idle))
	r.expect(seen, "D", 1).finish <- nil
}

func TestWithdrawnAndExpiredMessagesAreSkipped(t *testing.T) {
	r := newRig(t)
	seen, a := r.busyWithA(`{}`, 1)
	r.sendOne(client.Message{Mailbox: "ada", Body: []byte("stale"), TTL: time.Millisecond})
	r.must(r.direct.SendAsync(r.ctx, topic, text("ada", "regretted"), nil))
	for range 2 { // the first follows the send
		r.must(r.direct.Withdraw(r.ctx, topic, "ada", 2))
	}
	r.sendOne(client.Message{Mailbox: "ada", Body: []byte("fresh"), TTL: time.Hour})
	r.wantCode(r.direct.Withdraw(r.ctx, topic, "ada", a.Offset), client.CodeTooLate)
	r.wantCode(r.direct.Withdraw(r.ctx, topic, "ada", 9), client.CodeMessageNotFound)
	_, err := r.direct.Status(r.ctx, topic, "ada", 9)
	r.wantCode(err, client.CodeMessageNotFound)
	r.awaitState(1, client.StateExpired)
	r.awaitState(2, client.StateWithdrawn)
	r.awaitState(3, client.StateQueued)

	a.finish <- nil
	fresh := r.expect(seen, "fresh", 1)
	if life := fresh.ExpiresAt.Sub(fresh.SentAt); life.Round(time.Minute) != time.Hour || !a.ExpiresAt.IsZero() {
		t.Errorf("a TTL of an hour came as %v, and none as %v", life, a.ExpiresAt)
	}
	fresh.finish <- nil
}

func TestASteerIsStoredOnceHoweverMuchFollowsIt(t *testing.T) {
	r := newRig(t)
	hint := client.Message{Mailbox: "ada", ID: "hint-1"}
	first, err := r.direct.Steer(r.ctx, topic, "", hint)
	r.must(err)
	r.send("ada", make([]string, 40)...)
	again, err := r.direct.Steer(r.ctx, topic, "", hint)
	if r.must(err); first.Duplicate || !again.Duplicate || again.Offset != first.Offset {
		t.Errorf("got %+v and then %+v, want a duplicate of the first", first, again)
	}
}
