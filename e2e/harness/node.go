package harness

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/certtest"
)

const freePort = "127.0.0.1:0"

var readyLine = regexp.MustCompile(`ready: HTTP (\S+), gRPC (\S+), MQTT (\S+),(?: cluster (\S+),)?.*\n`)

// Options say how to run a node, whatever -nodes says.
type Options struct {
	// Stores are the URLs for --store. Without any, the node is an embedded broker.
	Stores []string
	// Data is the folder of an embedded broker. "" means a new one.
	Data string
	// Cluster is the loopback address for --cluster. "" means a free port.
	Cluster string
	// Flags are further ones for `cubby serve`.
	Flags []string
	// RootSecret turns access control on. The harness then makes its calls as root.
	RootSecret string
	// Authority, if set, issues the node a certificate, and the harness trusts it.
	Authority *certtest.Authority
	// Env has further variables for `cubby serve`, each as NAME=value.
	Env []string
	// Tags are the build tags of the binary, with commas between them.
	Tags string
}

// A Node is one `cubby serve`, which keeps its addresses over restarts. Its methods
// fail the test, so they belong on the test's own goroutine.
type Node struct {
	HTTP    string // base URL, with no trailing slash
	GRPC    string // host:port
	MQTT    string // host:port
	Cluster string // host:port, or "" for an embedded broker

	t       testing.TB
	options Options
	process *Process
	ended   bool // the test has asked this process to exit
}

// StartNode runs a node and returns once it has printed that it is ready. It is
// killed when the test ends, and the test fails if it had died by itself.
func StartNode(t testing.TB, options Options) *Node {
	t.Helper()
	n := newNode(t, options)
	startAll([]*Node{n})
	return n
}

// Serve runs a node and does not wait, for a test that expects it to be refused.
func Serve(t testing.TB, options Options) *Process {
	t.Helper()
	return newNode(t, options).serve()
}

func newNode(t testing.TB, options Options) *Node {
	if len(options.Stores) == 0 && options.Data == "" {
		options.Data = t.TempDir()
	}
	return &Node{t: t, options: options}
}

// startAll starts nodes side by side, and waits for each.
func startAll(nodes []*Node) {
	for _, n := range nodes {
		n.process = n.serve()
	}
	for _, n := range nodes {
		n.awaitReady()
	}
}

// serve puts the store and addresses last, where no flag can override them.
func (n *Node) serve() *Process {
	n.t.Helper()
	place := []string{"--data", n.options.Data}
	if len(n.options.Stores) > 0 {
		place = []string{"--cluster", cmp.Or(n.options.Cluster, n.Cluster, freePort)}
		for _, url := range n.options.Stores {
			place = append(place, "--store", url)
		}
	}
	ports := []string{
		"--http", cmp.Or(HostPort(n.HTTP), freePort),
		"--grpc", cmp.Or(n.GRPC, freePort),
		"--mqtt", cmp.Or(n.MQTT, freePort),
	}
	env := append([]string{"CUBBY_ROOT_SECRET=" + n.options.RootSecret}, n.options.Env...)
	if n.options.Authority != nil {
		chain, key := n.options.Authority.Issue(n.t, "cubby").Write(n.t, n.t.TempDir())
		env = append(env, "CUBBY_TLS_CERT="+chain, "CUBBY_TLS_KEY="+key)
	}
	return launch(n.t, n.options.Tags, env, slices.Concat([]string{"serve"}, n.options.Flags, place, ports)...)
}

// HostPort returns the address in a base URL.
func HostPort(url string) string { return url[strings.LastIndexByte(url, '/')+1:] }

func (n *Node) awaitReady() {
	n.t.Helper()
	// While it was down, the system may have lent a port to a passing connection.
	deadline := time.Now().Add(patience)
	for !n.process.until(func() bool { return readyLine.MatchString(n.process.Stdout()) }) {
		if !strings.Contains(n.Log(), "already in use") || time.Now().After(deadline) {
			n.t.Fatal("the broker did not start")
		}
		time.Sleep(250 * time.Millisecond)
		n.process = n.serve()
	}
	if n.HTTP == "" {
		addresses := readyLine.FindStringSubmatch(n.process.Stdout())
		n.HTTP, n.GRPC, n.MQTT, n.Cluster = addresses[1], addresses[2], addresses[3], addresses[4]
	}
	n.ended = false
	n.t.Cleanup(n.checkAlive)
}

func (n *Node) checkAlive() {
	n.t.Helper()
	if !n.ended && !n.process.running() {
		n.t.Errorf("the broker died by itself with exit code %d", n.process.Wait())
	}
	n.ended = true
}

// Kill ends the node as kill -9 does.
func (n *Node) Kill() {
	n.t.Helper()
	n.checkAlive()
	n.process.kill()
}

// Stop sends SIGTERM, and fails the test unless the node exits with 0.
func (n *Node) Stop() {
	n.t.Helper()
	if code := n.Signal(syscall.SIGTERM).Wait(); code != 0 {
		n.t.Fatalf("the broker exited with %d after SIGTERM", code)
	}
}

// Signal sends sig without waiting, and returns the process that got it. After
// SIGSTOP and SIGCONT the node is still expected to live.
func (n *Node) Signal(sig os.Signal) *Process {
	n.t.Helper()
	n.ended = n.ended || sig != syscall.SIGSTOP && sig != syscall.SIGCONT
	n.process.Signal(sig)
	return n.process
}

// Restart runs the node again on the same store and ports. One that is still
// running is killed first.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	startAll([]*Node{n})
}

// Configure changes the options with which the node is next started.
func (n *Node) Configure(change func(*Options)) { change(&n.options) }

// Process returns the node's latest process.
func (n *Node) Process() *Process { return n.process }

// Log returns what the latest process has logged.
func (n *Node) Log() string { return n.process.Stderr() }

// Client starts a client command, such as `cubby tail`, aimed at this node, as root.
func (n *Node) Client(args ...string) *Process {
	n.t.Helper()
	return n.client(n.root(), args)
}

func (n *Node) client(as Key, args []string) *Process {
	n.t.Helper()
	env := append(as.environment(), "CUBBY_SERVER="+n.HTTP)
	if n.options.Authority != nil {
		env = append(env, "CUBBY_CA_FILE="+n.options.Authority.File)
	}
	return launch(n.t, "", env, args...)
}
