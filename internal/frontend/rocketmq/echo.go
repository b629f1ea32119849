package rocketmq

import (
	"context"
	"time"

	"github.com/cubbymq/cubby/internal/grpcgate"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

const (
	firstEcho = 100 * time.Millisecond
	lastEcho  = 15 * time.Second
)

// An echo repeats the answer to a stream's settings, at doubling intervals, to mend
// a fault of the Node client 1.0.8. That client sends its settings once it has its
// first route, but waits for the answer only once it has its last. If the answer
// comes in between, it takes five minutes to start.
type echo struct {
	answer *pb.TelemetryCommand
	pause  time.Duration
	due    <-chan time.Time // nil unless a repeat is to come
}

// note starts the repeats if these are the first settings of such a client.
func (e *echo) note(ctx context.Context, client *pb.Settings, answer *pb.TelemetryCommand) {
	topics := len(client.GetPublishing().GetTopics()) + len(client.GetSubscription().GetSubscriptions())
	if e.answer == nil && topics > 1 && grpcgate.Header(ctx, headerLanguage) == languageNode {
		e.pause, e.due = firstEcho, time.After(firstEcho)
	}
	e.answer = answer
}

// next returns the repeat that is due.
func (e *echo) next() *pb.TelemetryCommand {
	if e.pause, e.due = 2*e.pause, nil; e.pause <= lastEcho {
		e.due = time.After(e.pause)
	}
	return e.answer
}
