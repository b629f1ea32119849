//go:build postgres

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

func TestKeysComeBackWithABackup(t *testing.T) {
	t.Parallel()
	from := harness.Of(harness.StartNode(t, keyed))
	keys := makeKeys(t, from)
	to := databases(t, 1)
	wantSaid(t, to.restore(t, backUp(t, from)), 0, "cubby topic resume --all")

	wantRefused(t, harness.Serve(t, harness.Options(to)), 1, "the store holds keys")
	to.RootSecret = harness.RootSecret
	keys.check(t, to.serve(t))
}

func column(text string) *cubbypb.Column {
	return &cubbypb.Column{Sizes: []uint32{uint32(len(text))}, Data: []byte(text)}
}

// holdOpen connects to a node in each way that lasts. Each function returns when its
// connection has ended, with an error unless that was for its key.
func holdOpen(t *testing.T, n *harness.Node, key harness.Key, clientID string) map[string]func() error {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	request, err := http.NewRequest(http.MethodGet, n.HTTP+mailboxPath+"/events", nil)
	must(err)
	request.Header.Set("Authorization", key.Header())
	events, err := web.Do(request)
	must(err)
	t.Cleanup(func() { _ = events.Body.Close() })
	if events.StatusCode != http.StatusOK {
		t.Fatal(events.Status)
	}

	socket := connect(t, n.MQTT)
	must(socket.SetDeadline(time.Now().Add(time.Minute)))
	hello := &packet.Connect{Version: packet.V5, ClientID: clientID, CleanStart: true, UserName: &key.ID, Password: []byte(key.Secret)}
	_, err = socket.Write(hello.Append(nil, packet.V5))
	must(err)
	in := bufio.NewReader(socket)
	answer, err := packet.Read(in, packet.V5, 1<<10)
	if connack, ok := answer.(*packet.Connack); !ok || connack.Reason != packet.Success {
		t.Fatalf("CONNECT = %+v, %v", answer, err)
	}

	ctx, conn := dialGRPC(t, n.GRPC, "plaintext")
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "authorization", key.Header()), time.Minute)
	t.Cleanup(cancel)
	stream, err := cubbypb.NewBrokerClient(conn).Send(ctx)
	must(err)
	must(stream.Send(&cubbypb.SendRequest{
		Producer: &cubbypb.Producer{Id: rand.Uint64() | 1, Epoch: 1}, Topic: "chat", Numbers: []uint64{0},
		Messages: &cubbypb.Messages{Mailboxes: column("user-42"), Ids: column(""), Bodies: column("over gRPC")},
	}))
	_, err = stream.Recv()
	must(err)

	return map[string]func() error{
		"event stream": func() error { _, err := io.Copy(io.Discard, events.Body); return err },
		"MQTT": func() error {
			last, err := packet.Read(in, packet.V5, 1<<10)
			if goodbye, ok := last.(*packet.Disconnect); !ok || goodbye.Reason != packet.NotAuthorized {
				return fmt.Errorf("got %+v, %w", last, err)
			}
			return nil
		},
		"gRPC": func() error {
			if _, err := stream.Recv(); status.Code(err) != codes.Unauthenticated {
				return errors.Join(errors.New("it ended for another cause"), err)
			}
			return nil
		},
	}
}

// A revocation is answered once the other nodes have carried it out, so no clock is needed
// to show that it is prompt.
func TestRevocationCutsConnectionsOnEveryNode(t *testing.T) {
	t.Parallel()
	options := harness.Options{Stores: []string{pgtest.Database(t)}, Flags: []string{harness.LongLease}, RootSecret: harness.RootSecret}
	nodes := harness.StartCluster(t, 3, options)
	b := harness.Of(nodes...)
	send(t, b, "A")
	key, bystander := b.CreateKey("user", ownChats), b.CreateKey("bystander", ownChats)
	var held []map[string]func() error
	for _, n := range nodes {
		held = append(held, holdOpen(t, n, key, n.MQTT))
	}

	if err := harness.Of(nodes[0]).Call(http.MethodDelete, "/v1/keys/user", nil, nil); err != nil {
		t.Fatal(err)
	}
	for _, n := range nodes {
		wantTurnedAway(t, harness.Of(n).As(key))
	}
	for i, connections := range held {
		for kind, wait := range connections {
			if err := wait(); err != nil {
				t.Errorf("%s on node %d: %v", kind, i, err)
			}
		}
	}
	send(t, b.As(bystander), "B")
}

func TestNodeWithAnotherRootSecretSaysSo(t *testing.T) {
	t.Parallel()
	const wrong = "CUBBY_ROOT_SECRET does not open the store's keys"
	right := harness.Options{Stores: []string{pgtest.Database(t)}, Flags: []string{harness.LongLease}, RootSecret: harness.RootSecret}
	other, none := right, right
	other.RootSecret, none.RootSecret = newRootSecret, ""
	first, differing, open := harness.StartNode(t, right), harness.StartNode(t, other), harness.StartNode(t, none)
	harness.AwaitSettled(t, first, differing, open)

	// The first key shows up the difference.
	b := harness.Of(first)
	send(t, b, "A")
	key := b.CreateKey("user", ownChats)
	for n, cause := range map[*harness.Node]string{differing: wrong, open: "the store holds keys"} {
		n.Process().Await(cause)
		for _, path := range []string{"/readyz", mailboxPath + "/messages"} {
			err := harness.Of(n).Call(http.MethodGet, path, nil, nil)
			if refused, ok := errors.AsType[*harness.Refusal](err); !ok || refused.Status != http.StatusServiceUnavailable || !strings.Contains(refused.Body, cause) {
				t.Errorf("GET %s = %v, want 503 with %q", path, err, cause)
			}
		}
		n.Stop()
	}
	wantRefused(t, harness.Serve(t, other), 1, wrong)
	wantRefused(t, harness.Serve(t, none), 1, "the store holds keys")

	// A node that brings a new root secret leaves the others serving.
	other.Env = []string{"CUBBY_OLD_ROOT_SECRET=" + harness.RootSecret}
	second := harness.StartNode(t, other)
	harness.AwaitSettled(t, first, second)
	later := harness.Of(second).CreateKey("later", ownChats)
	for _, n := range []*harness.Node{first, second} {
		send(t, harness.Of(n).As(key), "B")
		send(t, harness.Of(n).As(later), "C")
	}
	wantRefused(t, harness.Serve(t, right), 1, wrong)
}
