package stored_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

const (
	shards     = 2
	instance   = "0123456789abcdef0123456789abcdef"
	rootSecret = "the root secret of the test data"
)

// notes are what the story's clients were told, which is not the same twice.
type notes struct {
	// Time is when the story ended.
	Time time.Time
	// Given has receipts, handles, secrets and tokens, by act and name.
	Given map[string]string
	// Content is the transcript of the broker that wrote the data, by act.
	Content map[string][]string
}

// A scene is a running broker. Its methods panic with a refusal or a mismatch, which try catches.
type scene struct {
	*broker.Broker
	*notes
	ctx   context.Context
	close func() error
	// act begins the names of the topics, keys and sessions in hand.
	act string
}

type (
	// A refusal is an error of the broker's.
	refusal struct{ error }
	// A mismatch is a wrong answer.
	mismatch struct{ error }
)

// An opener opens the same store each time.
type opener func() (store.Store, error)

func start(open opener, secret string, n *notes, log *slog.Logger) (*scene, error) {
	st, err := open()
	if err != nil {
		return nil, err
	}
	s := &scene{notes: n, ctx: context.Background()}
	if s.Broker, err = broker.Open(s.ctx, st, broker.Options{AutoCreate: true, RootSecret: secret, Logger: log}); err != nil {
		_ = st.Close()
		return nil, err
	}
	s.close = sync.OnceValue(func() error {
		defer st.Close()
		return s.Close()
	})
	if secret != "" {
		s.ctx = s.as(access.Root, secret)
	}
	return s, nil
}

func mustStart(t *testing.T, open opener, secret string, n *notes) *scene {
	t.Helper()
	s, err := start(open, secret, n, nil)
	check(t, err)
	t.Cleanup(func() { check(t, s.close()) })
	return s
}

// try runs a part of an act, and returns its refusal or mismatch.
func (s *scene) try(act string, part func(*scene)) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			err = p
		case mismatch:
			err = p
		default:
			panic(p)
		}
	}()
	s.act = act
	part(s)
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ok(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

// first is must for a call with two results.
func first[T, U any](value T, _ U, err error) T { return must(value, err) }

func equal[T any](what string, got, want T) {
	if !reflect.DeepEqual(got, want) {
		panic(mismatch{fmt.Errorf("%s: got %v, want %v", what, got, want)})
	}
}

func only[T any](what string, list []T) T {
	equal("the number of "+what, len(list), 1)
	return list[0]
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *scene) name(of string) string    { return s.act + "-" + of }
func (s *scene) keep(name, value string)  { s.Given[s.name(name)] = value }
func (s *scene) given(name string) string { return s.Given[s.name(name)] }

func (s *scene) as(key, secret string) context.Context {
	return access.NewContext(context.Background(), must(s.SignIn(access.Credentials{Key: key, Secret: secret})))
}

// text returns a message whose body follows from its id.
func text(name, id string) broker.Outgoing {
	return broker.Outgoing{Mailbox: name, Content: mailbox.Content{ID: id, Body: []byte("the body of " + id)}}
}

func (s *scene) send(topic string, out broker.Outgoing) broker.Sent {
	sent := must(s.Send(s.ctx, s.name(topic), []broker.Outgoing{out}))[0]
	return must(sent, sent.Err)
}

func (s *scene) sendTexts(topic, name string, ids ...string) (sent []broker.Sent) {
	for _, id := range ids {
		sent = append(sent, s.send(topic, text(name, id)))
		pass(time.Microsecond)
	}
	return sent
}

// ask returns a request of a consumer for one message.
func (s *scene) ask(topic, group, consumer string, mailboxes ...string) broker.Receive {
	return broker.Receive{Member: broker.Member{Topic: s.name(topic), Group: group, Consumer: consumer}, Mailboxes: mailboxes, Max: 1}
}

func (s *scene) receive(req broker.Receive) []broker.Delivery {
	return must(s.Receive(s.ctx, req)).Deliveries
}

// take demands one message.
func (s *scene) take(req broker.Receive, id string) broker.Delivery {
	req.Wait = 2 * time.Second
	d := only("deliveries for "+id, s.receive(req))
	equal("the next message", d.ID, id)
	return d
}

func (s *scene) settle(of broker.Receive, how broker.Settle, receipt string) broker.Outcome {
	how.Topic, how.Group, how.Receipts = of.Topic, of.Group, []string{receipt}
	outcome := must(s.Settle(s.ctx, how))[0]
	equal("a receipt is stale", outcome.Stale, false)
	return outcome
}

func (s *scene) ack(of broker.Receive, receipt string) {
	s.settle(of, broker.Settle{Action: broker.Ack}, receipt)
}

// drain acks all that there is, and returns the ids.
func (s *scene) drain(req broker.Receive) (ids []string) {
	req.Max = broker.MaxBatch
	for got := s.receive(req); len(got) > 0; got = s.receive(req) {
		var receipts []string
		for _, d := range got {
			ids, receipts = append(ids, d.ID), append(receipts, d.Receipt)
		}
		must(s.Settle(s.ctx, broker.Settle{Topic: req.Topic, Group: req.Group, Action: broker.Ack, Receipts: receipts}))
	}
	return ids
}
