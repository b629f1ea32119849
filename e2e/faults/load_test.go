//go:build postgres

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	pollers, streamers = "pollers", "streamers"
	lease              = 2 * time.Second
	// tryFor is how long an HTTP client waits for one node before it turns to another.
	tryFor = 2 * time.Second
	// shunFor is how long they all avoid a node that took longer than slowFailure to fail.
	shunFor, slowFailure = 2 * time.Second, 500 * time.Millisecond
	// mostBacklog slows the writers to what the machine can consume.
	mostBacklog = 12
)

// A load is a set of clients that work on two mailboxes of each shard. Only one of the two
// is ever superseded, so that in the other no loss can pass for a skip.
//
// Each mailbox has an HTTP writer, and a group of HTTP consumers; these move from node to
// node. Each node has a Go client, which pipelines to all mailboxes and consumes them in
// a second group.
type load struct {
	*recorder
	mailboxes, superseded, clients []string
	// shunnedUntil has a time for each node.
	shunnedUntil [3]atomic.Int64

	// writing ends first, and then working, which also ends the calls under way.
	writing, working         context.Context
	stopWriting, stopWorking context.CancelFunc
	writers, workers         sync.WaitGroup
}

func startLoad(c *cluster) *load {
	c.t.Helper()
	l := &load{recorder: newRecorder(c, pollers, streamers)}
	l.working, l.stopWorking = context.WithCancel(c.t.Context())
	l.writing, l.stopWriting = context.WithCancel(l.working)
	c.t.Cleanup(l.stop)
	c.declare(lease, pollers, streamers)
	for id := range shards {
		plain, superseded := mailboxOn(id, "plain"), mailboxOn(id, "superseded")
		l.mailboxes, l.superseded = append(l.mailboxes, plain, superseded), append(l.superseded, superseded)
	}

	for _, mailbox := range l.mailboxes {
		name := l.enrol("writer-" + mailbox)
		l.writers.Go(func() { l.write(name, mailbox) })
	}
	for i := range 6 {
		name := l.enrol(fmt.Sprint("poller-", i))
		l.workers.Go(func() { l.poll(name) })
	}
	for _, n := range c.nodes {
		goClient, producer, streamer := n.connect(), l.enrol("producer-"+n.name), l.enrol("streamer-"+n.name)
		l.writers.Go(func() { l.produce(producer, goClient) })
		l.workers.Go(func() { l.stream(streamer, goClient) })
	}
	l.awaitEveryone("the start")
	return l
}

func mailboxOn(id int, prefix string) string {
	for i := 0; ; i++ {
		if name := fmt.Sprintf("%s-%d-%d", prefix, id, i); shard.Of(name, shards) == id {
			return name
		}
	}
}

func (l *load) enrol(client string) string {
	l.clients = append(l.clients, client)
	return client
}

// awaitFlow demands that every mailbox takes a new message and delivers it to both groups.
func (l *load) awaitFlow(after string) {
	t, since := l.cluster.t, l.now()
	t.Helper()
	took := await(t, "progress after "+after, func(context.Context) error { return l.flowsSince(since, l.mailboxes) })
	t.Logf("all mailboxes flowed %v after %s", took, after)
}

// awaitEveryone also demands that the cluster is whole, and then that every client is served.
func (l *load) awaitEveryone(after string) {
	t := l.cluster.t
	t.Helper()
	l.awaitFlow(after)
	l.cluster.awaitWhole()
	since := l.now()
	took := await(t, "all clients after "+after, func(context.Context) error {
		return errors.Join(l.flowsSince(since, l.mailboxes), l.servedSince(since, l.clients))
	})
	t.Logf("all clients were served %v later", took)
}

// drain stops the writers, and then the consumers once they have had everything.
func (l *load) drain() {
	t := l.cluster.t
	t.Helper()
	l.stopWriting()
	deadline := time.AfterFunc(patience, l.stopWorking)
	if l.writers.Wait(); !deadline.Stop() {
		t.Fatalf("a send was still under way after %v", patience)
	}
	await(t, "the groups to drain", func(context.Context) error {
		if i := slices.IndexFunc(l.mailboxes, func(mailbox string) bool { return l.behind(mailbox, l.acked) > 0 }); i >= 0 {
			return fmt.Errorf("mailbox %s has a backlog", l.mailboxes[i])
		}
		return nil
	})
	l.stop()
}

func (l *load) stop() {
	l.stopWorking()
	l.writers.Wait()
	l.workers.Wait()
}

// explainFailure logs who has what, as a node sees it that no test cuts off.
func (l *load) explainFailure() {
	t, process := l.cluster.t, l.cluster.nodes[2].process.Load()
	if !t.Failed() || process == nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), promptly)
	defer cancel()
	for _, group := range l.history.Groups {
		for _, path := range []string{"/mailboxes?state=in_flight", "/mailboxes?state=ready", "/consumers"} {
			var answer json.RawMessage
			err := exchange(ctx, http.MethodGet, process.HTTP+groupPath(group)+path, nil, &answer)
			t.Logf("%s%s: %s, error %v", group, path, answer, err)
		}
	}
}

func oneIn(n int) bool { return rand.N(n) == 0 }

func (l *load) isTimeToSupersede(mailbox string) bool {
	return slices.Contains(l.superseded, mailbox) && oneIn(5)
}

// verdictOn works on a message for a moment, and says whether to ack it.
func verdictOn(ctx context.Context) (ack bool) {
	pause(ctx, rand.N(20*time.Millisecond))
	return !oneIn(12)
}

// pick returns the number of a random node, which is shunned only if all are.
func (l *load) pick() (i int) {
	for _, i = range rand.Perm(len(l.shunnedUntil)) {
		if l.shunnedUntil[i].Load() < int64(l.now()) {
			break
		}
	}
	return i
}

// post tries random nodes until one succeeds. If mayGiveUp, it stops at a first try that is
// said to have changed nothing.
func (l *load) post(path string, body object, mayGiveUp bool) (reply, Outcome) {
	for ; ; mayGiveUp = false {
		i := l.pick()
		n, began := l.cluster.nodes[i], l.now()
		ctx, cancel := context.WithTimeout(l.working, tryFor)
		r, err := n.call(ctx, http.MethodPost, path, body)
		if cancel(); err == nil {
			return r, Done
		}
		if l.now()-began > slowFailure {
			l.shunnedUntil[i].Store(int64(l.now() + shunFor))
		}
		if p, ok := errors.AsType[*problem](err); ok && !p.isRetryable() {
			l.cluster.t.Errorf("POST %s at %s: %v", path, n.name, p)
			l.stopWorking()
		}
		if !pause(l.working, 50*time.Millisecond) {
			return r, Unknown
		}
		if l.failed(err); mayGiveUp && codeOf(err) == client.CodeUnavailable {
			return r, Refused
		}
	}
}

func (l *load) write(name, mailbox string) {
	for i := 0; pause(l.writing, rand.N(600*time.Millisecond)); i++ {
		if l.behind(mailbox, l.reached) >= mostBacklog {
			continue
		}
		s := Send{Message: Message{Mailbox: mailbox, Body: fmt.Sprint(name, "/", i)}, Writer: name}
		path := mailboxPath(mailbox) + "/messages"
		if s.Control = l.isTimeToSupersede(mailbox); s.Control {
			path = mailboxPath(mailbox) + "/supersede"
		}
		s.Began = l.now()
		r, outcome := l.post(path, object{"body": s.Body, "request_id": fmt.Sprint(name, "-", i)}, oneIn(2))
		s.Outcome, s.Offset, s.InFlight = outcome, r.Offset, r.InFlight
		l.sent(s)
	}
}

func (l *load) poll(name string) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	room := make(chan struct{}, 4*len(l.mailboxes))
	for i := 0; pause(l.working, 20*time.Millisecond); i++ {
		asked := l.now()
		r, _ := l.post(groupPath(pollers)+"/receive", object{"consumer": name, "max": 4, "wait": "500ms", "request_id": fmt.Sprint(name, "-", i)}, false)
		got := l.now()
		for _, m := range r.Messages {
			d := Delivery{Message: m.message(), Group: pollers, Consumer: name, Asked: asked, Got: got, Until: asked + lease}
			room <- struct{}{}
			handlers.Go(func() {
				defer func() { <-room }()
				l.settle(d, m.Receipt)
			})
		}
	}
}

func (l *load) settle(d Delivery, receipt string) {
	l.received(d)
	path := groupPath(pollers) + "/nack"
	if d.Ack = verdictOn(l.working); d.Ack {
		path = groupPath(pollers) + "/ack"
	}
	d.Verdict.Began = l.now()
	r, outcome := l.post(path, object{"receipts": []string{receipt}}, false)
	if d.Verdict.Outcome = outcome; outcome == Done && r.Results[0].Status == "stale" {
		d.Verdict.Outcome = Refused
	}
	l.settled(d)
}

// produce sends in bursts, without waiting for results. The Go client hides every fault
// here, so any error fails the test.
func (l *load) produce(name string, c *client.Client) {
	note := func(s Send, sent client.Sent, err error) {
		if err == nil {
			s.Outcome, s.Offset = Done, sent.Offset
		} else if l.working.Err() == nil {
			l.cluster.t.Errorf("%s: %v", s.Body, err)
		}
		l.sent(s)
	}
	for i := 0; pause(l.writing, rand.N(400*time.Millisecond)); i++ {
		mailbox := l.mailboxes[rand.N(len(l.mailboxes))]
		if l.behind(mailbox, l.reached) >= mostBacklog {
			continue
		}
		begin := func(part any) (Send, client.Message) {
			s := Send{Message: Message{Mailbox: mailbox, Body: fmt.Sprint(name, "/", i, "/", part)}, Call: Call{Began: l.now()}, Writer: name}
			return s, client.Message{Mailbox: mailbox, Body: []byte(s.Body)}
		}
		for part := range 3 {
			s, m := begin(part)
			if err := c.SendAsync(l.working, topic, m, func(sent client.Sent, err error) { note(s, sent, err) }); err != nil {
				note(s, client.Sent{}, err)
			}
		}
		if l.isTimeToSupersede(mailbox) {
			s, m := begin("stop")
			result, err := c.Supersede(l.working, topic, "", m)
			s.Control, s.InFlight = true, result.InFlight
			note(s, result.Sent, err)
		}
	}
	_ = c.Flush(l.working) // drain reports a wait in vain
}

func (l *load) stream(name string, c *client.Client) {
	// Close may leave a handler running, which must not outlast the load.
	var handling sync.RWMutex
	defer handling.Lock()
	// A mailbox prefers its last consumer, so one that was away gets work only when others are full.
	subscription := client.Subscription{Topic: topic, Group: streamers, Name: name, Mailboxes: []string{client.AllMailboxes}, MaxInFlight: 2}
	consumer, err := c.Consume(l.working, subscription, func(_ context.Context, m *client.Delivery) error {
		if handling.TryRLock() {
			defer handling.RUnlock()
			l.handle(name, m)
		}
		return nil
	})
	if err == nil {
		select {
		case <-consumer.Done():
			err = consumer.Err()
		case <-l.working.Done():
			_ = consumer.Close(l.working) // fails if the test has, and left the node broken
		}
	}
	if l.working.Err() == nil {
		l.cluster.t.Errorf("%s has ended: %v", name, err)
	}
}

func (l *load) handle(name string, m *client.Delivery) {
	d := Delivery{Message: Message{m.Mailbox, m.Offset, string(m.Body), m.Control != ""}, Group: streamers, Consumer: name, Got: l.now()}
	l.received(d)
	d.Ack = verdictOn(l.working)
	if d.Verdict.Began = l.now(); d.Ack {
		m.Ack()
	} else {
		m.Nack(client.Backoff)
	}
	switch err := m.Wait(l.working); {
	case err == nil:
		d.Verdict.Outcome = Done
	case errors.Is(err, client.ErrStale):
		d.Verdict.Outcome = Refused
	}
	l.settled(d)
}
