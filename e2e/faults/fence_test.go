//go:build postgres

package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/client"
)

// Each of these stories has a deposed owner try to write, with no race. That the checker
// objects when fencing is off shows that it is fencing that keeps the history sound.
func TestTheCheckerFailsWithoutFencing(t *testing.T) {
	t.Parallel()
	for _, story := range []struct {
		name string
		play func(*recorder)
		want []Kind
	}{
		{"a write arrives after its node has died", lateWrite, []Kind{DeposedWrote}},
		{"a node does not know that it was replaced", zombie, []Kind{DeposedWrote, Lost, OffsetReused}},
	} {
		play := func(t *testing.T, tags string) History {
			t.Parallel()
			r := newRecorder(newCluster(t, setup{tags: tags}))
			story.play(r)
			return r.finish()
		}
		t.Run(story.name+"/fenced", func(t *testing.T) { wantSound(t, play(t, "")) })
		t.Run(story.name+"/unfenced", func(t *testing.T) {
			found := Check(play(t, "unfenced"))
			t.Logf("the checker found %q", found)
			for _, kind := range story.want {
				if !slices.Contains(kinds(found), kind) {
					t.Errorf("it missed that %s", kind)
				}
			}
		})
	}
}

// send records a send that must succeed.
func (r *recorder) send(n *node, mailbox, body string) {
	s := Send{Message: Message{Mailbox: mailbox, Body: body}, Call: Call{Began: r.now(), Outcome: Done}}
	s.Offset = n.insist(r.cluster.t, http.MethodPost, mailboxPath(mailbox)+"/messages", object{"body": body, "request_id": body}).Offset
	r.sent(s)
}

// try records a send that is tried once.
func (r *recorder) try(ctx context.Context, n *node, mailbox, body string) {
	s := Send{Message: Message{Mailbox: mailbox, Body: body}, Call: Call{Began: r.now()}}
	answer, err := n.call(ctx, http.MethodPost, mailboxPath(mailbox)+"/messages", object{"body": body})
	if err == nil {
		s.Outcome, s.Offset = Done, answer.Offset
	} else if codeOf(err) == client.CodeUnavailable {
		s.Outcome = Refused
	}
	r.sent(s)
}

// lateWrite holds a node's write in the network until another node has its shard.
func lateWrite(r *recorder) {
	c, t := r.cluster, r.cluster.t
	owner, heir, mailbox := c.nodes[0], c.nodes[1], mailboxOn(0, "late")
	owner.start("--node-lease", "10m") // so that no stall takes the shard from it early
	r.send(owner, mailbox, "first")

	network, isLate, caught := owner.databases[0], once("too-late"), make(chan struct{})
	owner.wire.watch.Store(new(func(request []byte) {
		if isLate(request) {
			network.hold()
			close(caught)
		}
	}))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var sending sync.WaitGroup
	sending.Go(func() { r.try(ctx, owner, mailbox, "too-late") })
	select {
	case <-caught:
	case <-ctx.Done():
		t.Fatal("the send did not reach the relay")
	}
	owner.kill()
	sending.Wait()

	heir.start("--cluster-advertise", owner.address)
	c.awaitDeposed(owner)
	network.mend()
	await(t, "the database to deal with all that was held", func(context.Context) error {
		if open := network.connections(); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
	r.send(heir, mailbox, "last")
	heir.stop()
}

// zombie starts a node at the address of one that is still running, and that will not look
// at the roster again for minutes.
func zombie(r *recorder) {
	c, t := r.cluster, r.cluster.t
	owner, heir, mailbox := c.nodes[0], c.nodes[1], mailboxOn(0, "contested")
	owner.start("--node-lease", "10m")
	r.send(owner, mailbox, "first")
	await(t, "the owner to have nothing left to write", func(ctx context.Context) error {
		records, err := query(ctx, c, pgx.RowTo[int], `SELECT shard FROM cubby.journal`)
		if len(records) > 0 {
			return errors.New("the journal is not empty")
		}
		return err
	})

	heir.start("--cluster-advertise", owner.address)
	r.send(heir, mailbox, "to-the-heir")
	heir.stop() // which empties the journal, where the next record would meet this one
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	r.try(ctx, owner, mailbox, "to-the-zombie")
}
