package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/cubbymq/cubby/e2e/harness"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// transports are the stock clients' defaults: plaintext, or TLS with any certificate.
var transports = map[string]credentials.TransportCredentials{
	"plaintext": insecure.NewCredentials(),
	"TLS":       credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}),
}

func dialGRPC(t *testing.T, address, transport string) (context.Context, *grpc.ClientConn) {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(transports[transport]))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return metadata.AppendToOutgoingContext(t.Context(), "x-mq-client-id", transport), conn
}

// connect opens a connection and says nothing on it.
func connect(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(address, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func liteSend(bodies ...string) *pb.SendMessageRequest {
	request := &pb.SendMessageRequest{}
	for i, body := range bodies {
		request.Messages = append(request.Messages, &pb.Message{
			Topic: &pb.Resource{Name: "chat"},
			SystemProperties: &pb.SystemProperties{
				MessageId:    fmt.Sprintf("%.9s-%d", body, i),
				MessageType:  pb.MessageType_LITE,
				BodyEncoding: pb.Encoding_IDENTITY,
				LiteTopic:    new("user-42"),
			},
			Body: []byte(body),
		})
	}
	return request
}

func TestOnePortTakesTLSAndPlaintext(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	address := b.GRPC()
	connect(t, address) // must not hold up those that follow
	for transport := range transports {
		ctx, conn := dialGRPC(t, address, transport)
		reply, err := pb.NewMessagingServiceClient(conn).SendMessage(ctx, liteSend(transport))
		if err != nil || reply.GetStatus().GetCode() != pb.Code_OK {
			t.Fatalf("send over %s = %v, %v", transport, reply, err)
		}
		if stored := bodies(readAll(t, b, mailboxPath)); stored[len(stored)-1] != transport {
			t.Errorf("after a send over %s the mailbox holds %q", transport, stored)
		}
	}
}

func TestGRPCTakesALargestRequest(t *testing.T) {
	t.Parallel()
	ctx, conn := dialGRPC(t, harness.Start(t).GRPC(), "plaintext")
	body := strings.Repeat("x", 4<<20-4<<10)
	reply, err := pb.NewMessagingServiceClient(conn).SendMessage(ctx, liteSend(body, body, body, body))
	if err != nil || reply.GetStatus().GetCode() != pb.Code_OK || len(reply.GetEntries()) != 4 {
		t.Fatalf("send = %v, %v", reply, err)
	}
}
