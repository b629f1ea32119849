//go:build linux && !race

package limits

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cubbymq/cubby/e2e/harness"
)

const (
	kib, mib = 1 << 10, 1 << 20
	// usualCap is the most memory that a broker may have had by the end of a test.
	usualCap = 384 * mib
	// patience is far above what a loaded machine needs, so reaching it means a hang.
	patience = 2 * time.Minute

	chat   = "/v1/topics/chat"
	alice  = chat + "/mailboxes/alice"
	agents = chat + "/groups/agents"
)

type object = map[string]any

// A rig is a broker whose memory is capped. The race detector would need many times as much.
type rig struct {
	*testing.T
	*harness.Broker
}

// start fails the test if the broker's resident memory ever passes most. The kernel also
// denies it far more, which keeps a failure from harming the machine.
func start(t *testing.T, most int, options harness.Options) rig {
	t.Helper()
	options.Flags, options.Env = append(options.Flags, "--memory=32MiB"), []string{"GOMAXPROCS=2"}
	node := harness.StartNode(t, options)
	r, pid := rig{t, harness.Of(node)}, node.Process().PID()
	denied := uint64(most + 512*mib) // it counts what is mapped and never touched
	r.ok(unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: denied, Max: denied}, nil))
	t.Cleanup(func() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		r.ok(err)
		var peak int
		_, after, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(after, &peak)
		r.ok(err)
		if t.Logf("the broker's peak was %d MiB", peak*kib/mib); peak*kib > most {
			t.Errorf("want at most %d MiB", most/mib)
		}
	})
	return r
}

// startOpen also makes the topic chat, with the mailbox alice and the group agents.
func startOpen(t *testing.T) rig {
	t.Helper()
	r := start(t, usualCap, harness.Options{})
	r.ok(r.post(alice+"/messages", object{"body": "A"}))
	r.ok(r.put(agents, object{}))
	return r
}

func (r rig) run(name string, test func(rig)) {
	r.Run(name, func(t *testing.T) { test(rig{t, r.Broker}) })
}

func (r rig) ok(err error) {
	if r.Helper(); err != nil {
		r.Fatalf("%.1000v", err)
	}
}

func (r rig) post(path string, body any) error { return r.Call("POST", path, body, nil) }
func (r rig) put(path string, body any) error  { return r.Call("PUT", path, body, nil) }

// These figures move by themselves.
var moving = regexp.MustCompile(`"oldest_ready_age":"[^"]*"`)

// state is all that the broker tells of its topics, groups and keys.
func (r rig) state() string {
	r.Helper()
	var state bytes.Buffer
	get := func(path string, into any) {
		var reply json.RawMessage
		r.ok(r.Call("GET", path, nil, &reply))
		r.ok(json.Unmarshal(reply, into))
		state.Write(reply)
	}
	var list struct{ Topics []struct{ Name string } }
	get("/v1/topics?limit=20", &list)
	for _, topic := range list.Topics {
		get("/v1/topics/"+topic.Name, new(any))
		get("/v1/topics/"+topic.Name+"/groups", new(any))
		if topic.Name == "chat" {
			get(agents, new(any))
		}
	}
	if r.Key().ID != "" {
		get("/v1/keys", new(any))
	}
	return moving.ReplaceAllString(state.String(), "")
}

// refuses checks that try fails with all of want in its error, and changes nothing.
func (r rig) refuses(try func() error, want ...string) {
	r.Helper()
	before := r.state()
	r.wantError(try(), want...)
	if after := r.state(); after != before {
		r.Errorf("the refusal has changed\n%s\nto\n%s", before, after)
	}
}

func (r rig) wantError(err error, want ...string) {
	r.Helper()
	if err == nil {
		r.Fatalf("it worked; want a refusal with %q", want)
	}
	for _, text := range want {
		if !strings.Contains(err.Error(), text) {
			r.Fatalf("got %.1000v, want a refusal with %q", err, text)
		}
	}
}

// A limit is one that a single request can pass. Its refusal has the code, and the limit as
// a number unless says is set.
type limit struct {
	what       string
	most       int
	code, says string
	try        func(n int) error
}

func (l limit) cause() []string {
	if l.says == "" {
		return []string{l.code, strconv.Itoa(l.most)}
	}
	return []string{l.code, l.says}
}

// passAndMeet goes just past each limit, and then stands at it.
func (r rig) passAndMeet(limits ...limit) {
	for _, l := range limits {
		r.run(l.what, func(r rig) {
			r.refuses(func() error { return l.try(l.most + 1) }, l.cause()...)
			r.ok(l.try(l.most))
		})
	}
}

// fillAndPass is for limits that are reached one request at a time. Each try adds the nth.
func (r rig) fillAndPass(limits ...limit) {
	for _, l := range limits {
		r.run(l.what, func(r rig) {
			for n := range l.most {
				r.ok(l.try(n + 1))
			}
			r.refuses(func() error { return l.try(l.most + 1) }, l.cause()...)
		})
	}
}

func text(n int) string { return strings.Repeat("x", n) }

func numbered(i int) string { return fmt.Sprint("n", i) }

func listOf[T any](n int, item func(i int) T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = item(i)
	}
	return list
}

func copies[T any](n int, item T) []T { return listOf(n, func(int) T { return item }) }

func properties(n int) map[string]string {
	all := map[string]string{}
	for i := range n {
		all[numbered(i)] = ""
	}
	return all
}
