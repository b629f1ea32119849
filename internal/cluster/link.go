package cluster

import (
	"context"
	"fmt"
	"sync"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
)

// What one node may have forwarded to another and had no answer to. Sends are refused first.
const (
	maxForwarded      = 256 << 10
	maxForwardedSends = 192 << 10
	maxForwardedBytes = 64 << 20
)

// commands are what a link sends. The receiver first catches up with the catalog, so that
// no command reaches a shard ahead of the topic that it is for.
type commands struct {
	CatalogVersion uint64
	Commands       []command
}

// A command with no Name says that nobody waits any more for the one with its ID.
type command struct {
	_     struct{} `cbor:",toarray"`
	ID    uint64
	Shard int
	Name  string
	Body  peer.Raw
}

type result struct {
	_       struct{} `cbor:",toarray"`
	ID      uint64
	Body    peer.Raw
	Refusal *fault.Error
}

func (c command) size() int { return 32 + len(c.Body) }
func (r result) size() int  { return 32 + len(r.Body) }

// A link forwards commands to one node, in order, over one dialogue at a time.
type link struct {
	node *Node
	to   *peer.Peer
	// wanted is signalled when a flight begins.
	wanted chan struct{}

	mu     sync.Mutex
	flight *flight
	lastID uint64
	closed error
}

// A flight is the commands that share the fate of one dialogue. The link's mu guards it.
type flight struct {
	outbox  *outbox[command]
	errands map[uint64]shard.Errand
	bytes   int
	// sent is the highest ID that may have left.
	sent uint64
}

func (l *link) init(n *Node, to *peer.Peer) { l.node, l.to, l.wanted = n, to, make(chan struct{}, 1) }

func (l *link) submit(id int, errand shard.Errand) {
	body, err := peer.Encode(errand.Command())
	if err == nil {
		err = l.enqueue(command{Shard: id, Name: shard.NameOf(errand.Command()), Body: body}, errand)
	}
	if err != nil {
		errand.Answer(err)
	}
}

func (l *link) enqueue(c command, errand shard.Errand) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed != nil {
		return l.closed
	}
	if l.flight == nil {
		l.flight = &flight{outbox: newOutbox[command](), errands: map[uint64]shard.Errand{}}
		l.wanted <- struct{}{}
	}
	f := l.flight
	if len(f.errands) >= maxForwarded || errand.Bytes() > 0 && (len(f.errands) >= maxForwardedSends || f.bytes >= maxForwardedBytes) {
		return fault.New(fault.Overloaded, "too much is waiting for node %s; slow down and retry", l.to.ID)
	}
	l.lastID++
	id := l.lastID
	c.ID, f.errands[id] = id, errand
	f.bytes += errand.Bytes()
	errand.SentAway(func() { f.outbox.add(command{ID: id}) })
	f.outbox.add(c)
	return nil
}

func (l *link) isBusy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.flight != nil && len(l.flight.errands) > 0
}

func (l *link) run() {
	for {
		select {
		case <-l.wanted:
			l.mu.Lock()
			f := l.flight
			l.mu.Unlock()
			l.land(l.fly(f), false)
		case <-l.to.Context().Done():
			l.land(l.to.Context().Err(), true)
			return
		}
	}
}

// fly returns why the dialogue ended.
func (l *link) fly(f *flight) error {
	ctx, cancel := context.WithCancel(l.to.Context())
	var sending sync.WaitGroup
	defer sending.Wait()
	defer cancel()
	stream, err := peer.Open[commands, []result](ctx, l.to)
	if err != nil {
		return err
	}
	sending.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-f.outbox.ready:
				if stream.Send(l.parcel(f)) != nil {
					return // Receive has the reason
				}
			}
		}
	})
	for {
		results, err := stream.Receive()
		if err != nil {
			return err
		}
		for i := range *results {
			l.deliver(f, &(*results)[i])
		}
	}
}

func (l *link) parcel(f *flight) *commands {
	parcel := &commands{Commands: f.outbox.take()}
	parcel.CatalogVersion = l.node.host.CatalogVersion()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range parcel.Commands {
		f.sent = max(f.sent, c.ID)
	}
	return parcel
}

func (l *link) deliver(f *flight, r *result) {
	l.mu.Lock()
	errand := f.errands[r.ID]
	delete(f.errands, r.ID)
	f.bytes -= errand.Bytes()
	l.mu.Unlock()
	if r.Body != nil {
		if err := peer.Decode(r.Body, errand.Result()); err != nil {
			errand.Answer(fmt.Errorf("the answer of node %s: %w", l.to.ID, err))
			return
		}
	}
	errand.Answer(r.Refusal.Err())
}

// land answers what is left of the flight.
func (l *link) land(cause error, forGood bool) {
	unsent := cause
	if !fault.IsMoving(cause) {
		unsent = fault.Moving("node %s stopped answering, and nothing was changed; retry shortly", l.to.ID)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if forGood {
		l.closed = unsent
	}
	if f := l.flight; f != nil {
		for id, errand := range f.errands {
			if id > f.sent || shard.OnlyReads(errand.Command()) {
				errand.Answer(unsent)
			} else {
				errand.Answer(l.to.Lost(cause))
			}
		}
	}
	l.flight = nil
}
