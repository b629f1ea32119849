//go:build postgres

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

const (
	// promptly tells a refusal from a hang, even on a loaded machine.
	promptly = 15 * time.Second
	// goPatience is the deadline of a call of the Go client, which retries until then.
	goPatience = time.Second

	probeTopic = "probe"
	probePath  = "/v1/topics/" + probeTopic
)

func TestTheDatabaseIsDown(t *testing.T) {
	t.Parallel()
	t.Run("stopped", func(t *testing.T) {
		t.Parallel()
		server := pgtest.New(t)
		underLoad(t, setup{servers: []*pgtest.Server{server}}, func(c *cluster, _ *load) {
			c.outage(func() { must(t, server.Stop()) }, func() { must(t, server.Restart()) })
		})
	})
	t.Run("in a black hole", func(t *testing.T) {
		t.Parallel()
		underLoad(t, setup{}, func(c *cluster, _ *load) {
			c.outage(func() { c.databases().each((*relay).hold) }, func() { c.databases().each((*relay).reroute) })
		})
	})
}

// A probe is a call that needs the database.
type probe struct {
	name string
	call func(context.Context) error
}

// outage wants every probe refused at every node, both before the nodes know of the
// outage and after, and wants it to succeed when the database is back.
func (c *cluster) outage(begin, end func()) {
	t := c.t
	var probes []probe
	for _, n := range c.nodes {
		goClient := n.connect()
		defer goClient.Close() // while there is still a node for its consumers to leave
		probes = slices.Concat(probes, n.httpProbes(), n.goProbes(goClient))
	}
	begin()
	var first sync.WaitGroup
	defer first.Wait()
	first.Go(func() { t.Logf("slowest refusals at first: %v", wantRefused(t, probes)) })
	t.Logf("/readyz failed everywhere after %v", c.awaitUnready())
	first.Wait()
	t.Logf("slowest refusals later: %v", wantRefused(t, probes))
	for _, n := range c.nodes {
		n.insist(t, http.MethodGet, "/healthz", nil)
	}

	end()
	t.Logf("/readyz passed everywhere after %v", await(t, "/readyz", func(ctx context.Context) (err error) {
		for _, n := range c.nodes {
			_, unready := n.call(ctx, http.MethodGet, "/readyz", nil)
			err = errors.Join(err, unready)
		}
		return err
	}))
	await(t, "every call to work again", func(ctx context.Context) error {
		var failed []error
		results := runAll(ctx, probes)
		probes = nil
		for _, r := range results {
			if r.err != nil {
				probes, failed = append(probes, r.probe), append(failed, fmt.Errorf("%s: %w", r.name, r.err))
			}
		}
		return errors.Join(failed...)
	})
}

func (c *cluster) awaitUnready() time.Duration {
	c.t.Helper()
	return await(c.t, "/readyz to fail", func(ctx context.Context) error {
		for _, n := range c.nodes {
			if _, err := n.call(ctx, http.MethodGet, "/readyz", nil); codeOf(err) != client.CodeUnavailable {
				return errors.Join(fmt.Errorf("%s does not say that it is unavailable", n.name), err)
			}
		}
		return nil
	})
}

type result struct {
	probe
	took time.Duration
	err  error
}

// runAll runs probes side by side.
func runAll(ctx context.Context, probes []probe) []result {
	results := make([]result, len(probes))
	var probing sync.WaitGroup
	for i, p := range probes {
		probing.Go(func() {
			began := time.Now()
			err := p.call(ctx)
			results[i] = result{p, time.Since(began).Round(time.Millisecond), err}
		})
	}
	probing.Wait()
	return results
}

// wantRefused returns a table of the slowest refusal of each name.
func wantRefused(t *testing.T, probes []probe) (table string) {
	ctx, cancel := context.WithTimeout(t.Context(), promptly)
	defer cancel()
	slowest := map[string]result{}
	for _, r := range runAll(ctx, probes) {
		if !isRetryable(r.err) || r.took >= promptly {
			t.Errorf("%s gave %v after %v, want a prompt error that says to retry", r.name, r.err, r.took)
		}
		if r.took >= slowest[r.name].took {
			slowest[r.name] = r
		}
	}
	for _, name := range slices.Sorted(maps.Keys(slowest)) {
		table += fmt.Sprintf("\n%-16s %8v  %s", name, slowest[name].took, codeOf(slowest[name].err))
	}
	return table
}

func isRetryable(err error) bool {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.isRetryable()
	}
	return codeOf(err) == client.CodeUnavailable || codeOf(err) == client.CodeOutcomeUnknown
}

func (n *node) httpProbes() []probe {
	t := n.cluster.t
	mailbox, group := probePath+"/mailboxes/"+n.name, probePath+"/groups/http-"+n.name
	n.insist(t, http.MethodPost, mailbox+"/messages", object{"body": "to ack"})
	receive := object{"mailboxes": []string{n.name}, "wait": "5m", "lease": "1s"}
	receipt := n.insist(t, http.MethodPost, group+"/receive", receive).Messages[0].Receipt
	n.insist(t, http.MethodPut, group+"-waiting", object{})

	try := func(name, method, path string, body object) probe {
		return probe{"HTTP " + name, func(ctx context.Context) error {
			_, err := n.call(ctx, method, path, body)
			return err
		}}
	}
	probes := []probe{
		try("send", http.MethodPost, mailbox+"/messages", object{"body": "b"}),
		try("receive", http.MethodPost, group+"-waiting/receive", receive),
		try("ack", http.MethodPost, group+"/ack", object{"receipts": []string{receipt}}),
		try("supersede", http.MethodPost, mailbox+"-stopped/supersede", object{"body": "stop"}),
		try("read", http.MethodGet, mailbox+"/messages", nil),
		try("put group", http.MethodPut, group+"-new", object{}),
		try("get group", http.MethodGet, group, nil),
		try("list", http.MethodGet, probePath+"/mailboxes", nil),
	}
	for i := range 10 { // these take turns, and their waits must not add up
		probes = append(probes, try("put topic", http.MethodPut, fmt.Sprint(probePath, "-", n.name, "-", i), object{}))
	}
	return probes
}

func (n *node) goProbes(c *client.Client) []probe {
	t, mailbox := n.cluster.t, "go-"+n.name
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := c.Send(ctx, probeTopic, client.Message{Mailbox: mailbox})
	must(t, err)
	first := make(chan *client.Delivery, 1)
	subscription := client.Subscription{Topic: probeTopic, Group: mailbox, Mailboxes: []string{mailbox}, ManualAck: true}
	_, err = c.Consume(ctx, subscription, func(_ context.Context, d *client.Delivery) error {
		select {
		case first <- d:
		default:
		}
		return nil
	})
	must(t, err)
	var held *client.Delivery
	select {
	case held = <-first:
	case <-ctx.Done():
		t.Fatal("nothing was delivered")
	}

	try := func(name string, call func(context.Context) error) probe {
		return probe{"Go " + name, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, goPatience)
			defer cancel()
			return call(ctx)
		}}
	}
	return []probe{
		try("send", func(ctx context.Context) error {
			_, err := c.Send(ctx, probeTopic, client.Message{Mailbox: mailbox})
			return err
		}),
		try("supersede", func(ctx context.Context) error {
			_, err := c.Supersede(ctx, probeTopic, "", client.Message{Mailbox: mailbox + "-stopped"})
			return err
		}),
		try("consume", func(ctx context.Context) error {
			newcomer := client.Subscription{Topic: probeTopic, Group: mailbox + "-new", Mailboxes: []string{mailbox}}
			_, err := c.Consume(ctx, newcomer, func(context.Context, *client.Delivery) error { return nil })
			return err
		}),
		try("ack", func(ctx context.Context) error {
			held.Ack()
			if err := held.Wait(ctx); !errors.Is(err, client.ErrStale) {
				return err
			}
			return nil // an answer too, for a consumer that was slow to come back
		}),
	}
}
