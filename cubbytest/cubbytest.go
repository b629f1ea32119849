// Package cubbytest runs a real Cubby broker inside a test's process, on loopback
// ports and a temporary folder of its own. Topics and groups are created on first
// use.
package cubbytest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/server"
)

// A Broker is a running broker.
type Broker struct {
	// GRPC is the host:port for [client.New] and for RocketMQ clients.
	GRPC string
	// HTTP is the base URL of the HTTP API, with no trailing slash.
	HTTP string
	// Client is a client of this broker, which is closed with it.
	Client *client.Client

	server *server.Server
	data   string
}

// An Option changes the broker that [Start] or [New] runs.
type Option interface{ apply(*server.Config) }

type option func(*server.Config)

func (o option) apply(config *server.Config) { o(config) }

// WithoutAutoCreate has the broker refuse topics and groups that were not created
// beforehand, as --auto-create=false does.
func WithoutAutoCreate() Option {
	return option(func(config *server.Config) { config.AutoCreate = false })
}

// WithRootSecret turns access control on, as CUBBY_ROOT_SECRET does. [Broker.Client]
// then has the key "root", which can also make other keys over HTTP.
func WithRootSecret(secret string) Option {
	return option(func(config *server.Config) { config.RootSecret = secret })
}

// Start runs a broker until the test ends.
func Start(t testing.TB, opts ...Option) *Broker {
	t.Helper()
	b, err := New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// New is [Start] for code that has no [testing.TB], such as an example or
// TestMain. The caller closes the broker.
func New(opts ...Option) (*Broker, error) {
	data, err := os.MkdirTemp("", "cubbytest-")
	if err != nil {
		return nil, fmt.Errorf("cubbytest: %w", err)
	}
	const freePort = "127.0.0.1:0"
	config := server.Config{Data: data, HTTP: freePort, GRPC: freePort, AutoCreate: true}
	for _, o := range opts {
		o.apply(&config)
	}
	s, err := server.Start(context.Background(), config)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cubbytest: %w", err), os.RemoveAll(data))
	}
	var signIn []client.Option
	if config.RootSecret != "" {
		signIn = append(signIn, client.WithKey(access.Root, config.RootSecret))
	}
	c, err := client.New(s.GRPCAddr(), signIn...)
	if err != nil {
		return nil, errors.Join(err, s.Close(), os.RemoveAll(data))
	}
	return &Broker{GRPC: s.GRPCAddr(), HTTP: "http://" + s.HTTPAddr(), Client: c, server: s, data: data}, nil
}

// Close closes the client and the broker, and deletes its data.
func (b *Broker) Close() error {
	return errors.Join(b.Client.Close(), b.server.Close(), os.RemoveAll(b.data))
}
