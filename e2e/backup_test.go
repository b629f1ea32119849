//go:build postgres

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// A place is a new store of either kind.
type place harness.Options

func folder(t *testing.T) place { return place{Data: t.TempDir()} }

func databases(t *testing.T, count int) (p place) {
	for range count {
		p.Stores = append(p.Stores, pgtest.Database(t))
	}
	return p
}

func (p place) restore(t *testing.T, file string) *harness.Process {
	args := []string{"restore", file}
	if p.Data != "" {
		args = append(args, "--data", p.Data)
	}
	for _, url := range p.Stores {
		args = append(args, "--store", url)
	}
	return harness.Run(t, args...)
}

func (p place) serve(t *testing.T) *harness.Broker {
	t.Helper()
	if p.Data != "" {
		return harness.Of(harness.StartNode(t, harness.Options(p)))
	}
	p.Flags = []string{"--node-lease=15s"} // a busy machine must not pass for a dead node
	return harness.Of(harness.StartCluster(t, 3, harness.Options(p))...)
}

// wantSaid waits for a command, and returns its standard output.
func wantSaid(t *testing.T, p *harness.Process, code int, text string) string {
	t.Helper()
	if got := p.Wait(); got != code || !strings.Contains(p.Stdout()+p.Stderr(), text) {
		t.Fatalf("exit code %d with output %q, want %d with %q", got, p.Stdout()+p.Stderr(), code, text)
	}
	return p.Stdout()
}

func backUp(t *testing.T, b *harness.Broker) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "backup.cubby")
	wantSaid(t, b.Client("backup", file), 0, "Backed up 16 shards")
	return file
}

// moveUnderLoad takes a backup while writers send, and returns the broker that it
// is restored to. That must have all that they were told before, and no hole after.
func moveUnderLoad(t *testing.T, from *harness.Broker, writers []*writer, to place) *harness.Broker {
	t.Helper()
	const leastPerWriter, mostPerWriter = 20, 5000
	var (
		writing sync.WaitGroup
		over    atomic.Bool
		counts  = make([]atomic.Int64, len(writers))
	)
	stop := func() { over.Store(true); writing.Wait() }
	defer stop()
	for i, w := range writers {
		writing.Go(func() {
			for len(w.offsets) < mostPerWriter && !over.Load() {
				if err := w.sendNext(from); err != nil {
					t.Errorf("send to %s: %v", w.path, err)
					return
				}
				counts[i].Store(int64(len(w.offsets)))
			}
		})
	}
	for i := range writers {
		eventually(t, "the writers are under way", func() bool { return counts[i].Load() >= leastPerWriter || t.Failed() })
	}
	promised := make([]int, len(writers))
	for i := range writers {
		promised[i] = int(counts[i].Load())
	}
	file := backUp(t, from)
	stop()
	from.Kill()

	wantSaid(t, to.restore(t, file), 0, "cubby topic resume --all")
	b := to.serve(t)
	for i, w := range writers {
		stored := len(readAll(t, b, w.path))
		if stored < promised[i] || stored > len(w.offsets) {
			t.Fatalf("%s has %d messages, want %d to %d", w.path, stored, promised[i], len(w.offsets))
		}
		w.offsets = w.offsets[:stored]
		w.verify(t, b)
	}
	return b
}

func TestFromAFolderToAClusterAndBack(t *testing.T) {
	t.Parallel()
	const timers, jobs = "/v1/topics/timers", "/v1/topics/jobs"
	const crew = jobs + "/groups/crew"
	s := &story{t: t, broker: folder(t).serve(t)}
	post := func(path string, request object) object {
		return call[object](t, s.broker, http.MethodPost, path, request)
	}
	expect := func(method, path string, request object, want ...string) []message {
		t.Helper()
		got := call[messages](t, s.broker, method, path, request).Messages
		if !slices.Equal(bodies(got), want) {
			t.Fatalf("%s %s: got %q, want %q", method, path, bodies(got), want)
		}
		return got
	}
	take := func(want ...string) (receipts []string) {
		t.Helper()
		for _, m := range expect(http.MethodPost, crew+"/receive", object{"wait": "30s"}, want...) {
			receipts = append(receipts, m.Receipt)
		}
		return receipts
	}

	// The crew has acked one job, given up on the next, and not seen the third.
	job := func(name string) object {
		return post(jobs+"/mailboxes/m/messages", object{"body": name, "request_id": name})
	}
	first := job("done")
	job("dead")
	job("queued")
	post(crew+"/ack", object{"receipts": take("done")})
	post(crew+"/reject", object{"receipts": take("dead"), "reason": "no"})
	later := post(timers+"/messages", object{"body": "later", "delay": "1h"})
	writers := make([]*writer, 8)
	for i := range writers {
		writers[i] = &writer{path: fmt.Sprint("/v1/topics/load/mailboxes/writer-", i)}
	}

	first["duplicate"] = true
	moves := map[string]place{"supersede": databases(t, 2), "repeat the supersede": folder(t)}
	for _, step := range storySteps {
		t.Log(step.name)
		step.play(s)
		to, moving := moves[step.name]
		if !moving {
			continue
		}
		s.broker = moveUnderLoad(t, s.broker, writers, to)
		if again := job("done"); !reflect.DeepEqual(again, first) {
			t.Errorf("a repeated request got %v, want %v", again, first)
		}
		expect(http.MethodGet, crew+"/dead", nil, "dead")
		expect(http.MethodGet, timers+"/held", nil, "later")
	}
	s.wantEnding()
	post(crew+"/ack", object{"receipts": take("queued")})
	post(timers+"/recall", object{"handle": later["handle"]})
	expect(http.MethodGet, timers+"/held", nil)
}

func TestAClusterKeepsAnOldBackupUntilExpiryIsResumed(t *testing.T) {
	t.Parallel()
	const mailboxes = 50
	b := folder(t).serve(t)
	count := func() any { return call[object](t, b, http.MethodGet, topicPath, nil)["mailboxes"] }
	batch := make([]object, mailboxes)
	for i := range batch {
		batch[i] = object{"mailbox": fmt.Sprint("m", i), "body": "old"}
	}
	call[object](t, b, http.MethodPut, topicPath, object{"expiration": "10s"})
	call[object](t, b, http.MethodPost, topicPath+"/messages", object{"messages": batch})
	file := backUp(t, b)
	eventually(t, "the original has expired", func() bool { return count() == 0.0 })
	b.Kill()

	to := databases(t, 1)
	wantSaid(t, to.restore(t, file), 0, "Restored 1 topic")
	b = to.serve(t)
	if got := strings.Count(b.Log(), "expiry is paused"); got != 3 {
		t.Errorf("%d of 3 nodes warned of the pause", got)
	}
	time.Sleep(2 * time.Second) // as late as expiry may be
	if got := count(); got != float64(mailboxes) {
		t.Fatalf("%v mailboxes were kept, want %d", got, mailboxes)
	}
	wantSaid(t, b.Client("topic", "resume", "--all"), 0, "Resumed expiry in topic chat")
	eventually(t, "the mailboxes have expired", func() bool { return count() == 0.0 })
}

func TestARestoreIntoDatabasesIsWholeOrNotServed(t *testing.T) {
	t.Parallel()
	b := folder(t).serve(t)
	send(t, b, "A")
	file := backUp(t, b)
	whole, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	damaged := slices.Clone(whole)
	damaged[len(damaged)-20] ^= 1

	to := databases(t, 2)
	for fault, data := range map[string][]byte{"cut short": whole[:len(whole)-1], "damaged": damaged} {
		bad := filepath.Join(t.TempDir(), "bad.cubby")
		if err := os.WriteFile(bad, data, 0o600); err != nil {
			t.Fatal(err)
		}
		wantSaid(t, to.restore(t, bad), 1, fault)
		wantSaid(t, harness.Serve(t, harness.Options(to)), 1, "only part of a backup")
	}
	inOneVariable := place{Stores: []string{strings.Join(to.Stores, " ")}}
	wantSaid(t, inOneVariable.restore(t, file), 0, "Restored 1 topic")

	b = to.serve(t)
	send(t, b, "B")
	wantSaid(t, to.restore(t, file), 1, "not empty")
	send(t, b, "C")
	if got := bodies(readAll(t, b, mailboxPath)); !slices.Equal(got, []string{"A", "B", "C"}) {
		t.Errorf("the mailbox has %q", got)
	}
}

func TestClusterShowsEveryNodeAndShard(t *testing.T) {
	t.Parallel()
	b := databases(t, 1).serve(t)
	var roster harness.Roster
	if err := json.Unmarshal([]byte(wantSaid(t, b.Client("cluster", "--json"), 0, "")), &roster); err != nil || len(roster.Nodes) != 3 {
		t.Fatalf("got %+v, %v, want 3 nodes", roster, err)
	}
	table := wantSaid(t, b.Client("cluster"), 0, "has 3 nodes and 16 shards.\n")
	for _, node := range roster.Nodes {
		if !strings.Contains(table, node.Address) {
			t.Errorf("%s is not in:\n%s", node.Address, table)
		}
	}
	if strings.Count(table, " *") != 1 {
		t.Errorf("want one node marked in:\n%s", table)
	}
}
