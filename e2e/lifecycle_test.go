package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cubbymq/cubby/e2e/harness"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// cutShort is logged when a drain runs out of time. Its absence shows that a
// stop was prompt, however slow the machine.
const cutShort = "cut connections"

func TestStopEndsWaitsAndStreams(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	call[object](t, b, http.MethodPut, topicPath, object{})
	call[object](t, b, http.MethodPut, groupPath, object{"wildcard": true})
	connect(t, b.HTTP())
	connect(t, b.GRPC())
	connect(t, b.MQTT())

	waits := map[string]func() error{}
	polled := make(chan error, 1)
	go func() {
		polled <- b.Call(http.MethodPost, groupPath+"/receive", object{"consumer": "poller", "wait": "5m"}, nil)
	}()
	waits["the long poll"] = func() error { return <-polled }

	events, err := web.Get(b.HTTP() + mailboxPath + "/events")
	if err != nil || events.StatusCode != http.StatusOK {
		t.Fatalf("open an event stream: %v, %v", events, err)
	}
	defer events.Body.Close()
	for transport := range transports {
		waits["Telemetry over "+transport] = openTelemetry(t, b, transport)
		waits["the receive over "+transport] = openReceive(t, b, transport)
	}
	awaitConsumers(t, b, 1+len(transports))

	b.Stop()
	if strings.Contains(b.Log(), cutShort) {
		t.Error("the broker waited out its drain")
	}
	if _, err := io.Copy(io.Discard, events.Body); err != nil {
		t.Errorf("the event stream did not end cleanly: %v", err)
	}
	for name, wait := range waits {
		if err := wait(); err != nil {
			t.Errorf("%s did not end cleanly: %v", name, err)
		}
	}
}

func openTelemetry(t *testing.T, b *harness.Broker, transport string) (wait func() error) {
	t.Helper()
	ctx, conn := dialGRPC(t, b.GRPC(), transport)
	stream, err := pb.NewMessagingServiceClient(conn).Telemetry(ctx)
	if err != nil {
		t.Fatal(err)
	}
	settings := &pb.Settings{ClientType: new(pb.ClientType_PRODUCER), PubSub: &pb.Settings_Publishing{Publishing: &pb.Publishing{}}}
	if err := stream.Send(&pb.TelemetryCommand{Command: &pb.TelemetryCommand_Settings{Settings: settings}}); err != nil {
		t.Fatal(err)
	}
	if _, err := stream.Recv(); err != nil {
		t.Fatal(err)
	}
	return func() error { return readToEnd(stream.Recv) }
}

func openReceive(t *testing.T, b *harness.Broker, transport string) (wait func() error) {
	t.Helper()
	ctx, conn := dialGRPC(t, b.GRPC(), transport)
	stream, err := pb.NewMessagingServiceClient(conn).ReceiveMessage(ctx, &pb.ReceiveMessageRequest{
		Group:              &pb.Resource{Name: "agents"},
		MessageQueue:       &pb.MessageQueue{Topic: &pb.Resource{Name: "chat"}},
		BatchSize:          1,
		AutoRenew:          true,
		LongPollingTimeout: durationpb.New(5 * time.Minute),
	})
	if err != nil {
		t.Fatal(err)
	}
	return func() error { return readToEnd(stream.Recv) }
}

func readToEnd[T any](next func() (T, error)) error {
	for {
		if _, err := next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

const lateBody = `{"body":"late"}`

// beginSend returns once the node is waiting for lateBody.
func beginSend(t *testing.T, n *harness.Node) (net.Conn, *bufio.Reader) {
	t.Helper()
	conn := connect(t, n.HTTP)
	fmt.Fprintf(conn, "POST %s/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", mailboxPath, len(lateBody))
	replies := bufio.NewReader(conn)
	wantStatus(t, replies, http.StatusContinue)
	return conn, replies
}

func wantStatus(t *testing.T, replies *bufio.Reader, want int) {
	t.Helper()
	resp, err := http.ReadResponse(replies, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != want {
		t.Fatalf("status = %d, want %d", resp.StatusCode, want)
	}
}

func TestInterruptLetsARequestFinish(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	n := b.Node()
	conn, replies := beginSend(t, n)
	process := n.Signal(syscall.SIGINT)
	process.Await("draining")
	fmt.Fprint(conn, lateBody)
	wantStatus(t, replies, http.StatusOK)
	if code := process.Wait(); code != 0 {
		t.Fatalf("exit code = %d, want 0", code)
	}
	b.Restart()
	if got := bodies(readAll(t, b, mailboxPath)); !slices.Equal(got, []string{"late"}) {
		t.Errorf("the mailbox holds %q, want the late message", got)
	}
}

func TestStopGivesUpOnAStalledRequest(t *testing.T) {
	t.Parallel()
	n := harness.Start(t).Node()
	beginSend(t, n)

	// A gRPC call that never sends its request. The call after it, on the same
	// connection, shows that it has arrived.
	ctx, conn := dialGRPC(t, n.GRPC, "plaintext")
	if _, err := conn.NewStream(ctx, &grpc.StreamDesc{}, pb.MessagingService_SendMessage_FullMethodName); err != nil {
		t.Fatal(err)
	}
	if _, err := pb.NewMessagingServiceClient(conn).Heartbeat(ctx, &pb.HeartbeatRequest{}); err != nil {
		t.Fatal(err)
	}

	n.Stop()
	if !strings.Contains(n.Log(), cutShort) {
		t.Error("the broker did not say that it cut a connection")
	}
}

func TestSecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	n := harness.Start(t).Node()
	beginSend(t, n)
	n.Signal(syscall.SIGTERM).Await("draining")
	if code := n.Signal(syscall.SIGTERM).Wait(); code != 1 || strings.Contains(n.Log(), cutShort) {
		t.Errorf("exit code = %d, want 1 before the drain ends", code)
	}
}

func TestSecondBrokerOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	folder := harness.Options{Data: t.TempDir()}
	b := harness.Of(harness.StartNode(t, folder))
	send(t, b, "before")
	rival := harness.Serve(t, folder)
	if code := rival.Wait(); code != 1 || !strings.Contains(rival.Stderr(), "in use by another broker") {
		t.Errorf("the second broker exited with %d, want 1 and the cause", code)
	}
	send(t, b, "after")
	b.Restart()
	if got := bodies(readAll(t, b, mailboxPath)); !slices.Equal(got, []string{"before", "after"}) {
		t.Errorf("the mailbox holds %q, want both messages", got)
	}
}

func TestAutoCreateCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--auto-create=false")
	wantRefusal(t, http.StatusNotFound, b, http.MethodPost, mailboxPath+"/messages", object{"body": "A"})
}
