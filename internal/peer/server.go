package peer

import (
	"context"
	"math"
	"net"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

const (
	streamWindow     = 8 << 20
	connectionWindow = 32 << 20
	connectTimeout   = 3 * time.Second
)

// A Server answers the other nodes, and this one. Handlers are added before it serves.
type Server struct {
	identity *Identity
	grpc     *grpc.Server
	handlers map[string]func(context.Context, pipe)
	// direct has the functions given to [Answer], for this node's own calls.
	direct map[string]any
}

// NewServer returns a server for the nodes whose keys it trusts. It cuts off one that
// is silent for longer than patience.
func NewServer(identity *Identity, trusts func(key []byte) bool, patience time.Duration) *Server {
	s := &Server{identity: identity, handlers: map[string]func(context.Context, pipe){}, direct: map[string]any{}}
	s.grpc = grpc.NewServer(
		grpc.Creds(identity.credentials(trusts)),
		grpc.ForceServerCodecV2(grpcCodec{}),
		grpc.UnknownServiceHandler(s.dispatch),
		grpc.ConnectionTimeout(connectTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: patience / 2, Timeout: patience}),
		grpc.MaxRecvMsgSize(math.MaxInt32), // what a node sends is bounded where it is made
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.WaitForHandlers(true),
	)
	return s
}

// methodOf names a call after the type of what its caller sends.
func methodOf[Q any]() string {
	name := reflect.TypeFor[Q]().Name()
	if outer, argument, generic := strings.Cut(name, "["); generic { // the argument has its package's path
		name = outer + argument[strings.LastIndexByte(argument, '.'):len(argument)-1]
	}
	return "/cubby.peer/" + name
}

func (s *Server) dispatch(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	handle := s.handlers[method]
	if handle == nil {
		return status.Errorf(codes.Unimplemented, "this node's release has no %s", method)
	}
	handle(stream.Context(), stream)
	return nil
}

// Serve blocks until Stop is called or the listener fails.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Stop cuts every connection, and waits for the handlers of other nodes' calls.
func (s *Server) Stop() { s.grpc.Stop() }
