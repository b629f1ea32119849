package server

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/internal/pb/cubbypb"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// Each protocol in turn holds the only place, and then gives it back.
func TestMaxConnectionsCoversEveryPort(t *testing.T) {
	t.Parallel()
	var log logbook
	s, authority, _ := startWithCertificate(t, Config{MaxConnections: 1, Logger: log.logger()})
	for holder, open := range protocols {
		var held link
		eventually(t, holder+" gets the free place", func() bool {
			var err error
			held, err = open(t, s, authority.Trust())
			return err == nil
		})
		for name, want := range map[string]string{
			"HTTP":       `"status":429,"code":"overloaded","detail":"the broker is at its --max-connections`,
			"WebSocket":  "429",
			"gRPC":       "Unavailable",
			"MQTT 5":     "(0x89): the broker is at its --max-connections",
			"MQTT 3.1.1": "server unavailable",
		} {
			if _, err := protocols[name](t, s, authority.Trust()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s beside %s = %v, want %q", name, holder, err, want)
			}
		}
		probe, err := dial(t, s.HTTPAddr(), authority.Trust())
		must(t, err)
		must(t, get(probe, "/healthz"))
		must(t, held.use())
		must(t, held.Close())
	}
	if said := log.take(); !strings.Contains(said, "--max-connections") {
		t.Errorf("logged %q, want the limit in it", said)
	}
}

func TestSilentConnectionsBeyondTheLimitAreClosed(t *testing.T) {
	t.Parallel()
	s := startAllPorts(t, Config{MaxConnections: 1})
	held, err := protocols["MQTT 3.1.1"](t, s, nil)
	must(t, err)
	var silent []net.Conn
	for range maxRefusals + 10 {
		conn, err := dial(t, s.HTTPAddr(), nil)
		must(t, err)
		silent = append(silent, conn)
	}
	for _, conn := range silent {
		must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := conn.Read(make([]byte, 1)); err != io.EOF { //nolint:errorlint // Read returns it bare
			t.Fatalf("a read = %v, want the end", err)
		}
	}
	must(t, held.use())
	if _, err := protocols["HTTP"](t, s, nil); err == nil || !strings.Contains(err.Error(), "429") {
		t.Errorf("afterwards HTTP = %v, want 429 again", err)
	}
}

func TestRefusalsAreBounded(t *testing.T) {
	limit := newConnectionLimit(2)
	var served, told int
	for range 2 * maxRefusals {
		if c := limit.admit(nil); c.refusal == nil {
			served++
		} else if c.place != nil {
			told++
		}
	}
	if served != 2 || told != maxRefusals {
		t.Errorf("%d are served and %d kept to be refused, want 2 and %d", served, told, maxRefusals)
	}
}

func TestRequestTimeoutEndsStalledCallsAndNotWaits(t *testing.T) {
	t.Parallel()
	s := startAllPorts(t, Config{RequestTimeout: 200 * time.Millisecond})
	conn := dialGRPC(t, s, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Second) // below the default
	defer cancel()
	// open begins a call and withholds its request.
	open := func(method string) grpc.ClientStream {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
		must(t, err)
		return stream
	}
	ended := make(chan string, 3)
	for _, method := range []string{cubbypb.Broker_AwaitCheck_FullMethodName, cubbypb.Broker_Send_FullMethodName, pb.MessagingService_ReceiveMessage_FullMethodName} {
		stream := open(method)
		go func() { ended <- fmt.Sprint(method, ": ", stream.RecvMsg(&cubbypb.Refusal{})) }()
	}

	for _, method := range []string{cubbypb.Broker_Supersede_FullMethodName, pb.MessagingService_SendMessage_FullMethodName} {
		if err := open(method).RecvMsg(&cubbypb.Refusal{}); status.Code(err) != codes.DeadlineExceeded || ctx.Err() != nil {
			t.Errorf("%s with no request = %v, want the broker's own deadline", method, err)
		}
	}
	web, err := dial(t, s.HTTPAddr(), nil)
	must(t, err)
	must(t, web.SetDeadline(time.Now().Add(50*time.Second)))
	err = exchangeHTTP(web, "PUT /v1/topics/chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{")
	if err == nil || !strings.Contains(err.Error(), "incomplete_body") {
		t.Errorf("a request with half a body = %v, want incomplete_body", err)
	}
	if len(ended) > 0 {
		t.Errorf("a call that may last has ended: %s", <-ended)
	}
}
