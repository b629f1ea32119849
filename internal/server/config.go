package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/httpapi"
	"github.com/cubbymq/cubby/internal/frontend/mqtt"
)

// What zero values mean in a [Config].
const (
	DefaultMemory         = 256 << 20
	DefaultRequestTimeout = httpapi.DefaultRequestTimeout
)

// safeSecretLength is the least that a random root secret should have.
const safeSecretLength = 20

// A Config describes one broker.
type Config struct {
	// Data is the folder of the store, which is created if it is missing, unless Stores
	// has the URLs of a cluster's databases.
	Data   string
	Stores []string
	// AllowCommitLoss accepts a database whose settings would lose commits.
	AllowCommitLoss bool
	// Cluster is the address to listen on for the other nodes, and ClusterAdvertise, if it
	// is set, the one that they are to call. NodeLease may be zero for the default.
	Cluster, ClusterAdvertise string
	NodeLease                 time.Duration
	// HTTP, GRPC and MQTT are the addresses to listen on. Port 0 picks a free port,
	// and "" turns that protocol off.
	HTTP, GRPC, MQTT string
	// MQTTLimits are that protocol's settings.
	MQTTLimits mqtt.Options
	// Shards is fixed when the store is made. 0 means the stored number, or the
	// store's default for a new one.
	Shards int
	// Memory is the bytes for all caches. A store in a folder gets a quarter.
	Memory int64
	// AutoCreate lets first use create a topic or a group.
	AutoCreate bool
	// Advertise is the host:port that RocketMQ routes name. "" means the
	// address that each client used.
	Advertise string
	// RootSecret turns access control on. OldRootSecret is the one that it replaces, if any.
	RootSecret, OldRootSecret string
	// TLSCert and TLSKey are PEM files. With them, no port takes plaintext unless AllowPlaintext.
	TLSCert, TLSKey string
	AllowPlaintext  bool
	// MaxConnections is for HTTP, gRPC and MQTT together. 0 is no limit.
	MaxConnections int
	// RequestTimeout bounds an HTTP or gRPC call that does not wait by design.
	RequestTimeout time.Duration
	// Insecure allows addresses other than loopback, although the broker asks
	// nobody for a key.
	Insecure bool
	// AllowOrigins lists the web origins whose pages may call the HTTP API.
	AllowOrigins []string
	// Version is the release that the HTTP API reports.
	Version string
	// Logger may be nil, which discards.
	Logger *slog.Logger
}

// isExposable reports whether other machines may reach the broker.
func (c Config) isExposable() bool { return c.Insecure || c.RootSecret != "" }

func (c Config) takesPlaintext() bool { return c.TLSCert == "" || c.AllowPlaintext }

// warnings lists what is unsafe in a broker that is bound to these addresses.
func (c Config) warnings(bound ...string) (warnings []string) {
	if c.RootSecret == "" {
		if c.Insecure {
			warnings = append(warnings, "--insecure: anyone who can reach this broker can read and delete its data")
		}
		return warnings
	}
	if len(c.RootSecret) < safeSecretLength {
		warnings = append(warnings, fmt.Sprintf("CUBBY_ROOT_SECRET is short enough to guess: use %d random characters or more", safeSecretLength))
	}
	exposed := slices.DeleteFunc(slices.Clone(bound), func(address string) bool {
		parsed, err := netip.ParseAddrPort(address)
		return err != nil || parsed.Addr().IsLoopback() // "" is off
	})
	if len(exposed) > 0 && c.takesPlaintext() {
		remedy := "give --tls-cert and --tls-key, unless a proxy in front has TLS"
		if c.AllowPlaintext {
			remedy = "drop --allow-plaintext once every client uses TLS"
		}
		warnings = append(warnings, "secrets may cross the network in the clear to "+strings.Join(exposed, ", ")+": "+remedy)
	}
	return warnings
}

// resolve turns a configured address into the one to bind, or nil if it is off.
// It judges the resolved address, so a host name cannot open the broker to the
// network by accident.
func (c Config) resolve(protocol, address string) (*net.TCPAddr, error) {
	if address == "" {
		return nil, nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s address %q: %w", protocol, address, err)
	}
	if !resolved.IP.IsLoopback() && !c.isExposable() {
		return nil, fmt.Errorf("%s address %q is not loopback, and anyone who can reach this broker can read and delete its data: "+
			"listen on 127.0.0.1, set CUBBY_ROOT_SECRET, or accept that with --insecure", protocol, address)
	}
	return resolved, nil
}

// listen binds address. It returns a nil listener if the address is off.
func (c Config) listen(protocol, flag, address string) (net.Listener, error) {
	resolved, err := c.resolve(protocol, address)
	if resolved == nil {
		return nil, err
	}
	return bind(protocol, flag, resolved.String())
}

// listenToNodes needs no --insecure, since a caller has to prove that it is a node.
func (c Config) listenToNodes() (listener net.Listener, advertised string, err error) {
	if listener, err = bind("cluster", "--cluster", c.Cluster); err != nil {
		return nil, "", err
	}
	bound := listener.Addr().(*net.TCPAddr)
	if c.ClusterAdvertise == "" && bound.IP.IsUnspecified() {
		_ = listener.Close()
		return nil, "", fmt.Errorf("cluster address %q is not one that the other nodes can call: name this machine in it, or in --cluster-advertise", c.Cluster)
	}
	return listener, cmp.Or(c.ClusterAdvertise, bound.String()), nil
}

func bind(protocol, flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s address %s is already in use: stop what listens there, or choose another with %s", protocol, address, flag)
	case err != nil:
		return nil, fmt.Errorf("%s address %s: %w", protocol, address, err)
	}
	return listener, nil
}
