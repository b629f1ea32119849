//go:build postgres

package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// cursors has, for a mailbox and a group, the offset after the highest so far.
type cursors map[[2]string]uint64

func (c cursors) pass(d Delivery) {
	key := [2]string{d.Mailbox, d.Group}
	c[key] = max(c[key], d.Offset+1)
}

// A recorder takes down a history as it happens.
type recorder struct {
	cluster *cluster
	origin  time.Time

	mu      sync.Mutex
	history History
	// newest has each mailbox's latest acknowledged send.
	newest map[string]Send
	// reached follows the deliveries, and acked the acks that are confirmed.
	reached, acked cursors
	// served says when each client began the latest call that succeeded.
	served map[string]time.Duration
	// failures counts the tries that failed, by code.
	failures map[string]int
}

func newRecorder(c *cluster, groups ...string) *recorder {
	return &recorder{
		cluster: c, origin: time.Now(), history: History{Groups: groups},
		newest: map[string]Send{}, reached: cursors{}, acked: cursors{}, served: map[string]time.Duration{}, failures: map[string]int{},
	}
}

func (r *recorder) now() time.Duration { return time.Since(r.origin) }

// sent records a send that has just ended. Its InFlight has ids until the history is finished.
func (r *recorder) sent(s Send) {
	s.Ended = r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Sends = append(r.history.Sends, s)
	if s.Outcome == Done {
		if r.served[s.Writer] = s.Began; s.Offset >= r.newest[s.Mailbox].Offset {
			r.newest[s.Mailbox] = s
		}
	}
}

func (r *recorder) received(d Delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reached.pass(d)
}

// settled records a delivery whose verdict has just ended.
func (r *recorder) settled(d Delivery) {
	d.Verdict.Ended = r.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.history.Deliveries = append(r.history.Deliveries, d)
	if d.isAcked() {
		r.served[d.Consumer] = d.Got
		r.acked.pass(d)
	}
}

func (r *recorder) failed(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[codeOf(err)]++
}

// behind returns how far the slowest group is behind a mailbox's newest send.
func (r *recorder) behind(mailbox string, by cursors) (most int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if newest, ok := r.newest[mailbox]; ok {
		for _, group := range r.history.Groups {
			most = max(most, int(newest.Offset+1)-int(by[[2]string{mailbox, group}]))
		}
	}
	return most
}

// flowsSince returns an error until each mailbox has had a send that began after a time,
// and each group has acked that or a later one.
func (r *recorder) flowsSince(since time.Duration, mailboxes []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := map[string]uint64{}
	for _, s := range r.history.Sends {
		if _, ok := first[s.Mailbox]; !ok && s.Outcome == Done && s.Began > since {
			first[s.Mailbox] = s.Offset
		}
	}
	for _, mailbox := range mailboxes {
		offset, ok := first[mailbox]
		if !ok {
			return fmt.Errorf("mailbox %s has taken no send", mailbox)
		}
		for _, group := range r.history.Groups {
			if acked := r.acked[[2]string{mailbox, group}]; acked <= offset {
				return fmt.Errorf("group %s is at offset %d of mailbox %s, short of %d", group, acked, mailbox, offset)
			}
		}
	}
	return nil
}

// servedSince returns an error until each client has had a success since a time.
func (r *recorder) servedSince(since time.Duration, clients []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(clients, func(name string) bool { return r.served[name] <= since }); i >= 0 {
		return fmt.Errorf("client %s has had no success", clients[i])
	}
	return nil
}

// finish adds what the database has. It first replaces every node, so that nothing is
// read from memory. The clients must have stopped.
func (r *recorder) finish() History {
	c, h := r.cluster, r.history
	c.t.Helper()
	for _, n := range c.nodes {
		n.kill()
	}
	for _, n := range c.nodes {
		n.start()
	}
	bodies := map[string]string{}
	for mailbox := range by(h.Sends, func(s Send) string { return s.Mailbox }) {
		for from := new(uint64); from != nil; {
			page := c.nodes[0].insist(c.t, http.MethodGet, fmt.Sprintf("%s/messages?limit=1000&from=%d", mailboxPath(mailbox), *from), nil)
			for _, m := range page.Messages {
				h.Stored, bodies[m.ID] = append(h.Stored, m.message()), m.Body
			}
			from = page.Next
		}
	}
	for _, s := range h.Sends {
		for i, id := range s.InFlight {
			s.InFlight[i] = bodies[id]
		}
	}
	await(c.t, "the audit", func(ctx context.Context) (err error) {
		h.Commits, err = c.commits(ctx)
		return err
	})
	return h
}
