// These tests use the broker as a front end does, on the real store, with a
// disk in memory and a fake clock. The rig is their vocabulary: its methods fail
// the test unless the broker does as they say, so a test reads as a transcript.
package broker_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

const (
	topic = "chat"
	day   = 24 * time.Hour
)

// A rig is a running broker, with shorthands for one topic.
type rig struct {
	*broker.Broker
	config
	t      *testing.T
	ctx    context.Context
	disk   *storetest.Disk
	store  *meteredStore
	fleet  *fleet // nil unless it is a cluster
	agents team   // the group that most tests use
}

type config struct {
	shards, nodes int
	memory        int64
	noAutoCreate  bool
	folder        string // on the real disk, if set
	// With a root secret, the broker logs to log.
	rootSecret, oldRootSecret string
	log                       *logBook
}

type option func(*testing.T, *config)

func shards(n int) option       { return func(_ *testing.T, c *config) { c.shards = n } }
func memory(bytes int64) option { return func(_ *testing.T, c *config) { c.memory = bytes } }
func noAutoCreate() option      { return func(_ *testing.T, c *config) { c.noAutoCreate = true } }
func realDisk() option          { return func(t *testing.T, c *config) { c.folder = t.TempDir() } }

// run plays a story against a fresh broker.
func run(t *testing.T, story func(*rig), options ...option) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { story(newRig(t, options...)) })
}

// eachInterruption plays a story three times. Its interrupt does nothing, or
// restarts the broker, which recovers from a checkpoint, or cuts the power, so
// that it recovers from the journal.
func eachInterruption(t *testing.T, story func(r *rig, interrupt func()), options ...option) {
	t.Helper()
	for name, interrupt := range map[string]func(*rig){"steady": func(*rig) {}, "restart": (*rig).restart, "power cut": (*rig).crash} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) { story(r, func() { interrupt(r) }) }, options...)
		})
	}
}

func newRig(t *testing.T, options ...option) *rig {
	r := &rig{t: t, ctx: t.Context(), disk: storetest.NewDisk(), config: config{shards: 1, nodes: *nodesFlag}}
	r.agents = r.group("agents")
	for _, apply := range options {
		apply(t, &r.config)
	}
	r.open()
	t.Cleanup(r.shutDown)
	return r
}

func (r *rig) open() {
	r.t.Helper()
	folder, opts := r.folder, pebblestore.Options{Shards: r.shards, Memory: 4 << 20, SegmentBytes: 256 << 10}
	if folder == "" {
		folder, opts.FS = "data", r.disk
	}
	st, err := pebblestore.Open(folder, opts)
	r.ok(err)
	r.store = &meteredStore{Store: st}
	if r.nodes > 0 {
		r.openFleet()
	} else {
		r.Broker, err = broker.Open(r.ctx, r.store, r.options())
		r.ok(err)
		synctest.Wait()
	}
	if r.rootSecret != "" {
		r.ctx = r.as(access.Root, r.rootSecret).ctx
	}
}

func (c *config) options() broker.Options {
	options := broker.Options{AutoCreate: !c.noAutoCreate, Memory: c.memory, RootSecret: c.rootSecret, OldRootSecret: c.oldRootSecret}
	if c.log != nil {
		options.Logger = slog.New(slog.NewTextHandler(c.log, nil))
	}
	return options
}

func (r *rig) shutDown() {
	r.t.Helper()
	if r.Broker != nil {
		brokerErr, storeErr := r.closeBrokers(), r.store.Close()
		r.ok(brokerErr)
		r.ok(storeErr)
	}
}

func (r *rig) closeBrokers() error {
	defer func() { r.Broker = nil }()
	if r.nodes > 0 {
		return r.fleet.close()
	}
	return r.Close()
}

func (r *rig) restart() {
	r.t.Helper()
	r.reopenOn(r.disk)
}

// crash cuts the power, and starts again with only what was synced.
func (r *rig) crash() {
	r.t.Helper()
	r.reopenOn(r.disk.Crash())
}

// crashDuring cuts the power while write waits for the disk.
func (r *rig) crashDuring(write func() error) {
	r.t.Helper()
	resume := r.blockSyncs()
	writing := start(r, func() (struct{}, error) { return struct{}{}, write() })
	writing.wantWaiting()
	survivor := r.disk.Crash()
	resume()
	<-writing.done
	r.reopenOn(survivor)
}

func (r *rig) reopenOn(disk *storetest.Disk) {
	r.t.Helper()
	r.shutDown()
	r.disk = disk
	r.open()
}

func (r *rig) blockSyncs() (resume func()) {
	synctest.Wait()
	resume = r.disk.BlockSyncs()
	r.t.Cleanup(resume)
	return resume
}

// sleep lets time pass, and the broker finish what falls due.
func (r *rig) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) configure(change broker.TopicPatch) broker.Topic {
	r.t.Helper()
	got, _, err := r.PutTopic(r.ctx, topic, change)
	r.ok(err)
	return got
}

func (r *rig) setPolicy(change mailbox.Overrides) {
	r.t.Helper()
	r.configure(broker.TopicPatch{Overrides: change})
}

func (r *rig) override(name string, change mailbox.Overrides) {
	r.t.Helper()
	r.ok(errOf(r.PutMailbox(r.ctx, topic, name, change)))
}

// text returns a message whose id is also its body.
func text(name, id string) broker.Outgoing {
	return broker.Outgoing{Mailbox: name, Content: mailbox.Content{ID: id, Body: []byte(id)}}
}

func padded(name, id string, bodyBytes int) broker.Outgoing {
	out := text(name, id)
	out.Body = make([]byte, bodyBytes)
	return out
}

func properties(keysAndValues ...string) []mailbox.Property {
	var list []mailbox.Property
	for pair := range slices.Chunk(keysAndValues, 2) {
		list = append(list, mailbox.Property{Key: pair[0], Value: pair[1]})
	}
	return list
}

func withProperties(out broker.Outgoing, keysAndValues ...string) broker.Outgoing {
	out.Properties = properties(keysAndValues...)
	return out
}

// trySend reports a refusal, of the message or of its request, in the result.
func (r *rig) trySend(out broker.Outgoing) broker.Sent {
	results, err := r.Send(r.ctx, topic, []broker.Outgoing{out})
	if err != nil {
		return broker.Sent{Err: err}
	}
	return results[0]
}

// sendBatch allows single messages to be refused.
func (r *rig) sendBatch(batch ...broker.Outgoing) []broker.Sent {
	r.t.Helper()
	results, err := r.Send(r.ctx, topic, batch)
	r.ok(err)
	r.equal("the number of results", len(results), len(batch))
	return results
}

func (r *rig) sendAll(batch ...broker.Outgoing) []broker.Sent {
	r.t.Helper()
	results := r.sendBatch(batch...)
	for _, result := range results {
		r.ok(result.Err)
	}
	return results
}

func (r *rig) send(name string, ids ...string) []broker.Sent {
	r.t.Helper()
	return r.sendAll(collect(ids, func(id string) broker.Outgoing { return text(name, id) })...)
}

func (r *rig) sendToEach(names []string, id string) {
	r.t.Helper()
	for batch := range slices.Chunk(names, broker.MaxBatch) {
		r.sendAll(collect(batch, func(name string) broker.Outgoing { return text(name, id) })...)
	}
}
