package rocketmq

import (
	"context"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// A checker fetches the open transactions that one producer is asked about. The
// handler of its Telemetry stream owns it.
type checker struct {
	broker *broker.Broker
	due    chan broker.HeldMessage
	topics []string

	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newChecker(b *broker.Broker) *checker {
	return &checker{broker: b, due: make(chan broker.HeldMessage), cancel: func() {}}
}

// watch turns to the topics that a producer's latest settings list.
func (c *checker) watch(ctx context.Context, client *pb.Settings) {
	var topics []string
	for _, topic := range client.GetPublishing().GetTopics() {
		topics = append(topics, topic.GetName())
	}
	slices.Sort(topics)
	topics = topics[:min(len(topics), broker.MaxCheckedTopics)]
	if slices.Equal(topics, c.topics) {
		return
	}
	c.stop()
	if c.topics = topics; len(topics) > 0 {
		ctx, c.cancel = context.WithCancel(ctx)
		c.running.Go(func() { c.fetch(ctx, topics) })
	}
}

// fetch ends with ctx or the broker. A check that it drops then comes up again.
func (c *checker) fetch(ctx context.Context, topics []string) {
	for {
		held, err := c.broker.AwaitCheck(ctx, topics)
		if err != nil {
			return
		}
		select {
		case c.due <- held:
		case <-ctx.Done():
			return
		}
	}
}

func (c *checker) stop() {
	c.cancel()
	c.running.Wait()
}

func checkCommand(held *broker.HeldMessage) *pb.TelemetryCommand {
	message := messageOf(&pb.Resource{Name: held.Topic}, broker.Transaction, &held.Content, held.SentAt)
	return &pb.TelemetryCommand{
		Status: statusOK,
		Command: &pb.TelemetryCommand_RecoverOrphanedTransactionCommand{
			RecoverOrphanedTransactionCommand: &pb.RecoverOrphanedTransactionCommand{Message: message, TransactionId: held.Handle},
		},
	}
}
