// Package harness runs the real cubby command for black-box tests. It is the
// only place that knows how a broker is started, and every broker it starts has
// a store and loopback ports of its own.
//
// A test that calls [Start] gets an embedded broker, or with the test flag
// -nodes a cluster on PostgreSQL, and must pass on both.
package harness

import (
	"flag"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

var nodesFlag = flag.Int("nodes", 0, "give every test a cluster of so many nodes on PostgreSQL, in place of an embedded broker")

// LongLease is a flag that keeps a busy machine from passing for a dead node. A
// restart does not wait for it, since a node replaces its predecessor at once.
const LongLease = "--node-lease=15s"

// A Broker is a broker under test: one embedded node, or all nodes of a cluster.
// Those of its methods that start or end processes fail the test, so they belong
// on the test's own goroutine.
type Broker struct {
	t     testing.TB
	nodes []*Node
	as    *Key // nil for root
	*turns
}

// Each protocol takes its own turns, so that two clients in a row never share a node.
type turns struct{ httpTurn, grpcTurn, mqttTurn, nodeTurn atomic.Uint32 }

// Start runs `cubby serve` with flags and returns once it is ready. The broker
// is killed when the test ends, and the test fails if a node had died by itself.
func Start(t testing.TB, flags ...string) *Broker {
	t.Helper()
	return StartWith(t, Options{Flags: flags})
}

// StartWith is [Start] with any options but those that name a store.
func StartWith(t testing.TB, options Options) *Broker {
	t.Helper()
	if *nodesFlag == 0 {
		return Of(StartNode(t, options))
	}
	options.Stores, options.Flags = []string{pgtest.Database(t)}, slices.Concat([]string{LongLease}, options.Flags)
	return Of(StartCluster(t, *nodesFlag, options)...)
}

// Of returns the broker that some running nodes make up.
func Of(nodes ...*Node) *Broker { return &Broker{t: nodes[0].t, nodes: nodes, turns: &turns{}} }

func (b *Broker) next(turn *atomic.Uint32) *Node { return b.nodes[int(turn.Add(1))%len(b.nodes)] }

// HTTP returns a base URL, that of the next node each time.
func (b *Broker) HTTP() string { return b.next(&b.httpTurn).HTTP }

// GRPC returns a host:port, that of the next node each time.
func (b *Broker) GRPC() string { return b.next(&b.grpcTurn).GRPC }

// MQTT returns a host:port, that of the next node each time.
func (b *Broker) MQTT() string { return b.next(&b.mqttTurn).MQTT }

// Node returns the next node, for a test that must keep to one process.
func (b *Broker) Node() *Node { return b.next(&b.nodeTurn) }

// Client starts a client command, such as `cubby tail`, aimed at the next node, with
// the key of [Broker.Key].
func (b *Broker) Client(args ...string) *Process {
	b.t.Helper()
	return b.next(&b.httpTurn).client(b.Key(), args)
}

// Kill ends all nodes in the same instant, as kill -9 does.
func (b *Broker) Kill() {
	b.t.Helper()
	for _, n := range b.nodes {
		_ = n.process.cmd.Process.Signal(syscall.SIGSTOP) // so that none sees another die; fails if it has exited
	}
	for _, n := range b.nodes {
		n.Kill()
	}
}

// Stop stops one node after another, so that each hands its shards to the rest.
func (b *Broker) Stop() {
	b.t.Helper()
	for _, n := range b.nodes {
		n.Stop()
	}
}

// Restart runs the broker again on the same store and ports. Nodes that are still
// running are killed first.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Kill()
	startAll(b.nodes)
	AwaitSettled(b.t, b.nodes...)
}

// Configure changes the options with which each node is next started.
func (b *Broker) Configure(change func(*Options)) {
	for _, n := range b.nodes {
		n.Configure(change)
	}
}

// Log returns what the latest process of each node has logged.
func (b *Broker) Log() string {
	var log strings.Builder
	for _, n := range b.nodes {
		log.WriteString(n.Log())
	}
	return log.String()
}
