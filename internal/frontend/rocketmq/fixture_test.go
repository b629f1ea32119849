package rocketmq_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/rocketmq"
	"github.com/cubbymq/cubby/internal/grpccodec"
	"github.com/cubbymq/cubby/internal/patch"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

var (
	topic = &pb.Resource{Name: "chat"}
	group = &pb.Resource{Name: "agents"}
)

// A fixture is the service on a real broker and store, and a connection to it.
type fixture struct {
	t       *testing.T
	disk    *storetest.Disk
	options rocketmq.Options
	broker  *broker.Broker
	service *rocketmq.Service
	rpc     pb.MessagingServiceClient
	stop    func()
	ids     int
}

// run gives a test its own fixture, on fake time.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, disk: storetest.NewDisk()}
		f.start()
		defer func() { f.stop() }()
		test(t, f)
	})
}

func (f *fixture) start() {
	store, err := pebblestore.Open("data", pebblestore.Options{FS: f.disk, Shards: 2})
	must(f.t, err)
	f.broker, err = broker.Open(context.Background(), store, broker.Options{AutoCreate: true})
	must(f.t, err)

	server := grpc.NewServer(grpccodec.ServerOption(broker.MaxItems, broker.MaxObjects), grpc.WaitForHandlers(true))
	f.service = rocketmq.Register(server, f.broker, f.options)
	listener := bufconn.Listen(64 << 10)
	go func() { _ = server.Serve(listener) }() // until Stop
	conn, err := grpc.NewClient("passthrough:///in-memory",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	must(f.t, err)
	f.rpc = pb.NewMessagingServiceClient(conn)
	f.stop = func() {
		must(f.t, conn.Close())
		server.Stop()
		must(f.t, errors.Join(f.broker.Close(), store.Close()))
	}
}

// crash starts again from what had been synced.
func (f *fixture) crash() {
	survivor := f.disk.Crash()
	f.stop()
	f.disk = survivor
	f.start()
}

func (f *fixture) putGroup(change broker.GroupPatch) {
	f.t.Helper()
	_, _, err := f.broker.PutTopic(f.t.Context(), topic.Name, broker.TopicPatch{})
	must(f.t, err)
	_, _, err = f.broker.PutGroup(f.t.Context(), topic.Name, group.Name, change)
	must(f.t, err)
}

// create makes the topic, with a type.
func (f *fixture) create(kind broker.TopicType) {
	f.t.Helper()
	_, _, err := f.broker.PutTopic(f.t.Context(), topic.Name, broker.TopicPatch{Type: patch.Set(kind)})
	must(f.t, err)
}

func (f *fixture) stats() broker.GroupStats {
	f.t.Helper()
	stats, err := f.broker.GroupStats(f.t.Context(), topic.Name, group.Name)
	must(f.t, err)
	return stats
}

func (f *fixture) newID() string {
	f.ids++
	return fmt.Sprint("id-", f.ids)
}

func (f *fixture) message(mailbox, body string) *pb.Message {
	return &pb.Message{Topic: topic, Body: []byte(body), SystemProperties: &pb.SystemProperties{
		MessageId: f.newID(), MessageType: pb.MessageType_LITE, BodyEncoding: pb.Encoding_IDENTITY, LiteTopic: &mailbox,
	}}
}

// typed is a message with the given system properties.
func (f *fixture) typed(body string, system *pb.SystemProperties) *pb.Message {
	system.MessageId = f.newID()
	return &pb.Message{Topic: topic, Body: []byte(body), SystemProperties: system}
}

func (f *fixture) normal(body string) *pb.Message {
	return f.typed(body, &pb.SystemProperties{MessageType: pb.MessageType_NORMAL})
}

// store sends a message that must be accepted.
func (f *fixture) store(m *pb.Message) *pb.SendResultEntry {
	f.t.Helper()
	res := f.trySend(m)
	wantCode(f.t, res.GetStatus(), pb.Code_OK)
	return res.GetEntries()[0]
}

func (f *fixture) trySend(messages ...*pb.Message) *pb.SendMessageResponse {
	f.t.Helper()
	res, err := f.rpc.SendMessage(f.t.Context(), &pb.SendMessageRequest{Messages: messages})
	must(f.t, err)
	return res
}

func (f *fixture) send(mailbox string, bodies ...string) {
	f.t.Helper()
	for _, body := range bodies {
		wantCode(f.t, f.trySend(f.message(mailbox, body)).GetStatus(), pb.Code_OK)
	}
}

func (f *fixture) sendStop(mailbox string) {
	f.t.Helper()
	stop := f.message(mailbox, "stop")
	stop.UserProperties = map[string]string{broker.PropertySupersede: group.Name}
	wantCode(f.t, f.trySend(stop).GetStatus(), pb.Code_OK)
}

// A consumer makes the calls that a stock client would.
type consumer struct {
	*fixture
	ctx          context.Context
	topic, group *pb.Resource
	push         bool
}

func (f *fixture) push(id string, mailboxes ...string) consumer {
	f.t.Helper()
	c := f.simple(id, mailboxes...)
	c.push = true
	return c
}

func (f *fixture) simple(id string, mailboxes ...string) consumer {
	f.t.Helper()
	c := consumer{fixture: f, topic: topic, group: group, ctx: metadata.AppendToOutgoingContext(f.t.Context(), "x-mq-client-id", id)}
	for _, name := range mailboxes {
		c.sync(pb.LiteSubscriptionAction_PARTIAL_ADD, name)
	}
	return c
}

func (c consumer) sync(action pb.LiteSubscriptionAction, names ...string) {
	c.t.Helper()
	wantCode(c.t, c.trySync(&pb.SyncLiteSubscriptionRequest{Action: action, LiteTopicSet: names}), pb.Code_OK)
}

func (c consumer) trySync(req *pb.SyncLiteSubscriptionRequest) *pb.Status {
	c.t.Helper()
	req.Topic, req.Group = c.topic, c.group
	res, err := c.rpc.SyncLiteSubscription(c.ctx, req)
	must(c.t, err)
	return res.GetStatus()
}

// request is a poll for 32 messages that does not wait.
func (c consumer) request() *pb.ReceiveMessageRequest {
	req := &pb.ReceiveMessageRequest{
		Group:              c.group,
		MessageQueue:       &pb.MessageQueue{Topic: c.topic},
		FilterExpression:   &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "*"},
		BatchSize:          32,
		LongPollingTimeout: durationpb.New(0),
	}
	if c.push {
		req.AutoRenew, req.AttemptId = true, new(c.newID())
	} else {
		req.InvisibleDuration = durationpb.New(10 * time.Second)
	}
	return req
}

func (c consumer) poll(req *pb.ReceiveMessageRequest) (messages []*pb.Message, status *pb.Status) {
	c.t.Helper()
	stream, err := c.rpc.ReceiveMessage(c.ctx, req)
	must(c.t, err)
	stamped := false
	for item, err := stream.Recv(); !errors.Is(err, io.EOF); item, err = stream.Recv() {
		must(c.t, err)
		switch content := item.GetContent().(type) {
		case *pb.ReceiveMessageResponse_Message:
			messages = append(messages, content.Message)
		case *pb.ReceiveMessageResponse_Status:
			status = content.Status
		case *pb.ReceiveMessageResponse_DeliveryTimestamp:
			stamped = true
		}
	}
	if len(messages) > 0 && !stamped {
		c.t.Fatal("the response has no delivery timestamp, which the Python client needs")
	}
	return messages, status
}

// expect polls, and fails unless the response holds exactly the bodies in want,
// which has spaces between them. It returns the first message.
func (c consumer) expect(want string) *pb.Message {
	c.t.Helper()
	return c.expectFrom(c.request(), want)
}

// expectWithin is expect with a long poll.
func (c consumer) expectWithin(wait time.Duration, want string) *pb.Message {
	c.t.Helper()
	req := c.request()
	req.LongPollingTimeout = durationpb.New(wait)
	return c.expectFrom(req, want)
}

func (c consumer) expectFrom(req *pb.ReceiveMessageRequest, want string) *pb.Message {
	c.t.Helper()
	messages, status := c.poll(req)
	wantCode(c.t, status, pb.Code_OK)
	var bodies []string
	for _, message := range messages {
		bodies = append(bodies, string(message.GetBody()))
	}
	if got := strings.Join(bodies, " "); got != want {
		c.t.Fatalf("received %q, want %q", got, want)
	}
	if len(messages) == 0 {
		return nil
	}
	return messages[0]
}

func handleOf(m *pb.Message) string { return m.GetSystemProperties().GetReceiptHandle() }

func (c consumer) ack(m *pb.Message) {
	c.t.Helper()
	wantCode(c.t, c.tryAck(handleOf(m)).GetStatus(), pb.Code_OK)
}

func (c consumer) tryAck(handles ...string) *pb.AckMessageResponse {
	c.t.Helper()
	req := &pb.AckMessageRequest{Topic: c.topic, Group: c.group}
	for _, handle := range handles {
		req.Entries = append(req.Entries, &pb.AckMessageEntry{ReceiptHandle: handle})
	}
	res, err := c.rpc.AckMessage(c.ctx, req)
	must(c.t, err)
	return res
}

func (c consumer) change(handle string, to time.Duration, suspend bool) *pb.Status {
	c.t.Helper()
	res, err := c.rpc.ChangeInvisibleDuration(c.ctx, &pb.ChangeInvisibleDurationRequest{
		Topic: c.topic, Group: c.group, ReceiptHandle: handle, InvisibleDuration: durationpb.New(to), Suspend: &suspend,
	})
	must(c.t, err)
	if res.GetReceiptHandle() != handle {
		c.t.Fatalf("the handle %q became %q", handle, res.GetReceiptHandle())
	}
	return res.GetStatus()
}

// fail makes the dead-letter call, which must always succeed.
func (c consumer) fail(handle string) {
	c.t.Helper()
	res, err := c.rpc.ForwardMessageToDeadLetterQueue(c.ctx, &pb.ForwardMessageToDeadLetterQueueRequest{
		Topic: c.topic, Group: c.group, ReceiptHandle: handle,
	})
	must(c.t, err)
	wantCode(c.t, res.GetStatus(), pb.Code_OK)
}

// live lets time pass with nothing but heartbeats.
func (c consumer) live(d time.Duration) {
	c.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(min(10*time.Second, time.Until(end)))
		res, err := c.rpc.Heartbeat(c.ctx, &pb.HeartbeatRequest{Group: c.group})
		must(c.t, err)
		wantCode(c.t, res.GetStatus(), pb.Code_OK)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, status *pb.Status, want pb.Code) {
	t.Helper()
	if status.GetCode() != want {
		t.Fatalf("got %s (%s), want %s", status.GetCode(), status.GetMessage(), want)
	}
	if want != pb.Code_OK && status.GetMessage() == "" {
		t.Fatalf("%s comes with no explanation", want)
	}
}

func wantAttempt(t *testing.T, m *pb.Message, want int32) {
	t.Helper()
	if got := m.GetSystemProperties().GetDeliveryAttempt(); got != want {
		t.Fatalf("attempt %d, want %d", got, want)
	}
}

// wantElapsed checks fake time, allowing for the granularity of the broker's timers.
func wantElapsed(t *testing.T, since time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(since); got < want || got > want+250*time.Millisecond {
		t.Fatalf("took %v, want %v", got, want)
	}
}
