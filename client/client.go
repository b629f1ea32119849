// Package client is the Go client of Cubby, a message broker with a durable,
// ordered mailbox for each conversation, task or device.
//
// A [Client] sends to mailboxes, consumes them as a member of a group, and reads
// them without consuming. It also serves the topics that have no order; see
// [TopicType]. It batches by itself, and carries on across lost connections, broker
// restarts and the loss of a cluster's nodes. Topics, groups and their settings are
// managed over HTTP or with the cubby command.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/cubbymq/cubby/internal/grpccodec"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

const (
	// closePatience bounds each wait for the broker while closing.
	closePatience = 5 * time.Second
	// sendPatience is how long a message is tried. The broker recognises a resend
	// for ten minutes.
	sendPatience = 2 * time.Minute
	// rejoinPatience is how long a consumer that was away waits for its lane. That is
	// longer than the broker takes to miss a consumer that only looked in.
	rejoinPatience = 45 * time.Second

	// Fixed windows spare the pings with which gRPC would estimate them.
	streamWindow     = 8 << 20
	connectionWindow = 32 << 20
	maxResponseBytes = 16 << 20
	bufferBytes      = 256 << 10
)

// A Client is a connection to a broker or a cluster. It is safe for concurrent use,
// and one is enough for a program.
type Client struct {
	conn           *grpc.ClientConn
	broker         cubbypb.BrokerClient
	sender         *sender
	rejoinPatience time.Duration

	open  context.Context // ends, with ErrClosed, when Close has flushed
	close func() error

	mu        sync.Mutex
	consumers map[*Consumer]struct{} // nil once Close has begun
}

// An Option changes how [New] connects.
type Option interface{ apply(*options) }

type option func(*options)

func (o option) apply(to *options) { o(to) }

type options struct {
	transport                    credentials.TransportCredentials
	identity                     *identity
	lookUp                       lookUp
	sendPatience, rejoinPatience time.Duration
}

// WithTLS encrypts the connection. A nil config means the defaults, which trust the
// system's certificate authorities.
func WithTLS(config *tls.Config) Option {
	return option(func(o *options) { o.transport = credentials.NewTLS(config) })
}

// New returns a client for the host:port of a broker's gRPC port. It connects
// when it is first used.
//
// For a cluster, give the addresses of several nodes with commas between them, or a
// DNS name that has several. The client then goes on while any of them serves.
func New(address string, opts ...Option) (*Client, error) {
	o := options{transport: insecure.NewCredentials(), lookUp: net.DefaultResolver.LookupHost, sendPatience: sendPatience, rejoinPatience: rejoinPatience}
	for _, opt := range opts {
		opt.apply(&o)
	}
	nodes, err := parseNodes(address, o.lookUp)
	if err != nil {
		return nil, err
	}
	conn, err := nodes.connect(append(o.identity.dialOptions(),
		grpccodec.DialOption(),
		grpc.WithTransportCredentials(o.transport),
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 1.5, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(bufferBytes),
		grpc.WithWriteBufferSize(bufferBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseBytes)),
	)...)
	if err != nil {
		return nil, fmt.Errorf("cubby: address %q: %w", address, err)
	}
	c := &Client{conn: conn, broker: cubbypb.NewBrokerClient(conn), rejoinPatience: o.rejoinPatience, consumers: map[*Consumer]struct{}{}}
	open, end := context.WithCancelCause(context.Background())
	c.open, c.sender = open, startSender(open, c.broker, o.sendPatience)
	c.close = sync.OnceValue(func() error {
		errs := c.closeConsumers()
		errs = append(errs, c.sender.close(func() { end(ErrClosed) }))
		return errors.Join(append(errs, conn.Close())...)
	})
	return c, nil
}

// Close waits a few seconds for pending sends, fails those that remain, and ends
// the client's readers. Consumers that are still open are closed without waiting
// for their handlers. Like [Client.Flush], it reports a failed send that had no
// callback.
func (c *Client) Close() error { return c.close() }

func (c *Client) closeConsumers() []error {
	c.mu.Lock()
	consumers := slices.Collect(maps.Keys(c.consumers))
	c.consumers = nil
	c.mu.Unlock()

	errs := make([]error, len(consumers))
	var closing sync.WaitGroup
	for i, consumer := range consumers {
		closing.Go(func() { errs[i] = consumer.leave() })
	}
	closing.Wait()
	return errs
}

// bind returns a context that also ends, with [ErrClosed], when the client does.
func (c *Client) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.open.Err() != nil {
		cancel(ErrClosed)
	}
	stop := context.AfterFunc(c.open, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}
