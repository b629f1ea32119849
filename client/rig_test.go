package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	topic, group = "chat", "agents"
	groupPath    = "/groups/" + group
	patience     = 30 * time.Second
)

// A rig is a test and its broker.
type rig struct {
	*testing.T
	ctx        context.Context
	grpc, http string
	direct     *client.Client
	secret     string // root's, or "" if the broker is open
}

func newRig(t *testing.T) *rig { return newRigOf(t, client.TypeLite) }

// noTopic is the type of a rig whose topic is not there yet.
const noTopic client.TopicType = ""

func newRigOf(t *testing.T, kind client.TopicType) *rig {
	t.Parallel()
	b := cubbytest.Start(t)
	return rigFor(t, b.GRPC, b.HTTP, kind)
}

func rigFor(t *testing.T, grpc, http string, kind client.TopicType) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, grpc: grpc, http: http}
	r.direct = r.connect(grpc)
	if kind != noTopic {
		r.call("PUT", "", `{"type":"`+string(kind)+`"}`)
	}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) connect(address string, options ...client.Option) *client.Client {
	r.Helper()
	c, err := client.New(address, options...)
	r.must(err)
	r.Cleanup(func() { _ = c.Close() })
	return c
}

// call makes an HTTP request below the topic.
func (r *rig) call(method, path, body string) (reply map[string]any) {
	r.Helper()
	return r.callAs("root", r.secret, method, "/v1/topics/"+topic+path, body)
}

func (r *rig) callAs(key, secret, method, path, body string) (reply map[string]any) {
	r.Helper()
	req, err := http.NewRequestWithContext(r.ctx, method, r.http+path, strings.NewReader(body))
	r.must(err)
	req.SetBasicAuth(key, secret)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	r.must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if r.must(err); resp.StatusCode >= 300 {
		r.Fatalf("%s %s: %s", method, path, text)
	}
	if len(text) > 0 {
		r.must(json.Unmarshal(text, &reply))
	}
	return reply
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		if r.ctx.Err() != nil {
			r.Fatal("never saw " + what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// awaitFigure waits for one of the group's figures to have a value.
func (r *rig) awaitFigure(name string, want int) {
	r.Helper()
	r.eventually("the right "+name, func() bool { return r.call("GET", groupPath, "")[name] == float64(want) })
}

func text(mailbox, body string) client.Message {
	return client.Message{Mailbox: mailbox, Body: []byte(body)}
}

func (r *rig) send(mailbox string, bodies ...string) {
	r.Helper()
	for _, body := range bodies {
		r.must(r.direct.SendAsync(r.ctx, topic, text(mailbox, body), nil))
	}
	r.must(r.direct.Flush(r.ctx))
}

func (r *rig) sendOne(m client.Message) client.Sent {
	r.Helper()
	sent, err := r.direct.Send(r.ctx, topic, m)
	r.must(err)
	return sent
}

// awaitStored waits until a mailbox has had the message with this offset.
func (r *rig) awaitStored(mailbox string, offset uint64) {
	r.Helper()
	for m, err := range r.direct.Read(r.ctx, topic, mailbox, client.Last(1)) {
		if r.must(err); m.Offset >= offset {
			return
		}
	}
}

// stored returns the bodies in a mailbox.
func (r *rig) stored(mailbox string) (bodies []string) {
	r.Helper()
	r.send(mailbox, "the end")
	for m, err := range r.direct.Read(r.ctx, topic, mailbox, client.Oldest()) {
		if r.must(err); string(m.Body) == "the end" {
			break
		}
		bodies = append(bodies, string(m.Body))
	}
	return bodies
}

func (r *rig) consume(c *client.Client, s client.Subscription, h client.Handler) *client.Consumer {
	r.Helper()
	s.Topic, s.Group = topic, group
	if s.Mailboxes == nil {
		s.Mailboxes = []string{client.AllMailboxes}
	}
	consumer, err := c.Consume(r.ctx, s, h)
	r.must(err)
	return consumer
}

// A call is one call of a handler, which lasts until finish is sent its result.
type call struct {
	*client.Delivery
	ctx    context.Context
	finish chan error
}

type calls chan call

// blocking returns a handler that hands its calls to the test.
func (r *rig) blocking() (client.Handler, calls) {
	seen := make(calls, 100)
	return func(ctx context.Context, d *client.Delivery) error {
		c := call{d, ctx, make(chan error, 1)}
		seen <- c
		select {
		case err := <-c.finish:
			return err
		case <-r.ctx.Done():
			return nil
		}
	}, seen
}

// manual starts a consumer whose deliveries the test settles.
func (r *rig) manual(c *client.Client, s client.Subscription) (*client.Consumer, calls) {
	r.Helper()
	seen := make(calls, 100)
	s.ManualAck = true
	return r.consume(c, s, seen.take), seen
}

// take is a handler that returns at once.
func (seen calls) take(ctx context.Context, d *client.Delivery) error {
	seen <- call{Delivery: d, ctx: ctx}
	return nil
}

func receive[T any](r *rig, from <-chan T) (value T) {
	r.Helper()
	select {
	case value = <-from:
	case <-r.ctx.Done():
		r.Fatal("nothing came")
	}
	return value
}

// expect returns the next call, which must be for this body and attempt.
func (r *rig) expect(seen calls, body string, attempt int) call {
	r.Helper()
	c := receive(r, seen)
	if string(c.Body) != body || c.Attempt != attempt {
		r.Fatalf("got attempt %d of %q, want attempt %d of %q", c.Attempt, c.Body, attempt, body)
	}
	return c
}

func (r *rig) cause(ctx context.Context) error {
	r.Helper()
	receive(r, ctx.Done())
	return context.Cause(ctx)
}

func code(err error) string {
	if e, ok := errors.AsType[*client.Error](err); ok {
		return e.Code
	}
	return ""
}

func (r *rig) wantCode(err error, want string) {
	r.Helper()
	if code(err) != want {
		r.Fatalf("got error %v, want code %s", err, want)
	}
}

func (r *rig) wantIs(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Fatalf("got error %v, want %v", err, want)
	}
}
