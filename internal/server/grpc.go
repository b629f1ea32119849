package server

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/tap"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/native"
	"github.com/cubbymq/cubby/internal/frontend/rocketmq"
	"github.com/cubbymq/cubby/internal/grpccodec"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

const (
	// maxReceiveBytes leaves room for framing, so that a request at the broker's
	// limit arrives and one just over it gets the broker's own refusal.
	maxReceiveBytes = broker.MaxRequestBytes + 4<<20

	// Fixed windows fit the largest message and spare the pings with which gRPC
	// would otherwise estimate them.
	streamWindow     = 4 << 20
	connectionWindow = 16 << 20

	// streamWorkers keep their grown stacks between calls. Most calls sleep on a
	// sync or a long poll, so there are far more workers than cores; a call that
	// finds none free gets a goroutine of its own.
	streamWorkers = 256

	// maxStreams bounds the goroutines that one connection can hold.
	maxStreams = 8192
)

type grpcFrontEnd struct {
	server   *grpc.Server
	rocketMQ *rocketmq.Service
	native   *native.Service
	// timeout bounds the methods in timed.
	timeout time.Duration
	timed   map[string]bool
}

func newGRPC(b *broker.Broker, cfg Config) *grpcFrontEnd {
	f := &grpcFrontEnd{timeout: cfg.RequestTimeout, timed: map[string]bool{}}
	f.server = grpc.NewServer(
		grpccodec.ServerOption(broker.MaxItems, broker.MaxObjects),
		grpc.InTapHandle(f.limitTime),
		grpc.ConnectionTimeout(10*time.Second),
		// Stock clients ping with no call open, which gRPC punishes by default.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		// A stream whose peer has vanished would otherwise stay for hours.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 30 * time.Second}),
		grpc.MaxRecvMsgSize(maxReceiveBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
	)
	f.rocketMQ = rocketmq.Register(f.server, b, rocketmq.Options{Advertise: cfg.Advertise, Logger: cfg.Logger})
	f.native = native.Register(f.server, b, cfg.Logger)
	for name, service := range f.server.GetServiceInfo() {
		for _, method := range service.Methods {
			f.timed["/"+name+"/"+method.Name] = !method.IsClientStream && !method.IsServerStream
		}
	}
	delete(f.timed, cubbypb.Broker_AwaitCheck_FullMethodName) // it waits by design
	return f
}

// limitTime runs as a call's headers arrive. An interceptor would run only once the request has.
func (f *grpcFrontEnd) limitTime(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !f.timed[call.FullMethodName] {
		return ctx, nil
	}
	if own, ok := ctx.Deadline(); ok && time.Until(own) <= f.timeout {
		return ctx, nil
	}
	limited, cancel := context.WithTimeout(ctx, f.timeout)
	_ = cancel // gRPC cancels ctx when the call ends
	return limited, nil
}

func (f *grpcFrontEnd) serve(listener net.Listener) error {
	if err := f.server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (f *grpcFrontEnd) stop(ctx context.Context) {
	f.rocketMQ.Drain()
	f.native.Drain()
	defer context.AfterFunc(ctx, f.server.Stop)()
	f.server.GracefulStop()
	f.native.Wait()
}
