// Package rocketmq serves the Apache RocketMQ 5 gRPC clients.
//
// Every call is answered from its own fields and headers. After a restart the
// clients go on polling and acking long before they repeat their settings, so
// nothing here may depend on having seen those.
//
// Refusals travel in a response's status, never as a gRPC error: some clients
// take such an error for a broken connection.
package rocketmq

import (
	"context"
	"log/slog"
	"sync"

	"google.golang.org/grpc"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/grpcgate"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// Options configure a [Service].
type Options struct {
	// Advertise is the host:port that routes name. If it is empty, they name
	// the address that the client used. See [CheckAdvertise].
	Advertise string
	// Logger gets unexpected errors. Nil discards them.
	Logger *slog.Logger
}

// A Service translates RocketMQ calls into broker calls.
type Service struct {
	broker    *broker.Broker
	advertise string
	log       *slog.Logger
	notices   notices

	draining  chan struct{}
	drainOnce sync.Once
}

// Register adds the RocketMQ service to server.
func Register(server *grpc.Server, b *broker.Broker, opts Options) *Service {
	s := &Service{broker: b, advertise: opts.Advertise, log: opts.Logger, draining: make(chan struct{})}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	b.OnEviction(s.notices.post)
	server.RegisterService(grpcgate.Gate{SignIn: s.signIn, Refuse: s.turnAway}.Guard(pb.MessagingService_ServiceDesc), s)
	return s
}

// Drain ends every Telemetry stream, now and from now on. Clients never close
// theirs, so without this a graceful stop would wait for ever.
func (s *Service) Drain() {
	s.drainOnce.Do(func() { close(s.draining) })
}

const (
	headerClientID = "x-mq-client-id"
	headerLanguage = "x-mq-language"

	languagePython = "PYTHON"
	languageNode   = "HTTP" // so it calls itself
)

// member names the calling consumer, whose group name may declare a lane.
func member(ctx context.Context, topic, group *pb.Resource) (broker.Member, error) {
	id := grpcgate.Header(ctx, headerClientID)
	if id == "" {
		return broker.Member{}, refuse(pb.Code_CLIENT_ID_REQUIRED, "a consumer must name itself in the %s header", headerClientID)
	}
	name, lane, err := broker.SplitLane(group.GetName())
	return broker.Member{Topic: topic.GetName(), Group: name, Lane: lane, Consumer: id}, err
}
