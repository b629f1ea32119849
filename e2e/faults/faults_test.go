//go:build postgres

package faults

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// underLoad lets harm break and mend a busy cluster. Then every client must be served
// again, and the history must be sound.
func underLoad(t *testing.T, s setup, harm func(c *cluster, l *load)) {
	t.Helper()
	c := startCluster(t, s)
	l := startLoad(c)
	defer l.explainFailure()
	c.awaitCheckpoint()
	harm(c, l)
	l.awaitEveryone("the repair")
	l.drain()
	h := l.finish()
	wantSound(t, h)

	counts := map[string]int{}
	for _, s := range h.Sends {
		if s.Control && s.Outcome == Done {
			counts["supersedes"]++
		}
	}
	for _, d := range h.Deliveries {
		if !d.Ack {
			counts["nacks"]++
		}
	}
	for _, commit := range h.Commits {
		counts[commit.Table]++
	}
	for _, what := range []string{"supersedes", "nacks", "fences", "journal", "rows"} {
		if counts[what] == 0 {
			t.Errorf("the history proves too little: it has no %s", what)
		}
	}
	t.Logf("checked %d sends and %d deliveries, with %v; failed HTTP tries: %v", len(h.Sends), len(h.Deliveries), counts, l.failures)
}

func wantSound(t *testing.T, h History) {
	t.Helper()
	for kind, violations := range by(Check(h), func(v Violation) Kind { return v.Kind }) {
		t.Errorf("%s (%d times), as in: %s", kind, len(violations), violations[0].Evidence)
	}
}

func TestANodeIsKilled(t *testing.T) {
	t.Parallel()
	underLoad(t, setup{}, func(c *cluster, l *load) {
		victim := c.nodes[0]
		victim.kill()
		c.awaitDeposed(victim)
		l.awaitFlow("the takeover")
		victim.start()
		l.awaitEveryone("its return")

		// This one is back before its lease has run out.
		c.nodes[1].kill()
		c.nodes[1].start()
	})
}

func TestEachNodeIsStoppedAndRejoins(t *testing.T) {
	t.Parallel()
	underLoad(t, setup{}, func(c *cluster, l *load) {
		for _, n := range c.nodes {
			n.stop()
			c.awaitDeposed(n)
			l.awaitFlow("a clean stop")
			n.start()
			c.awaitWhole()
		}
	})
}

func TestANodeIsFrozenPastItsLease(t *testing.T) {
	t.Parallel()
	underLoad(t, setup{}, func(c *cluster, l *load) {
		victim := c.nodes[0]
		victim.process.Load().Signal(syscall.SIGSTOP)
		c.awaitDeposed(victim)
		l.awaitFlow("the takeover")
		victim.process.Load().Signal(syscall.SIGCONT)
	})
}

func TestANodeIsCutOff(t *testing.T) {
	t.Parallel()
	database := func(n *node) relays { return n.databases }
	for _, cut := range []struct {
		name       string
		relays     func(*node) relays
		harm, heal func(*relay)
	}{
		{"from the database by resets", database, (*relay).reset, (*relay).mend},
		{"from the database by a delay", database, (*relay).hold, (*relay).mend},
		{"from its peers by resets", (*node).links, (*relay).reset, (*relay).mend},
		{"from its peers by a delay", (*node).links, (*relay).hold, (*relay).mend},
		{"from its peers' calls by a black hole", (*node).inbound, (*relay).hold, (*relay).reroute},
	} {
		t.Run(cut.name, func(t *testing.T) {
			t.Parallel()
			underLoad(t, setup{}, func(c *cluster, l *load) {
				victim := c.nodes[0]
				cut.relays(victim).each(cut.harm)
				c.awaitDeposed(victim)
				l.awaitFlow("the takeover")
				cut.relays(victim).each(cut.heal)
			})
		})
	}
}

func TestTheDatabaseRestarts(t *testing.T) {
	t.Parallel()
	server := pgtest.New(t)
	underLoad(t, setup{servers: []*pgtest.Server{server}}, func(_ *cluster, l *load) {
		must(t, server.Restart())
		l.awaitEveryone("a clean restart")
		must(t, server.Crash())
		must(t, server.Restart())
	})
}

func TestAStandbyIsPromoted(t *testing.T) {
	t.Parallel()
	primary := pgtest.New(t)
	standby := pgtest.NewStandby(t, primary)
	underLoad(t, setup{servers: []*pgtest.Server{primary, standby}}, func(c *cluster, _ *load) {
		must(t, primary.Crash())
		c.awaitUnready() // so the nodes meet the standby while it is still read-only
		must(t, standby.Promote())
	})
}

func TestACommitIsReportedAsFailed(t *testing.T) {
	t.Parallel()
	underLoad(t, setup{}, func(c *cluster, l *load) {
		l.loseAnswer(l.mailboxes[0], "messages")
		l.loseAnswer(l.superseded[1], "supersede")

		// Now it may be any commit: an ack's, a checkpoint's, a claim's or a renewal's.
		before := c.swallowed()
		c.swallow(func([]byte) bool { return oneIn(40) })
		await(t, "more answers to be dropped", func(context.Context) error {
			if count := c.swallowed() - before; count < 60 {
				return fmt.Errorf("only %d were", count)
			}
			return nil
		})
		c.swallow(func([]byte) bool { return false })
	})
}

func (c *cluster) swallow(picks func(request []byte) bool) {
	for _, n := range c.nodes {
		n.wire.swallow.Store(&picks)
	}
}

func (c *cluster) swallowed() (count int64) {
	for _, n := range c.nodes {
		count += n.wire.swallowed.Load()
	}
	return count
}

// loseAnswer makes a send whose commit succeeds while its node is told otherwise. The proof
// is that the relay saw the commit reported, and that the retry is a duplicate.
func (l *load) loseAnswer(mailbox, route string) {
	c, t, n := l.cluster, l.cluster.t, l.cluster.nodes[0]
	t.Helper()
	path := mailboxPath(mailbox) + "/" + route
	await(t, "the answer to a commit to be dropped", func(ctx context.Context) error {
		s := Send{Message: Message{Mailbox: mailbox, Body: rand.Text(), Control: route == "supersede"}, Call: Call{Began: l.now()}, Writer: route}
		body, before := object{"body": s.Body, "request_id": rand.Text()}, c.swallowed()
		c.swallow(once(s.Body))
		_, told := n.call(ctx, http.MethodPost, path, body)
		wasDropped := c.swallowed() > before
		retry := n.insist(t, http.MethodPost, path, body)
		s.Outcome, s.Offset, s.InFlight = Done, retry.Offset, retry.InFlight
		l.sent(s)

		if !wasDropped { // the shard was moving, say
			return errors.Join(errors.New("the first try was not committed"), told)
		}
		if codeOf(told) != client.CodeOutcomeUnknown || !retry.Duplicate {
			t.Fatalf("the first try gave %v, and the retry %+v", told, retry)
		}
		return nil
	})
}
