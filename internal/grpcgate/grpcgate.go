// Package grpcgate puts a check of the caller before every method of a gRPC service, so that
// none can be added without it.
package grpcgate

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/cubbymq/cubby/internal/access"
)

// A Gate is how one service finds its callers and turns them away.
type Gate struct {
	// SignIn reads the call's headers.
	SignIn func(ctx context.Context) (*access.Caller, error)
	// Refuse returns the reply to a call that is not let in, or else its gRPC error.
	Refuse func(cause error) (reply any, err error)
}

// Guard returns a service whose handlers find the caller in their context. That of a stream
// ends when the caller's key or token does. A stranger's request is never decoded.
func (g Gate) Guard(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		service.Methods[i].Handler = func(server any, ctx context.Context, decode func(any) error, next grpc.UnaryServerInterceptor) (any, error) {
			caller, err := g.SignIn(ctx)
			if err != nil {
				return g.Refuse(err)
			}
			return method.Handler(server, access.NewContext(ctx, caller), decode, next)
		}
	}
	for i, method := range service.Streams {
		service.Streams[i].Handler = func(server any, stream grpc.ServerStream) error {
			ctx, release, err := g.tether(stream.Context())
			if err == nil {
				defer release()
				return method.Handler(server, &guardedStream{stream, ctx})
			}
			reply, err := g.Refuse(err)
			if err != nil {
				return err
			}
			return stream.SendMsg(reply)
		}
	}
	return &service
}

func (g Gate) tether(ctx context.Context) (_ context.Context, release func(), err error) {
	caller, err := g.SignIn(ctx)
	if err != nil {
		return nil, nil, err
	}
	return caller.Tether(access.NewContext(ctx, caller))
}

type guardedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *guardedStream) Context() context.Context { return s.ctx }

// Header returns the first value of a call's header; a client may repeat them on a retry.
func Header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// From returns the caller's network address.
func From(ctx context.Context) string {
	if p, ok := peer.FromContext(ctx); ok {
		return p.Addr.String()
	}
	return ""
}
