package client_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
)

func (r *rig) wantSuperseded(ctx context.Context, by string) {
	r.Helper()
	cause := r.cause(ctx)
	if s, ok := errors.AsType[*client.SupersededError](cause); !ok || string(s.Control.Body) != by {
		r.Fatalf("cancelled with %v, want control message %q", cause, by)
	}
}

func (r *rig) supersede(mailbox, body string) {
	r.Helper()
	_, err := r.direct.Supersede(r.ctx, topic, group, text(mailbox, body))
	r.must(err)
}

// With a window of 3, B and C have reached the client but not the handler.
func TestStop(t *testing.T) {
	for _, window := range []int{1, 3} {
		t.Run(fmt.Sprint("window ", window), func(t *testing.T) {
			r := newRig(t)
			r.call("PUT", groupPath, fmt.Sprintf(`{"window":%d}`, window))
			handler, seen := r.blocking()
			consumer := r.consume(r.direct, client.Subscription{MaxInFlight: window}, handler)
			r.send("ada", "A", "B", "C")
			a := r.expect(seen, "A", 1)
			derived, cancel := context.WithCancel(a.ctx)
			defer cancel()
			r.awaitFigure("in_flight", window)

			r.supersede("ada", "stop")
			r.send("ada", "D")
			stop := r.expect(seen, "stop", 1)
			if stop.Control != client.ControlSupersede || stop.Boundary != 3 || stop.ctx.Err() != nil || a.ctx.Err() == nil {
				t.Fatalf("control message %+v; its context has %v and A's %v", stop.Message, stop.ctx.Err(), a.ctx.Err())
			}
			r.wantSuperseded(derived, "stop")
			stop.finish <- nil
			a.finish <- a.ctx.Err()
			r.expect(seen, "D", 1).finish <- nil
			r.awaitFigure("backlog", 0)
			r.eventually("no state", func() bool { return consumer.Mailboxes() == 0 })
			if len(seen) > 0 {
				t.Errorf("also handled %q", (<-seen).Body)
			}
		})
	}
}

func TestSupersedeCancelsWhatIsUnsettled(t *testing.T) {
	r := newRig(t)
	_, seen := r.manual(r.direct, client.Subscription{})
	r.send("ada", "A")
	a := r.expect(seen, "A", 1)
	r.send("bob", "other")
	other := r.expect(seen, "other", 1)
	r.supersede("ada", "stop")
	r.wantSuperseded(a.ctx, "stop")
	stop := r.expect(seen, "stop", 1)
	r.supersede("ada", "stop again")
	r.wantSuperseded(stop.ctx, "stop again")
	r.must(other.ctx.Err())
	a.Ack()
	r.must(a.Wait(r.ctx))
}

func TestManualVerdicts(t *testing.T) {
	r := newRig(t)
	r.call("PUT", groupPath, `{"window":3,"backoff":["1ms"]}`)
	consumer, seen := r.manual(r.direct, client.Subscription{})
	r.send("ada", "A", "B", "C", "D")
	a, b, c := r.expect(seen, "A", 1), r.expect(seen, "B", 1), r.expect(seen, "C", 1)

	brief, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	if r.wantIs(a.Wait(brief), context.DeadlineExceeded); len(seen) > 0 {
		t.Fatal("a message came while the window was withheld")
	}

	nacked := time.Now()
	a.Nack(100 * time.Millisecond)
	a.Ack() // only the first verdict counts
	r.wantIs(r.cause(b.ctx), client.ErrStale)
	c.Ack()
	r.wantIs(c.Wait(r.ctx), client.ErrStale)
	if a = r.expect(seen, "A", 2); time.Since(nacked) < 100*time.Millisecond {
		t.Error("the delay was cut short")
	}
	r.expect(seen, "B", 1)
	r.expect(seen, "C", 1)

	a.Suspend(client.Backoff)
	for _, d := range []call{r.expect(seen, "A", 2), r.expect(seen, "B", 1), r.expect(seen, "C", 1)} {
		d.Ack()
	}
	r.expect(seen, "D", 1).Reject("no good\xff" + strings.Repeat("é", 1000))
	r.must(consumer.Flush(r.ctx))
	dead := r.call("GET", groupPath+"/dead", "")["messages"].([]any)
	if len(dead) != 1 || !strings.HasPrefix(dead[0].(map[string]any)["reason"].(string), "no goodé") {
		t.Errorf("dead letters: %v", dead)
	}
	r.awaitFigure("acked", 3)
}

// Handlers fail at random, connections are cut, and the window is wide, yet no
// message of a mailbox is handled before those ahead of it have succeeded.
func TestOrderAcrossNacksAndCuts(t *testing.T) {
	const mailboxes, each = 30, 60
	r := newRig(t)
	r.call("PUT", groupPath, `{"window":8,"backoff":["1ms"],"max_attempts":100}`)
	relay := r.relay()
	var busy [mailboxes]atomic.Bool
	var next [mailboxes]int
	var handled atomic.Int64
	consumer := r.consume(r.connect(relay.address), client.Subscription{MaxInFlight: 100}, func(_ context.Context, d *client.Delivery) error {
		m, _ := strconv.Atoi(d.Mailbox)
		if busy[m].Swap(true) {
			t.Errorf("two handlers at once in mailbox %d", m)
		}
		defer busy[m].Store(false)
		if d.Offset != uint64(next[m]) {
			t.Errorf("mailbox %d: got offset %d, want %d", m, d.Offset, next[m])
		}
		if rand.N(10) == 0 {
			return errors.New("try again")
		}
		if next[m]++; handled.Add(1)%400 == 0 {
			relay.cut()
		}
		return nil
	})
	for range each {
		for m := range mailboxes {
			r.must(r.direct.SendAsync(r.ctx, topic, text(strconv.Itoa(m), ""), nil))
		}
		r.must(r.direct.Flush(r.ctx))
	}
	r.awaitFigure("acked", mailboxes*each)
	r.eventually("no state", func() bool { return consumer.Mailboxes() == 0 })
}

func TestMailboxMovesOnPastADeadLetter(t *testing.T) {
	r := newRig(t)
	r.call("PUT", groupPath, `{"window":4,"max_attempts":1}`)
	r.send("ada", "poison", "B", "poison", "D")
	good := make(calls, 10)
	r.consume(r.direct, client.Subscription{}, func(_ context.Context, d *client.Delivery) error {
		if string(d.Body) == "poison" {
			return errors.New("cannot")
		}
		good <- call{Delivery: d}
		return nil
	})
	r.expect(good, "B", 1)
	r.expect(good, "D", 1)
	r.awaitFigure("backlog", 0)
	r.awaitFigure("dead_letters", 2)
}

func TestEveryMailboxGetsAHandler(t *testing.T) {
	const n = 300
	r := newRig(t)
	var together sync.WaitGroup
	together.Add(n)
	r.consume(r.direct, client.Subscription{MaxInFlight: n}, func(context.Context, *client.Delivery) error {
		together.Done()
		together.Wait()
		return nil
	})
	for m := range n {
		r.must(r.direct.SendAsync(r.ctx, topic, text(strconv.Itoa(m), ""), nil))
	}
	r.awaitFigure("acked", n)
}

func TestReconnectKeepsLeases(t *testing.T) {
	r := newRig(t)
	r.call("PUT", groupPath, `{"lease":"1s"}`)
	r.send("ada", "old")
	relay := r.relay()
	handler, seen := r.blocking()
	consumer := r.consume(r.connect(relay.address), client.Subscription{Mailboxes: []string{"ada"}, Start: client.End()}, handler)
	r.must(consumer.Subscribe(r.ctx, "bob"))
	r.send("ada", "long", "next")
	long := r.expect(seen, "long", 1)

	relay.deaf.Store(true)
	r.send("bob", "lost on the way")
	r.awaitFigure("in_flight", 2)
	relay.cut()
	r.expect(seen, "lost on the way", 1).finish <- nil
	time.Sleep(1500 * time.Millisecond) // longer than a lease
	r.must(long.ctx.Err())

	relay.down.Store(true)
	relay.cut()
	long.Ack()
	long.finish <- nil
	relay.down.Store(false)
	r.must(long.Wait(r.ctx))
	r.expect(seen, "next", 1).finish <- nil
	r.awaitFigure("lapsed", 0)
}

func TestNewerDeliveryReplacesOlder(t *testing.T) {
	r := newRig(t)
	handler, seen := r.blocking()
	r.consume(r.direct, client.Subscription{}, handler)
	r.send("ada", "A")
	older := r.expect(seen, "A", 1)
	r.call("POST", groupPath+"/rewind", `{"mailbox":"ada","to":"oldest"}`)
	newer := r.expect(seen, "A", 1)
	r.wantIs(context.Cause(older.ctx), client.ErrStale)
	older.finish <- nil
	r.wantIs(older.Wait(r.ctx), client.ErrStale)

	r.call("POST", groupPath+"/release", `{"mailbox":"ada","action":"skip"}`)
	newer.finish <- nil
	r.wantIs(newer.Wait(r.ctx), client.ErrStale)
}

func TestSubscriptionsAndEviction(t *testing.T) {
	r := newRig(t)
	r.call("PUT", groupPath, `{"exclusive":true}`)
	relay := r.relay()
	evicted := make(chan string, 10)
	first, seenByFirst := r.manual(r.connect(relay.address), client.Subscription{Mailboxes: []string{"ada"}, OnEvicted: func(m string) { evicted <- m }})
	r.must(first.Subscribe(r.ctx, "bob", "cy"))
	r.wantCode(first.Subscribe(r.ctx, "no spaces"), "invalid_mailbox")
	r.must(first.Unsubscribe(r.ctx, "cy"))

	_, seenBySecond := r.manual(r.direct, client.Subscription{Mailboxes: []string{"ada"}})
	if m := receive(r, evicted); m != "ada" {
		t.Fatalf("lost %q", m)
	}
	relay.cut()
	r.send("cy", "nobody's")
	r.send("bob", "first's")
	r.expect(seenByFirst, "first's", 1)
	r.send("ada", "second's")
	r.expect(seenBySecond, "second's", 1)
	r.awaitFigure("in_flight", 2)
}

func TestCloseLetsHandlersFinish(t *testing.T) {
	r := newRig(t)
	handler, seen := r.blocking()
	leaving := r.consume(r.direct, client.Subscription{}, handler)
	r.send("ada", "A", "B")
	a := r.expect(seen, "A", 1)
	r.send("bob", "stuck")
	stuck := r.expect(seen, "stuck", 1)

	closing, giveUp := context.WithCancel(r.ctx)
	closed := make(chan error)
	go func() { closed <- leaving.Close(closing) }()
	r.eventually("the consumer take no more", func() bool {
		return r.call("GET", groupPath+"/consumers", "")["consumers"].([]any)[0].(map[string]any)["wildcard"] == false
	})
	_, seenByNext := r.manual(r.direct, client.Subscription{})
	a.finish <- nil
	r.expect(seenByNext, "B", 1)
	r.supersede("bob", "stop")
	r.wantSuperseded(stuck.ctx, "stop")

	giveUp()
	r.wantIs(receive(r, closed), context.Canceled)
	r.expect(seenByNext, "stop", 1)
	r.awaitFigure("consumers", 1)
	if r.wantIs(leaving.Err(), client.ErrClosed); len(seen) > 0 {
		t.Errorf("started %q while closing", (<-seen).Body)
	}
}

func TestClosingTheClientHandsWorkBack(t *testing.T) {
	r := newRig(t)
	c := r.connect(r.grpc)
	_, seen := r.manual(c, client.Subscription{})
	r.send("ada", "acked")
	acked := r.expect(seen, "acked", 1)
	r.send("bob", "withheld")
	withheld := r.expect(seen, "withheld", 1)
	acked.Ack()
	r.must(c.Close())
	r.must(acked.Wait(r.ctx))
	r.wantIs(r.cause(withheld.ctx), client.ErrClosed)
	_, seen = r.manual(r.direct, client.Subscription{})
	r.expect(seen, "withheld", 1)
}

func TestConsumerEndsForGood(t *testing.T) {
	r := newRig(t)
	first, seen := r.manual(r.direct, client.Subscription{Name: "worker"})
	r.send("ada", "A")
	a := r.expect(seen, "A", 1)
	second, seen := r.manual(r.direct, client.Subscription{Name: "worker"})
	receive(r, first.Done())
	r.wantCode(first.Err(), "replaced")
	r.wantCode(r.cause(a.ctx), "replaced")
	r.must(first.Close(r.ctx))
	r.expect(seen, "A", 1)

	r.call("DELETE", groupPath, "")
	receive(r, second.Done())
	r.wantCode(second.Err(), "group_not_found")

	handler, _ := r.blocking()
	_, err := r.direct.Consume(r.ctx, client.Subscription{Topic: topic, Group: "no spaces", Mailboxes: []string{client.AllMailboxes}}, handler)
	r.wantCode(err, "invalid_group")
}

func TestConsumerOfALiteTopicNeedsMailboxes(t *testing.T) {
	r := newRig(t)
	handler, _ := r.blocking()
	for _, none := range [][]string{nil, {}} {
		_, err := r.direct.Consume(r.ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: none}, handler)
		r.wantCode(err, client.CodeInvalidArgument)
	}
}

func TestWildcardConsumerCannotDropAName(t *testing.T) {
	r := newRig(t)
	consumer, _ := r.manual(r.direct, client.Subscription{})
	r.wantCode(consumer.Unsubscribe(r.ctx, "ada"), client.CodeInvalidArgument)
	r.must(consumer.Unsubscribe(r.ctx, client.AllMailboxes))
	r.must(consumer.Unsubscribe(r.ctx, "ada"))
}

func TestErrorNacksDespiteManualAck(t *testing.T) {
	r := newRig(t)
	r.call("PUT", groupPath, `{"backoff":["1ms"]}`)
	handler, seen := r.blocking()
	r.consume(r.direct, client.Subscription{ManualAck: true}, handler)
	r.send("ada", "A")
	r.expect(seen, "A", 1).finish <- errors.New("cannot")
	again := r.expect(seen, "A", 2)
	again.Ack()
	again.finish <- errors.New("too late to count")
	r.awaitFigure("acked", 1)
}

func TestHandlerHasTheValuesOfConsumeButNotItsEnd(t *testing.T) {
	type key struct{}
	r := newRig(t)
	handler, seen := r.blocking()
	ctx, cancel := context.WithCancel(context.WithValue(r.ctx, key{}, "kept"))
	_, err := r.direct.Consume(ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: []string{"ada"}}, handler)
	cancel()
	r.must(err)
	r.send("ada", "A")
	if a := r.expect(seen, "A", 1); a.ctx.Value(key{}) != "kept" || a.ctx.Err() != nil {
		t.Errorf("the context has the value %v and the error %v", a.ctx.Value(key{}), a.ctx.Err())
	}
}
