package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/cluster"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/frontend/mqtt"
	"github.com/cubbymq/cubby/internal/server"
	"github.com/cubbymq/cubby/internal/store"
)

func serveCommand() *cobra.Command {
	var (
		cfg   server.Config
		level slog.Level
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker. It prints one line when it is ready, and logs to standard error.

The gRPC port serves Go and RocketMQ 5 clients. The HTTP port also has the
console, and MQTT over WebSocket at /mqtt.

CUBBY_ROOT_SECRET turns access control on: every client then needs a key, and
this is the secret of the key "root". Use 20 random characters or more, and keep
them: a store that holds keys does not start without. To change it, start once
with the one before in CUBBY_OLD_ROOT_SECRET. With no root secret the broker is
open, and listens only on loopback unless given --insecure.

With --tls-cert and --tls-key, all three ports take only TLS, and the files are
loaded again when they change. Without, HTTP is plaintext, and gRPC and MQTT
take plaintext or TLS with a self-signed certificate.

With --store and --cluster it is one node of a cluster on PostgreSQL. Nodes find
each other through the database and share the work. Any of them serves any client.

Ctrl-C or SIGTERM lets requests finish and then exits; a second one exits at
once. Either way, nothing that was acknowledged is lost.`,
		Example: `  cubby serve
  cubby serve --data /var/lib/cubby --memory 1GiB --grpc off
  cubby serve --allow-origin http://localhost:5173
  CUBBY_ROOT_SECRET=$(cat root.secret) cubby serve --http :8443 --tls-cert cert.pem --tls-key key.pem
  cubby serve --store postgres://cubby@db.example/cubby --cluster 10.0.0.5:8082`,
		Args:              arguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cfg.HTTP == "" && cfg.GRPC == "" && cfg.MQTT == "" {
				return usagef("--http, --grpc and --mqtt are all off, so nothing could reach the broker")
			}
			// A variable holds several URLs with spaces between, since one may have commas.
			cfg.Stores = strings.Fields(strings.Join(cfg.Stores, " "))
			if err := checkCluster(cmd, &cfg); err != nil {
				return err
			}
			if err := readSecurity(&cfg); err != nil {
				return err
			}
			cfg.Version = version()
			cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			return serve(cmd, cfg)
		},
	}
	parsedFlag(cmd, &cfg.Data, "data", "./cubby-data", parseFolder, "`folder` that holds the messages")
	parsedFlag(cmd, &cfg.HTTP, "http", defaultHTTP, parseListen, "`host:port` for the HTTP API, or off")
	parsedFlag(cmd, &cfg.GRPC, "grpc", defaultGRPC, parseListen, "`host:port` for Go and RocketMQ clients, or off")
	parsedFlag(cmd, &cfg.MQTT, "mqtt", "127.0.0.1:1883", parseListen, "`host:port` for MQTT, or off")
	parsedFlag(cmd, &cfg.MQTTLimits.KeepAlive, "mqtt-keep-alive", duration.Format(mqtt.DefaultKeepAlive), parseKeepAlive, "longest keep-alive `time` of an MQTT 5 client")
	parsedFlag(cmd, &cfg.MQTTLimits.ReceiveMaximum, "mqtt-receive-maximum", strconv.Itoa(mqtt.DefaultReceiveMaximum), upTo(math.MaxUint16), "`number` of publishes that an MQTT 5 client may have unanswered")
	parsedFlag(cmd, &cfg.MQTTLimits.MaxPacket, "mqtt-max-packet", "4MiB", parseMaxPacket, "`size` of the largest packet that an MQTT client may send")
	cmd.Flags().StringArrayVar(&cfg.Stores, "store", nil, "postgres:// `URL` of a cluster's database; repeat it to spread shards over several")
	parsedFlag(cmd, &cfg.Cluster, "cluster", "", parseListen, "`host:port` for the other nodes, with --store")
	parsedFlag(cmd, &cfg.ClusterAdvertise, "cluster-advertise", "", parseAdvertise, "`host:port` that the other nodes call, if not that of --cluster")
	parsedFlag(cmd, &cfg.NodeLease, "node-lease", cluster.DefaultLease.String(), durationWithin("1s", "10m"), "`time` that a node may be silent before the others take its shards")
	cmd.Flags().BoolVar(&cfg.AllowCommitLoss, "allow-commit-loss", false, "run on a database whose settings would lose commits in a crash")
	parsedFlag(cmd, &cfg.Shards, "shards", "", upTo(store.MaxShards), "`number` of shards, fixed when the store is made (default 16)")
	parsedFlag(cmd, &cfg.Memory, "memory", fmt.Sprintf("%dMiB", server.DefaultMemory>>20), parseMemory, "`size` of all caches together")
	cmd.Flags().BoolVar(&cfg.AutoCreate, "auto-create", true, "create topics and groups on first use")
	parsedFlag(cmd, &cfg.Advertise, "advertise", "", parseAdvertise, "`host:port` to give RocketMQ clients in place of the one they used")
	parsedFlag(cmd, &cfg.TLSCert, "tls-cert", "", anyText, "PEM `file` with the certificate of every port, and then its chain")
	parsedFlag(cmd, &cfg.TLSKey, "tls-key", "", anyText, "PEM `file` with the certificate's private key")
	cmd.Flags().BoolVar(&cfg.AllowPlaintext, "allow-plaintext", false, "take plaintext as well as TLS, with --tls-cert")
	parsedFlag(cmd, &cfg.MaxConnections, "max-connections", "", atLeast(0), "largest `number` of connections on all ports together (default no limit)")
	parsedFlag(cmd, &cfg.RequestTimeout, "request-timeout", duration.Format(server.DefaultRequestTimeout), durationWithin("1s", "1h"), "longest `time` for a request that is not a stream or a wait")
	cmd.Flags().BoolVar(&cfg.Insecure, "insecure", false, "allow addresses other than loopback with no root secret, open to anyone")
	parsedFlag(cmd, &cfg.AllowOrigins, "allow-origin", "", func(text string) ([]string, error) {
		origins, err := parseOrigins(text)
		return append(cfg.AllowOrigins, origins...), err
	}, "web `origin` whose pages may call the HTTP API; repeat it or use commas")
	parsedFlag(cmd, &level, "log-level", "info", parseLevel, "least `level` to log: debug, info, warn or error")
	cmd.Flags().SortFlags = false
	preferGivenStorage(cmd, clusterFlags...)
	cmd.Flags().VisitAll(bindVariable)
	must(cmd.MarkFlagDirname("data"))
	completeFlag(cmd, "log-level", "debug", "info", "warn", "error")
	return cmd
}

// clusterFlags mean something only beside --store.
var clusterFlags = []string{"cluster", "cluster-advertise", "node-lease", "allow-commit-loss"}

// preferGivenStorage lets --data or --store on the command line win over the other's variables.
func preferGivenStorage(cmd *cobra.Command, besideStore ...string) {
	yieldVariable(cmd.Flags(), "data", "store")
	for _, name := range append(besideStore, "store") {
		yieldVariable(cmd.Flags(), name, "data")
	}
}

func checkCluster(cmd *cobra.Command, cfg *server.Config) error {
	if len(cfg.Stores) > 0 {
		switch {
		case cmd.Flags().Changed("data"):
			return usagef("give --data or --store, not both, also as variables: a node of a cluster keeps no data of its own")
		case cfg.Cluster == "":
			return usagef("--store needs --cluster, the host:port at which other nodes can reach this one")
		}
		return nil
	}
	for _, name := range clusterFlags {
		if cmd.Flags().Changed(name) {
			return usagef("--%s needs --store, the URL of the cluster's database", name)
		}
	}
	return nil
}

// readSecurity adds the root secrets, which have no flags, and checks what goes together.
func readSecurity(cfg *server.Config) error {
	var err, oldErr error
	cfg.RootSecret, err = variable("CUBBY_ROOT_SECRET")
	cfg.OldRootSecret, oldErr = variable("CUBBY_OLD_ROOT_SECRET")
	switch {
	case err != nil || oldErr != nil:
		return cmp.Or(err, oldErr)
	case (cfg.TLSCert == "") != (cfg.TLSKey == ""):
		return usagef("--tls-cert and --tls-key go together; if one file has both, name it twice")
	case cfg.AllowPlaintext && cfg.TLSCert == "":
		return usagef("--allow-plaintext needs --tls-cert; without a certificate, plaintext is taken anyway")
	case cfg.OldRootSecret != "" && cfg.RootSecret == "":
		return usagef("CUBBY_OLD_ROOT_SECRET needs CUBBY_ROOT_SECRET, the secret that replaces it")
	}
	return nil
}

func serve(cmd *cobra.Command, cfg server.Config) error {
	ctx := interruptible(cmd.Context())
	allowForTheDisk()
	defer spaceOutCollections(min(cfg.Memory, server.DefaultMemory) / 4)()
	broker, err := server.Start(ctx, cfg)
	if err != nil {
		return unlessFinished(err)
	}
	go returnMemory(ctx)
	if cfg.RootSecret == "" {
		cfg.Logger.Info("access control is off, since CUBBY_ROOT_SECRET is not set")
	}
	http := "http://" + broker.HTTPAddr()
	if broker.HTTPAddr() == "" {
		http = "off"
	} else if cfg.TLSCert != "" {
		http = "https://" + broker.HTTPAddr()
	}
	data := "data in " + safe(cfg.Data)
	if broker.ClusterAddr() != "" {
		data = "cluster " + broker.ClusterAddr() + ", data in PostgreSQL"
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Cubby is ready: HTTP %s, gRPC %s, MQTT %s, %s\n",
		http, cmp.Or(broker.GRPCAddr(), "off"), cmp.Or(broker.MQTTAddr(), "off"), data)

	select {
	case <-ctx.Done():
		cfg.Logger.Info("draining; a second signal exits at once")
	case err = <-broker.Failed():
	}
	if err := errors.Join(err, broker.Close()); err != nil {
		return err
	}
	cfg.Logger.Info("stopped")
	return nil
}
