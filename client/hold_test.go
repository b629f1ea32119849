package client_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
)

func TestDelayAndRecall(t *testing.T) {
	r := newRigOf(t, client.TypeDelay)
	_, seen := r.manual(r.direct, client.Subscription{})
	recalled := r.sendOne(client.Message{Delay: time.Hour})
	for range 2 {
		r.must(r.direct.Recall(r.ctx, topic, recalled.Handle))
	}
	due := time.Now().Add(300 * time.Millisecond)
	kept := r.sendOne(client.Message{Body: []byte("kept"), DeliverAt: due})
	if d := r.expect(seen, "kept", 1); time.Now().Before(due) || !d.DeliverAt.Equal(due) {
		t.Errorf("due at %v, it came at %v and says %v", due, time.Now(), d.DeliverAt)
	}
	r.wantCode(r.direct.Recall(r.ctx, topic, kept.Handle), client.CodeTooLate)
	r.wantCode(r.direct.Recall(r.ctx, topic, "made up"), "invalid_handle")
	r.wantCode(r.direct.Commit(r.ctx, topic, kept.Handle), client.CodeWrongTopicType)

	for _, m := range []client.Message{{Type: client.TypeDelay}, {DeliverAt: time.Unix(0, 0)}, {DeliverAt: time.Unix(-1<<40, 0)}} {
		m.Body = []byte("at once")
		r.sendOne(m)
		r.expect(seen, "at once", 1)
	}
	for _, m := range []client.Message{{Delay: -1}, {Delay: 31 * 24 * time.Hour}, {DeliverAt: time.Unix(1<<40, 0)}, {Delay: 1, DeliverAt: due}} {
		_, err := r.direct.Send(r.ctx, topic, m)
		r.wantCode(err, "invalid_delay")
	}
}

func TestTransactions(t *testing.T) {
	r := newRigOf(t, client.TypeTransaction)
	_, seen := r.manual(r.direct, client.Subscription{})
	begin := func(body string) client.Sent {
		return r.sendOne(client.Message{Type: client.TypeTransaction, Body: []byte(body), Properties: map[string]string{"order": body}})
	}
	dropped, open, committed := begin("dropped"), begin("open"), begin("committed")
	for range 2 {
		r.must(r.direct.Rollback(r.ctx, topic, dropped.Handle))
		r.must(r.direct.Commit(r.ctx, topic, committed.Handle))
	}
	r.wantCode(r.direct.Commit(r.ctx, topic, dropped.Handle), client.CodeTooLate)
	r.wantCode(r.direct.Rollback(r.ctx, topic, committed.Handle), client.CodeTooLate)
	r.expect(seen, "committed", 1)

	relay := r.relay()
	other := r.connect(relay.address)
	defer time.AfterFunc(time.Second, relay.cut).Stop() // while it waits
	check, err := other.AwaitCheck(r.ctx, topic)
	if r.must(err); check.Handle != open.Handle || check.ID != open.ID || string(check.Body) != "open" || check.Properties["order"] != "open" {
		t.Fatalf("the check is for %+v, want %+v", check, open)
	}
	r.must(other.Commit(r.ctx, topic, check.Handle))
	r.expect(seen, "open", 1)
	r.awaitFigure("delivered", 2)
}

func TestAwaitCheckEnds(t *testing.T) {
	r := newRig(t)
	_, err := r.direct.AwaitCheck(r.ctx, topic)
	r.wantCode(err, client.CodeWrongTopicType)
	brief, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	_, err = r.direct.AwaitCheck(brief, "missing")
	r.wantIs(err, context.DeadlineExceeded)
	defer time.AfterFunc(50*time.Millisecond, func() { _ = r.direct.Close() }).Stop()
	_, err = r.direct.AwaitCheck(r.ctx, "missing")
	r.wantIs(err, client.ErrClosed)
}

// The answers are lost, and then the broker crashes.
func TestUnorderedResendsAreStoredOnce(t *testing.T) {
	for kind, shape := range map[client.TopicType]client.Message{
		client.TypeNormal:      {},
		client.TypeDelay:       {Delay: time.Hour},
		client.TypeTransaction: {Type: client.TypeTransaction},
	} {
		t.Run(string(kind), func(t *testing.T) {
			r, broker := newProcessRig(t, kind)
			stored := func() int {
				figures := r.call("GET", "", "")
				held, _ := figures["held"].(float64)
				return int(figures["messages"].(float64) + held)
			}
			end := map[client.TopicType]func(context.Context, string, string) error{
				client.TypeDelay: r.direct.Recall, client.TypeTransaction: r.direct.Rollback,
			}[kind]
			relay := r.relay()
			c := r.connect(relay.address)
			first, err := c.Send(r.ctx, topic, shape)
			r.must(err)

			const n = 1000 // a full batch, which leaves without waiting for answers
			results := []client.Sent{first}
			relay.deaf.Store(true)
			for i := range n {
				m := shape
				switch i % 3 {
				case 1:
					m.ID = strconv.Itoa(i)
				case 2:
					m.RequestID = strconv.Itoa(i)
				}
				r.must(c.SendAsync(r.ctx, topic, m, func(sent client.Sent, err error) {
					if results = append(results, sent); err != nil {
						t.Errorf("message %d: %v", i, err)
					}
				}))
			}
			r.eventually("a message stored unanswered", func() bool { return stored() > 1 })
			relay.down.Store(true)
			broker.Restart()
			before := stored()
			relay.cut()
			relay.down.Store(false)
			r.must(c.Flush(r.ctx))

			duplicates, places := 0, map[client.Sent]bool{}
			for _, sent := range results {
				if sent.Duplicate {
					duplicates++
				}
				places[client.Sent{Queue: sent.Queue, Offset: sent.Offset, Handle: sent.Handle}] = true
			}
			if got := stored(); got != n+1 || len(places) != n+1 || duplicates != before-1 {
				t.Fatalf("%d stored, %d places and %d duplicates; want %d, %[4]d and %d", got, len(places), duplicates, n+1, before-1)
			}
			if end == nil {
				return
			}
			for _, sent := range results { // a handle works only if it is the first one
				if sent.Duplicate {
					r.must(end(r.ctx, topic, sent.Handle))
				}
			}
			if got := stored(); got != n+1-duplicates {
				t.Errorf("%d are still held, want %d", got, n+1-duplicates)
			}
		})
	}
}
