package peer_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
)

// A question is answered with its text: at once, or if it lingers, when it is given up.
type question struct {
	Text    string
	Lingers bool
}

type pair struct {
	*testing.T
	caller, answerer *peer.Identity
	server           *peer.Server
	listener         *bufconn.Listener
}

func (p *pair) identity() *peer.Identity {
	id, err := peer.NewIdentity()
	if err != nil {
		p.Fatal(err)
	}
	return id
}

func withPair(t *testing.T, story func(*pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{T: t, listener: bufconn.Listen(1 << 16)}
		p.caller, p.answerer = p.identity(), p.identity()
		p.server = peer.NewServer(p.answerer, func(key []byte) bool { return bytes.Equal(key, p.caller.Key) }, time.Hour)
		peer.Answer(p.server, func(ctx context.Context, q question) (string, error) {
			if q.Lingers {
				<-ctx.Done()
			}
			if q.Text == "" {
				return "", fault.New(fault.InvalidArgument, "say something")
			}
			return q.Text, nil
		})
		go func() { _ = p.server.Serve(p.listener) }()
		defer p.server.Stop()
		story(p)
	})
}

// dial calls as one node, and expects the key of another.
func (p *pair) dial(as, expect *peer.Identity) *peer.Peer {
	to := peer.NewServer(as, nil, time.Hour).Dial(expect.ID, "there", expect.Key, func(ctx context.Context, _ string) (net.Conn, error) {
		return p.listener.DialContext(ctx)
	})
	p.Cleanup(to.Close)
	return to
}

func ask(ctx context.Context, to *peer.Peer, q question) (string, error) {
	return peer.Call[question, string](ctx, to, q)
}

func TestAnswersAndRefusalsArrive(t *testing.T) {
	withPair(t, func(p *pair) {
		for _, to := range []*peer.Peer{p.dial(p.caller, p.answerer), p.server.Self()} {
			if got, err := ask(p.Context(), to, question{Text: "\xff"}); got != "\xff" || err != nil {
				p.Errorf("got %q, %v", got, err)
			}
			if _, err := ask(p.Context(), to, question{}); fault.CodeOf(err) != fault.InvalidArgument {
				p.Errorf("got %v, want the refusal", err)
			}
		}
	})
}

func TestEachEndRefusesAnUnknownKey(t *testing.T) {
	withPair(t, func(p *pair) {
		for who, to := range map[string]*peer.Peer{"caller": p.dial(p.identity(), p.answerer), "answerer": p.dial(p.caller, p.identity())} {
			if got, err := ask(p.Context(), to, question{Text: "hello"}); got != "" || fault.CodeOf(err).Kind() != fault.KindUnavailable {
				p.Errorf("a stranger as %s: got %q, %v", who, got, err)
			}
		}
	})
}

func TestACallerThatGivesUpStillGetsWhatWasTaken(t *testing.T) {
	withPair(t, func(p *pair) {
		to := p.dial(p.caller, p.answerer)
		ctx, cancel := context.WithTimeout(p.Context(), time.Second)
		defer cancel()
		if got, err := ask(ctx, to, question{Text: "a lease", Lingers: true}); got != "a lease" || err != nil {
			p.Errorf("got %q, %v", got, err)
		}
		if _, err := ask(ctx, to, question{Lingers: true}); !errors.Is(err, context.DeadlineExceeded) {
			p.Errorf("got %v, want the context's error", err)
		}
	})
}

func TestOnlyACallThatMayHaveArrivedHasAnUnknownOutcome(t *testing.T) {
	withPair(t, func(p *pair) {
		to := p.dial(p.caller, p.answerer)
		time.AfterFunc(time.Second, to.Close)
		if _, err := ask(p.Context(), to, question{Text: "hello", Lingers: true}); fault.CodeOf(err) != fault.OutcomeUnknown {
			p.Errorf("a call that was cut: got %v", err)
		}
		if _, err := ask(p.Context(), to, question{Text: "hello"}); !fault.IsMoving(err) {
			p.Errorf("a call that never left: got %v", err)
		}
	})
}
