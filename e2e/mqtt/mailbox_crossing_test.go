package mqtt

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	cubby "github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

func (s *site) native() *cubby.Client {
	s.t.Helper()
	c, err := cubby.New(s.GRPC())
	s.ok(err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *site) rocketMQ() (context.Context, pb.MessagingServiceClient) {
	s.t.Helper()
	conn, err := grpc.NewClient(s.GRPC(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.ok(err)
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(func() { cancel(); _ = conn.Close() })
	return metadata.AppendToOutgoingContext(ctx, "x-mq-client-id", "stock"), pb.NewMessagingServiceClient(conn)
}

func TestMailboxKeepsWhatMQTTSaysOfAMessage(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	sent := labelled("z", "1", "a", "né", "z", "2", "cubby_control", "supersede", "cubby_id", "forged", "cubby_attempt", "9")
	sent.PayloadIsText, sent.ContentType, sent.ResponseTopic, sent.CorrelationData = true, "text/plain", "replies/7", []byte{0, 0xff}
	s.connect(clean(packet.V5, "sender")).publishWith(packet.Publish{Topic: pumpName, QoS: 1, Payload: []byte("A"), Properties: sent})
	s.Restart()

	m := s.read("pump")[0]
	s.equal("over HTTP", []any{m.Properties, m.ContentType, m.ResponseTopic, m.CorrelationData},
		[]any{"map[a:né z:2]", sent.ContentType, sent.ResponseTopic, sent.CorrelationData})

	c := s.connect(clean(packet.V5, "device"))
	c.trySubscribe(&packet.Subscribe{
		Properties: packet.Properties{SubscriptionIDs: []uint32{7}}, Subscriptions: []packet.Subscription{{Filter: pumpFilter, QoS: 1}},
	})
	a := s.wantLabels(c.expect("A"), "cubby_id", m.ID, "cubby_offset", "0", "cubby_attempt", "1", "cubby_control", "")
	s.equal("it has a receipt", s.label(a, "cubby_receipt") != "", true)
	got := a.Properties
	got.User = slices.DeleteFunc(got.User, func(u packet.User) bool { return strings.HasPrefix(u.Key, "cubby_") })
	sent.User, sent.SubscriptionIDs = sent.User[:3], []uint32{7}
	s.equal("the properties", got, sent)
}

func TestMailboxDeliversOverMQTTWhatOtherFrontEndsSent(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	c := s.consumer(clean(packet.V5, "device"), pumpFilter)

	s.call("POST", "/mailboxes/pump/messages", `{"id":"h","body_base64":"/wA=","properties":{"from":"HTTP"},
		"content_type":"image/png","response_topic":"replies/7","correlation_data_base64":"aGk="}`, nil)
	got := c.ack(s.wantLabels(c.expect("\xff\x00"), "from", "HTTP", "cubby_id", "h")).Properties
	s.equal("its envelope", []string{got.ContentType, got.ResponseTopic, string(got.CorrelationData)}, "[image/png replies/7 hi]")

	_, err := s.native().Send(t.Context(), "devices", cubby.Message{Mailbox: "pump", ID: "g", Body: []byte("G"), Properties: map[string]string{"from": "Go"}})
	s.ok(err)
	c.ack(s.wantLabels(c.expect("G"), "from", "Go", "cubby_id", "g"))

	ctx, rpc := s.rocketMQ()
	reply, err := rpc.SendMessage(ctx, &pb.SendMessageRequest{Messages: []*pb.Message{{
		Topic: &pb.Resource{Name: "devices"}, Body: []byte("R"), UserProperties: map[string]string{"from": "RocketMQ"},
		SystemProperties: &pb.SystemProperties{MessageId: "r", MessageType: pb.MessageType_LITE, BodyEncoding: pb.Encoding_IDENTITY, LiteTopic: new("pump")},
	}}})
	s.ok(err)
	s.equal("the status", reply.GetStatus().GetCode(), pb.Code_OK)
	s.wantLabels(c.expect("R"), "from", "RocketMQ", "cubby_id", "r")
}

// Other protocols allow a zero byte in text, for which an MQTT client must hang up, and
// other characters for which it may.
func TestMailboxPropertyThatMQTTCannotCarryDoesNotBreakThePacket(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.call("POST", "/mailboxes/pump/messages", `{"body":"A","properties":{"bad\ufdd0":"a\u0000\n\u0085\uffffb","good":"né"},
		"content_type":"a\tb","response_topic":"c\u007fd"}`, nil)
	a := s.consumer(clean(packet.V5, "device"), pumpFilter).expect("A")
	s.wantLabels(a, "good", "né", "bad\uFFFD", "a\uFFFD\uFFFD\uFFFD\uFFFDb")
	s.equal("its envelope", []string{a.Properties.ContentType, a.Properties.ResponseTopic}, "[a\uFFFDb c\uFFFDd]")
}

func TestMailboxOfAFIFOTopicHasOneNameInBothDirections(t *testing.T) {
	t.Parallel()
	s := &site{harness.Start(t), t}
	s.call("PUT", "", `{"type":"fifo"}`, nil)
	s.send(url.PathEscape("a/+#%2F"), "A")
	c := s.consumer(clean(packet.V5, "device"), anyDevice)
	name := c.ack(c.expect("A")).Topic
	s.equal("the name", name, "$cubby/devices/a%2F%2B%23%252F")
	c.publish(name, 1, "B")
	s.equal("the name of what was published to it", c.expect("B").Topic, name)
}

func TestMailboxOfAFIFOTopicIsReadAndWatchedUnderThatName(t *testing.T) {
	t.Parallel()
	s := &site{harness.Start(t), t}
	s.call("PUT", "", `{"type":"fifo"}`, nil)
	for mailbox, level := range map[string]string{"a/+#%2F": "a%2F%2B%23%252F", "+": "%2B", "hall 3": "hall 3", "küche": "küche"} {
		name := "$cubby/devices/" + level
		reader, watcher := s.connect(clean(packet.V5, "reader "+level)), s.connect(clean(packet.V5, "watcher "+level))
		reader.subscribe(name, 0)
		watcher.subscribe(name+"/control", 0)
		s.supersede(url.PathEscape(mailbox), "stop")
		s.equal("the name that is read", reader.expect("stop").Topic, name)
		s.equal("the name of the notice", watcher.receive().Topic, name+"/control")
	}
}

func TestMailboxSubscriptionThatNoLongerFitsItsTopicSparesItsSession(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ filter, was, is string }{
		"a reader whose topic is gone":    {"$cubby/devices/hall 3", "fifo", ""},
		"a watch whose topic is now lite": {"$cubby/devices/hall 3/control", "fifo", "lite"},
		"a group whose topic is now FIFO": {pumpFilter, "lite", "fifo"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{harness.Start(t), t}
			s.call("PUT", "", `{"type":"`+tc.was+`"}`, nil)
			c := s.consumer(durable(packet.V5, "device"), "news")
			c.subscribe(tc.filter, 0)
			c.disconnect()
			if s.call("DELETE", "?force=true", "", nil); tc.is != "" {
				s.call("PUT", "", `{"type":"`+tc.is+`"}`, nil)
			}

			s.resume(durable(packet.V5, "device")).wantDisconnect(packet.TopicNameInvalid)
			c = s.resume(durable(packet.V5, "device"))
			c.publish("news", 1, "A")
			c.expect("A")
			s.equal("dropping it again", c.unsubscribe(tc.filter).Reasons, []packet.Reason{packet.NoSubscriptionExisted})
		})
	}
}

func TestMailboxOfAFIFOTopicIsRefusedToAGroupWithAdvice(t *testing.T) {
	t.Parallel()
	s := &site{harness.Start(t), t}
	s.call("PUT", "", `{"type":"fifo"}`, nil)
	c := s.connect(clean(packet.V5, "device"))
	for _, filter := range []string{pumpFilter, pumpFilter + "%2F2"} {
		a := c.trySubscribe(&packet.Subscribe{Subscriptions: []packet.Subscription{{Filter: filter}}})
		s.equal("the answer to "+filter, a.Reasons, []packet.Reason{packet.TopicFilterInvalid})
		s.equal("the advice", a.Properties.ReasonString, `topic "devices" is of type fifo, whose consumers take every mailbox; subscribe to "*", which is + in MQTT`)
	}
}

func TestMailboxDeliversToOtherFrontEndsWhatMQTTSent(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.connect(clean(packet.V5, "sender")).publishWith(packet.Publish{Topic: pumpName, QoS: 2, Payload: []byte("A"), Properties: labelled("from", "MQTT")})
	const want = "[A MQTT]"

	m := s.messages("POST", "/groups/workers/receive", `{"wait":"30s"}`)[0]
	s.equal("over HTTP", []string{m.Body, m.Properties["from"]}, want)

	ctx, rpc := s.rocketMQ()
	handled := make(chan []string, 1)
	consumer, err := s.native().Consume(ctx, cubby.Subscription{Topic: "devices", Group: "native", Mailboxes: []string{"pump"}},
		func(_ context.Context, d *cubby.Delivery) error {
			handled <- []string{string(d.Body), d.Properties["from"]}
			return nil
		})
	s.ok(err)
	s.awaitEqual("the deliveries to Go", func() any { return len(handled) }, 1)
	s.equal("in Go", <-handled, want)
	s.ok(consumer.Close(ctx))

	topic, group := &pb.Resource{Name: "devices"}, &pb.Resource{Name: "stock"}
	_, err = rpc.SyncLiteSubscription(ctx, &pb.SyncLiteSubscriptionRequest{Topic: topic, Group: group, LiteTopicSet: []string{"pump"}})
	s.ok(err)
	stream, err := rpc.ReceiveMessage(ctx, &pb.ReceiveMessageRequest{
		Group: group, MessageQueue: &pb.MessageQueue{Topic: topic}, FilterExpression: &pb.FilterExpression{Type: pb.FilterType_TAG, Expression: "*"},
		BatchSize: 1, InvisibleDuration: durationpb.New(patience), LongPollingTimeout: durationpb.New(patience / 2),
	})
	var reply *pb.ReceiveMessageResponse
	for s.ok(err); reply.GetMessage() == nil; s.ok(err) {
		reply, err = stream.Recv()
	}
	s.equal("over RocketMQ", []string{string(reply.GetMessage().GetBody()), reply.GetMessage().GetUserProperties()["from"]}, want)
}

func TestMailboxDeliveryMayBeSettledOverHTTPByItsReceipt(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{}`)
	s.send("pump", "A", "B")
	c := s.consumer(clean(packet.V5, "device"), pumpFilter)
	a := c.expect("A")
	s.call("POST", "/groups/workers/ack", `{"receipts":["`+s.label(a, "cubby_receipt")+`"]}`, nil)
	c.expect("B")
	c.ack(a)
	c.wantSilence()
	s.awaitFigure("backlog", 1)
}
