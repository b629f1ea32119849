package rocketmq_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

func TestMessageArrivesAsSent(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		x := f.simple("host@1@0@abc", "chat-1")
		sent := f.message("chat-1", "hello")
		sent.SystemProperties.Tag, sent.SystemProperties.Keys = new("urgent"), []string{"k1", "k2"}
		sent.UserProperties = map[string]string{"user": "ada"}
		entry := f.trySend(sent).GetEntries()[0]
		stored, err := f.broker.Message(t.Context(), topic.Name, "chat-1", uint64(entry.GetOffset()))
		must(t, err)
		sentAt := timestamppb.New(stored.SentAt)

		got := x.expect("hello")
		want := &pb.Message{
			Topic: topic,
			Body:  []byte("hello"),
			UserProperties: map[string]string{
				"user": "ada", "cubby_offset": fmt.Sprint(entry.GetOffset()), "cubby_receipt": handleOf(got),
			},
			SystemProperties: &pb.SystemProperties{
				Tag:             new("urgent"),
				Keys:            []string{"k1", "k2"},
				MessageId:       sent.GetSystemProperties().GetMessageId(),
				BodyDigest:      &pb.Digest{Type: pb.DigestType_MD5, Checksum: "5D41402ABC4B2A76B9719D911017C592"},
				BodyEncoding:    pb.Encoding_IDENTITY,
				MessageType:     pb.MessageType_LITE,
				BornTimestamp:   sentAt,
				StoreTimestamp:  sentAt,
				ReceiptHandle:   new(handleOf(got)),
				QueueOffset:     new(entry.GetOffset()),
				DeliveryAttempt: new(int32(1)),
				LiteTopic:       new("chat-1"),
			},
		}
		if !proto.Equal(got, want) || entry.GetMessageId() != want.GetSystemProperties().GetMessageId() {
			t.Fatalf("got %v for %v, want %v", got, entry, want)
		}
	})
}

// A map has no order, so each resend lists the properties differently.
func TestResendIsStoredOnce(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		a := f.message("chat-1", "A")
		a.UserProperties = map[string]string{}
		for i := range 20 {
			a.UserProperties[fmt.Sprint("key", i)] = "value"
		}
		first := f.trySend(a)
		wantCode(t, first.GetStatus(), pb.Code_OK)
		f.crash()
		for range 5 {
			if again := f.trySend(a); !proto.Equal(again, first) {
				t.Fatalf("got %v, want %v", again, first)
			}
		}
		a.Body = []byte("another")
		wantCode(t, f.trySend(a).GetStatus(), pb.Code_ILLEGAL_MESSAGE_ID)

		x := f.push("x", "chat-1")
		x.ack(x.expect("A"))
		x.expect("")
	})
}

func TestSendRefusals(t *testing.T) {
	type system = pb.SystemProperties
	run(t, func(t *testing.T, f *fixture) {
		x := f.push("x", "*")
		for _, c := range []struct {
			want  pb.Code
			spoil func(*pb.Message, *system)
		}{
			{pb.Code_ILLEGAL_TOPIC, func(m *pb.Message, _ *system) { m.Topic = &pb.Resource{Name: "rmq_sys_x"} }},
			{pb.Code_ILLEGAL_LITE_TOPIC, func(_ *pb.Message, s *system) { s.LiteTopic = nil }},
			{pb.Code_ILLEGAL_LITE_TOPIC, func(_ *pb.Message, s *system) { s.LiteTopic = new("a b") }},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(m *pb.Message, _ *system) { m.SystemProperties = nil }},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, s *system) { s.MessageType = pb.MessageType_FIFO }},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, s *system) { s.MessageGroup = new("g") }},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, s *system) { s.DeliveryTimestamp = timestamppb.Now() }},
			{pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, func(_ *pb.Message, s *system) { s.Priority = new(int32(1)) }},
			{pb.Code_UNSUPPORTED, func(_ *pb.Message, s *system) { s.BodyEncoding = 3 }},
			{pb.Code_MESSAGE_CORRUPTED, func(_ *pb.Message, s *system) { s.BodyEncoding = pb.Encoding_GZIP }},
			{pb.Code_MESSAGE_BODY_TOO_LARGE, func(m *pb.Message, _ *system) { m.Body = make([]byte, broker.MaxMessageBytes+1) }},
			{pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, func(m *pb.Message, _ *system) {
				m.UserProperties = map[string]string{"k": strings.Repeat("v", broker.MaxPropertyBytes)}
			}},
			{pb.Code_ILLEGAL_CONSUMER_GROUP, func(m *pb.Message, _ *system) {
				m.UserProperties = map[string]string{broker.PropertySupersede: "no/slash"}
			}},
		} {
			m := f.message("chat-1", "A")
			c.spoil(m, m.SystemProperties)
			wantCode(t, f.trySend(m).GetStatus(), c.want)
		}

		other := f.message("chat-1", "B")
		other.Topic = &pb.Resource{Name: "other"}
		wantCode(t, f.trySend(f.message("chat-1", "A"), other).GetStatus(), pb.Code_BAD_REQUEST)
		x.expect("")
	})
}

// garbler is a client's codec that puts bytes that are not UTF-8 in place of "??".
type garbler struct{ encoding.CodecV2 }

func (garbler) Marshal(v any) (mem.BufferSlice, error) {
	data, err := proto.Marshal(v.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(bytes.ReplaceAll(data, []byte("??"), []byte("\xff\xfe")))}, err
}

// No client could decode such a message, so it would block its mailbox.
func TestTextMustBeUTF8(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, c := range []struct {
			want  pb.Code
			spoil func(*pb.Message)
		}{
			{pb.Code_ILLEGAL_MESSAGE_ID, func(m *pb.Message) { m.SystemProperties.MessageId = "??" }},
			{pb.Code_ILLEGAL_MESSAGE_TAG, func(m *pb.Message) { m.SystemProperties.Tag = new("??") }},
			{pb.Code_ILLEGAL_MESSAGE_KEY, func(m *pb.Message) { m.SystemProperties.Keys = []string{"??"} }},
			{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *pb.Message) { m.UserProperties = map[string]string{"??": "v"} }},
			{pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *pb.Message) { m.UserProperties = map[string]string{"k": "??"} }},
		} {
			m := f.message("chat-1", "A")
			c.spoil(m)
			res, err := f.rpc.SendMessage(t.Context(), &pb.SendMessageRequest{Messages: []*pb.Message{m}},
				grpc.ForceCodecV2(garbler{encoding.GetCodecV2("proto")}))
			must(t, err)
			wantCode(t, res.GetStatus(), c.want)
		}
	})
}

func TestBatchReportsEachMessage(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		_, _, err := f.broker.PutTopic(t.Context(), topic.Name, broker.TopicPatch{Overrides: mailbox.Overrides{MaxMessages: patch.Set[int64](1)}})
		must(t, err)
		res := f.trySend(f.message("chat-1", "A"), f.message("chat-1", "B"), f.message("chat-2", "C"))
		wantCode(t, res.GetStatus(), pb.Code_MULTIPLE_RESULTS)
		for i, want := range []pb.Code{pb.Code_OK, pb.Code_LITE_TOPIC_QUOTA_EXCEEDED, pb.Code_OK} {
			wantCode(t, res.GetEntries()[i].GetStatus(), want)
		}
	})
}

// The Node client cannot take a stream item over 4 MiB, and nor can this test's.
func TestLargestDeliveryFitsInFourMiB(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		name := strings.Repeat("m", broker.MaxMailboxName)
		m := f.message(name, "")
		m.SystemProperties.MessageId = strings.Repeat("i", 255)
		m.UserProperties = map[string]string{}
		room := broker.MaxMessageBytes
		for i := range broker.MaxProperties {
			key, value := fmt.Sprintf("%03d", i), strings.Repeat("v", 120)
			m.UserProperties[key] = value
			m.SystemProperties.Keys = append(m.SystemProperties.Keys, key)
			room -= 2*len(key) + len(value)
		}
		m.Body = make([]byte, room+1)
		wantCode(t, f.trySend(m).GetStatus(), pb.Code_MESSAGE_BODY_TOO_LARGE)
		m.Body = m.Body[:room]
		wantCode(t, f.trySend(m).GetStatus(), pb.Code_OK)

		x := f.push("x", name)
		if got, _ := x.poll(x.request()); len(got) != 1 || len(got[0].GetBody()) != room {
			t.Fatal("it did not arrive")
		}
	})
}
