package stored_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

// The story leaves every kind of record behind, and is played twice. A restart moves the
// first act into rows. The second ends before a checkpoint, and so is only in the journal.
var acts = []string{"saved", "tail"}

// A chapter writes something, and later makes sure that it still works.
type chapter struct {
	name         string
	write, check func(*scene)
}

var story = []chapter{
	{"messages", writeMessages, checkMessages},
	{"turns", writeTurns, checkTurns},
	{"retries", writeRetries, checkRetries},
	{"eviction", writeEviction, checkEviction},
	{"lanes", writeLanes, checkLanes},
	{"queues", writeQueues, checkQueues},
	{"holds", writeHolds, checkHolds},
	{"removals", writeRemovals, checkRemovals},
	{"MQTT", writeMQTT, checkMQTT},
	{"keys", writeKeys, checkKeys},
}

// tell plays the story, and returns the broker as that leaves it.
func tell(t *testing.T, open opener, secret string) (s *scene) {
	t.Helper()
	n := &notes{Given: map[string]string{}, Content: map[string][]string{}}
	for _, act := range acts {
		if s != nil {
			check(t, s.close())
		}
		s = mustStart(t, open, secret, n)
		for _, c := range story {
			if err := s.try(act, c.write); err != nil {
				t.Fatalf("%s, %s: %v", act, c.name, err)
			}
		}
	}
	pass(300 * time.Millisecond)
	for _, act := range acts {
		check(t, s.try(act, func(s *scene) { n.Content[act] = s.transcript() }))
	}
	n.Time = time.Now().UTC()
	return s
}

// topic makes one that keeps its messages for ever.
func (s *scene) topic(name string, kind broker.TopicType) {
	first(s.PutTopic(s.ctx, s.name(name), broker.TopicPatch{
		Type: patch.Set(kind), Description: patch.Set("the topic " + name),
		Overrides: mailbox.Overrides{AutoDelete: patch.Set(false), Retention: patch.Set(time.Duration(0))},
	}))
}

func (s *scene) group(topic, name string, settings broker.GroupPatch) {
	settings.Lease = patch.Set(time.Hour)
	first(s.PutGroup(s.ctx, s.name(topic), name, settings))
}

func everyField() broker.Outgoing {
	return broker.Outgoing{Mailbox: "alice", RequestID: "request-1", Content: mailbox.Content{
		ID: "full", Tag: "tag", Keys: []string{"k1", "k2"}, Body: []byte("héllo\x00\xff"),
		Properties:  []mailbox.Property{{Key: "b", Value: "1"}, {Key: "a", Value: "2"}, {Key: "b", Value: "3"}},
		ContentType: "text/plain", ResponseTopic: "replies", CorrelationData: []byte{1, 2}, IsText: true,
	}}
}

func (s *scene) pipe(epoch, resent uint64) broker.Sent {
	p := must(s.NewPipeline(s.ctx, uint64(len(s.act)), epoch, resent))
	batch := broker.Batch{Topic: s.name("chat"), Messages: []broker.Outgoing{{Mailbox: "piped"}}, Numbers: []uint64{0}}
	sent := must(must(p.Start(s.ctx, batch)).Wait(s.ctx))[0]
	return must(sent, sent.Err)
}

func writeMessages(s *scene) {
	s.topic("chat", broker.Lite)
	first(s.PutTopic(s.ctx, s.name("chat"), broker.TopicPatch{MaxMailboxes: patch.Set[int64](500)}))
	s.keep("offset", fmt.Sprint(s.send("chat", everyField()).Offset))
	large := text("bob", "large")
	large.Body = bytes.Repeat([]byte("0123456789"), 900) // more than one row of PostgreSQL's journal
	s.send("chat", large)
	s.pipe(1, 0)
	first(s.PutMailbox(s.ctx, s.name("chat"), "small", mailbox.Overrides{
		AutoDelete: patch.Set(false), Expiration: patch.Set(2 * time.Hour), Retention: patch.Set(time.Duration(0)),
		KeepUnsettled: patch.Set(3 * time.Hour), MaxMessages: patch.Set[int64](2), MaxBytes: patch.Set[int64](5000),
	}))
	s.group("chat", "agents", broker.GroupPatch{})
	s.sendTexts("chat", "small", "trimmed", "second")
	s.drain(s.ask("chat", "agents", "w", "small"))
	s.sendTexts("chat", "small", "third")
}

func checkMessages(s *scene) {
	equal("the stored message", only("messages", s.read("chat", "alice")).Content, everyField().Content)
	again := everyField()
	again.ID = "another"
	sent := s.send("chat", again)
	equal("a repeated request", fmt.Sprintln(sent.Duplicate, sent.ID, sent.Offset), "true full "+s.given("offset")+"\n")
	equal("a repeated id is a duplicate", s.send("chat", text("small", "third")).Duplicate, true)
	equal("a pipeline's resend is a duplicate", s.pipe(2, 1).Duplicate, true)
	equal("after the cursor", s.drain(s.ask("chat", "agents", "w", "small")), []string{"third"})
}

func (s *scene) stop() broker.Sent {
	stop := text("stopped", "stop")
	stop.RequestID = "stop-1"
	return must(s.Supersede(s.ctx, s.name("turns"), "agents", stop))
}

func writeTurns(s *scene) {
	s.topic("turns", broker.Lite)
	s.group("turns", "agents", broker.GroupPatch{})
	w := s.ask("turns", "agents", "w", "stopped")
	s.sendTexts("turns", "stopped", "A", "B", "C")
	s.keep("receipt", s.take(w, "A").Receipt)
	s.settle(w, broker.Settle{Action: broker.Extend, Lease: 2 * time.Hour}, s.given("receipt"))
	s.stop()
	s.sendTexts("turns", "stopped", "D")

	sent := s.sendTexts("turns", "steered", "queued", "withdrawn")
	ok(s.Withdraw(s.ctx, s.name("turns"), "steered", sent[1].Offset))
	must(s.Steer(s.ctx, s.name("turns"), broker.Wildcard, text("steered", "steer")))
	for id, ttl := range map[string]time.Duration{"brief": time.Millisecond, "lasting": 24 * time.Hour} {
		out := text(id, id)
		out.TTL = &ttl
		s.send("turns", out)
	}
	pass(2 * time.Millisecond)
	equal("expired messages", len(s.drain(s.ask("turns", "agents", "late", "brief"))), 0)

	sent = s.sendTexts("turns", "through", "old", "new")
	through := text("through", "stop")
	through.Through = &sent[0].Offset
	must(s.Supersede(s.ctx, s.name("turns"), "", through))
}

func checkTurns(s *scene) {
	watch := must(s.WatchSupersedes(s.ctx, s.name("turns"), broker.Wildcard))
	equal("unsettled supersedes", len(must(watch.Next(s.ctx))) > 0, true)
	again := s.stop()
	equal("a repeated supersede", fmt.Sprint(again.Duplicate, again.Supersede.Skipped, again.Supersede.InFlight), "true 2 [A]")
	w := s.ask("turns", "agents", "w", "stopped")
	s.ack(w, s.take(w, "stop").Receipt)
	equal("deliveries while A is in flight", len(s.receive(w)), 0)
	s.ack(w, s.given("receipt"))
	equal("after the supersede", s.drain(w), []string{"D"})
	equal("after the steer", s.drain(s.ask("turns", "agents", "x", "steered")), []string{"steer", "queued"})
	equal("after the late supersede", s.drain(s.ask("turns", "agents", "y", "through")), []string{"stop", "new"})
	equal("within its ttl", s.drain(s.ask("turns", "agents", "z", "brief", "lasting")), []string{"lasting"})
}

// window returns a request for the act's dead letters, as a topic.
func (s *scene) window() broker.Receive {
	req := s.ask("", "auditors", "auditor", broker.Wildcard)
	req.Topic = "%DLQ%" + s.name("workers")
	return req
}

func writeRetries(s *scene) {
	s.topic("tasks", broker.Lite)
	s.group("tasks", s.name("workers"), broker.GroupPatch{
		Window: patch.Set(1), MaxAttempts: patch.Set(5), MaxInFlight: patch.Set(7), MaxHold: patch.Set(4 * time.Hour),
		Backoff: patch.Set([]time.Duration{time.Millisecond, time.Minute}),
	})
	w := s.ask("tasks", s.name("workers"), "w", "job")
	sent := s.sendTexts("tasks", "job", "purged", "dead", "retried")
	for _, id := range []string{"purged", "dead"} {
		s.settle(w, broker.Settle{Action: broker.Reject, Reason: "no good"}, s.take(w, id).Receipt)
	}
	must(s.Purge(s.ctx, w.Topic, w.Group, broker.DeadFilter{Mailbox: "job", Offset: &sent[0].Offset}))
	for range 2 {
		s.settle(w, broker.Settle{Action: broker.Nack}, s.take(w, "retried").Receipt)
	}
	s.keep("letter", s.take(s.window(), "dead").Receipt)
}

func checkRetries(s *scene) {
	s.ack(s.window(), s.given("letter"))
	w := s.ask("tasks", s.name("workers"), "w", "job")
	equal("deliveries before the retry", len(s.receive(w)), 0)
	equal("redriven letters", must(s.Redrive(s.ctx, w.Topic, w.Group, broker.DeadFilter{Mailbox: "job"})), 1)
	must(s.Release(s.ctx, w.Topic, w.Group, "job", broker.ReleaseRetry))
	equal("the attempt", s.take(w, "retried").Attempt, 3)
}

func writeEviction(s *scene) {
	s.topic("seats", broker.Lite)
	s.sendTexts("seats", "seat", "early")
	s.group("seats", "owners", broker.GroupPatch{Exclusive: patch.Set(true), Start: patch.Set(broker.StartEnd)})
	pass(time.Microsecond)
	s.sendTexts("seats", "seat", "held")
	s.keep("seat", s.take(s.ask("seats", "owners", "old", "seat"), "held").Receipt)
	s.receive(s.ask("seats", "owners", "new", "seat"))
}

func checkEviction(s *scene) {
	old := s.ask("seats", "owners", "old", "seat")
	equal("evictions", must(s.Receive(s.ctx, old)).Evicted, []string{"seat"})
	equal("the lease is evicted", s.settle(old, broker.Settle{Action: broker.Extend}, s.given("seat")).Evicted, true)
}

// crowd is enough mailboxes for a ready list to have a page. All are on one shard.
const crowd = 130

func (s *scene) picky() broker.Receive {
	req := s.ask("lanes", "picky", "w", "sieve")
	req.Filter.Tags = "wanted"
	return req
}

func writeLanes(s *scene) {
	s.topic("lanes", broker.Lite)
	s.group("lanes", "picky", broker.GroupPatch{})
	for i := range 36 { // more stretches than a head remembers
		out := text("sieve", fmt.Sprint("m", i))
		out.Tag = []string{"other", "wanted"}[i%2]
		s.send("lanes", out)
	}
	equal("filtered deliveries", len(s.drain(s.picky())), 18)

	s.topic("crowd", broker.Lite)
	s.group("crowd", "all", broker.GroupPatch{Wildcard: patch.Set(true)})
	s.sendTexts("crowd", "crowd", "again")
	s.drain(s.ask("crowd", "all", "w", broker.Wildcard))
	ok(s.Rewind(s.ctx, s.name("crowd"), "all", broker.Wildcard, mailbox.Position{Kind: mailbox.AtTime, Time: time.Unix(1, 0)}))
	for i := range crowd {
		s.sendTexts("crowd", fmt.Sprint("crowd~", i), fmt.Sprint("c", i))
	}

	s.topic("split", broker.FIFO)
	s.group("split", "agents", broker.GroupPatch{Wildcard: patch.Set(true), Lanes: patch.Set([]broker.RulePatch{
		{Name: "canary", Match: patch.Set("TAGS = 'new'"), Fallback: patch.Set(lane.Hold), Grace: patch.Set(time.Minute)},
		{Name: "few", Match: patch.Set("never IS NOT NULL"), Percent: patch.Set(12.5)},
	})})
	canary := text("order/1", "for-canary")
	canary.Tag = "new"
	s.send("split", canary)
	equal("deliveries to the default lane", len(s.receive(s.ask("split", "agents", "w", broker.Wildcard))), 0)
}

func checkLanes(s *scene) {
	equal("deliveries after the filter", len(s.drain(s.picky())), 0)
	equal("the crowd", len(s.drain(s.ask("crowd", "all", "w", broker.Wildcard))), crowd+1)
	w := s.ask("split", "agents", "c", broker.Wildcard)
	w.Lane = "canary"
	s.take(w, "for-canary")
}

func writeQueues(s *scene) {
	s.topic("jobs", broker.Normal)
	s.group("jobs", "workers", broker.GroupPatch{})
	w := s.ask("jobs", "workers", "w", broker.Wildcard)
	s.sendTexts("jobs", "", "acked")
	s.ack(w, s.take(w, "acked").Receipt)
	s.sendTexts("jobs", "", "leased")
	s.keep("ticket", s.take(w, "leased").Receipt)
	s.sendTexts("jobs", "", "waiting")

	s.topic("urgent", broker.Priority)
	for priority, id := range []string{"low", "high"} {
		out := text("", id)
		out.Priority = 9 * priority
		s.send("urgent", out)
	}
}

func checkQueues(s *scene) {
	w := s.ask("jobs", "workers", "w", broker.Wildcard)
	equal("the queue", s.drain(w), []string{"waiting"})
	s.ack(w, s.given("ticket"))
	s.take(s.ask("urgent", "workers", "w", broker.Wildcard), "high")
}

func writeHolds(s *scene) {
	s.topic("later", broker.Delay)
	for id, delay := range map[string]time.Duration{"due": time.Millisecond, "tomorrow": 24 * time.Hour, "next-week": 170 * time.Hour} {
		out := text("", id)
		out.Delay = delay
		s.keep(id, s.send("later", out).Handle)
	}
	s.topic("deals", broker.Transaction)
	for _, id := range []string{"committed", "undone", "open"} {
		out := text("", id)
		out.Type = broker.Transaction
		s.keep(id, s.send("deals", out).Handle)
	}
	must(s.Commit(s.ctx, s.name("deals"), s.given("committed")))
	must(s.Rollback(s.ctx, s.name("deals"), s.given("undone")))
	pass(10 * time.Millisecond)
}

func checkHolds(s *scene) {
	equal("the recalled message", must(s.Recall(s.ctx, s.name("later"), s.given("next-week"))), "next-week")
	equal("messages that are due", s.drain(s.ask("later", "workers", "w", broker.Wildcard)), []string{"due"})
	w := s.ask("deals", "workers", "w", broker.Wildcard)
	equal("committed messages", s.drain(w), []string{"committed"})
	must(s.Commit(s.ctx, s.name("deals"), s.given("open")))
	s.take(w, "open")
}

func writeRemovals(s *scene) {
	s.topic("gone", broker.Lite)
	s.group("gone", "agents", broker.GroupPatch{})
	s.sendTexts("gone", "box", "lost")
	ok(s.DeleteGroup(s.ctx, s.name("gone"), "agents"))
	ok(s.DeleteTopic(s.ctx, s.name("gone"), false))
	s.keep("deleted", fmt.Sprint(s.sendTexts("chat", "deleted", "lost")[0].Offset))
	ok(s.DeleteMailbox(s.ctx, s.name("chat"), "deleted"))
}

func checkRemovals(s *scene) {
	s.sendTexts("gone", "box", "fresh")
	equal("a topic that is made again", only("messages", s.read("gone", "box")).ID, "fresh")
	var before uint64
	must(fmt.Sscan(s.given("deleted"), &before))
	equal("a new offset is above the deleted one", s.sendTexts("chat", "deleted", "fresh")[0].Offset > before, true)
}

func (s *scene) grants() access.Grants {
	return access.Grants{
		{Topic: s.name("chat"), Mailbox: "a*", Rights: access.Read | access.Send},
		{Topic: s.name("t*"), Mailbox: "*", Groups: []string{"agents"}, Rights: access.Consume},
		{MQTT: "home/#", Rights: access.Send},
	}
}

func writeKeys(s *scene) {
	if s.IsOpen() {
		return
	}
	_, old, err := s.CreateKey(s.ctx, s.name("app"), broker.KeyPatch{
		Description: patch.Set("an app"), Grants: patch.Set(s.grants()), RateLimit: patch.Set(100), MaxConnections: patch.Set(9),
	})
	s.keep("old-secret", must(old, err))
	_, secret, err := s.RotateKey(s.ctx, s.name("app"), time.Hour)
	s.keep("secret", must(secret, err))
	s.keep("token", first(s.MintToken(s.as(s.name("app"), secret), s.grants()[:1], time.Hour)))
}

func checkKeys(s *scene) {
	if s.IsOpen() {
		return
	}
	key := must(s.Key(s.ctx, s.name("app")))
	equal("the key", []any{key.Description, key.Grants, key.RateLimit, key.MaxConnections}, []any{"an app", s.grants(), 100, 9})
	for name, user := range map[string]string{"secret": key.ID, "old-secret": key.ID, "token": access.TokenUser} {
		must(s.Mailbox(s.as(user, s.given(name)), s.name("chat"), "alice"))
	}
}
