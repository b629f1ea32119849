package rocketmq

import (
	"context"

	"github.com/cubbymq/cubby/internal/grpcgate"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// Telemetry answers each of a client's settings, tells a lite consumer of the
// mailboxes it loses, and asks a producer about open transactions. It always ends
// with success: after an error, a Node client that is shutting down would crash.
func (s *Service) Telemetry(stream pb.MessagingService_TelemetryServer) error {
	ctx := stream.Context()
	caller, err := s.broker.Caller(ctx)
	if err != nil {
		return nil
	}
	settings := make(chan *pb.Settings)
	go readSettings(stream, settings)

	inbox := s.notices.newInbox()
	defer inbox.close()
	checks := newChecker(s.broker)
	defer checks.stop()
	var repeats echo

	// A client picks its way of running messages once, so this is never taken back.
	keepOrder := false
	for {
		var command *pb.TelemetryCommand
		select {
		case client, open := <-settings:
			if !open {
				return nil
			}
			inbox.listen(caller.Own(grpcgate.Header(ctx, headerClientID)), client)
			checks.watch(ctx, client)
			keepOrder = keepOrder || s.mustKeepOrder(ctx, client)
			command = s.settingsCommand(client, keepOrder)
			repeats.note(ctx, client, command)
		case <-repeats.due:
			command = repeats.next()
		case held := <-checks.due:
			command = checkCommand(&held)
		case mailbox := <-inbox.lost:
			command = &pb.TelemetryCommand{
				Status: statusOK,
				Command: &pb.TelemetryCommand_NotifyUnsubscribeLiteCommand{
					NotifyUnsubscribeLiteCommand: &pb.NotifyUnsubscribeLiteCommand{LiteTopic: mailbox},
				},
			}
		case <-ctx.Done():
			return nil
		case <-s.draining:
			return nil
		}
		if stream.Send(command) != nil {
			return nil
		}
	}
}

// readSettings passes on a client's settings and ignores its other commands.
// It ends with the stream, which gRPC cancels when the handler returns.
func readSettings(stream pb.MessagingService_TelemetryServer, settings chan<- *pb.Settings) {
	defer close(settings)
	for {
		command, err := stream.Recv()
		if err != nil {
			return
		}
		if command.GetSettings() == nil {
			continue
		}
		select {
		case settings <- command.GetSettings():
		case <-stream.Context().Done():
			return
		}
	}
}

func (s *Service) settingsCommand(client *pb.Settings, keepOrder bool) *pb.TelemetryCommand {
	reply, err := settingsFor(client, keepOrder)
	if err != nil {
		return &pb.TelemetryCommand{Status: s.status(err)}
	}
	return &pb.TelemetryCommand{Status: statusOK, Command: &pb.TelemetryCommand_Settings{Settings: reply}}
}

// Heartbeat keeps a consumer present. A producer's is only answered.
func (s *Service) Heartbeat(ctx context.Context, req *pb.HeartbeatRequest) (*pb.HeartbeatResponse, error) {
	if req.GetGroup().GetName() == "" {
		return &pb.HeartbeatResponse{Status: statusOK}, nil
	}
	who, err := member(ctx, nil, req.GetGroup())
	if err == nil {
		s.broker.Heartbeat(ctx, who.Group, who.Consumer)
	}
	return &pb.HeartbeatResponse{Status: s.status(err)}, nil
}

// NotifyClientTermination ends a consumer's subscriptions and returns its leases.
func (s *Service) NotifyClientTermination(ctx context.Context, req *pb.NotifyClientTerminationRequest) (*pb.NotifyClientTerminationResponse, error) {
	if req.GetGroup().GetName() == "" { // a producer
		return &pb.NotifyClientTerminationResponse{Status: statusOK}, nil
	}
	who, err := member(ctx, nil, req.GetGroup())
	if err == nil {
		err = s.broker.Leave(ctx, who.Topic, who.Group, who.Consumer)
	}
	return &pb.NotifyClientTerminationResponse{Status: s.status(err)}, nil
}
