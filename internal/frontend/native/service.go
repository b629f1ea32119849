// Package native serves the streaming gRPC protocol of the Go client, which
// proto/cubby/v1 describes.
package native

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/grpcgate"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// A Service translates the native protocol for a broker.
type Service struct {
	broker *broker.Broker
	log    *slog.Logger

	serving context.Context // ends with Drain
	drain   context.CancelFunc
	loops   sync.WaitGroup
}

// Register adds the service to a server.
func Register(server *grpc.Server, b *broker.Broker, log *slog.Logger) *Service {
	s := &Service{broker: b, log: log}
	s.serving, s.drain = context.WithCancel(context.Background())
	gate := grpcgate.Gate{SignIn: s.signIn, Refuse: s.turnAway}
	server.RegisterService(gate.Guard(cubbypb.Broker_ServiceDesc), s)
	return s
}

// signIn reads the authorization header, which is as in HTTP.
func (s *Service) signIn(ctx context.Context) (*access.Caller, error) {
	given := access.FromHeader(grpcgate.Header(ctx, "authorization"))
	given.From = grpcgate.From(ctx)
	return s.broker.SignIn(given)
}

// turnAway tells a client that what it has written to the call had no effect.
func (s *Service) turnAway(cause error) (any, error) {
	plain := status.Convert(s.status(cause))
	if marked, err := plain.WithDetails(&errdetails.ErrorInfo{Reason: cubbypb.TurnedAway, Domain: "cubby"}); err == nil {
		return nil, marked.Err()
	}
	return nil, plain.Err()
}

// Drain ends every stream, with a status that has its client try again.
func (s *Service) Drain() { s.drain() }

// Wait returns when nothing is left of the streams. Call it once the server has
// stopped.
func (s *Service) Wait() { s.loops.Wait() }

var errDraining = fault.New(fault.Unavailable, "the broker is shutting down; retry shortly")

// run starts the loops of a stream, and returns the stream's status as soon as one
// fails or the service drains. It does not wait for them, since only the return
// of a handler ends a RecvMsg or SendMsg that is blocked.
func (s *Service) run(ctx context.Context, loops ...func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	for _, loop := range loops {
		s.loops.Go(func() {
			if err := loop(ctx); err != nil {
				end(err)
			}
		})
	}
	select {
	case <-ctx.Done():
		return s.status(context.Cause(ctx))
	case <-s.serving.Done():
		return s.status(errDraining)
	}
}

// status returns how a call ends. [io.EOF] is a clean end.
func (s *Service) status(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	refusal := s.refusal(err)
	plain := status.New(grpcCode(fault.Code(refusal.Code)), refusal.Message)
	if detailed, err := plain.WithDetails(refusal); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

func (s *Service) refusal(err error) *cubbypb.Refusal {
	code := fault.CodeOf(err)
	if code == fault.Internal {
		s.log.Error("a native call failed", "error", err)
	}
	refusal := &cubbypb.Refusal{Code: string(code), Message: err.Error()}
	if e, ok := errors.AsType[*fault.Error](err); ok {
		refusal.Position = uint32(e.Position)
	}
	return refusal
}

func grpcCode(code fault.Code) codes.Code {
	switch kind := code.Kind(); {
	case kind == fault.KindUnavailable || code == fault.Overloaded:
		return codes.Unavailable
	case kind == fault.KindInvalid || kind == fault.KindTooLarge:
		return codes.InvalidArgument
	case code == fault.Unauthenticated:
		return codes.Unauthenticated
	case code == fault.Forbidden:
		return codes.PermissionDenied
	case kind == fault.KindNotFound:
		return codes.NotFound
	case kind == fault.KindConflict:
		return codes.FailedPrecondition
	case kind == fault.KindExhausted:
		return codes.ResourceExhausted
	default:
		return codes.Internal
	}
}

func malformed(what string) error {
	return fault.New(fault.InvalidArgument, "the request is malformed: %s", what)
}
