package client_test

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

func (r *rig) pull(c *client.Client, mailbox string, from client.Position) func() (client.Message, error) {
	next, stop := iter.Pull2(c.Read(r.ctx, topic, mailbox, from))
	r.Cleanup(stop)
	return func() (client.Message, error) {
		m, err, ok := next()
		if !ok {
			err = errors.New("the reader has ended")
		}
		return m, err
	}
}

func TestReaderPositions(t *testing.T) {
	r := newRig(t)
	r.send("ada", "0", "1")
	r.supersede("ada", "2")
	control, err := r.pull(r.direct, "ada", client.Last(1))()
	if r.must(err); control.Control != "supersede" || control.Boundary != 2 {
		t.Fatalf("got %+v", control)
	}
	for _, c := range []struct {
		from client.Position
		want string
	}{
		{client.Position{}, "0"}, {client.Oldest(), "0"}, {client.AtOffset(1), "1"},
		{client.Since(control.SentAt), "2"}, {client.Since(time.Time{}), "0"},
	} {
		m, err := r.pull(r.direct, "ada", c.from)()
		if r.must(err); string(m.Body) != c.want {
			t.Errorf("from %+v: got %q, want %q", c.from, m.Body, c.want)
		}
	}
	_, err = r.pull(r.direct, "no spaces", client.End())()
	r.wantCode(err, "invalid_mailbox")
}

// The messages come to several of the broker's portions.
func TestReaderResumes(t *testing.T) {
	const n = 300
	r := newRig(t)
	relay := r.relay()
	c := r.connect(relay.address)
	padding := strings.Repeat(" ", 10_000)
	next := r.pull(c, "ada", client.Oldest())
	for i := range n {
		if i%100 == 0 {
			relay.cut()
			for j := i; j < i+100; j++ {
				r.must(r.direct.SendAsync(r.ctx, topic, text("ada", strconv.Itoa(j)+padding), nil))
			}
		}
		m, err := next()
		if r.must(err); string(m.Body) != strconv.Itoa(i)+padding {
			t.Fatalf("message %d has offset %d", i, m.Offset)
		}
	}
	r.must(c.Close())
	_, err := next()
	r.wantIs(err, client.ErrClosed)
}

func TestReaderGoesOnAfterAGap(t *testing.T) {
	r := newRig(t)
	r.send("ada", "gone", "gone")
	r.call("DELETE", "/mailboxes/ada", "")
	r.send("ada", "new")
	next := r.pull(r.direct, "ada", client.AtOffset(1))
	_, err := next()
	gap, ok := errors.AsType[*client.GapError](err)
	m, err := next()
	if r.must(err); !ok || *gap != (client.GapError{From: 1, To: m.Offset}) || string(m.Body) != "new" {
		t.Errorf("got %v and %+v", gap, m)
	}
}

func TestReaderWaitsForATopic(t *testing.T) {
	r := newRig(t)
	brief, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	for _, err := range r.direct.Read(brief, "later", "ada", client.Oldest()) {
		r.wantIs(err, context.DeadlineExceeded)
	}
	time.AfterFunc(50*time.Millisecond, func() { _ = r.direct.SendAsync(r.ctx, "later", text("ada", "first"), nil) })
	for m, err := range r.direct.Read(r.ctx, "later", "ada", client.Last(1)) {
		if r.must(err); string(m.Body) == "first" {
			return
		}
	}
	t.Fatal("the reader ended")
}

func TestReaderDoesNotWaitForATopicThatWouldNotBeCreated(t *testing.T) {
	b := cubbytest.Start(t, cubbytest.WithoutAutoCreate())
	r := rigFor(t, b.GRPC, b.HTTP, client.TypeLite)
	r.call("DELETE", "", "")
	_, err := r.pull(r.direct, "ada", client.Oldest())()
	r.wantCode(err, client.CodeTopicNotFound)
}
