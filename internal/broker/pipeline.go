package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// MaxUnseen is how far a pipeline's messages may run ahead of the answers that
// its producer has seen.
const MaxUnseen = shard.MaxUnseen

// A Pipeline is one connection of a producer that sends without waiting for
// answers. The producer numbers its messages in order. When a connection ends it
// opens another, and first sends again, under the same numbers, whatever had no
// answer; for ten minutes, even across a crash, those that had been accepted get
// their first result.
//
// Once a message is refused, so is every later one for its mailbox, until the
// producer has seen the refusal.
type Pipeline struct {
	broker *Broker
	line   shard.Pipeline
	next   uint64   // the lowest number that may come next
	sends  []uint64 // by shard
	// refused holds the number of the latest message that the broker itself
	// refused for each mailbox. Each shard keeps the same for its own refusals.
	refused map[address]uint64
}

type address struct{ topic, mailbox string }

// NewPipeline begins a connection. The producer's id is random and not zero,
// epoch is higher than on its earlier connections, and only the messages
// numbered below resent can have been sent on those.
func (b *Broker) NewPipeline(ctx context.Context, producer, epoch, resent uint64) (*Pipeline, error) {
	c, err := b.Caller(ctx)
	switch {
	case err != nil:
		return nil, err
	case producer == 0:
		return nil, fault.New(fault.InvalidArgument, "a producer needs an id")
	case c.Own("") != "":
		// The id shows in its messages' ids, and must not let another key take its place. Tokens
		// may differ from one connection to the next.
		sum := sha256.Sum256(binary.BigEndian.AppendUint64([]byte(c.Key()), producer))
		producer = binary.BigEndian.Uint64(sum[:]) | 1
	}
	line := shard.Pipeline{Producer: producer, Epoch: epoch, Resent: resent}
	return &Pipeline{broker: b, line: line, sends: make([]uint64, len(b.shards)), refused: map[address]uint64{}}, nil
}

// A Batch is the next messages of a pipeline.
type Batch struct {
	Topic    string
	Messages []Outgoing
	Numbers  []uint64 // of the messages
	// Seen says that the producer has acted on every answer below this number.
	Seen uint64
}

// Start hands a batch to the shards, and keeps nothing of it. One goroutine calls
// it. An error, here or from [Sending.Wait], ends the pipeline.
func (p *Pipeline) Start(ctx context.Context, batch Batch) (*Sending, error) {
	caller, err := p.broker.Caller(ctx)
	if err = cmp.Or(err, checkBatch(batch.Messages)); err != nil {
		return nil, err
	}
	if len(batch.Numbers) != len(batch.Messages) {
		return nil, fault.New(fault.InvalidArgument, "each message of a pipeline needs a number")
	}
	for _, number := range batch.Numbers {
		if number < max(p.next, batch.Seen) || number-batch.Seen >= MaxUnseen {
			return nil, fault.New(fault.InvalidArgument,
				"message number %d is out of order, or %d or more beyond the first without an answer, %d", number, MaxUnseen, batch.Seen)
		}
		p.next = number + 1
	}
	p.line.Seen = batch.Seen
	for to, number := range p.refused {
		if number < batch.Seen {
			delete(p.refused, to)
		}
	}

	s := p.broker.newSending(caller, batch.Topic, len(batch.Messages))
	s.pipeline, s.numbers, s.refused = p, batch.Numbers, p.refused
	if err := s.start(ctx, batch.Messages); err != nil {
		return nil, err
	}
	return s, nil
}

// place returns where the next send to a shard stands in the pipeline.
func (p *Pipeline) place(id int) shard.Pipeline {
	line := p.line
	line.Follows = p.sends[id]
	p.sends[id]++
	return line
}

// messageID is the same each time that a message is sent.
func (p *Pipeline) messageID(number uint64) string { return formatID(p.line.Producer, number) }
