//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/faults"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// connect opens the Go client, and a connection for RocketMQ's calls.
func (r *run) connect() (disconnect func()) {
	var err error
	r.native, err = client.New(r.broker.grpc)
	r.must(err)
	eager := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: patience}
	conn, err := grpc.NewClient(r.broker.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(eager), grpc.WithNoProxy())
	r.must(err)
	r.rocketMQ = pb.NewMessagingServiceClient(conn)
	return func() {
		_ = r.native.Close() // every send has had its own result
		_ = conn.Close()
		r.web.CloseIdleConnections()
	}
}

func codeOf(err error) string {
	if e, ok := errors.AsType[*client.Error](err); ok {
		return e.Code
	}
	return ""
}

// insistGo repeats a call of the Go client that is refused for now.
func (r *run) insistGo(what string, call func() error) {
	r.await(what, func() error {
		err := call()
		if code := codeOf(err); err != nil && !isPassing(code) && code != client.CodeEarlierRefused {
			r.fail(misbehaved, "%s: %v", what, err)
		}
		return err
	})
}

func (r *run) sendGo(s *faults.Send, _ bool) {
	m := client.Message{Mailbox: s.Mailbox, ID: s.Body, Body: []byte(s.Body)}
	r.insistGo("a send by the Go client", func() (err error) {
		var result client.Superseded
		if s.Control {
			result, err = r.native.Supersede(r.ctx, chat, "", m)
		} else {
			result.Sent, err = r.native.Send(r.ctx, chat, m)
		}
		s.Outcome, s.Offset, s.InFlight = faults.Done, result.Offset, append([]string{}, result.InFlight...)
		return err
	})
}

func messageOf(m client.Message) faults.Message {
	return faults.Message{Mailbox: m.Mailbox, Offset: m.Offset, Body: string(m.Body), Control: m.Control != ""}
}

// consumeGo is a member of the group for a while.
func (r *run) consumeGo(stay time.Duration) {
	name := r.name("go")
	subscription := client.Subscription{Topic: chat, Group: overGo, Name: name, Mailboxes: []string{client.AllMailboxes}, ManualAck: true}
	consumer, err := r.native.Consume(r.consuming, subscription, func(_ context.Context, m *client.Delivery) error {
		r.handle(faults.Delivery{Message: messageOf(m.Message), Group: overGo, Consumer: name}, 0, func(ack bool) faults.Outcome {
			if ack {
				m.Ack()
			} else {
				m.Nack(client.Backoff)
			}
			switch err := m.Wait(r.consuming); {
			case err == nil:
				return faults.Done
			case errors.Is(err, client.ErrStale):
				return faults.Refused
			}
			return faults.Unknown
		})
		return nil
	})
	if err == nil {
		pause(r.consuming, stay)
		err = consumer.Err()
		_ = consumer.Close(r.ctx) // fails while the broker is down, and then the leases lapse
	}
	if r.consuming.Err() == nil {
		r.must(err)
	}
}

func (r *run) followGo(ctx context.Context, mailbox string, visit func(faults.Message) bool) {
	for m, err := range r.native.Read(ctx, chat, mailbox, client.Oldest()) {
		if err != nil && ctx.Err() == nil {
			r.fail(Misread, "mailbox %s: %v", mailbox, err)
		}
		if err != nil || !visit(messageOf(m)) {
			return
		}
	}
}

// insistRocketMQ repeats a call until its status is one that no fault explains.
func (r *run) insistRocketMQ(clientID string, call func(context.Context) (*pb.Status, error)) (code pb.Code) {
	r.await("a RocketMQ call", func() error {
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(r.ctx, "x-mq-client-id", clientID), patience)
		defer cancel()
		status, err := call(ctx)
		switch code = status.GetCode(); {
		case err != nil, code == pb.Code_OK, code == pb.Code_INVALID_RECEIPT_HANDLE:
			return err
		case code != pb.Code_INTERNAL_SERVER_ERROR && code != pb.Code_MASTER_PERSISTENCE_TIMEOUT && code != pb.Code_TOO_MANY_REQUESTS:
			r.fail(misbehaved, "a RocketMQ call got %v", status)
		}
		return fmt.Errorf("%v", status)
	})
	return code
}

func (r *run) sendRocketMQ(s *faults.Send, _ bool) {
	m := &pb.Message{Topic: &pb.Resource{Name: chat}, Body: []byte(s.Body), SystemProperties: &pb.SystemProperties{
		MessageId: s.Body, MessageType: pb.MessageType_LITE, BodyEncoding: pb.Encoding_IDENTITY, LiteTopic: &s.Mailbox,
	}}
	if s.Control {
		m.UserProperties = map[string]string{"cubby_supersede": "*"}
	}
	r.insistRocketMQ("producer", func(ctx context.Context) (*pb.Status, error) {
		answer, err := r.rocketMQ.SendMessage(ctx, &pb.SendMessageRequest{Messages: []*pb.Message{m}})
		for _, entry := range answer.GetEntries() {
			s.Outcome, s.Offset = faults.Done, uint64(entry.GetOffset())
		}
		return answer.GetStatus(), err
	})
}

// consumeRocketMQ polls once, as a simple consumer.
func (r *run) consumeRocketMQ(name string) {
	topic, group := &pb.Resource{Name: chat}, &pb.Resource{Name: overRocketMQ}
	request := &pb.ReceiveMessageRequest{
		Group: group, MessageQueue: &pb.MessageQueue{Topic: topic}, BatchSize: 8, AttemptId: new(r.name("poll")),
		InvisibleDuration: durationpb.New(lease), LongPollingTimeout: durationpb.New(time.Second),
	}
	asked, jumps := r.now(), r.jumps.Load()
	var messages []*pb.Message
	r.insistRocketMQ(name, func(ctx context.Context) (status *pb.Status, err error) {
		messages = nil
		stream, err := r.rocketMQ.ReceiveMessage(ctx, request)
		for err == nil {
			var item *pb.ReceiveMessageResponse
			if item, err = stream.Recv(); item.GetMessage() != nil {
				messages = append(messages, item.GetMessage())
			} else if item.GetStatus() != nil {
				status = item.GetStatus()
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return status, err
	})
	for _, m := range messages {
		system, properties := m.GetSystemProperties(), m.GetUserProperties()
		offset, err := strconv.ParseUint(properties["cubby_offset"], 10, 64)
		r.must(err)
		message := faults.Message{Mailbox: system.GetLiteTopic(), Offset: offset, Body: string(m.GetBody()), Control: properties["cubby_control"] != ""}
		r.handle(faults.Delivery{Message: message, Group: overRocketMQ, Consumer: name, Asked: asked, Until: asked + lease}, jumps, func(ack bool) faults.Outcome {
			code := r.insistRocketMQ(name, func(ctx context.Context) (*pb.Status, error) {
				if !ack {
					answer, err := r.rocketMQ.ChangeInvisibleDuration(ctx, &pb.ChangeInvisibleDurationRequest{
						Group: group, Topic: topic, ReceiptHandle: system.GetReceiptHandle(), InvisibleDuration: durationpb.New(retryDelay),
					})
					return answer.GetStatus(), err
				}
				answer, err := r.rocketMQ.AckMessage(ctx, &pb.AckMessageRequest{Group: group, Topic: topic, Entries: []*pb.AckMessageEntry{{ReceiptHandle: system.GetReceiptHandle()}}})
				return answer.GetStatus(), err
			})
			if code != pb.Code_OK {
				return faults.Refused
			}
			return faults.Done
		})
	}
}
