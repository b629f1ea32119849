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
	// ownBytes of that are its own, so that clients which use up what all share cannot stop it.
	ownBytes = 16 << 10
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
	// bytes is its size, and shared how much of that it has from the service.
	bytes, shared int
}

// enqueue waits for room, which holds the client back.
func (c *conn) enqueue(p packet.Packet, bytes int) error {
	in := &c.inbox
	bytes = min(bytes+requestBytes, maxInboxBytes)
	shared, err := c.awaitRoom(bytes)
	if err != nil {
		return err
	}

	in.mu.Lock()
	defer in.mu.Unlock()
	if publish, ok := p.(*packet.Publish); ok && publish.QoS > 0 && c.version == packet.V5 {
		if in.unfinished == nil {
			in.unfinished = map[uint16]struct{}{}
		}
		if in.unfinished[publish.ID] = struct{}{}; len(in.unfinished) > c.service.ReceiveMaximum {
			c.service.waiting.Release(int64(shared))
			return refuse(packet.ReceiveMaximumExceeded, "at most %d publishes may be unanswered", c.service.ReceiveMaximum)
		}
	}
	in.count++
	in.requests, in.bytes = append(in.requests, request{p, in.count, bytes, shared}), in.bytes+bytes
	if len(in.requests) == 1 {
		c.answering.stir()
	}
	return nil
}

// awaitRoom returns how many of the bytes it has taken from what all connections share.
func (c *conn) awaitRoom(bytes int) (shared int, err error) {
	in, all := &c.inbox, c.service.waiting
	for {
		in.mu.Lock()
		used := in.bytes
		in.mu.Unlock()
		switch {
		case used+bytes <= ownBytes:
			return 0, nil
		case used < maxInboxBytes && all.TryAcquire(int64(bytes)):
			return bytes, nil
		case used == 0:
			return bytes, all.Acquire(c.open, int64(bytes))
		}
		select {
		case <-in.room:
		case <-c.open.Done():
			return 0, context.Cause(c.open)
		}
	}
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
	in, bytes, shared := &c.inbox, 0, 0
	for i := range requests {
		bytes, shared = bytes+requests[i].bytes, shared+requests[i].shared
	}
	c.service.waiting.Release(int64(shared))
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
