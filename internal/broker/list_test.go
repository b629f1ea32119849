package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

func TestMailboxListMergesSavedAndUnsavedChanges(t *testing.T) {
	run(t, func(r *rig) {
		names := numbered("m", 250)
		r.sendToEach(names[:150], "A")
		r.sleep(5 * time.Second)
		r.sendToEach(append([]string{"l", "n"}, names[100:]...), "B")
		for _, name := range names[10:40] {
			r.ok(r.DeleteMailbox(r.ctx, topic, name))
		}
		names = slices.Delete(names, 10, 40)

		for _, limit := range []int{0, 1, 7, 220, 1000} {
			r.equal("by prefix", r.mailboxNames("m", limit), names)
		}
		r.equal("by a longer prefix", r.mailboxNames("m00024", 3), names[210:])
		page, _, err := r.Mailboxes(r.ctx, topic, "", broker.Page{})
		r.ok(err)
		r.equal("the default page", len(page), 100)
	}, shards(4))
}

func TestMailboxPagesAreFullHoweverTheNamesFallOnShards(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		names := slices.Concat(numbered("family~", 250), numbered("m", 250)) // a family shares one shard
		r.sendToEach(names, "A")
		interrupt()
		page := broker.Page{Limit: 100}
		for want := range slices.Chunk(names, page.Limit) {
			boxes, next, err := r.Mailboxes(r.ctx, topic, "", page)
			r.ok(err)
			r.equal("page", collect(boxes, func(m broker.Mailbox) string { return m.Name }), want)
			page.After = next
		}
		r.equal("the last page's token", page.After, "")
	}, shards(16))
}

func TestMailboxListReadsLittleMoreThanItShows(t *testing.T) {
	run(t, func(r *rig) {
		names := numbered("m", 6000)
		for some := range slices.Chunk(names, broker.MaxBatch) {
			r.sendToEach(some, "A")
		}
		r.restart()
		bytesRead := func(prefix string, want []string) int64 {
			before := r.store.read.Load()
			r.equal("names", r.mailboxNames(prefix, broker.MaxBatch), want)
			return r.store.read.Load() - before
		}
		perHead := bytesRead(names[0], names[:1])
		if heads := bytesRead("", names) / perHead; heads > 2*int64(len(names)) {
			t.Errorf("listing %d mailboxes read %d heads", len(names), heads)
		}
	}, shards(16))
}

func TestOtherListsArePaged(t *testing.T) {
	run(t, func(r *rig) {
		names := numbered("n", 7)
		for _, name := range names {
			r.ok(errOf(r.PutTopic(r.ctx, name, broker.TopicPatch{})))
			r.group(name).configure(broker.GroupPatch{})
			r.group(names[0]).worker(name, name)
			r.send(name, "A")
		}
		for _, limit := range []int{1, 3, 7} {
			r.equal("topics", r.topicNames(limit), append([]string{topic}, names...))
			r.equal("groups", r.groupNames(limit), names)
			consumers := allPages(r, limit, func(page broker.Page) ([]broker.Consumer, string, error) {
				return r.Consumers(r.ctx, topic, names[0], page)
			})
			r.equal("consumers", collect(consumers, func(c broker.Consumer) string { return c.Name }), names)
			cursors := allPages(r, limit, func(page broker.Page) ([]broker.Cursor, string, error) {
				return r.Cursors(r.ctx, topic, names[0], broker.Ready, 0, page)
			})
			r.equal("cursors", slices.Sorted(slices.Values(collect(cursors, func(c broker.Cursor) string { return c.Mailbox }))), names)
		}
	}, shards(4))
}

func TestPageLimitIsChecked(t *testing.T) {
	run(t, func(r *rig) {
		r.agents.worker("w", "m")
		for _, page := range []broker.Page{{Limit: -1}, {Limit: 1001}} {
			for _, err := range []error{
				errOf(r.Topics(r.ctx, page)),
				errOf(r.Groups(r.ctx, topic, page)),
				errOf(r.Mailboxes(r.ctx, topic, "", page)),
				errOf(r.Consumers(r.ctx, topic, "agents", page)),
				errOf(r.Cursors(r.ctx, topic, "agents", "", 0, page)),
				errOf(r.DeadLetters(r.ctx, topic, "agents", broker.DeadFilter{Mailbox: "*"}, page)),
				errOf(r.Read(r.ctx, topic, "m", oldest, page.Limit)),
			} {
				r.refused(err, fault.InvalidArgument)
			}
		}
	})
}
