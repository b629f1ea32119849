package client_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
)

// unlisted is the Mailboxes of a subscription that has none, which the rig leaves alone.
var unlisted = []string{}

// A consumer comes first, and it is the send that fixes the type.
func TestEveryTypeIsMadeByItsFirstSend(t *testing.T) {
	for kind, m := range map[client.TopicType]client.Message{
		client.TypeLite:        {Mailbox: "ada"},
		client.TypeFIFO:        {Mailbox: "Zoë's order #1 / *", Type: client.TypeFIFO},
		client.TypeNormal:      {},
		client.TypePriority:    {Priority: 3},
		client.TypeDelay:       {Delay: time.Millisecond},
		client.TypeTransaction: {Type: client.TypeTransaction},
	} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRigOf(t, noTopic)
			_, seen := r.manual(r.direct, client.Subscription{Start: client.End()})
			m.Body = []byte("first")
			sent := r.sendOne(m)
			if kind == client.TypeTransaction {
				r.must(r.direct.Commit(r.ctx, topic, sent.Handle))
			}
			d := r.expect(seen, "first", 1)
			if got := r.call("GET", "", "")["type"]; got != string(kind) {
				t.Errorf("the topic is of type %v", got)
			}
			held := kind == client.TypeDelay || kind == client.TypeTransaction
			if held != (sent.Handle != "") || !held && d.Mailbox != m.Mailbox+sent.Queue ||
				d.ID != sent.ID || d.Priority != m.Priority || d.DeliverAt.IsZero() != (m.Delay == 0) {
				t.Errorf("sent %+v, and got %+v", sent, d.Message)
			}
			d.Ack()
			r.must(d.Wait(r.ctx))
		})
	}
}

func TestConsumerThatWaitsForItsTopic(t *testing.T) {
	r := newRigOf(t, noTopic)
	leaver, _ := r.manual(r.direct, client.Subscription{})
	r.must(leaver.Close(r.ctx))
	vague, _ := r.manual(r.direct, client.Subscription{Mailboxes: unlisted})
	consumer, seen := r.manual(r.direct, client.Subscription{})
	r.must(consumer.Subscribe(r.ctx, client.AllMailboxes))
	r.must(consumer.Unsubscribe(r.ctx, client.AllMailboxes))
	r.wantCode(consumer.Subscribe(r.ctx, "no spaces"), "invalid_mailbox")
	r.wantCode(r.direct.Recall(r.ctx, topic, "x"), client.CodeTopicNotFound)

	r.must(consumer.Subscribe(r.ctx, "ada"))
	receive(r, vague.Done()) // the topic has turned out to be lite
	r.wantCode(vague.Err(), client.CodeInvalidArgument)
	r.send("bob", "not subscribed")
	r.send("ada", "subscribed")
	r.expect(seen, "subscribed", 1)
	r.awaitFigure("delivered", 1)
}

func TestUnorderedMessagesAreIndependent(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	const n = 60 // several to a queue
	for i := range n {
		r.send("", strconv.Itoa(i))
	}
	handler, seen := r.blocking()
	relay := r.relay()
	consumer := r.consume(r.connect(relay.address), client.Subscription{Mailboxes: unlisted}, handler)
	var running []call
	for range n {
		running = append(running, receive(r, seen))
	}
	relay.cut()
	for _, c := range running[:n/2] {
		c.Nack(0)
		c.finish <- nil
		r.expect(seen, string(c.Body), 2).finish <- nil
	}
	for _, c := range running[n/2:] {
		r.must(c.ctx.Err())
		c.finish <- nil
		r.must(c.Wait(r.ctx))
	}
	r.awaitFigure("acked", n)
	r.awaitFigure("delivered", n+n/2)
	r.eventually("the strands forgotten", func() bool { return consumer.Mailboxes() == 0 })
}

func TestUnorderedBacklogAcrossNacksAndCuts(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	const n = 10_000
	for i := range n {
		r.must(r.direct.SendAsync(r.ctx, topic, text("", strconv.Itoa(i)), nil))
	}
	r.must(r.direct.Flush(r.ctx))
	relay := r.relay()
	var handled [n]atomic.Int32
	consumer := r.consume(r.connect(relay.address), client.Subscription{MaxInFlight: 1000}, func(_ context.Context, d *client.Delivery) error {
		i, err := strconv.Atoi(string(d.Body))
		if i%10 == 0 && d.Attempt == 1 {
			d.Nack(0)
		} else if handled[i].Add(1); i%2000 == 1 {
			relay.cut()
		}
		return err
	})
	r.awaitFigure("acked", n)
	for i := range handled {
		if got := handled[i].Load(); got != 1 {
			t.Fatalf("message %d was handled %d times", i, got)
		}
	}
	r.eventually("the strands forgotten", func() bool { return consumer.Mailboxes() == 0 })
}

func TestUnorderedHandlerHearsThatItsLeaseIsGone(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	r.call("PUT", groupPath, `{"lease":"1s","max_hold":"1s","max_attempts":1}`)
	consumer, seen := r.manual(r.direct, client.Subscription{})
	r.send("", "A")
	r.wantIs(r.cause(r.expect(seen, "A", 1).ctx), client.ErrStale)
	r.eventually("the strand forgotten", func() bool { return consumer.Mailboxes() == 0 })
}

func TestFIFOKeepsOrderAcrossANack(t *testing.T) {
	r := newRigOf(t, client.TypeFIFO)
	r.send("*", "A", "B")
	_, seen := r.manual(r.direct, client.Subscription{Mailboxes: unlisted})
	r.expect(seen, "A", 1).Nack(0)
	r.expect(seen, "A", 2).Ack()
	r.expect(seen, "B", 1)

	handler, _ := r.blocking()
	_, err := r.direct.Consume(r.ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: []string{"ada"}}, handler)
	r.wantCode(err, client.CodeWrongTopicType)
}

func TestHighestPriorityComesFirst(t *testing.T) {
	r := newRigOf(t, client.TypePriority)
	for _, priority := range []int{0, 9, 4} {
		r.sendOne(client.Message{Priority: priority, Body: fmt.Append(nil, priority)})
	}
	_, seen := r.manual(r.direct, client.Subscription{MaxInFlight: 1})
	for _, want := range []string{"9", "4", "0"} {
		r.expect(seen, want, 1).Ack()
	}
}

func TestRefusalBarsNothingOnAnUnorderedTopic(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	const n = 3000
	for i := range n {
		r.must(r.direct.SendAsync(r.ctx, topic, client.Message{Priority: 1}, nil))
		r.must(r.direct.SendAsync(r.ctx, topic, text("", strconv.Itoa(i)), func(_ client.Sent, err error) {
			if err != nil {
				t.Errorf("message %d: %v", i, err)
			}
		}))
	}
	r.sendOne(text("", "before the flush"))
	for i := range client.MaxUntold {
		r.must(r.direct.SendAsync(r.ctx, topic, text(strconv.Itoa(i), ""), nil))
	}
	r.sendOne(text("", "while every mailbox is being barred"))
	r.sendOne(text("", "once they are"))
	r.wantCode(r.direct.Flush(r.ctx), client.CodeWrongTopicType)
	if got := r.call("GET", "", "")["messages"]; got != float64(n+3) {
		t.Errorf("%v messages are stored, want %d", got, n+3)
	}
}

func TestDeadLettersComeWithTheirOrigin(t *testing.T) {
	r := newRig(t)
	letters := make(calls, 1)
	_, err := r.direct.Consume(r.ctx, client.Subscription{Topic: "%DLQ%" + group, Group: "undertakers"}, letters.take)
	r.must(err)
	_, seen := r.manual(r.direct, client.Subscription{})
	r.send("ada", "fine", "poison")
	r.expect(seen, "fine", 1).Ack()
	r.expect(seen, "poison", 1).Reject("unreadable")

	got := *r.expect(letters, "poison", 1).Origin
	want := client.Origin{Topic: topic, Mailbox: "ada", Offset: 1, Reason: "unreadable", Attempts: 1, DeadAt: got.DeadAt}
	if got != want || time.Since(got.DeadAt).Abs() > patience {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
