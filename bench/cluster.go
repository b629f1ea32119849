package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// A node is one process of a cluster.
type node struct {
	*cubby
	*process
}

// revive starts the node, or starts it again. Each time it is a new one to the others.
func (n *node) revive(ctx context.Context) error {
	p, err := n.start(ctx)
	if err == nil {
		n.process = p
	}
	return err
}

// A cluster spreads senders and consumers evenly over its nodes. It does not know where
// a mailbox lives, so with three nodes two thirds of the sends are forwarded.
type cluster struct{ nodes []*node }

func startCluster(ctx context.Context, program, dir, url string, size int) (*cluster, error) {
	c := &cluster{}
	for i := range size {
		n := &node{cubby: &cubby{program: program, dir: filepath.Join(dir, strconv.Itoa(i)), store: url}}
		if err := errors.Join(os.Mkdir(n.dir, 0o755), n.revive(ctx)); err != nil {
			c.kill()
			return nil, err
		}
		c.nodes = append(c.nodes, n)
	}
	if _, err := c.awaitBalance(ctx); err != nil {
		c.kill()
		return nil, c.explain(err)
	}
	return c, nil
}

func (c *cluster) without(gone *node) *cluster {
	return &cluster{slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n == gone })}
}

func (c *cluster) processes() (all []*process) {
	for _, n := range c.nodes {
		all = append(all, n.process)
	}
	return all
}

func (c *cluster) kill() {
	for _, n := range c.nodes {
		n.kill()
	}
}

func (c *cluster) explain(err error) error {
	for _, n := range c.nodes {
		err = n.explain(err)
	}
	return err
}

// awaitBalance returns the number of shards, once every node is ready and sees them
// shared evenly among these nodes and no others.
func (c *cluster) awaitBalance(ctx context.Context) (shards int, err error) {
	var problem error
	err = poll(ctx, patience, func() (bool, error) {
		for _, n := range c.nodes {
			if shards, problem = n.balanced(ctx, len(c.nodes)); problem != nil {
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil {
		return 0, errors.Join(err, problem)
	}
	return shards, nil
}

func (n *node) balanced(ctx context.Context, nodes int) (shards int, err error) {
	reply, err := n.request(ctx, http.MethodGet, "/v1/cluster", "")
	if err != nil {
		return 0, err
	}
	defer reply.Close()
	var view wire.Cluster
	if err := json.NewDecoder(reply).Decode(&view); err != nil {
		return 0, err
	}
	var shares []int
	owned := 0
	for _, other := range view.Nodes {
		shares, owned = append(shares, len(other.Shards)), owned+len(other.Shards)
	}
	if len(shares) != nodes || owned != len(view.Shards) || slices.Max(shares) > slices.Min(shares)+1 {
		return 0, fmt.Errorf("%d nodes should share %d shards, but the shares are %v", nodes, len(view.Shards), shares)
	}
	ready, err := n.request(ctx, http.MethodGet, "/readyz", "")
	if err != nil {
		return 0, err
	}
	return owned, ready.Close()
}

func (c *cluster) createGroup(ctx context.Context, mailboxes int) error {
	return c.nodes[0].createGroup(ctx, mailboxes)
}

func (c *cluster) stored(ctx context.Context, mailboxes int) (int, error) {
	return c.nodes[0].stored(ctx, mailboxes)
}

// publishers send each mailbox's messages through one node, to keep their order.
type publishers []publisher

func (c *cluster) publisher(ctx context.Context, confirm func(error)) (publisher, error) {
	var all publishers
	for _, n := range c.nodes {
		p, err := n.publisher(ctx, confirm)
		if err != nil {
			all.close()
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func (all publishers) send(mailbox int, body []byte) error {
	return all[mailbox%len(all)].send(mailbox, body)
}

func (all publishers) close() {
	for _, p := range all {
		p.close()
	}
}

func (c *cluster) consume(ctx context.Context, _ int, l *ledger) (func() error, error) {
	return c.join(ctx, l.handle)
}

// join starts a consumer at each node. Its stop fails if a message is left unacked.
func (c *cluster) join(ctx context.Context, handle func(body []byte)) (stop func() error, err error) {
	var leaves []func() error
	leaveAll := func() (err error) {
		for _, leave := range leaves {
			err = errors.Join(err, leave())
		}
		return err
	}
	for _, n := range c.nodes {
		leave, err := n.join(ctx, depth/len(c.nodes), handle)
		if err != nil {
			return nil, errors.Join(err, leaveAll())
		}
		leaves = append(leaves, leave)
	}
	return func() error { return errors.Join(leaveAll(), c.nodes[0].checkAcked(ctx)) }, nil
}
