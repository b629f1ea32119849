package client

import (
	"iter"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// batchBytes is the size at which a batch takes no more.
const batchBytes = 512 << 10

// worthWriting reports whether the queued items should leave now, or gather
// company until some of those in flight are answered. A request costs the broker
// a command on every shard, so the busier the stream, the larger its requests; on
// a quiet one nothing waits.
func worthWriting(queued, inFlight int) bool {
	const quiet = 8
	return queued > 0 && (2*queued >= inFlight-quiet || queued >= cubbypb.MaxBatch)
}

// A batch is consecutive messages for one topic.
type batch struct {
	topic    string
	first    uint64 // the number of the first message
	messages *cubbypb.Messages
	sends    []send
	bytes    int
	begun    time.Time

	// tried says that it has been written, on this stream or an earlier one. It
	// then takes no more messages.
	tried bool
	// numbers lists the messages of the latest write, which left out the dropped.
	numbers []uint64
	dropped int
}

type send struct {
	done func(Sent, error)
	// err is set once the message is dropped: it is not to be written any more.
	err error
}

var batches = sync.Pool{New: func() any { return &batch{messages: cubbypb.NewMessages()} }}

func newBatch(topic string, first uint64) *batch {
	b := batches.Get().(*batch)
	b.topic, b.first, b.begun = topic, first, time.Now()
	return b
}

func (b *batch) recycle() {
	b.messages.Empty()
	clear(b.sends)
	*b = batch{messages: b.messages, sends: b.sends[:0], numbers: b.numbers[:0]}
	batches.Put(b)
}

// end returns the number after that of the last message.
func (b *batch) end() uint64 { return b.first + uint64(len(b.sends)) }

func (b *batch) full() bool { return len(b.sends) == cubbypb.MaxBatch || b.bytes >= batchBytes }

// age goes by the wall clock too, since the monotonic one stops while a machine
// sleeps and the broker's memory of a send does not.
func (b *batch) age() time.Duration { return max(time.Since(b.begun), time.Since(b.begun.Round(0))) }

func (b *batch) drop(i int, err error) {
	if b.sends[i].err == nil {
		b.sends[i].err = err
		b.dropped++
	}
}

// mailboxes yields the index and mailbox of each message.
func (b *batch) mailboxes() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		names := b.messages.Mailboxes.Bytes()
		for i := range b.sends {
			if !yield(i, names.Next()) {
				return
			}
		}
	}
}

// request returns the messages that are not dropped, and notes which they were.
func (b *batch) request() *cubbypb.SendRequest {
	b.tried, b.numbers = true, b.numbers[:0]
	for i := range b.sends {
		if b.sends[i].err == nil {
			b.numbers = append(b.numbers, b.first+uint64(i))
		}
	}
	req := &cubbypb.SendRequest{Topic: b.topic, Messages: b.messages, Numbers: b.numbers}
	if b.dropped == 0 {
		return req
	}
	req.Messages = cubbypb.NewMessages()
	scanner := b.messages.Scan()
	for i := range b.sends {
		mailbox, id, body, e := scanner.Next()
		if b.sends[i].err != nil {
			continue
		}
		if e != nil { // a copy, since it will get another index
			e = proto.CloneOf(e)
		}
		req.Messages.Add(mailbox, id, body, e)
	}
	return req
}

// A result is what came of one message.
type result struct {
	Sent
	err error
	// refused says that the broker refused the message for a reason of its own,
	// and bars is then the mailbox that is barred for it.
	refused bool
	bars    *address
}

// results pairs the messages with the answer to the latest write. With no answer,
// they must all have been dropped.
func (b *batch) results(to []result, resp *cubbypb.SendResponse) []result {
	for i := range b.sends {
		to = append(to, result{err: b.sends[i].err})
	}
	if resp == nil {
		return to
	}
	ids, queues, handles := resp.Ids.Strings(), resp.Queues.Strings(), resp.Handles.Strings()
	for i, number := range b.numbers {
		to[number-b.first] = result{Sent: Sent{ID: ids.Next(), Offset: resp.Offsets[i], Queue: queues.NextOr(""), Handle: handles.NextOr("")}}
	}
	for _, e := range resp.Exceptions {
		r := &to[b.numbers[e.Index]-b.first]
		if r.Duplicate = e.Duplicate; e.Refusal != nil {
			*r = result{err: refused(e.Refusal), refused: e.Refusal.Code != string(fault.EarlierRefused)}
		}
	}
	return to
}

// fits reports whether resp can be the answer to the latest write.
func (b *batch) fits(resp *cubbypb.SendResponse) bool {
	n := len(b.numbers)
	for _, e := range resp.Exceptions {
		if e.Index >= uint32(n) {
			return false
		}
	}
	return len(resp.Offsets) == n && resp.Ids.Has(n) && resp.Queues.HasAllOrNone(n) && resp.Handles.HasAllOrNone(n)
}
