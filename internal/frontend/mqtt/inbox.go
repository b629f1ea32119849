package mqtt

import (
	"context"
	"sync"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

const (
	// maxInboxBytes is how far a connection reads ahead of its answers, counting requestBytes
	// for each packet besides its content.
	maxInboxBytes = 8 << 20
	requestBytes  = 384
)

// An inbox holds a client's requests until it is their turn. Those that arrive during one
// commit share the next.
type inbox struct {
	// room is signalled when bytes falls.
	room chan struct{}

	mu       sync.Mutex
	requests []request
	bytes    int
	// count numbers the requests.
	count uint64
	// unfinished has the packet ids that count towards the Receive Maximum.
	unfinished map[uint16]struct{}

	// refused belongs to the answering chore. It has, for each mailbox that has refused a
	// message, the last request that had been read by then, and why.
	refused map[address]refusedUpTo
}

type request struct {
	packet.Packet
	number uint64
	bytes  int
}

// enqueue waits for room, which holds the client back.
func (c *conn) enqueue(p packet.Packet, bytes int) error {
	in := &c.inbox
	bytes = min(bytes+requestBytes, maxInboxBytes)
	for in.isFull() {
		select {
		case <-in.room:
		case <-c.open.Done():
			return context.Cause(c.open)
		}
	}
	if c.service.waiting.Acquire(c.open, int64(bytes)) != nil {
		return context.Cause(c.open)
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	if publish, ok := p.(*packet.Publish); ok && publish.QoS > 0 && c.version == packet.V5 {
		if in.unfinished == nil {
			in.unfinished = map[uint16]struct{}{}
		}
		if in.unfinished[publish.ID] = struct{}{}; len(in.unfinished) > c.service.ReceiveMaximum {
			c.service.waiting.Release(int64(bytes))
			return refuse(packet.ReceiveMaximumExceeded, "at most %d publishes may be unanswered", c.service.ReceiveMaximum)
		}
	}
	in.count++
	in.requests, in.bytes = append(in.requests, request{p, in.count, bytes}), in.bytes+bytes
	if len(in.requests) == 1 {
		c.answering.stir()
	}
	return nil
}

func (in *inbox) isFull() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.bytes >= maxInboxBytes
}

// answer does the waiting requests in order, a run of one kind at a time.
func (c *conn) answer() {
	in := &c.inbox
	in.mu.Lock()
	requests := in.requests
	in.requests = nil
	in.mu.Unlock()

	for len(requests) > 0 {
		kind, n := kindOf(requests[0].Packet), 1
		for kind != alone && n < min(len(requests), broker.MaxBatch) && kindOf(requests[n].Packet) == kind {
			n++
		}
		var replies []packet.Packet
		if !c.hasFailed {
			var err error
			if replies, err = c.do(kind, requests[:n]); err != nil {
				c.hasFailed = true // what follows would leave a hole
				c.hangUp(err)
			}
		}
		c.finishRequests(requests[:n], replies)
		if len(replies) > 0 {
			c.write(replies...)
		}
		if kind == alone {
			c.releaseOutbox()
		}
		requests = requests[n:]
	}
}

// finishRequests comes before the replies, which let the client send more.
func (c *conn) finishRequests(requests []request, replies []packet.Packet) {
	in, bytes := &c.inbox, 0
	for i := range requests {
		bytes += requests[i].bytes
	}
	c.service.waiting.Release(int64(bytes))
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, reply := range replies {
		if ack, ok := reply.(*packet.Ack); ok && (ack.Kind != packet.Pubrec || ack.Reason >= packet.UnspecifiedError) {
			delete(in.unfinished, ack.ID)
		}
	}
	if len(in.unfinished) == 0 {
		in.unfinished = nil
	}
	in.bytes -= bytes
	select {
	case in.room <- struct{}{}:
	default:
	}
}

func (in *inbox) lastNumber() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.count
}
