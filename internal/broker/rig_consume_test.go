package broker_test

import (
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
)

var (
	oldest = mailbox.Position{Kind: mailbox.AtOldest}
	theEnd = mailbox.Position{Kind: mailbox.AtEnd}

	actionNames = [...]string{
		broker.Ack: "ack", broker.Nack: "nack", broker.Suspend: "suspend", broker.Extend: "extend", broker.Reject: "reject",
	}
)

func atOffset(n uint64) mailbox.Position { return mailbox.Position{Kind: mailbox.AtOffset, N: n} }

// A team is a group of the rig's topic.
type team struct {
	r    *rig
	name string
}

func (r *rig) group(name string) team { return team{r, name} }

// configure makes the group, and its topic, if need be.
func (g team) configure(change broker.GroupPatch) broker.Group {
	g.r.t.Helper()
	g.r.setPolicy(mailbox.Overrides{})
	got, _, err := g.r.PutGroup(g.r.ctx, topic, g.name, change)
	g.r.ok(err)
	return got
}

func (g team) stats() broker.GroupStats {
	g.r.t.Helper()
	stats, err := g.r.GroupStats(g.r.ctx, topic, g.name)
	g.r.ok(err)
	return stats
}

func (g team) cursor(name string) broker.Cursor {
	g.r.t.Helper()
	for _, cursor := range g.r.mailbox(name).Cursors {
		if cursor.Group == g.name {
			return cursor
		}
	}
	g.r.t.Fatalf("%s has no cursor on %s", g.name, name)
	return broker.Cursor{}
}

func (g team) cursors(state broker.CursorState, olderThan time.Duration) []broker.Cursor {
	g.r.t.Helper()
	return allPages(g.r, 0, func(page broker.Page) ([]broker.Cursor, string, error) {
		return g.r.Cursors(g.r.ctx, topic, g.name, state, olderThan, page)
	})
}

func (g team) consumers() []broker.Consumer {
	g.r.t.Helper()
	return allPages(g.r, 0, func(page broker.Page) ([]broker.Consumer, string, error) {
		return g.r.Consumers(g.r.ctx, topic, g.name, page)
	})
}

func (g team) deadLetters() []broker.DeadLetter {
	g.r.t.Helper()
	return allPages(g.r, 0, func(page broker.Page) ([]broker.DeadLetter, string, error) {
		return g.r.DeadLetters(g.r.ctx, topic, g.name, broker.DeadFilter{Mailbox: "*"}, page)
	})
}

func deadIDs(g team) []string {
	g.r.t.Helper()
	return collect(g.deadLetters(), func(letter broker.DeadLetter) string { return letter.ID })
}

func (g team) consumerNames() []string {
	g.r.t.Helper()
	return collect(g.consumers(), func(c broker.Consumer) string { return c.Name })
}

func (g team) rewind(name string, to mailbox.Position) {
	g.r.t.Helper()
	g.r.ok(g.r.Rewind(g.r.ctx, topic, g.name, name, to))
}

func (g team) release(name string, action broker.ReleaseAction) uint64 {
	g.r.t.Helper()
	offset, err := g.r.Release(g.r.ctx, topic, g.name, name, action)
	g.r.ok(err)
	return offset
}

func (g team) supersede(name, id string) broker.Sent {
	g.r.t.Helper()
	sent, err := g.r.Supersede(g.r.ctx, topic, g.name, text(name, id))
	g.r.ok(err)
	return sent
}

// A worker is a named consumer.
type worker struct {
	r *rig
	broker.Member
	names []string // what a polling worker repeats in every receive
	wants broker.Wants
}

// worker subscribes a polling consumer.
func (g team) worker(name string, mailboxes ...string) *worker {
	g.r.t.Helper()
	return g.workerFrom(name, mailbox.Position{}, mailboxes...)
}

func (g team) workerFrom(name string, from mailbox.Position, mailboxes ...string) *worker {
	g.r.t.Helper()
	w := g.unnamed(mailboxes...)
	w.Consumer = name
	g.r.ok(g.r.Subscribe(g.r.ctx, w.Member, broker.Replace, mailboxes, from))
	return w
}

// unnamed returns a caller that gives no consumer name.
func (g team) unnamed(mailboxes ...string) *worker {
	return &worker{r: g.r, Member: broker.Member{Topic: topic, Group: g.name}, names: mailboxes}
}

// pushWorker subscribes a stock push consumer, whose receives name no mailboxes.
func (g team) pushWorker(name string, mailboxes ...string) *worker {
	g.r.t.Helper()
	w := &worker{r: g.r, Member: broker.Member{Topic: topic, Group: g.name, Consumer: name, Push: true}}
	w.subscribe(broker.Add, mailboxes...)
	return w
}

func (w *worker) subscribe(action broker.SubscribeAction, names ...string) {
	w.r.t.Helper()
	w.r.ok(w.r.Subscribe(w.r.ctx, w.Member, action, names, mailbox.Position{}))
}

func (w *worker) leave() {
	w.r.t.Helper()
	w.r.ok(w.r.Leave(w.r.ctx, topic, w.Group, w.Consumer))
}

// liveFor lets time pass while the worker, and any others, send a heartbeat
// every ten seconds.
func (w *worker) liveFor(d time.Duration, others ...*worker) {
	for ; d > 0; d -= 10 * time.Second {
		w.r.sleep(min(d, 10*time.Second))
		for _, live := range append(others, w) {
			w.r.Heartbeat(w.r.ctx, live.Group, live.Consumer)
		}
	}
}

func (w *worker) request(req broker.Receive) broker.Receive {
	req.Member, req.Wants = w.Member, w.wants
	if req.Mailboxes == nil {
		req.Mailboxes = w.names
	}
	return req
}

func (w *worker) receive(req broker.Receive) []delivery {
	w.r.t.Helper()
	got, err := w.r.Receive(w.r.ctx, w.request(req))
	w.r.ok(err)
	return w.wrap(got)
}

func (w *worker) wrap(got broker.Received) []delivery {
	return collect(got.Deliveries, func(d broker.Delivery) delivery { return delivery{d, w.r.group(w.Group)} })
}

// takeAll asks for everything that is ready, which must be exactly ids.
func (w *worker) takeAll(ids ...string) []delivery {
	w.r.t.Helper()
	got := w.receive(broker.Receive{Max: broker.MaxBatch})
	w.r.equal(w.Consumer+" received", idsOf(got), ids)
	return got
}

func (w *worker) take(id string) delivery {
	w.r.t.Helper()
	return w.takeAll(id)[0]
}

func (w *worker) wantNothing() {
	w.r.t.Helper()
	w.takeAll()
}

// consume takes and acks ids one by one, after which nothing may be left.
func (w *worker) consume(ids ...string) {
	w.r.t.Helper()
	for _, id := range ids {
		w.take(id).ack()
	}
	w.wantNothing()
}

// A poll is a receive that waits in the background.
type poll struct {
	w *worker
	*call[broker.Received]
}

func (w *worker) poll(limit int) poll {
	b, req := w.r.Broker, w.request(broker.Receive{Max: limit, Wait: broker.MaxWait})
	return poll{w, start(w.r, func() (broker.Received, error) { return b.Receive(w.r.ctx, req) })}
}

// take demands that the poll has been answered with id, with no time passing.
func (p poll) take(id string) delivery {
	p.r.t.Helper()
	got := p.w.wrap(p.wantResult())
	p.r.equal(p.w.Consumer+" received", idsOf(got), []string{id})
	return got[0]
}

type delivery struct {
	broker.Delivery
	group team
}

func idsOf(deliveries []delivery) []string {
	return collect(deliveries, func(d delivery) string { return d.ID })
}

func (d delivery) try(req broker.Settle) broker.Outcome {
	r := d.group.r
	r.t.Helper()
	req.Topic, req.Group, req.Receipts = topic, d.group.name, []string{d.Receipt}
	outcomes, err := r.Settle(r.ctx, req)
	r.ok(err)
	synctest.Wait()
	return outcomes[0]
}

func (d delivery) must(req broker.Settle) broker.Outcome {
	d.group.r.t.Helper()
	outcome := d.try(req)
	d.group.r.equal(actionNames[req.Action]+" of "+d.ID+" is stale", outcome.Stale, false)
	return outcome
}

func (d delivery) ack() broker.Outcome {
	d.group.r.t.Helper()
	return d.must(broker.Settle{Action: broker.Ack})
}

func (d delivery) nack(delay time.Duration) {
	d.group.r.t.Helper()
	d.must(broker.Settle{Action: broker.Nack, Delay: &delay})
}

func (d delivery) extend(lease time.Duration) broker.Outcome {
	d.group.r.t.Helper()
	return d.must(broker.Settle{Action: broker.Extend, Lease: lease})
}

func (d delivery) reject(reason string) {
	d.group.r.t.Helper()
	d.must(broker.Settle{Action: broker.Reject, Reason: reason})
}

// wantStale tries every action with the receipt.
func (d delivery) wantStale() {
	d.group.r.t.Helper()
	for action, name := range actionNames {
		d.group.r.equal(name+" of "+d.ID+" is stale", d.try(broker.Settle{Action: broker.Action(action)}).Stale, true)
	}
}

func (d delivery) wantAttempt(n int) delivery {
	d.group.r.t.Helper()
	d.group.r.equal("the attempt of "+d.ID, d.Attempt, n)
	return d
}

func (r *rig) ackAll(deliveries []delivery) {
	r.t.Helper()
	receipts := collect(deliveries, func(d delivery) string { return d.Receipt })
	outcomes, err := r.Settle(r.ctx, broker.Settle{Topic: topic, Group: deliveries[0].group.name, Receipts: receipts})
	r.ok(err)
	r.equal("the outcomes of acks", outcomes, make([]broker.Outcome, len(receipts)))
}
