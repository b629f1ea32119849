//go:build postgres

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cubbymq/cubby/e2e/harness"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

const shardsWithData = "SELECT count(*) FROM (SELECT shard FROM cubby.journal UNION SELECT shard FROM cubby.rows) AS used"

func TestShardsSpreadOverSeveralDatabases(t *testing.T) {
	t.Parallel()
	first, second, empty := pgtest.Database(t), pgtest.Database(t), pgtest.Database(t)
	options := harness.Options{Stores: []string{first, second}, Flags: []string{harness.LongLease}}
	b, mailboxes := harness.Of(harness.StartCluster(t, 3, options)...), scatter{t: t}
	mailboxes.grow(b, "before")
	for _, database := range options.Stores {
		var shards int
		if err := pgtest.Exec(database, shardsWithData, &shards); err != nil || shards != 8 {
			t.Errorf("a database has data of %d shards, want 8: %v", shards, err)
		}
	}

	foreign := harness.Options{Stores: []string{pgtest.Database(t), pgtest.Database(t)}}
	harness.StartNode(t, foreign).Stop()
	for _, wrong := range [][]string{
		{first}, {second}, {second, first}, {first, empty}, {empty, second}, {first, second, empty}, {first, foreign.Stores[1]},
	} {
		wantRefused(t, harness.Serve(t, harness.Options{Stores: wrong}), 1, "give the databases that the store was made with")
	}
	wantRefused(t, harness.Serve(t, harness.Options{Stores: []string{empty, empty}}), 1, "given twice")
	options.Flags = []string{"--shards=4"}
	wantRefused(t, harness.Serve(t, options), 1, "made with 16 shards")

	// The refusals have changed nothing.
	harness.StartNode(t, harness.Options{Stores: []string{empty}})
	b.Restart()
	mailboxes.grow(b, "after")
}

func TestDatabaseThatWouldLoseCommitsIsRefused(t *testing.T) {
	t.Parallel()
	options := harness.Options{Stores: []string{pgtest.New(t, "fsync=off").URL()}}
	wantRefused(t, harness.Serve(t, options), 1, "fsync is off")

	options.Flags = []string{"--allow-commit-loss"}
	n := harness.StartNode(t, options)
	harness.AwaitSettled(t, n)
	send(t, harness.Of(n), "A")
}

func TestNodePortRefusesStrangers(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, 2, onNewDatabase(t))
	address := nodes[0].Cluster

	// A server that lets a caller in speaks first, with its HTTP/2 settings.
	for alert, certificates := range map[string][]tls.Certificate{"certificate required": nil, "bad certificate": {selfSigned(t)}} {
		conn := tls.Client(connect(t, address), &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}, Certificates: certificates})
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		if n, err := conn.Read(make([]byte, 1)); n > 0 || !strings.Contains(err.Error(), alert) {
			t.Errorf("a stranger read %d bytes and %v, want the alert %q", n, err, alert)
		}
	}

	ctx, conn := dialGRPC(t, address, "plaintext")
	if _, err := pb.NewMessagingServiceClient(conn).SendMessage(ctx, liteSend("A")); status.Code(err) != codes.Unavailable {
		t.Errorf("a call in plaintext = %v, want no connection", err)
	}

	harness.AwaitSettled(t, nodes...)
	send(t, harness.Of(nodes...), "A")
}

// selfSigned returns a certificate of the kind that nodes have.
func selfSigned(t *testing.T) tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func TestMisusedClusterFlagsAreRefused(t *testing.T) {
	t.Parallel()
	const listen = "--cluster=127.0.0.1:0"
	database, folder := pgtest.Database(t), t.TempDir()
	store, data := "--store="+database, "--data="+folder
	for cause, flags := range map[string][]string{
		"--store needs --cluster":           {store},
		"--cluster needs --store":           {data, listen},
		"--cluster-advertise needs --store": {data, "--cluster-advertise=127.0.0.1:1"},
		"--node-lease needs --store":        {data, "--node-lease=5s"},
		"--allow-commit-loss needs --store": {data, "--allow-commit-loss"},
		"--data or --store, not both":       {data, store, listen},
		"use host:port":                     {store, "--cluster=127.0.0.1"},
		"use 1s to 10m":                     {store, listen, "--node-lease=10ms"},
	} {
		wantRefused(t, harness.Run(t, append([]string{"serve", "--http=127.0.0.1:0", "--grpc=off", "--mqtt=off"}, flags...)...), 2, cause)
	}
	taken := harness.StartNode(t, harness.Options{}).GRPC
	wantRefused(t, harness.Serve(t, harness.Options{Stores: []string{database}, Cluster: taken}), 1, "choose another with --cluster")

	var schemas int
	if err := pgtest.Exec(database, "SELECT count(*) FROM pg_namespace WHERE nspname = 'cubby'", &schemas); err != nil || schemas > 0 {
		t.Errorf("the refused nodes made %d schemas: %v", schemas, err)
	}
	if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
		t.Errorf("the refused nodes left %v: %v", files, err)
	}
}

func TestPasswordIsNeverPrinted(t *testing.T) {
	t.Parallel()
	postgres := pgtest.New(t)
	database := postgres.URL()
	parsed, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	password, _ := parsed.User.Password()
	wantHidden := func(where, text string) {
		t.Helper()
		if text == "" || strings.Contains(text, password) {
			t.Errorf("%s: got %q, want a text without the password", where, text)
		}
	}
	wantQuietRefusal := func(mistake, store string) {
		t.Helper()
		p := harness.Serve(t, harness.Options{Stores: []string{store}})
		if p.Wait() == 0 {
			t.Errorf("%s: the exit code is 0", mistake)
		}
		wantHidden(mistake, p.Stdout()+p.Stderr())
	}

	wantQuietRefusal("a wrong password", strings.Replace(database, password, password+"x", 1))
	wantQuietRefusal("a wrong one in the query", database+"&password="+password+"x")
	wantQuietRefusal("a bad escape", strings.Replace(database, password, password+"%zz", 1))
	wantQuietRefusal("a bad port", pgtest.Via(database, "127.0.0.1:port"))
	wantQuietRefusal("a bad setting", database+"&connect_timeout=soon&password="+password)
	wantQuietRefusal("a missing database", strings.Replace(database, "/postgres?", "/missing?", 1))

	n := harness.StartNode(t, harness.Options{Stores: []string{database}, Flags: []string{"--log-level=debug"}})
	b := harness.Of(n)
	harness.AwaitSettled(t, n)
	send(t, b, "A")
	wantHidden("the roster", fmt.Sprint(call[object](t, b, http.MethodGet, "/v1/cluster", nil)))

	if err := postgres.Stop(); err != nil {
		t.Fatal(err)
	}
	wantQuietRefusal("a server that is down", database)
	n.Process().Await("cannot renew its lease")
	wantHidden("readiness", fmt.Sprint(b.Call(http.MethodGet, "/readyz", nil, nil)))
	wantHidden("a send", fmt.Sprint(b.Call(http.MethodPost, mailboxPath+"/messages", object{"body": "B"}, nil)))
	n.Signal(syscall.SIGTERM).Wait()
	wantHidden("the node's output", n.Process().Stdout()+n.Log())
}
