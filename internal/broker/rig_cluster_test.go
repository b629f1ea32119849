package broker_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/cluster"
	"github.com/cubbymq/cubby/internal/store"
)

var nodesFlag = flag.Int("nodes", 0, "run every story on a cluster of so many nodes")

// nodes makes the rig's broker the newest of n, so the one with the fewest shards.
func nodes(n int) option { return func(_ *testing.T, c *config) { c.nodes = n } }

// A fleet is nodes on one store, which call each other through memory. Their leases are
// too long to end, so that days can pass at no cost; real failures are for the fault test.
type fleet struct {
	store.Store
	brokers []*broker.Broker

	mu        sync.Mutex
	nodes     []store.Node
	tenures   []store.Tenure
	listeners map[string]*bufconn.Listener
	conns     []net.Conn
}

func (r *rig) openFleet() {
	r.fleet = &fleet{Store: r.store, listeners: map[string]*bufconn.Listener{}}
	for id := range r.shards {
		r.fleet.tenures = append(r.fleet.tenures, store.Tenure{Shard: id})
	}
	for range r.nodes {
		r.Broker = r.addNode()
	}
}

// addNode returns once the node has its share.
func (r *rig) addNode() *broker.Broker {
	r.t.Helper()
	f := r.fleet
	f.mu.Lock()
	address, listener := fmt.Sprint("node-", len(f.listeners)), bufconn.Listen(1<<20)
	f.listeners[address] = listener
	f.mu.Unlock()
	options := r.options()
	options.Cluster = &cluster.Config{Store: f, Listener: listener, Address: address, Dial: f.dial, Lease: 10_000 * day}
	b, err := broker.Open(r.ctx, f, options)
	r.ok(err)
	f.brokers = append(f.brokers, b)
	synctest.Wait()
	return b
}

// removeNode stops one cleanly.
func (r *rig) removeNode(b *broker.Broker) {
	r.t.Helper()
	r.fleet.brokers = slices.DeleteFunc(r.fleet.brokers, func(other *broker.Broker) bool { return other == b })
	r.ok(b.Close())
	synctest.Wait()
}

// Ready speaks for all nodes, since each reports only on the shards that it has.
func (r *rig) Ready() error {
	err := r.Broker.Ready()
	for i := 0; r.nodes > 0 && i < len(r.fleet.brokers) && err == nil; i++ {
		err = r.fleet.brokers[i].Ready()
	}
	return err
}

// Receive first lets the nodes' reports arrive. In memory a reply can overtake them, which
// changes only which mailbox is served first, but the stories are exact about that.
func (r *rig) Receive(ctx context.Context, req broker.Receive) (broker.Received, error) {
	if r.nodes > 0 && req.Wait > 0 {
		_, _, _ = r.Consumers(ctx, req.Topic, req.Group, broker.Page{})
	}
	return r.Broker.Receive(ctx, req)
}

func (f *fleet) close() error {
	errs := make([]error, len(f.brokers))
	f.mu.Lock()
	for i := range f.nodes { // so that none hands its shards to another
		f.nodes[i].Leaving = true
	}
	f.mu.Unlock()
	var closing sync.WaitGroup
	for i, b := range f.brokers {
		closing.Go(func() { errs[i] = b.Close() })
	}
	closing.Wait()
	return errors.Join(errs...)
}

func (f *fleet) dial(ctx context.Context, address string) (net.Conn, error) {
	f.mu.Lock()
	listener := f.listeners[address]
	f.mu.Unlock()
	conn, err := listener.DialContext(ctx)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.conns = append(f.conns, conn)
	}
	return conn, err
}

// cut breaks every connection between nodes. They may call again.
func (f *fleet) cut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, conn := range f.conns {
		_ = conn.Close()
	}
}

func (f *fleet) Join(_ context.Context, self store.Node, _ time.Duration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = append(f.nodes, self)
	return nil
}

func (f *fleet) Renew(ctx context.Context, self store.Node, _ time.Duration) (store.Roster, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	node := &f.nodes[slices.IndexFunc(f.nodes, func(n store.Node) bool { return n.ID == self.ID })]
	node.Leaving, node.Unreachable = node.Leaving || self.Leaving, self.Unreachable
	return store.Roster{Nodes: slices.Clone(f.nodes), Tenures: slices.Clone(f.tenures)}, ctx.Err()
}

func (f *fleet) Claim(_ context.Context, node string, shards []int) (claimed []store.Tenure, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range shards {
		if t := &f.tenures[id]; t.Node == "" || t.Node == node {
			t.Node, t.Term = node, t.Term+1
			claimed = append(claimed, *t)
		}
	}
	return claimed, nil
}

func (f *fleet) Release(_ context.Context, tenure store.Tenure) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := &f.tenures[tenure.Shard]; *t == tenure {
		t.Node = ""
	}
	return nil
}

func (f *fleet) Leave(_ context.Context, node string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = slices.DeleteFunc(f.nodes, func(n store.Node) bool { return n.ID == node })
	for id := range f.tenures {
		if f.tenures[id].Node == node {
			f.tenures[id].Node = ""
		}
	}
	return nil
}
