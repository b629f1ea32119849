package harness

import (
	"fmt"
	"net/http"
	"reflect"
	"testing"
	"time"
)

// StartCluster runs count nodes side by side, and returns once they have settled.
func StartCluster(t testing.TB, count int, options Options) []*Node {
	t.Helper()
	nodes := make([]*Node, count)
	for i := range nodes {
		nodes[i] = newNode(t, options)
	}
	startAll(nodes)
	AwaitSettled(t, nodes...)
	return nodes
}

// A Roster is the reply of GET /v1/cluster.
type Roster struct {
	Nodes []struct {
		ID, Address, State string
		Self               bool
		Shards             []int
	}
	Shards []struct {
		Node string
		Term uint64
	}
}

// Roster returns the cluster as the node sees it. Any goroutine may call it.
func (n *Node) Roster() (roster Roster, err error) {
	err = n.get("/v1/cluster", &roster)
	return roster, err
}

// AwaitSettled returns once these nodes are the whole cluster, agree on even shares
// of the shards, and are ready.
func AwaitSettled(t testing.TB, nodes ...*Node) {
	t.Helper()
	await(t, "the nodes have settled", func() error { return settled(nodes) })
}

func await(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("it did not come true within %v that %s: %v", patience, what, err)
		}
	}
}

func settled(nodes []*Node) error {
	var first Roster
	for i, n := range nodes {
		roster, err := n.Roster()
		if err != nil {
			return err
		}
		if i == 0 {
			first = roster
		}
		if !roster.isEven(len(nodes)) || !reflect.DeepEqual(roster.Shards, first.Shards) {
			return fmt.Errorf("%s sees %+v", n.HTTP, roster)
		}
		if err := n.get("/readyz", new(any)); err != nil {
			return err
		}
	}
	return nil
}

func (r Roster) isEven(nodes int) bool {
	least, owned := len(r.Shards)/nodes, 0
	for _, node := range r.Nodes {
		share := len(node.Shards)
		if node.State != "active" || share < least || share > least+1 {
			return false
		}
		owned += share
	}
	return len(r.Nodes) == nodes && owned == len(r.Shards)
}

func (n *Node) get(path string, reply any) error {
	if err := n.call(n.root(), http.MethodGet, path, nil, reply); err != nil {
		return fmt.Errorf("GET %s%s: %w", n.HTTP, path, err)
	}
	return nil
}
