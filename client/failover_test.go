package client_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/client"
)

// Here a node is a relay to the one broker. The tests in e2e have real ones.
type nodes []*relay

func (r *rig) nodes(count int) (all nodes) {
	for range count {
		all = append(all, r.relay())
	}
	return all
}

func (all nodes) addresses() string {
	var list []string
	for _, node := range all {
		list = append(list, node.address)
	}
	return strings.Join(list, ", ")
}

// leaveOnly kills every node but one, which it brings back if need be.
func (all nodes) leaveOnly(survivor int) {
	for i, node := range all {
		if node.down.Store(i != survivor); i != survivor {
			node.cut()
		}
	}
}

func TestPipelineAcrossNodes(t *testing.T) {
	r := newRig(t)
	all, turn := r.nodes(3), 0
	r.pipeline(r.connect(all.addresses()), 12_000, 2000, func() {
		turn++
		all.leaveOnly(turn % len(all))
	})
}

func TestASendWhoseAnswerDiedWithItsNodeIsStoredOnce(t *testing.T) {
	r := newRig(t)
	all := r.nodes(2)
	all.leaveOnly(0)
	c := r.connect(all.addresses())
	_, err := c.Send(r.ctx, topic, text("ada", "0"))
	r.must(err)
	all[0].deaf.Store(true)
	r.must(c.SendAsync(r.ctx, topic, text("ada", "1"), nil))
	r.awaitStored("ada", 1)
	all.leaveOnly(1)
	r.must(c.Flush(r.ctx))
	r.wantNumbers(r.stored("ada"), 2)
}

func TestAConsumerAndAReaderResumeOnAnotherNode(t *testing.T) {
	r := newRig(t)
	all := r.nodes(2)
	all.leaveOnly(0)
	c := r.connect(all.addresses())
	_, seen := r.manual(c, client.Subscription{})
	next := r.pull(c, "ada", client.Oldest())
	read := func(want string) {
		t.Helper()
		if m, err := next(); err != nil || string(m.Body) != want {
			t.Fatalf("read %q, %v, want %q", m.Body, err, want)
		}
	}
	r.send("ada", "A")
	held := r.expect(seen, "A", 1)
	read("A")

	all.leaveOnly(1)
	r.send("ada", "B")
	held.Ack()
	r.must(held.Wait(r.ctx))
	r.expect(seen, "B", 1)
	read("B")
}

// refuser starts a node that is alive but can do nothing.
func (r *rig) refuser(calls *atomic.Int32) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		calls.Add(1)
		return status.Error(codes.Unavailable, "no database")
	}))
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestANodeThatOnlyRefusesIsLeft(t *testing.T) {
	r := newRig(t)
	var refusals atomic.Int32
	healthy := r.relay()
	healthy.down.Store(true)
	c := r.connect(r.refuser(&refusals) + "," + healthy.address)
	r.must(c.SendAsync(r.ctx, topic, text("ada", "A"), nil))
	r.eventually("a refusal", func() bool { return refusals.Load() > 0 })
	healthy.down.Store(false)
	r.must(c.Flush(r.ctx))
	_, seen := r.manual(c, client.Subscription{})
	r.expect(seen, "A", 1)
	_, err := c.Supersede(r.ctx, topic, group, text("ada", "stop"))
	r.must(err)
}

func TestANodeThatNeverSpeaksIsNotWaitedFor(t *testing.T) {
	r := newRig(t)
	mute := r.relay()
	mute.deaf.Store(true)
	_, err := r.connect(mute.address+","+r.grpc).Send(r.ctx, topic, text("ada", "A"))
	r.must(err)
}

// nowhere is a host that fails to connect, with no socket and no query.
const nowhere = "no_such..host"

func TestANameIsLookedUpAgain(t *testing.T) {
	r := newRig(t)
	node := r.relay()
	_, port, err := net.SplitHostPort(node.address)
	r.must(err)
	var answer atomic.Value
	var failures atomic.Int32
	lookUp := client.WithLookUp(func(context.Context, string) ([]string, error) {
		if ips := answer.Load().([]string); len(ips) > 0 {
			return ips, nil
		}
		failures.Add(1)
		return nil, errors.New("no answer")
	})

	answer.Store([]string{nowhere})
	c := r.connect("cubby.test:"+port, lookUp)
	r.must(c.SendAsync(r.ctx, topic, text("ada", "0"), nil))
	r.eventually("a failure to connect", func() bool { return c.Trouble() != nil })
	answer.Store([]string{nowhere, "127.0.0.1"})
	r.must(c.Flush(r.ctx))

	// What is known outlasts a failure of DNS.
	answer.Store([]string{})
	r.eventually("two failed look-ups", func() bool { return failures.Load() > 1 })
	node.cut()
	_, err = c.Send(r.ctx, topic, text("ada", "1"))
	r.must(err)
	r.wantNumbers(r.stored("ada"), 2)
}

func TestASlowNameDelaysNoOtherAndEachHasItsOwnCertificate(t *testing.T) {
	r := newRig(t)
	_, port, err := net.SplitHostPort(r.grpc)
	r.must(err)
	var asked atomic.Value
	c := r.connect("slow.test:"+port+",quick.test:"+port,
		client.WithLookUp(func(ctx context.Context, host string) ([]string, error) {
			if host == "slow.test" {
				<-ctx.Done()
				return []string{nowhere}, nil
			}
			return []string{"127.0.0.1"}, nil
		}),
		client.WithTLS(&tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
			asked.Store(s.ServerName)
			return nil
		}}),
	)
	_, err = c.Send(r.ctx, topic, text("ada", "A"))
	if r.must(err); asked.Load() != "quick.test" {
		t.Errorf("the certificate was checked against %q", asked.Load())
	}
}

// A node that was frozen may wake up with a stream that the consumer gave up on.
func TestAConsumerWithNoNameOutlastsItsOwnLateStream(t *testing.T) {
	r := newRig(t)
	consumer, seen := r.manual(r.direct, client.Subscription{})
	late, _ := r.manual(r.connect(r.grpc), client.Subscription{Name: consumer.Name()})
	receive(r, late.Done())
	r.send("ada", "A")
	r.expect(seen, "A", 1)
}
