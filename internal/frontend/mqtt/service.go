// Package mqtt serves MQTT 5 and 3.1.1. Names under $cubby/ are the broker's mailboxes, and
// every other is ordinary MQTT, whose rules are in package exchange.
//
// An idle connection is one goroutine, which reads. It never waits for a commit: what needs
// one is done by chores, whose goroutines run only while they have work.
package mqtt

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// The defaults of [Options].
const (
	DefaultKeepAlive      = time.Minute
	DefaultReceiveMaximum = 4096
	DefaultMaxPacket      = 4 << 20
)

const (
	maxConnections = 200_000
	// maxWaitingBytes bounds the requests that all connections together have read and not answered.
	maxWaitingBytes = 128 << 20
	// retryPause is the time between two tries of something that was unavailable.
	retryPause = 100 * time.Millisecond
)

// Options are the settings of a [Service]. Zero values mean the defaults.
type Options struct {
	// KeepAlive is the longest that an MQTT 5 client may ask for.
	KeepAlive time.Duration
	// ReceiveMaximum is how many publishes a client may have unanswered.
	ReceiveMaximum int
	// MaxPacket is the size of the largest packet that a client may send.
	MaxPacket int
	Logger    *slog.Logger
}

// A Service serves any number of connections to one broker.
type Service struct {
	Options
	broker  *broker.Broker
	waiting *semaphore.Weighted
	// arriving is for the large packets that are being read, and greeting for those of strangers.
	arriving, greeting *semaphore.Weighted

	// running ends when connections that are closing have had their time.
	running context.Context
	abort   context.CancelFunc
	serving sync.WaitGroup
	watcher sync.WaitGroup

	mu       sync.Mutex
	conns    map[*conn]struct{}
	clients  map[string]*conn
	stopping bool
}

// New returns a service, which runs until [Service.Stop].
func New(b *broker.Broker, opts Options) *Service {
	opts.KeepAlive, opts.MaxPacket = cmp.Or(opts.KeepAlive, DefaultKeepAlive), cmp.Or(opts.MaxPacket, DefaultMaxPacket)
	opts.ReceiveMaximum, opts.Logger = cmp.Or(opts.ReceiveMaximum, DefaultReceiveMaximum), cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &Service{Options: opts, broker: b, waiting: semaphore.NewWeighted(maxWaitingBytes), conns: map[*conn]struct{}{}, clients: map[string]*conn{}}
	s.arriving, s.greeting = semaphore.NewWeighted(maxArrivingBytes), semaphore.NewWeighted(maxGreetingBytes)
	s.running, s.abort = context.WithCancel(context.Background())
	s.watcher.Go(s.watch)
	return s
}

// Serve takes a connection over, and returns at once.
func (s *Service) Serve(transport net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping || len(s.conns) >= maxConnections {
		go transport.Close() // a WebSocket's takes a while
		return
	}
	c := newConn(s, transport)
	s.conns[c] = struct{}{}
	s.serving.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.conns, c); s.clients[c.name] == c {
			delete(s.clients, c.name)
		}
	})
}

// register returns the connection of this broker's that had the client id, if any.
func (s *Service) register(c *conn) (old *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.clients[c.name] = s.clients[c.name], c
	return old
}

// holder returns the connection of this broker's that has a client id, if any.
func (s *Service) holder(name string) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients[name]
}

// Stop ends every connection, and lets each finish what it has read until ctx ends.
func (s *Service) Stop(ctx context.Context) {
	s.mu.Lock()
	s.stopping = true
	for c := range s.conns {
		c.hangUp(refuse(packet.ServerShuttingDown, "the broker is shutting down"))
	}
	s.mu.Unlock()
	defer context.AfterFunc(ctx, s.abort)()
	s.serving.Wait()
	s.abort()
	s.watcher.Wait()
}

// watch passes on the news of this broker's sessions.
func (s *Service) watch() {
	var sent []uint64
	wills := newExecutor(s)
	defer wills.finish()
	for missedSome := false; s.running.Err() == nil; {
		news, err := s.broker.WatchSessions(s.running, sent)
		if err != nil {
			missedSome = true
			pause(s.running)
			continue
		}
		news.Everyone, missedSome = news.Everyone || missedSome, false
		s.stir(&news)
		sent = wills.take(news.Wills)
	}
}

func (s *Service) stir(news *exchange.News) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if news.Everyone {
		for _, c := range s.clients {
			c.trading.stir()
		}
	}
	for _, client := range news.Stirred {
		if c := s.clients[client]; c != nil {
			c.trading.stir()
		}
	}
}

// requestID makes a send that the exchange has given a serial safe to repeat.
func requestID(serial uint64) string { return fmt.Sprintf("mqtt-%x", serial) }

// isPassing reports whether the same call may work in a moment.
func isPassing(err error) bool {
	code := fault.CodeOf(err)
	return code == fault.Unavailable || code == fault.OutcomeUnknown || code == fault.Overloaded
}

// pause reports whether ctx has lasted it.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// paced waits out the key's rate limit. A subscription is also opened unasked, as when a
// session resumes or its window is shared out again, and then nobody could be told of a refusal.
func paced[T any](ctx context.Context, open func() (T, error)) (T, error) {
	for {
		if opened, err := open(); fault.CodeOf(err) != fault.RateLimited || !pause(ctx) {
			return opened, err
		}
	}
}

// persist calls try until it works, fails for good, or ctx ends.
func persist(ctx context.Context, try func() error) error {
	for {
		if err := try(); !isPassing(err) && fault.CodeOf(err) != fault.DiskFull || !pause(ctx) {
			return err
		}
	}
}
