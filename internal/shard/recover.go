package shard

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// recover loads the last checkpoint's catalog, subscriptions and leases, and
// replays the journal after it. It touches no other mailbox.
func (e *loop) recover() (err error) {
	if err := e.restoreCatalog(); err != nil {
		return err
	}
	if err := e.restoreShardRows(); err != nil {
		return err
	}
	if err := e.restoreProducers(); err != nil {
		return err
	}
	for _, g := range e.groups {
		if err := e.restoreSubscriptions(g); err != nil {
			return err
		}
	}
	if e.position, err = e.journal.Replay(e.replay); err != nil {
		return err
	}
	return e.restoreExchange()
}

// scanRows is a scan that stops at the first error of visit.
func (e *loop) scanRows(prefix key, visit func(k, value []byte) error) error {
	var stop error
	err := e.journal.Scan(prefix.span(), func(k, value []byte) bool {
		stop = visit(k, value)
		return stop == nil
	})
	return errors.Join(err, stop)
}

func (e *loop) restoreCatalog() error {
	err := e.scanRows(topicRowsKey(), func(k, value []byte) error {
		t := &topic{saved: slices.Clone(value)}
		if err := decodeRow(k, value, t.code); err != nil {
			return err
		}
		if e.addTopic(t); t.sweep.active {
			e.sweeping[t] = struct{}{}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.scanRows(groupRowsKey(), func(k, value []byte) error {
		g := &group{saved: slices.Clone(value)}
		if err := decodeRow(k, value, g.code); err != nil {
			return err
		}
		if e.topics[g.Topic] == nil {
			return damaged(k, errTopicGone)
		}
		e.addGroup(g)
		return nil
	})
}

func (e *loop) restoreShardRows() error {
	agendas := []*agenda{e.chores.agenda}
	for _, g := range e.groups {
		for l := range g.lists() {
			agendas = append(agendas, l.list)
		}
	}
	keys := [][]byte{metaKey(), leaseTableKey()}
	for _, a := range agendas {
		keys = append(keys, a.frontKey())
	}
	values, err := e.journal.Get(keys)
	if err != nil {
		return err
	}

	var leased []item
	if values[0] != nil {
		err = decodeRow(keys[0], values[0], e.meta.code)
	}
	if values[1] != nil {
		err = errors.Join(err, decodeRow(keys[1], values[1], func(c *codec.Coder) { codeItems(c, &leased) }))
	}
	for i, a := range agendas {
		err = errors.Join(err, a.restore(values[2+i]))
	}
	if err != nil {
		return err
	}
	return e.restoreBoxes(leased)
}

// restoreBoxes loads those of the mailboxes that are not in memory.
func (e *loop) restoreBoxes(wanted []item) error {
	var boxes []*box
	var keys [][]byte
	for _, it := range wanted {
		if t := e.topics[it.topic]; t != nil && t.boxes[it.name] == nil {
			boxes, keys = append(boxes, e.newBox(t, it.name)), append(keys, headKey(t.ID, it.name))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	heads, err := e.journal.Get(keys)
	for i := 0; i < len(boxes) && err == nil; i++ {
		err = boxes[i].loaded(keys[i], heads[i])
		e.leases.track(boxes[i])
		e.account(boxes[i])
	}
	return err
}

func (e *loop) replay(record []byte) error {
	var entries []entry
	var wanted []item
	for c := codec.NewReader(record); len(c.Buffer()) > 0; {
		var n entry
		if n.code(c); c.Err() != nil {
			return fmt.Errorf("%w: journal entry: %w", store.ErrCorrupt, c.Err())
		}
		if entries = append(entries, n); n.name != "" {
			wanted = append(wanted, item{topic: n.topic, name: n.name})
		}
	}
	if err := e.restoreBoxes(wanted); err != nil {
		return err
	}
	e.saver.journaled += len(record)
	for i := range entries {
		e.replayEntry(&entries[i])
	}
	return nil
}

func (e *loop) replayEntry(n *entry) {
	e.meta.stamp = max(e.meta.stamp, n.stamp)
	if n.kind != mailboxStepped {
		e.apply(n)
	}
	if n.name == "" {
		return
	}
	t := e.topics[n.topic]
	b := t.boxes[n.name]
	if b == nil { // its topic is no older than this record, so it has no rows
		b = e.newBox(t, n.name)
	}
	e.beginStep(b, n.stamp)
	for i := range n.events {
		event := &n.events[i]
		event.Message.Content = slices.Clone(event.Message.Content) // lets go of the record
		e.step.Events = append(e.step.Events, *event)
		e.step.Apply(event)
	}
	e.endStep(b)
}

// goLive catches up with the catalog, and tells the host whom and what the shard
// knows. Every lease gets a fresh period, and every consumer a fresh patience.
func (e *loop) goLive(catalog Configure) {
	e.withRetirements(catalog).run(e, nil, nil)
	e.live = true
	for _, t := range e.topics {
		t.census = e.Host.Census(t.ID)
		t.census.Add(t.Mailboxes)
	}
	for _, g := range e.groups {
		g.pool = e.Host.Pool(g.ID)
		for _, m := range g.members {
			e.attach(m)
		}
	}
	e.eachLease(func(_ *box, g *group, d *mailbox.Delivery) { e.countLease(g, d.Control, &d.Lease) })
	for _, b := range slices.Clone(e.leases.boxes) {
		b.Refresh(e.now)
		e.visit(b.topic, b.Name, task{run: passBy})
	}
	if e.Host.IsOpen() {
		e.resumeDelivery(nil)
	}
	// The first turn posts the shard's offers, before any receive can miss them.
	e.turn(nil, nil)
}

// resumeDelivery takes up each group's plan, and looks at every line and lease.
func (e *loop) resumeDelivery(c *call) {
	e.resumed = true
	for _, g := range e.groups {
		e.adopt(g, e.Host.Plan(g.ID))
		e.show(g)
		for _, m := range g.members {
			for _, l := range m.lines {
				if l != nil {
					e.schedule(l)
				}
			}
		}
	}
	for _, b := range slices.Clone(e.leases.boxes) {
		e.visit(b.topic, b.Name, task{call: c, run: passBy})
	}
}

// leaveHost undoes goLive.
func (e *loop) leaveHost() {
	e.now = mailbox.TimeOf(time.Now())
	e.eachLease(func(_ *box, g *group, d *mailbox.Delivery) {
		g.members[d.Holder].consumer.Part(d.Control, &d.Lease, e.now)
	})
	for t := range e.admissions.asking {
		e.endAdmission(t)
	}
	for _, g := range e.groups {
		for _, m := range g.members {
			e.dropMember(m)
		}
		for l := range g.lists() {
			e.closeLine(l)
		}
	}
	for _, t := range e.topics {
		t.census.Add(-t.Mailboxes)
	}
}

// Resume starts delivery. It follows the opening of all shards, since the one that
// knows a wildcard consumer and its lane may have been last.
type Resume struct{}

func (Resume) run(e *loop, c *call, _ *Done) {
	e.resumeDelivery(c)
}
