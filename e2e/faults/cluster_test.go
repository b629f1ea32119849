//go:build postgres

package faults

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

const shards = 9

// A setup says what a cluster runs on.
type setup struct {
	// servers is empty for a test that leaves the database alone, and so can share one.
	servers []*pgtest.Server
	tags    string
}

// A cluster is three nodes whose every connection goes through a relay of its own.
type cluster struct {
	setup
	t     *testing.T
	url   string // the test's own way to the database
	nodes []*node
}

// A node is a place in the cluster, which one process after another may fill.
type node struct {
	cluster *cluster
	name    string
	process atomic.Pointer[harness.Node] // nil while there is none
	runs    int

	// address is what it advertises. Its peers are led to their relays instead.
	address string
	peers   map[*node]*relay
	// databases has a relay for each server, and wire sees what passes them.
	databases relays
	wire      wiretap
}

type relays []*relay

func (rs relays) each(do func(*relay)) {
	for _, r := range rs {
		do(r)
	}
}

func startCluster(t *testing.T, s setup) *cluster {
	t.Helper()
	c := newCluster(t, s)
	for _, n := range c.nodes {
		n.start()
	}
	c.awaitWhole()
	return c
}

// newCluster starts no node.
func newCluster(t *testing.T, s setup) *cluster {
	t.Helper()
	c := &cluster{setup: s, t: t}
	servers := c.makeDatabase()
	for i := range 3 {
		n := &node{cluster: c, name: fmt.Sprint("node", i), peers: map[*node]*relay{}}
		n.address = newRelay(t, func() string { return "" }, nil).addr()
		for _, server := range servers {
			n.databases = append(n.databases, newRelay(t, func() string { return server }, n.wire.tap))
		}
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		for _, peer := range c.others(n) {
			n.peers[peer] = newRelay(t, peer.clusterAddr, nil)
			n.wire.detours = append(n.wire.detours, [2]string{peer.address, n.peers[peer].addr()})
		}
	}
	c.installAudit()
	return c
}

// makeDatabase returns the addresses of its servers.
func (c *cluster) makeDatabase() (addrs []string) {
	if len(c.servers) == 0 {
		c.url = pgtest.Database(c.t)
		parsed, err := url.Parse(c.url)
		must(c.t, err)
		return []string{parsed.Host}
	}
	for _, server := range c.servers {
		addrs = append(addrs, server.Addr())
	}
	c.url = pgtest.Via(c.servers[0].URL(), addrs...)
	return addrs
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

// databases returns the relays between all nodes and the database.
func (c *cluster) databases() (all relays) {
	for _, n := range c.nodes {
		all = append(all, n.databases...)
	}
	return all
}

// declare makes the topic, with groups that take all its mailboxes and never give up.
func (c *cluster) declare(lease time.Duration, groups ...string) {
	c.t.Helper()
	c.nodes[0].insist(c.t, http.MethodPut, topicPath, object{})
	for _, group := range groups {
		settings := object{"wildcard": true, "lease": lease.String(), "max_attempts": 1_000_000, "backoff": []string{"10ms"}}
		c.nodes[0].insist(c.t, http.MethodPut, groupPath(group), settings)
	}
}

// awaitWhole waits until all three nodes are ready, and have even shares.
func (c *cluster) awaitWhole() {
	c.t.Helper()
	harness.AwaitSettled(c.t, c.nodes[0].process.Load(), c.nodes[1].process.Load(), c.nodes[2].process.Load())
}

// awaitDeposed waits until other nodes have opened all of a node's shards.
func (c *cluster) awaitDeposed(n *node) {
	c.t.Helper()
	took := await(c.t, "the shards of "+n.name+" to move", func(ctx context.Context) error {
		writers, err := c.writers(ctx)
		if id := slices.Index(writers, n.identity()); id >= 0 {
			return fmt.Errorf("it has shard %d", id)
		}
		return err
	})
	c.t.Logf("the others had the shards of %s after %v", n.name, took)
}

// identity is how the database knows the node's latest process.
func (n *node) identity() string { return fmt.Sprintf("%s.%d", n.name, n.runs) }

func (n *node) start(flags ...string) {
	n.cluster.t.Helper()
	n.runs++
	var addrs []string
	n.databases.each(func(r *relay) { addrs = append(addrs, r.addr()) })
	n.process.Store(harness.StartNode(n.cluster.t, harness.Options{
		Stores: []string{pgtest.Via(n.cluster.url, addrs...) + "&audit.node=" + n.identity()},
		Flags:  append([]string{"--cluster-advertise", n.address}, flags...),
		Tags:   n.cluster.tags,
	}))
}

func (n *node) kill() {
	if process := n.process.Swap(nil); process != nil {
		process.Kill()
	}
}

func (n *node) stop() {
	n.process.Load().Stop()
	n.process.Store(nil)
}

func (n *node) clusterAddr() string {
	if process := n.process.Load(); process != nil {
		return process.Cluster
	}
	return ""
}

// inbound returns the relays by which the node's peers call it.
func (n *node) inbound() (all relays) {
	for _, peer := range n.cluster.others(n) {
		all = append(all, peer.peers[n])
	}
	return all
}

// links returns the relays between the node and its peers, whichever calls.
func (n *node) links() relays {
	all := n.inbound()
	for _, r := range n.peers {
		all = append(all, r)
	}
	return all
}

// connect returns a Go client of this node. As behind a load balancer, it gets another
// while this one is not running.
func (n *node) connect() *client.Client {
	t := n.cluster.t
	balancer := newRelay(t, func() string {
		for _, candidate := range append([]*node{n}, n.cluster.others(n)...) {
			if process := candidate.process.Load(); process != nil {
				return process.GRPC
			}
		}
		return ""
	}, nil)
	c, err := client.New(balancer.addr())
	must(t, err)
	t.Cleanup(func() { _ = c.Close() }) // the history has the result of each call
	return c
}
