package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
	"github.com/cubbymq/cubby/internal/waittest"
)

func startAllPorts(t *testing.T, cfg Config) *Server {
	t.Helper()
	cfg.Data, cfg.HTTP, cfg.GRPC, cfg.MQTT, cfg.Shards, cfg.AutoCreate = t.TempDir(), freePort, freePort, freePort, 1, true
	return start(t, cfg)
}

// A link is one connection, in any protocol.
type link struct {
	io.Closer
	// use makes one exchange.
	use func() error
}

// protocols open a link and use it once. A nil configuration is plaintext.
var protocols = map[string]func(*testing.T, *Server, *tls.Config) (link, error){
	"HTTP": func(t *testing.T, s *Server, secure *tls.Config) (link, error) {
		conn, err := dial(t, s.HTTPAddr(), secure)
		if err != nil {
			return link{}, err
		}
		return link{conn, func() error { return get(conn, "/v1/topics") }}.used()
	},
	"gRPC": func(t *testing.T, s *Server, secure *tls.Config) (link, error) {
		conn := dialGRPC(t, s, secure)
		return link{conn, func() error {
			_, err := pb.NewMessagingServiceClient(conn).Heartbeat(t.Context(), &pb.HeartbeatRequest{})
			return err
		}}.used()
	},
	"MQTT 5":     overTCP(packet.V5),
	"MQTT 3.1.1": overTCP(packet.V311),
	"WebSocket": func(t *testing.T, s *Server, secure *tls.Config) (link, error) {
		url := "ws://" + s.HTTPAddr() + "/mqtt"
		if secure != nil {
			url = "wss://" + s.HTTPAddr() + "/mqtt"
		}
		web := &http.Client{Transport: &http.Transport{TLSClientConfig: secure}}
		socket, _, err := websocket.Dial(t.Context(), url, &websocket.DialOptions{HTTPClient: web, Subprotocols: []string{"mqtt"}})
		if err != nil {
			return link{}, err
		}
		t.Cleanup(func() { _ = socket.CloseNow() })
		return connectMQTT(websocket.NetConn(context.Background(), socket, websocket.MessageBinary), packet.V5)
	},
}

func (l link) used() (link, error) {
	err := l.use()
	if err != nil {
		_ = l.Close()
	}
	return l, err
}

func dial(t *testing.T, address string, secure *tls.Config) (conn net.Conn, err error) {
	if secure == nil {
		conn, err = net.Dial("tcp", address)
	} else {
		conn, err = tls.Dial("tcp", address, secure)
	}
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func get(conn net.Conn, path string) error {
	return exchangeHTTP(conn, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

func exchangeHTTP(conn net.Conn, request string) error {
	if _, err := io.WriteString(conn, request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%d %s", resp.StatusCode, body)
	}
	return err
}

func dialGRPC(t *testing.T, s *Server, secure *tls.Config) *grpc.ClientConn {
	t.Helper()
	transport := insecure.NewCredentials()
	if secure != nil {
		transport = credentials.NewTLS(secure)
	}
	conn, err := grpc.NewClient(s.GRPCAddr(), grpc.WithTransportCredentials(transport))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func overTCP(version packet.Version) func(*testing.T, *Server, *tls.Config) (link, error) {
	return func(t *testing.T, s *Server, secure *tls.Config) (link, error) {
		conn, err := dial(t, s.MQTTAddr(), secure)
		if err != nil {
			return link{}, err
		}
		return connectMQTT(conn, version)
	}
}

func connectMQTT(conn net.Conn, version packet.Version) (link, error) {
	in := bufio.NewReader(conn)
	var next packet.Packet = &packet.Connect{Version: version, CleanStart: true}
	return link{conn, func() error {
		if _, err := conn.Write(next.Append(nil, version)); err != nil {
			return err
		}
		next = &packet.Pingreq{}
		answer, err := packet.Read(in, version, 1<<10)
		if connack, ok := answer.(*packet.Connack); ok && connack.Reason != packet.Success {
			return fmt.Errorf("%v: %s", connack.Reason, connack.Properties.ReasonString)
		}
		return err
	}}.used()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var eventually = waittest.Until
