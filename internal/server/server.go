// Package server puts a store, a broker and its front ends together, listens,
// and takes them apart again in a safe order.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/cluster"
	"github.com/cubbymq/cubby/internal/plaintext"
	"github.com/cubbymq/cubby/internal/store"
)

// drainTimeout is how long Close lets requests finish. With the last checkpoint
// it fits in the ten seconds that container runtimes allow before they kill.
const drainTimeout = 5 * time.Second

// A frontEnd serves one protocol.
type frontEnd interface {
	// serve blocks until the listener fails or stop is called, when it returns nil.
	serve(net.Listener) error
	// stop lets requests finish until ctx ends, and then cuts their connections.
	stop(ctx context.Context)
}

// A Server is a running broker.
type Server struct {
	log                       *slog.Logger
	http, grpc, mqtt, cluster net.Listener // nil when off
	store                     store.Store
	broker                    *broker.Broker
	frontEnds                 []frontEnd

	running            context.Context
	end                context.CancelFunc
	serving, reloading sync.WaitGroup
	failed             chan error
	close              func() error
}

// Start recovers the store and returns once requests are being served. ctx
// bounds the start alone; the caller ends the server with [Server.Close].
func Start(ctx context.Context, cfg Config) (*Server, error) {
	cfg.RootSecret, cfg.OldRootSecret = plaintext.Trim(cfg.RootSecret), plaintext.Trim(cfg.OldRootSecret)
	cfg.Memory = cmp.Or(cfg.Memory, DefaultMemory)
	cfg.RequestTimeout = cmp.Or(cfg.RequestTimeout, DefaultRequestTimeout)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{log: cfg.Logger, failed: make(chan error, 1)}
	s.running, s.end = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	if err := s.start(ctx, cfg); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// start binds before it opens the store, so that a bad address is refused
// before a data folder is made or a long recovery begins.
func (s *Server) start(ctx context.Context, cfg Config) (err error) {
	if cfg.HTTP == "" && cfg.GRPC == "" && cfg.MQTT == "" {
		return errors.New("HTTP, gRPC and MQTT are all off, so nothing could reach the broker")
	}
	if s.http, err = cfg.listen("HTTP", "--http", cfg.HTTP); err != nil {
		return err
	}
	if s.grpc, err = cfg.listen("gRPC", "--grpc", cfg.GRPC); err != nil {
		return err
	}
	if s.mqtt, err = cfg.listen("MQTT", "--mqtt", cfg.MQTT); err != nil {
		return err
	}
	secure, err := s.loadTLS(cfg)
	if err != nil {
		return err
	}
	if err := s.open(ctx, cfg); err != nil {
		return err
	}
	for _, warning := range cfg.warnings(s.HTTPAddr(), s.GRPCAddr(), s.MQTTAddr()) {
		s.log.Warn(warning)
	}

	limit := newConnectionLimit(cfg.MaxConnections)
	policyOf := func(protocol string, alpn ...string) policy {
		p := policy{protocol: protocol, tls: secure.Clone(), plaintext: cfg.takesPlaintext(), limit: limit, explains: true, log: s.log}
		p.tls.NextProtos = alpn
		return p
	}
	if s.grpc != nil {
		// Any answer would have a client take the connection for a good one. One that is
		// closed makes it back off, or go to another node.
		p := policyOf("gRPC", "h2")
		p.explains = false
		s.serve(newGRPC(s.broker, cfg), s.grpc, p)
	}
	var overWebSocket http.Handler
	if s.mqtt != nil {
		front := newMQTT(s.broker, cfg)
		s.serve(front, s.mqtt, policyOf("MQTT"))
		overWebSocket = front.service
	}
	if s.http != nil {
		p := policyOf("HTTP", "http/1.1")
		if cfg.TLSCert == "" { // no HTTP client accepts a self-signed one unasked
			p.tls = nil
		}
		s.serve(newHTTP(s.broker, cfg, overWebSocket), s.http, p)
	}
	return nil
}

// loadTLS returns the user's certificate, which it keeps up to date, or else a self-signed one.
func (s *Server) loadTLS(cfg Config) (*tls.Config, error) {
	if cfg.TLSCert == "" {
		own, err := selfSigned()
		return &tls.Config{Certificates: []tls.Certificate{own}}, err
	}
	given, err := loadCertificate(cfg.TLSCert, cfg.TLSKey, s.log)
	if err != nil {
		return nil, err
	}
	s.reloading.Go(func() { given.follow(s.running) })
	return &tls.Config{GetCertificate: given.get}, nil
}

func (s *Server) open(ctx context.Context, cfg Config) (err error) {
	storage := Storage{Data: cfg.Data, URLs: cfg.Stores, AllowCommitLoss: cfg.AllowCommitLoss, Shards: cfg.Shards, Logger: cfg.Logger}
	options := broker.Options{AutoCreate: cfg.AutoCreate, Memory: cfg.Memory, RootSecret: cfg.RootSecret, OldRootSecret: cfg.OldRootSecret, Logger: cfg.Logger}
	if len(cfg.Stores) > 0 {
		return s.join(ctx, cfg, storage, options)
	}
	storage.Memory = cfg.Memory / 4
	options.Memory -= storage.Memory
	if s.store, err = OpenStore(ctx, storage); err != nil {
		return err
	}
	if s.broker, err = broker.Open(ctx, s.store, options); err != nil {
		return fmt.Errorf("recover data folder %q: %w", cfg.Data, err)
	}
	return nil
}

func (s *Server) join(ctx context.Context, cfg Config, storage Storage, options broker.Options) (err error) {
	node := &cluster.Config{Lease: cfg.NodeLease, Version: cfg.Version}
	if s.cluster, node.Address, err = cfg.listenToNodes(); err != nil {
		return err
	}
	if s.store, err = OpenStore(ctx, storage); err != nil {
		return err
	}
	node.Listener, node.Store, options.Cluster = s.cluster, s.store.(store.Shared), node
	if s.broker, err = broker.Open(ctx, s.store, options); err != nil {
		return err
	}
	// Shards usually follow at once. Those of a dead node take a lease, which /readyz shows.
	for since := time.Now(); s.broker.Ready() != nil && time.Since(since) < time.Second && ctx.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

func (s *Server) serve(front frontEnd, listener net.Listener, p policy) {
	s.frontEnds = append(s.frontEnds, front)
	s.serving.Go(func() {
		entrance := openDoor(listener, p)
		defer entrance.Close()
		if err := front.serve(entrance); err != nil {
			select {
			case s.failed <- fmt.Errorf("serve %s: %w", listener.Addr(), err):
			default: // the first failure is enough to stop for
			}
		}
	})
}

// HTTPAddr returns the host:port that HTTP is bound to, or "" if it is off.
func (s *Server) HTTPAddr() string { return address(s.http) }

// GRPCAddr returns the host:port that gRPC is bound to, or "" if it is off.
func (s *Server) GRPCAddr() string { return address(s.grpc) }

// MQTTAddr returns the host:port that MQTT is bound to, or "" if it is off.
func (s *Server) MQTTAddr() string { return address(s.mqtt) }

// ClusterAddr returns the host:port that is bound for the other nodes, or "".
func (s *Server) ClusterAddr() string { return address(s.cluster) }

func address(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	return listener.Addr().String()
}

// Failed delivers an error if a listener breaks. The caller should then Close.
func (s *Server) Failed() <-chan error { return s.failed }

// Close ends long polls and streams, lets other requests finish for a few
// seconds, and closes the broker and the store. It may be called again.
func (s *Server) Close() error { return s.close() }

// shutDown also undoes a start that failed part of the way.
func (s *Server) shutDown() (err error) {
	s.end()
	s.reloading.Wait()
	if s.broker != nil {
		s.broker.Drain()
		s.stopFrontEnds()
		err = s.broker.Close()
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close())
	}
	for _, listener := range []net.Listener{s.http, s.grpc, s.mqtt, s.cluster} {
		if listener != nil {
			_ = listener.Close() // closed already, unless it was never served
		}
	}
	return err
}

func (s *Server) stopFrontEnds() {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, front := range s.frontEnds {
		s.serving.Go(func() { front.stop(ctx) })
	}
	s.serving.Wait()
	if ctx.Err() != nil {
		s.log.Warn("cut connections that were still open after the drain", "waited", drainTimeout)
	}
}
