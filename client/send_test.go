package client_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/broker"
)

func TestEveryFieldArrives(t *testing.T) {
	r := newRig(t)
	c := r.connect(r.grpc, client.WithTLS(&tls.Config{InsecureSkipVerify: true})) // the broker signs its own certificate
	m := client.Message{
		Mailbox: "ada", Body: []byte{0, 255}, ID: "m1", Tag: "note", RequestID: "r1",
		Keys: []string{"k1", "k2"}, Properties: map[string]string{"a": "1", "b": ""},
	}
	before := time.Now()
	for _, duplicate := range []bool{false, true} {
		sent, err := c.Send(r.ctx, topic, m)
		if r.must(err); sent != (client.Sent{ID: "m1", Duplicate: duplicate}) {
			t.Fatalf("got %+v, want duplicate %v", sent, duplicate)
		}
	}
	_, seen := r.manual(c, client.Subscription{})
	got := receive(r, seen).Message
	if got.SentAt.Before(before.Add(-time.Second)) || got.SentAt.After(time.Now().Add(time.Second)) {
		t.Errorf("sent at %v", got.SentAt)
	}
	if m.RequestID, m.SentAt = "", got.SentAt; !reflect.DeepEqual(got, m) {
		t.Errorf("got %+v, want %+v", got, m)
	}
}

func TestBadMessagesSpareTheirNeighbours(t *testing.T) {
	r := newRig(t)
	largest := bytes.Repeat([]byte("x"), broker.MaxMessageBytes)
	for want, m := range map[string]client.Message{
		"message_too_large":    {Mailbox: "bad", Body: largest, Tag: "x"},
		"properties_too_large": {Mailbox: "bad", Keys: make([]string, broker.MaxProperties+1)},
		"invalid_argument":     {Mailbox: strings.Repeat("x", 30<<20)},
		"invalid_mailbox":      {Mailbox: "no spaces"},
		"invalid_tag":          {Mailbox: "bad", Tag: "\xff"},
	} {
		r.must(r.direct.SendAsync(r.ctx, topic, text("good", want), nil))
		_, err := r.direct.Send(r.ctx, topic, m)
		r.wantCode(err, want)
	}
	_, err := r.direct.Send(r.ctx, "no spaces", text("good", "x"))
	r.wantCode(err, "invalid_topic")
	r.send("good", string(largest))
	if got := r.stored("good"); len(got) != 6 || got[5] != string(largest) {
		t.Errorf("stored %d messages, want 6 that end with the largest", len(got))
	}

	r.must(r.direct.SendAsync(r.ctx, topic, text("no spaces", "x"), nil))
	r.wantCode(r.direct.Flush(r.ctx), "invalid_mailbox")
	r.must(r.direct.Flush(r.ctx))
}

// pipeline sends numbered messages to a few mailboxes, has trouble made every so
// often, and checks that each is stored once and in order.
func (r *rig) pipeline(c *client.Client, total, every int, trouble func()) {
	const mailboxes = 20
	next := 0
	for i := range total {
		r.must(c.SendAsync(r.ctx, topic, text(fmt.Sprint("m", i%mailboxes), strconv.Itoa(i/mailboxes)), func(sent client.Sent, err error) {
			if err != nil || i != next || sent.Offset != uint64(i/mailboxes) {
				r.Errorf("result %d is for message %d: %+v, %v", next, i, sent, err)
			}
			next++
		}))
		if i%every == every/2 {
			r.awaitStored("m0", uint64((i-every/2)/mailboxes)) // while later ones are on their way
			trouble()
		}
	}
	if r.must(c.Flush(r.ctx)); next != total {
		r.Fatalf("%d results, want %d", next, total)
	}
	for m := range mailboxes {
		r.wantNumbers(r.stored(fmt.Sprint("m", m)), total/mailboxes)
	}
}

func (r *rig) wantNumbers(bodies []string, n int) {
	r.Helper()
	for i, body := range bodies {
		if body != strconv.Itoa(i) {
			r.Fatalf("message %d is %q", i, body)
		}
	}
	if len(bodies) != n {
		r.Fatalf("%d messages, want %d", len(bodies), n)
	}
}

func TestPipelineAcrossCuts(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	r.pipeline(r.connect(relay.address), 20_000, 2000, relay.cut)
}

func TestLostAnswersAreRecognised(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	c := r.connect(relay.address)
	_, err := c.Send(r.ctx, topic, text("ada", "0"))
	r.must(err)
	relay.deaf.Store(true)
	var results []client.Sent
	for i := 1; i <= 2000; i++ { // far more than a mailbox remembers ids
		r.must(c.SendAsync(r.ctx, topic, text("ada", strconv.Itoa(i)), func(sent client.Sent, _ error) { results = append(results, sent) }))
	}
	r.awaitStored("ada", 1000)
	relay.cut()
	r.must(c.Flush(r.ctx))
	for i, sent := range results {
		if sent.Offset != uint64(i+1) || sent.ID == "" || i < 1000 && !sent.Duplicate {
			t.Fatalf("result %d is %+v", i, sent)
		}
	}
	r.wantNumbers(r.stored("ada"), 2001)
}

func TestNoHolesAtAQuota(t *testing.T) {
	r := newRig(t)
	r.call("PUT", "", `{"max_mailbox_bytes":2000}`)
	relay := r.relay()
	c := r.connect(relay.address)
	for round := range 4 {
		// A small message would fit where the large one did not.
		full, other := fmt.Sprint("full", round), fmt.Sprint("other", round)
		var codes []string
		note := func(_ client.Sent, err error) { codes = append(codes, code(err)) }
		// The first callback holds up the results until everything is queued.
		queued := make(chan struct{})
		r.must(c.SendAsync(r.ctx, topic, text(other, "0"), func(client.Sent, error) { <-queued }))
		r.must(c.SendAsync(r.ctx, topic, text(full, "0"), note))
		r.must(c.SendAsync(r.ctx, topic, text(full, strings.Repeat("x", 1990)), func(sent client.Sent, err error) {
			if note(sent, err); round%2 == 1 {
				relay.cut()
			}
		}))
		for range 3500 {
			r.must(c.SendAsync(r.ctx, topic, text(full, "hole"), note))
		}
		r.must(c.SendAsync(r.ctx, topic, text(other, "1"), nil))
		close(queued)
		r.must(c.Flush(r.ctx))
		if got := slices.Compact(codes); !slices.Equal(got, []string{"", "mailbox_full", "earlier_refused"}) {
			t.Fatalf("round %d: codes %q", round, got)
		}
		_, err := c.Send(r.ctx, topic, text(full, "1"))
		r.must(err)
		r.wantNumbers(r.stored(full), 2)
		r.wantNumbers(r.stored(other), 2)
	}
}

func TestCancelledSendIsNotSent(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	relay.down.Store(true)
	c := r.connect(relay.address)
	r.must(c.SendAsync(r.ctx, topic, text("ada", "0"), nil))
	brief, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	_, err := c.Send(brief, topic, client.Message{Mailbox: "ada", Tag: "never"})
	r.wantCode(err, "unavailable")
	r.wantIs(err, context.DeadlineExceeded)
	r.must(c.SendAsync(r.ctx, topic, client.Message{Mailbox: "ada", Body: []byte("1"), Tag: "kept"}, nil))
	relay.down.Store(false)
	r.must(c.Flush(r.ctx))
	r.wantNumbers(r.stored("ada"), 2)
}

func TestGivingUp(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	c := r.connect(relay.address, client.WithSendPatience(time.Second))
	r.eventually("a send", func() bool { _, err := c.Send(r.ctx, topic, text("first", "")); return err == nil })
	relay.deaf.Store(true)
	_, err := c.Send(r.ctx, topic, text("ada", "unanswered"))
	r.wantCode(err, "outcome_unknown")
	relay.cut()
	r.eventually("a send", func() bool { _, err := c.Send(r.ctx, topic, text("last", "")); return err == nil })
}

func TestWindowIsBounded(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	relay.down.Store(true)
	c := r.connect(relay.address)
	for range client.WindowMessages {
		r.must(c.SendAsync(r.ctx, topic, text("ada", ""), nil))
	}
	brief, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	r.wantIs(c.SendAsync(brief, topic, text("ada", ""), nil), context.DeadlineExceeded)
	relay.down.Store(false)
	sent, err := c.Send(r.ctx, topic, text("ada", ""))
	if r.must(err); sent.Offset != client.WindowMessages {
		t.Errorf("offset %d", sent.Offset)
	}
}

func TestConcurrentSendsToSeveralTopics(t *testing.T) {
	r := newRig(t)
	var senders sync.WaitGroup
	for s := range 50 {
		senders.Go(func() {
			for i := range uint64(20) {
				sent, err := r.direct.Send(r.ctx, fmt.Sprint("topic", s%3), text(fmt.Sprint("m", s), "x"))
				if err != nil || sent.Offset != i {
					t.Errorf("send %d: %+v, %v", i, sent, err)
				}
			}
		})
	}
	senders.Wait()
}

func TestSupersedeFollowsEarlierSendsAndHappensOnce(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	c := r.connect(relay.address)
	for range 3000 {
		r.must(c.SendAsync(r.ctx, topic, text("ada", "queued"), nil))
	}
	result, err := c.Supersede(r.ctx, topic, group, text("ada", "stop"))
	if r.must(err); result.Boundary != 3000 || result.Skipped != 3000 {
		t.Fatalf("got %+v", result)
	}

	relay.deaf.Store(true)
	retried := make(chan error)
	go func() {
		result, err = c.Supersede(r.ctx, topic, group, text("ada", "again"))
		retried <- err
	}()
	r.awaitStored("ada", 3001)
	relay.cut()
	if r.must(receive(r, retried)); result.Boundary != 3001 || !result.Duplicate {
		t.Fatalf("got %+v", result)
	}
}

func TestCloseFlushes(t *testing.T) {
	r := newRig(t)
	c := r.connect(r.grpc)
	for i := range 100 {
		r.must(c.SendAsync(r.ctx, topic, text("ada", strconv.Itoa(i)), nil))
	}
	r.must(c.Close())
	r.wantNumbers(r.stored("ada"), 100)

	_, err := c.Send(r.ctx, topic, text("ada", "late"))
	r.wantIs(err, client.ErrClosed)
	_, err = c.Supersede(r.ctx, topic, "", text("ada", "late"))
	r.wantIs(err, client.ErrClosed)
	_, err = c.Consume(r.ctx, client.Subscription{Mailboxes: []string{client.AllMailboxes}}, func(context.Context, *client.Delivery) error { return nil })
	r.wantIs(err, client.ErrClosed)
}

func TestNewRefusesAURL(t *testing.T) {
	for _, address := range []string{"", "localhost", "http://localhost", "http://localhost:8081", "localhost:8081,", "localhost:8081,localhost"} {
		if c, err := client.New(address); err == nil {
			t.Errorf("%q was taken", address)
			_ = c.Close()
		}
	}
}

func TestFailureWithNoCallbackBarsItsMailboxUntilFlush(t *testing.T) {
	r := newRig(t)
	r.call("PUT", "", `{"max_mailbox_bytes":2000}`)
	r.send("ada", "0")
	r.must(r.direct.SendAsync(r.ctx, topic, text("ada", strings.Repeat("x", 3000)), nil))
	_, err := r.direct.Send(r.ctx, topic, text("bob", "answered after the refusal"))
	r.must(err)
	r.must(r.direct.SendAsync(r.ctx, topic, text("ada", "hole"), nil))
	_, err = r.direct.Send(r.ctx, topic, text("ada", "hole"))
	r.wantCode(err, client.CodeEarlierRefused)
	r.wantCode(r.direct.Flush(r.ctx), client.CodeMailboxFull)
	r.send("ada", "1")
	r.wantNumbers(r.stored("ada"), 2)
}

func TestARefusalThatSendAsyncReturnsLeavesNoHoleEither(t *testing.T) {
	r := newRig(t)
	tooLarge := text("ada", strings.Repeat("x", broker.MaxMessageBytes+1))
	r.must(r.direct.SendAsync(r.ctx, topic, text("ada", "0"), nil))
	r.wantCode(r.direct.SendAsync(r.ctx, topic, tooLarge, nil), "message_too_large")
	r.must(r.direct.SendAsync(r.ctx, topic, text("ada", "hole"), nil))
	r.sendOne(text("bob", "spared"))
	r.wantCode(r.direct.Flush(r.ctx), "message_too_large")
	r.send("ada", "1")

	// A caller with a callback has been told all there is, and one that gave up waiting may try again.
	r.wantCode(r.direct.SendAsync(r.ctx, topic, tooLarge, func(client.Sent, error) {}), "message_too_large")
	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	r.wantCode(r.direct.SendAsync(ended, topic, text("ada", "2"), nil), client.CodeUnavailable)
	r.must(r.direct.SendAsync(r.ctx, topic, text("ada", "2"), nil))
	r.must(r.direct.Flush(r.ctx))
	r.wantNumbers(r.stored("ada"), 3)
}

func TestGivingUpWithNoCallbackBarsTheMailbox(t *testing.T) {
	r := newRig(t)
	relay := r.relay()
	relay.down.Store(true)
	c := r.connect(relay.address, client.WithSendPatience(200*time.Millisecond))
	r.must(c.SendAsync(r.ctx, topic, text("ada", "lost"), nil))
	_, err := c.Send(r.ctx, topic, text("bob", "lost"))
	r.wantCode(err, client.CodeUnavailable)
	relay.down.Store(false)
	_, err = c.Send(r.ctx, topic, text("ada", "hole"))
	r.wantCode(err, client.CodeEarlierRefused)
	r.wantCode(c.Flush(r.ctx), client.CodeUnavailable)
}

func TestTooManyFailuresWithNoCallbackBarEveryMailbox(t *testing.T) {
	r := newRig(t)
	for i := range client.MaxUntold {
		r.must(r.direct.SendAsync(r.ctx, topic, text(fmt.Sprint("no spaces ", i), ""), nil))
	}
	_, _ = r.direct.Send(r.ctx, topic, text("last", "answered after the refusals"))
	_, err := r.direct.Send(r.ctx, topic, text("ada", ""))
	r.wantCode(err, client.CodeEarlierRefused)
	r.wantCode(r.direct.Flush(r.ctx), "invalid_mailbox")
	r.send("ada", "")
}
