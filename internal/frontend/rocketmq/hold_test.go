package rocketmq_test

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

func (f *fixture) end(id string, resolution pb.TransactionResolution) *pb.Status {
	f.t.Helper()
	return f.endFrom(pb.TransactionSource_SOURCE_CLIENT, id, resolution)
}

func (f *fixture) endFrom(source pb.TransactionSource, id string, resolution pb.TransactionResolution) *pb.Status {
	f.t.Helper()
	res, err := f.rpc.EndTransaction(f.t.Context(), &pb.EndTransactionRequest{Topic: topic, TransactionId: id, Resolution: resolution, Source: source})
	must(f.t, err)
	return res.GetStatus()
}

func (f *fixture) begin(body string) *pb.SendResultEntry {
	f.t.Helper()
	return f.store(f.typed(body, marks()[broker.Transaction]))
}

func producerSettings(topics ...*pb.Resource) *pb.Settings {
	return &pb.Settings{PubSub: &pb.Settings_Publishing{Publishing: &pb.Publishing{Topics: topics}}}
}

func (m telemetry) wantCheck(sent *pb.SendResultEntry, body string) {
	m.t.Helper()
	command := m.next()
	wantCode(m.t, command.GetStatus(), pb.Code_OK)
	check := command.GetRecoverOrphanedTransactionCommand()
	message, system := check.GetMessage(), check.GetMessage().GetSystemProperties()
	if check.GetTransactionId() != sent.GetTransactionId() || string(message.GetBody()) != body || message.GetTopic().GetName() != topic.Name ||
		system.GetMessageId() != sent.GetMessageId() || system.GetBodyDigest() == nil {
		m.t.Fatalf("got %v, want a check of %v", command, sent)
	}
}

func TestDelayAndRecall(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		recall := func(handle string) *pb.RecallMessageResponse {
			res, err := f.rpc.RecallMessage(t.Context(), &pb.RecallMessageRequest{Topic: topic, RecallHandle: handle})
			must(t, err)
			return res
		}
		start := time.Now()
		delay := func(body string) *pb.SendResultEntry {
			due := timestamppb.New(start.Add(time.Minute))
			return f.store(f.typed(body, &pb.SystemProperties{MessageType: pb.MessageType_DELAY, DeliveryTimestamp: due}))
		}
		a, b := delay("A"), delay("B")
		f.crash()
		for range 2 {
			res := recall(a.GetRecallHandle())
			wantCode(t, res.GetStatus(), pb.Code_OK)
			if res.GetMessageId() != a.GetMessageId() {
				t.Fatalf("recalled %q, want %q", res.GetMessageId(), a.GetMessageId())
			}
		}
		f.simple("x").expectWithin(2*time.Minute, "B")
		wantElapsed(t, start, time.Minute)
		wantCode(t, recall(b.GetRecallHandle()).GetStatus(), pb.Code_BAD_REQUEST)
		wantCode(t, recall("nonsense").GetStatus(), pb.Code_BAD_REQUEST)
	})
}

func TestEndTransaction(t *testing.T) {
	const commit, rollback = pb.TransactionResolution_COMMIT, pb.TransactionResolution_ROLLBACK
	run(t, func(t *testing.T, f *fixture) {
		a, b := f.begin("A").GetTransactionId(), f.begin("B").GetTransactionId()
		f.crash()
		x := f.simple("x")
		wantCode(t, f.end(a, 0), pb.Code_BAD_REQUEST)
		wantCode(t, f.end("", commit), pb.Code_INVALID_TRANSACTION_ID)
		x.expect("")
		for range 2 {
			wantCode(t, f.end(a, rollback), pb.Code_OK)
			wantCode(t, f.end(b, commit), pb.Code_OK)
		}
		wantCode(t, f.end(a, commit), pb.Code_BAD_REQUEST)
		wantCode(t, f.end(b, rollback), pb.Code_BAD_REQUEST)
		x.expect("B")
	})
}

func TestCheckBackGoesToAProducerThatListsTheTopic(t *testing.T) {
	const asked = pb.TransactionSource_SOURCE_SERVER_CHECK
	run(t, func(t *testing.T, f *fixture) {
		other := producerSettings(&pb.Resource{Name: "other"})
		producer, former, consumer := f.simple("p").telemetry(), f.simple("q").telemetry(), f.simple("x").telemetry()
		producer.exchange(other)
		producer.exchange(producerSettings(topic))
		former.exchange(producerSettings(topic))
		former.exchange(other)
		consumer.exchange(consumerSettings(pb.ClientType_SIMPLE_CONSUMER))

		a := f.begin("A")
		producer.wantCheck(a, "A")
		wantCode(t, f.endFrom(asked, a.GetTransactionId(), 0), pb.Code_OK) // not known yet
		f.simple("x").expect("")
		producer.wantCheck(a, "A")
		wantCode(t, f.endFrom(asked, a.GetTransactionId(), pb.TransactionResolution_COMMIT), pb.Code_OK)
		f.simple("x").expect("A")

		time.Sleep(2 * time.Minute)
		synctest.Wait()
		for _, m := range []telemetry{producer, former, consumer} {
			m.exchange(other) // nothing else has come
		}
	})
}

func TestCheckBackOutlastsTheProducerAndTheBroker(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		a := f.begin("A")
		time.Sleep(time.Hour)
		f.crash()
		successor := f.simple("p").telemetry()
		successor.exchange(producerSettings(topic))
		successor.wantCheck(a, "A")
		f.service.Drain()
		successor.wantCleanEnd()
	})
}
