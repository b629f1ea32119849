//go:build postgres

package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// Every node dies in turn, so whichever the client uses does.
func TestTheGoClientOutlivesEachNode(t *testing.T) {
	t.Parallel()
	const mailboxes, perRound = 32, 40
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	nodes := harness.StartCluster(t, 3, harness.Options{Stores: []string{pgtest.Database(t)}})
	c, err := client.New(strings.Join([]string{nodes[0].GRPC, nodes[1].GRPC, nodes[2].GRPC}, ","))
	must(err)
	defer c.Close()

	// Under a quota, a new mailbox needs every shard, to count the others.
	call[object](t, harness.Of(nodes...), "PUT", "/v1/topics/capped", object{"max_mailboxes": 1000})

	var mu sync.Mutex
	handled, total := map[string]int{}, 0
	everything := client.Subscription{Topic: "chat", Group: "agents", Mailboxes: []string{client.AllMailboxes}}
	consumer, err := c.Consume(ctx, everything, func(_ context.Context, d *client.Delivery) error {
		mu.Lock()
		defer mu.Unlock()
		switch next := handled[d.Mailbox]; {
		case string(d.Body) != fmt.Sprint(d.Offset) || d.Offset > uint64(next):
			t.Errorf("%s: message %s came at offset %d, when %d was next", d.Mailbox, d.Body, d.Offset, next)
		case d.Offset == uint64(next): // a delivery may be repeated
			handled[d.Mailbox]++
			total++
		}
		return nil
	})
	must(err)

	for round, node := range nodes {
		for n := round * perRound; n < (round+1)*perRound; n++ {
			for m := range mailboxes {
				must(c.SendAsync(ctx, "chat", client.Message{Mailbox: fmt.Sprint("m", m), Body: []byte(strconv.Itoa(n))}, nil))
			}
			must(c.SendAsync(ctx, "capped", client.Message{Mailbox: fmt.Sprint("new", n)}, nil))
			switch n % perRound {
			case perRound / 4:
				must(c.Flush(ctx))
			case perRound / 2: // with sends and deliveries under way
				node.Kill()
			}
		}
		must(c.Flush(ctx))
		eventually(t, "all is handled while a node is dead", func() bool {
			must(consumer.Err())
			mu.Lock()
			defer mu.Unlock()
			return total == (round+1)*perRound*mailboxes
		})
		node.Restart()
		harness.AwaitSettled(t, nodes...)
	}
	must(consumer.Close(ctx))
	if stored := call[object](t, harness.Of(nodes...), "GET", topicPath, nil)["messages"]; stored != float64(total) {
		t.Errorf("%v messages are stored, want %d", stored, total)
	}
}
