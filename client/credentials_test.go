package client_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

const wholeTopic = `"grants":[{"topic":"chat","rights":["send","consume","read","supersede"]}]`

func newGuardedRig(t *testing.T) *rig {
	const secret = "the root secret of the client's tests"
	t.Parallel()
	b := cubbytest.Start(t, cubbytest.WithRootSecret(secret))
	r := rigFor(t, b.GRPC, b.HTTP, noTopic)
	r.direct, r.secret = b.Client, secret
	r.call("PUT", "", "{}")
	return r
}

// manage makes a request below /v1/keys, and returns the secret in its reply.
func (r *rig) manage(method, path, body string) string {
	r.Helper()
	secret, _ := r.callAs("root", r.secret, method, "/v1/keys"+path, body)["secret"].(string)
	return secret
}

func (r *rig) mint(key, secret string) string {
	r.Helper()
	return r.callAs(key, secret, "POST", "/v1/tokens", "{"+wholeTopic+"}")["token"].(string)
}

// wantRefused tries each kind of call on a mailbox.
func (r *rig) wantRefused(c *client.Client, mailbox, want string) {
	r.Helper()
	_, err := c.Send(r.ctx, topic, text(mailbox, "refused"))
	r.wantCode(err, want)
	_, err = c.Supersede(r.ctx, topic, group, text(mailbox, "refused"))
	r.wantCode(err, want)
	_, err = c.Consume(r.ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: []string{mailbox}}, make(calls, 1).take)
	r.wantCode(err, want)
	for _, err = range c.Read(r.ctx, topic, mailbox, client.Oldest()) {
		break
	}
	r.wantCode(err, want)
	_, err = c.AwaitCheck(r.ctx, "payments")
	r.wantCode(err, want)
}

func (r *rig) follow(c *client.Client, mailbox string) (bodies chan string, end chan error) {
	bodies, end = make(chan string, 100), make(chan error, 1)
	go func() {
		for m, err := range c.Read(r.ctx, topic, mailbox, client.Oldest()) {
			if err != nil {
				end <- err
				return
			}
			bodies <- string(m.Body)
		}
	}()
	return bodies, end
}

func TestRefusalsAreFinal(t *testing.T) {
	r := newGuardedRig(t)
	secret := r.manage("POST", "", `{"id":"ada","grants":[{"topic":"chat","mailbox":"ada-*","rights":["send","consume","read","supersede"]}]}`)
	var fetched atomic.Int32
	for _, options := range [][]client.Option{
		nil,
		{client.WithKey("ada", "wrong")},
		{client.WithKey("nobody", secret)},
		{client.WithToken(func(context.Context) (string, error) { return "not\na token " + string('a'+fetched.Add(1)), nil })},
		{client.WithToken(func(context.Context) (string, error) {
			return "", &client.Error{Code: client.CodeUnauthenticated, Message: "the user has signed out"}
		})},
	} {
		r.wantRefused(r.connect(r.grpc, options...), "ada-1", client.CodeUnauthenticated)
	}
	if n := fetched.Load(); n != 5 {
		t.Errorf("five refused calls fetched %d tokens", n)
	}

	ada := r.connect(r.grpc, client.WithKey("ada", secret))
	r.wantRefused(ada, "bob-1", client.CodeForbidden)
	_, err := ada.Send(r.ctx, topic, text("ada-1", "hello"))
	r.must(err)
	if own, other := r.stored("ada-1"), r.stored("bob-1"); !slices.Equal(own, []string{"hello"}) || other != nil {
		t.Errorf("the mailboxes have %q and %q", own, other)
	}
}

func TestRevokingEndsConsumersAndReaders(t *testing.T) {
	r := newGuardedRig(t)
	c := r.connect(r.grpc, client.WithKey("worker", r.manage("POST", "", `{"id":"worker",`+wholeTopic+`}`)))
	consumer, seen := r.manual(c, client.Subscription{})
	bodies, end := r.follow(c, "m")
	r.send("m", "A")
	held := r.expect(seen, "A", 1)
	receive(r, bodies)

	r.manage("DELETE", "/worker", "")
	receive(r, consumer.Done())
	r.wantCode(consumer.Err(), client.CodeUnauthenticated)
	r.wantCode(r.cause(held.ctx), client.CodeUnauthenticated)
	r.wantCode(receive(r, end), client.CodeUnauthenticated)
	r.wantRefused(c, "m", client.CodeUnauthenticated)
}

func TestNarrowingEndsOnlyWhatIsNoLongerAllowed(t *testing.T) {
	r := newGuardedRig(t)
	c := r.connect(r.grpc, client.WithKey("worker", r.manage("POST", "", `{"id":"worker",`+wholeTopic+`}`)))
	kept, seen := r.manual(c, client.Subscription{Mailboxes: []string{"kept"}})
	lost, _ := r.manual(c, client.Subscription{Mailboxes: []string{"lost"}})

	r.manage("PUT", "/worker", `{"grants":[{"topic":"chat","mailbox":"kept","rights":["consume"]}]}`)
	receive(r, lost.Done())
	r.wantCode(lost.Err(), client.CodeForbidden)
	r.send("kept", "A")
	r.expect(seen, "A", 1)
	r.must(kept.Err())
}

// A refusal at the door says nothing of a try whose answer was lost.
func TestSendWithLostAnswerStaysUnknownWhenItsKeyIsRevoked(t *testing.T) {
	r := newGuardedRig(t)
	relay := r.relay()
	c := r.connect(relay.address, client.WithKey("worker", r.manage("POST", "", `{"id":"worker",`+wholeTopic+`}`)))
	_, err := c.Send(r.ctx, topic, text("m", "A"))
	r.must(err)

	relay.deaf.Store(true)
	results := make(chan error, 2)
	r.must(c.SendAsync(r.ctx, topic, text("m", "B"), func(_ client.Sent, err error) { results <- err }))
	r.awaitStored("m", 1)
	go func() {
		_, err := c.Supersede(r.ctx, topic, group, text("other", "stop"))
		results <- err
	}()
	r.awaitStored("other", 0)
	r.manage("DELETE", "/worker", "")
	relay.cut()
	for range 2 {
		err := receive(r, results)
		r.wantCode(err, client.CodeOutcomeUnknown)
		r.wantCode(errors.Unwrap(err), client.CodeUnauthenticated)
	}
}

// A rotation with no overlap ends a token as its expiry does, and at a known moment.
func TestWorkCarriesOnWithTheNextToken(t *testing.T) {
	r := newGuardedRig(t)
	tokens := make(chan string, 1)
	tokens <- r.mint("worker", r.manage("POST", "", `{"id":"worker",`+wholeTopic+`}`))
	c := r.connect(r.grpc, client.WithToken(func(context.Context) (string, error) {
		select {
		case token := <-tokens:
			return token, nil
		default:
			return "", errors.New("the token service is down")
		}
	}))
	consumer, seen := r.manual(c, client.Subscription{})
	bodies, _ := r.follow(c, "m")

	sent := []string{"A", "B", "C"}
	for _, body := range sent {
		_, err := c.Send(r.ctx, topic, text("m", body))
		r.must(err)
		held := r.expect(seen, body, 1)
		if got := receive(r, bodies); got != body {
			t.Fatalf("read %q, want %q", got, body)
		}
		secret := r.manage("POST", "/worker/rotate", `{"overlap":"0s"}`)
		r.eventually("the consumer lose its stream", func() bool { return consumer.Trouble() != nil })
		tokens <- r.mint("worker", secret)
		held.Ack()
		r.must(held.Wait(r.ctx))
	}
	if got := r.stored("m"); !slices.Equal(got, sent) {
		t.Errorf("stored %q, want %q", got, sent)
	}
}

func TestConnectionLimitRefusesNewWorkAndDelaysAReconnect(t *testing.T) {
	r := newGuardedRig(t)
	key := client.WithKey("worker", r.manage("POST", "", `{"id":"worker","max_connections":1,`+wholeTopic+`}`))
	relay, direct := r.relay(), r.connect(r.grpc, key)
	away, seen := r.manual(r.connect(relay.address, key), client.Subscription{Mailboxes: []string{"m"}})
	_, err := direct.Send(r.ctx, topic, text("m", "refused"))
	r.wantCode(err, client.CodeRateLimited)

	relay.down.Store(true)
	relay.cut()
	var rival *client.Consumer
	r.eventually("room for another consumer", func() bool {
		rival, err = direct.Consume(r.ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: []string{"other"}}, seen.take)
		return err == nil
	})
	relay.down.Store(false)
	r.eventually("the reconnect refused", func() bool { return code(away.Trouble()) == client.CodeRateLimited })
	r.must(rival.Close(r.ctx))
	r.send("m", "A")
	r.expect(seen, "A", 1)
}
