package client

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
)

const (
	nodesScheme = "cubby"
	// Each call and each new stream goes to the next node that has a connection. So a
	// retry also gets away from a node that is alive but refuses, as one without its
	// database does. A resend is recognised by its shard, whichever node passes it on.
	takeTurns = `{"loadBalancingConfig":[{"round_robin":{}}]}`

	// Names are looked up again at this interval, and sooner when a connection fails.
	lookUpEvery    = 30 * time.Second
	lookUpPatience = 5 * time.Second
)

// A lookUp returns the IP addresses of a host, which may be one already.
type lookUp func(ctx context.Context, host string) ([]string, error)

// A seed is one of the addresses given to [New].
type seed struct{ host, port string }

func (s seed) String() string { return net.JoinHostPort(s.host, s.port) }

// nodes tells gRPC where the brokers are.
type nodes struct {
	seeds  []seed
	lookUp lookUp
}

func parseNodes(addresses string, lookUp lookUp) (*nodes, error) {
	n := &nodes{lookUp: lookUp}
	for address := range strings.SplitSeq(addresses, ",") {
		host, port, err := net.SplitHostPort(strings.TrimSpace(address))
		if err != nil || port == "" || port[0] == '/' {
			return nil, fmt.Errorf("cubby: address %q is not the host:port of a gRPC port, such as 127.0.0.1:8081", address)
		}
		n.seeds = append(n.seeds, seed{host, port})
	}
	return n, nil
}

func (n *nodes) connect(options ...grpc.DialOption) (*grpc.ClientConn, error) {
	options = append(options, grpc.WithResolvers(n), grpc.WithDefaultServiceConfig(takeTurns))
	return grpc.NewClient(nodesScheme+":///"+n.seeds[0].String(), options...)
}

func (n *nodes) Scheme() string { return nodesScheme }

func (n *nodes) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, cancel := context.WithCancel(context.Background())
	f := &finder{nodes: n, conn: conn, found: make([][]string, len(n.seeds)), again: make(signal, 1), stop: cancel, stopped: make(chan struct{})}
	go f.run(ctx)
	return f, nil
}

// A finder keeps a connection's list of nodes up to date.
type finder struct {
	*nodes
	conn  resolver.ClientConn
	found [][]string // the latest IP addresses of each seed, which outlast a failure of DNS

	again   signal
	stop    context.CancelFunc
	stopped chan struct{}
}

func (f *finder) ResolveNow(resolver.ResolveNowOptions) { f.again.raise() }

func (f *finder) Close() {
	f.stop()
	<-f.stopped
}

func (f *finder) run(ctx context.Context) {
	defer close(f.stopped)
	for pace := (pacer{}); ctx.Err() == nil; pace.wait(ctx) {
		f.refresh(ctx)
		select {
		case <-f.again:
		case <-time.After(lookUpEvery):
		case <-ctx.Done():
		}
	}
}

// refresh uses each answer as it comes, so that a slow name delays no other.
func (f *finder) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookUpPatience)
	defer cancel()
	type answer struct {
		seed int
		ips  []string
	}
	answers := make(chan answer)
	for i, s := range f.seeds {
		go func() {
			ips, _ := f.lookUp(ctx, s.host)
			answers <- answer{i, ips}
		}()
	}
	for range f.seeds {
		switch a := <-answers; {
		case len(a.ips) > 0:
			f.found[a.seed] = a.ips
		case f.found[a.seed] == nil: // a proxy may know the name, and otherwise the dialer says what is wrong
			f.found[a.seed] = []string{f.seeds[a.seed].host}
		}
		_ = f.conn.UpdateState(f.state()) // only an empty list is refused
	}
}

func (f *finder) state() (state resolver.State) {
	for i, s := range f.seeds {
		for _, ip := range f.found[i] {
			// A certificate is checked against the name that was given.
			address := resolver.Address{Addr: net.JoinHostPort(ip, s.port), ServerName: s.String()}
			state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{address}})
		}
	}
	return state
}
