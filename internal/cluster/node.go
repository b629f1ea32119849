// Package cluster makes a broker one of several on a shared store: it decides which
// shards are this node's, and forwards commands for the others.
//
// There is no consensus here. Every node reads the same roster from the store and
// works out the same shares from it. Nodes that disagree for a moment, or one that
// was frozen, can cost time but not data, since the store fences every write.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/peer"
	"github.com/cubbymq/cubby/internal/shard"
	"github.com/cubbymq/cubby/internal/store"
)

const (
	// DefaultLease is what a zero [Config.Lease] means.
	DefaultLease = 3 * time.Second
	// beatsPerLease is how often in each a node renews its lease and calls its peers.
	beatsPerLease = 6
	// protocol rises when nodes of two releases can no longer work together.
	protocol = 1
)

// Config describes one node.
type Config struct {
	Store store.Shared
	// Listener takes the other nodes' calls, which they make to Address. The node closes it.
	Listener net.Listener
	Address  string
	Dial     peer.Dialer
	// Lease is how long a node may be silent before the others take its shards.
	Lease time.Duration
	// Version is the release, for operators to see.
	Version string
}

// A Host is the broker of a node.
type Host interface {
	// Reside does whatever else comes with a shard, until ctx ends.
	Reside(ctx context.Context, tenure store.Tenure)
	// CatalogVersion returns that of the newest change that the host has begun to act on.
	CatalogVersion() uint64
	// CatchUp returns once the host has carried out the changes up to a version.
	CatchUp(ctx context.Context, version uint64) error
}

// A Node is one member of a cluster.
type Node struct {
	config   Config
	host     Host
	log      *slog.Logger
	identity *peer.Identity
	server   *peer.Server
	shards   []*shard.Shard

	view  atomic.Pointer[View]
	lease lease
	// poked asks for a round now, and doorbell limits how often a stranger can.
	poked    chan struct{}
	doorbell atomic.Int64
	leaving  atomic.Bool

	// Only the goroutine that does rounds touches these.
	contacts map[string]*contact
	held     map[int]*holding

	running context.Context
	stop    context.CancelFunc
	rounds  sync.WaitGroup
	workers sync.WaitGroup
}

// New returns a node that has not joined yet, for shards that are closed.
func New(config Config, host Host, shards []*shard.Shard, log *slog.Logger) (*Node, error) {
	identity, err := peer.NewIdentity()
	if err != nil {
		return nil, err
	}
	config.Lease = cmp.Or(config.Lease, DefaultLease)
	n := &Node{
		config: config, host: host, log: log, identity: identity, shards: shards,
		poked: make(chan struct{}, 1), contacts: map[string]*contact{}, held: map[int]*holding{},
	}
	n.running, n.stop = context.WithCancel(context.Background())
	n.lease.origin = time.Now()
	n.server = peer.NewServer(identity, n.trusts, config.Lease)
	n.contacts[identity.ID] = &contact{Peer: n.server.Self()}
	n.view.Store(&View{Roster: store.Roster{Tenures: make([]store.Tenure, len(shards))}, changed: make(chan struct{})})
	peer.Answer(n.server, n.answerPing)
	peer.Answer(n.server, n.answerFarewell)
	peer.Handle(n.server, n.serveCommands)
	return n, nil
}

// ID returns the node's id, which is new each time it starts.
func (n *Node) ID() string { return n.identity.ID }

// Server returns what answers the other nodes, for the host to add to before [Node.Join].
func (n *Node) Server() *peer.Server { return n.server }

// Join enters the node in the roster, and has it take its share of the shards.
func (n *Node) Join(ctx context.Context) error {
	n.workers.Go(func() { _ = n.server.Serve(n.config.Listener) }) // if that fails, the others isolate this node
	if err := n.config.Store.Join(ctx, n.self(), n.config.Lease); err != nil {
		return fmt.Errorf("join the cluster: %w", err)
	}
	if err := n.round(ctx); err != nil {
		return fmt.Errorf("join the cluster: %w", err)
	}
	n.pokeAll()
	n.rounds.Go(n.keepUp)
	return nil
}

func (n *Node) self() store.Node {
	return store.Node{
		ID: n.ID(), Address: n.config.Address, Key: n.identity.Key, Version: n.config.Version, Protocol: protocol,
		Leaving: n.leaving.Load(), Unreachable: n.unreachable(),
	}
}

// Ready returns why the node cannot serve every shard, or nil.
func (n *Node) Ready() error {
	if err := n.lease.trouble.Load(); err != nil {
		return fault.New(fault.Unavailable, "this node cannot reach the database: %v", *err)
	}
	for id, s := range n.shards {
		owner, err := n.owner(id)
		if err == nil && owner.IsSelf() {
			err = s.Ready()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Leave hands the node's shards to the others, in the background, if any is staying. It
// goes on forwarding.
func (n *Node) Leave() {
	n.leaving.Store(true)
	n.poke()
}

// Close gives up what shards the node still has, and leaves the roster.
func (n *Node) Close() error {
	n.handOver()
	n.stop()
	n.rounds.Wait()
	var failures []error
	for _, h := range n.held {
		<-h.ended
		failures = append(failures, h.err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := n.config.Store.Leave(ctx, n.ID()); err != nil {
		n.log.Warn("the other nodes will notice that this one has gone when its lease ends", "error", err)
	}
	n.View().Tell(ctx, func(ctx context.Context, p *peer.Peer) { _, _ = peer.Call[ping, struct{}](ctx, p, ping{Poke: true}) })
	n.server.Stop()
	for _, c := range n.contacts {
		c.Close()
	}
	n.workers.Wait()
	return errors.Join(failures...)
}

// handOver waits, for a while, until the node can stop without any client noticing.
func (n *Node) handOver() {
	n.Leave()
	for since := time.Now(); n.lease.trouble.Load() == nil; {
		v := n.View()
		if !slices.ContainsFunc(v.Tenures, func(t store.Tenure) bool { return t.Node == n.ID() }) {
			ctx, cancel := context.WithTimeout(n.running, patience)
			defer cancel()
			v.Tell(ctx, func(ctx context.Context, p *peer.Peer) {
				_, _ = peer.Call[farewell, struct{}](ctx, p, farewell{n.ID()})
			})
			return
		}
		if len(v.staying()) == 0 || !n.Outwait(n.running, since) {
			return
		}
	}
}
