//go:build postgres

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// onNewDatabase returns the options for the nodes of a new cluster.
func onNewDatabase(t *testing.T, flags ...string) harness.Options {
	t.Helper()
	return harness.Options{Stores: []string{pgtest.Database(t)}, Flags: append([]string{harness.LongLease}, flags...)}
}

// A scatter is enough mailboxes to have some in every shard, each with the same messages.
type scatter struct {
	t      *testing.T
	bodies []string
}

const scatterWidth = 64

func (*scatter) path(i int) string { return fmt.Sprintf("%s/mailboxes/scatter-%d", topicPath, i) }

// grow adds a message to each mailbox, and checks that each has all so far.
func (s *scatter) grow(b *harness.Broker, body string) {
	s.t.Helper()
	s.bodies = append(s.bodies, body)
	for i := range scatterWidth {
		call[message](s.t, b, http.MethodPost, s.path(i)+"/messages", object{"body": body})
		if got := bodies(readAll(s.t, b, s.path(i))); !slices.Equal(got, s.bodies) {
			s.t.Fatalf("%s holds %q, want %q", s.path(i), got, s.bodies)
		}
	}
}

func rosterOf(t *testing.T, n *harness.Node) harness.Roster {
	t.Helper()
	roster, err := n.Roster()
	if err != nil {
		t.Fatal(err)
	}
	return roster
}

func TestSharesStayEvenAsNodesJoinAndLeave(t *testing.T) {
	t.Parallel()
	options, mailboxes := onNewDatabase(t), scatter{t: t}
	var nodes []*harness.Node
	settle := func(event string, want ...int) {
		t.Helper()
		harness.AwaitSettled(t, nodes...)
		var shares []int
		for _, node := range rosterOf(t, nodes[0]).Nodes {
			shares = append(shares, len(node.Shards))
		}
		if slices.Sort(shares); !slices.Equal(shares, want) {
			t.Fatalf("after %s the shares are %v, want %v", event, shares, want)
		}
		mailboxes.grow(harness.Of(nodes...), event)
	}

	for _, want := range [][]int{{16}, {8, 8}, {5, 5, 6}, {4, 4, 4, 4}} {
		nodes = append(nodes, harness.StartNode(t, options))
		settle(fmt.Sprint("join ", len(nodes)), want...)
	}
	for _, want := range [][]int{{5, 5, 6}, {8, 8}, {16}} {
		nodes[0].Stop()
		nodes = nodes[1:]
		settle(fmt.Sprint("leave ", len(nodes)+1), want...)
	}
}

func TestSurvivorsShareTheShardsOfADeadNode(t *testing.T) {
	t.Parallel()
	nodes, mailboxes := harness.StartCluster(t, 3, onNewDatabase(t, "--node-lease=5s")), scatter{t: t}
	mailboxes.grow(harness.Of(nodes...), "before")
	nodes[0].Kill()
	harness.AwaitSettled(t, nodes[1:]...)
	mailboxes.grow(harness.Of(nodes[1:]...), "after")
}

// Each node has its turn, so the mailbox's owner and the group's home both go
// while the other nodes stay.
func TestStoryWhileNodesComeAndGo(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Node){"killed": (*harness.Node).Kill, "stopped": (*harness.Node).Stop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := harness.StartCluster(t, 3, onNewDatabase(t))
			s := &story{t: t, broker: harness.Of(nodes...)}
			s.tell(func(string) {
				n := s.broker.Node()
				end(n)
				n.Restart()
				harness.AwaitSettled(t, nodes...)
			})
		})
	}
}

// Nothing here waits: a change that one node has acknowledged holds at all.
func TestCatalogChangesReachEveryNode(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, 3, onNewDatabase(t, "--auto-create=false"))
	atEach := func(check func(*harness.Broker)) {
		for _, n := range nodes {
			check(harness.Of(n))
		}
	}
	for i, n := range nodes {
		changer, attempts := harness.Of(n), float64(3+i)
		remove := func(path string) {
			t.Helper()
			if err := changer.Call(http.MethodDelete, path, nil, nil); err != nil {
				t.Fatal(err)
			}
		}

		call[object](t, changer, http.MethodPut, topicPath, object{})
		atEach(func(b *harness.Broker) { send(t, b, "A") })

		call[object](t, changer, http.MethodPut, groupPath, object{"max_attempts": attempts})
		atEach(func(b *harness.Broker) {
			if group := call[object](t, b, http.MethodGet, groupPath, nil); group["max_attempts"] != attempts {
				t.Errorf("group = %v, want %v attempts", group, attempts)
			}
			if got := bodies(readAll(t, b, mailboxPath)); len(got) != len(nodes) {
				t.Errorf("the mailbox holds %q, want one message from each node", got)
			}
		})

		call[object](t, changer, http.MethodPut, groupPath+"/lanes/canary", object{"match": "tier = 'beta'"})
		atEach(func(b *harness.Broker) { call[object](t, b, http.MethodGet, groupPath+"/lanes/canary", nil) })

		remove(groupPath)
		atEach(func(b *harness.Broker) { wantRefusal(t, http.StatusNotFound, b, http.MethodGet, groupPath, nil) })

		remove(topicPath)
		atEach(func(b *harness.Broker) {
			wantRefusal(t, http.StatusNotFound, b, http.MethodPost, mailboxPath+"/messages", object{"body": "A"})
		})
	}
}
