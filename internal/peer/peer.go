package peer

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// A Dialer opens connections. The nil Dialer uses TCP.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// A Peer is the way to one node, which may be this one.
type Peer struct {
	ID string
	// server is set for this node, and the next fields for any other.
	server  *Server
	address string
	options []grpc.DialOption

	mu   sync.Mutex
	conn *grpc.ClientConn

	open     context.Context
	close    context.CancelFunc
	handlers sync.WaitGroup // of this node's own dialogues
}

// Self returns the peer through which a node calls itself. Nothing is encoded, so
// neither end may change a value that it has sent.
func (s *Server) Self() *Peer {
	p := &Peer{ID: s.identity.ID, server: s}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

// Dial returns the peer for the node that has key. It connects when it is first used.
func (s *Server) Dial(id, address string, key []byte, dial Dialer) *Peer {
	if dial == nil {
		dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	p := &Peer{ID: id, address: address, options: []grpc.DialOption{
		grpc.WithTransportCredentials(s.identity.credentials(func(theirs []byte) bool { return bytes.Equal(theirs, key) })),
		grpc.WithContextDialer(dial),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(grpcCodec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: connectTimeout,
		}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
	}}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

// IsSelf reports whether p came from [Server.Self].
func (p *Peer) IsSelf() bool { return p.server != nil }

var errGone = errors.New("it has left the cluster")

func (p *Peer) connection() (conn *grpc.ClientConn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return nil, errGone
	}
	if p.conn == nil {
		p.conn, err = grpc.NewClient("passthrough:///"+p.address, p.options...)
	}
	return p.conn, err
}

// Cut fails every call that is under way. The next one connects afresh.
func (p *Peer) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil {
		_ = p.conn.Close() // fails only if it is closed already
		p.conn = nil
	}
}

// Context ends when the peer is closed.
func (p *Peer) Context() context.Context { return p.open }

// Close is Cut for good.
func (p *Peer) Close() {
	p.close()
	p.Cut()
	p.handlers.Wait()
}
