package broker_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

// These tests are of what happens over time, or between tenants. The package e2e/access tries
// each operation by itself.

func TestBatchRefusesOnlyTheMessagesBeyondTheGrant(t *testing.T) {
	run(t, func(r *rig) {
		alice := r.asNewKey("alice", on(access.Send, "chat/alice"))
		results := alice.sendBatch(text("bob", "A"), text("alice", "B"), withProperties(text("alice", "C"), broker.PropertySupersede, "new"))
		r.equal("refusals", collect(results, func(s broker.Sent) fault.Code { return fault.CodeOf(s.Err) }), []fault.Code{fault.Forbidden, "", fault.Forbidden})
		r.wantMailboxes("alice")
		r.wantStored("alice", "B")
		r.equal("groups", r.groupNames(0), []string{})
	}, guarded())
}

func TestListsArePagedWithinTheGrants(t *testing.T) {
	run(t, func(r *rig) {
		tenant := r.asNewKey("tenant", on(access.Read, "chat/u4-*"), on(access.Read, "chat/al"), on(access.Read, "chat/gone"),
			on(access.Send, "chat/bob"), on(access.Read, "news/*", "mine"))
		r.sendToEach([]string{"a", "al", "alice", "bob", "gone2", "u4", "u4-1", "u4-2", "u4-3", "u42"}, "A")
		for limit := range 5 {
			r.equal("mailboxes", tenant.mailboxNames("", limit), []string{"al", "u4-1", "u4-2", "u4-3"})
			r.equal("by prefix", tenant.mailboxNames("u", limit), []string{"u4-1", "u4-2", "u4-3"})
			r.equal("by a longer one", tenant.mailboxNames("u4-2", limit), []string{"u4-2"})
			r.equal("by another's", tenant.mailboxNames("ali", limit), []string{})
		}
		for _, name := range []string{"aaa", "news", "zzz"} {
			r.ok(errOf(r.PutTopic(r.ctx, name, broker.TopicPatch{})))
			r.ok(errOf(r.PutGroup(r.ctx, name, "mine", broker.GroupPatch{})))
			r.ok(errOf(r.PutGroup(r.ctx, name, "theirs", broker.GroupPatch{})))
		}
		r.equal("topics", tenant.topicNames(1), []string{"chat", "news"})
		groups, _, err := r.Groups(tenant.ctx, "news", broker.Page{})
		r.ok(err)
		r.equal("groups", collect(groups, func(g broker.Group) string { return g.Name }), []string{"mine"})
		reports, err := r.Report(tenant.ctx)
		r.ok(err)
		r.equal("figures", collect(reports, func(t broker.TopicReport) []any { return []any{t.Name, len(t.Groups)} }), "[[news 1]]")
	}, guarded(), shards(2))
}

func TestTenantsShareAGroupButNoNamesOrReceipts(t *testing.T) {
	run(t, func(r *rig) {
		alice, bob := r.asNewKey("alice", on(access.Consume, "chat/alice")), r.asNewKey("bob", on(access.Consume, "chat/bob"))
		hers, his := alice.agents.worker("w", "alice"), bob.agents.worker("w", "bob")
		r.equal("consumers", r.agents.consumerNames(), []string{"alice/w", "bob/w"})
		r.sendAll(text("alice", "A"), text("bob", "B"))
		a, b := hers.receive(broker.Receive{Max: 9, RequestID: "same"}), his.receive(broker.Receive{Max: 9, RequestID: "same"})
		r.equal("deliveries", [][]string{idsOf(a), idsOf(b)}, "[[A] [B]]")

		both := broker.Settle{Topic: topic, Group: "agents", Action: broker.Ack, Receipts: []string{b[0].Receipt, a[0].Receipt}}
		r.refused(errOf(r.Settle(bob.ctx, both)), fault.Forbidden)
		r.refused(r.Leave(bob.ctx, topic, "agents", "alice/w"), fault.ConsumerNotFound)
		r.equal("in flight", r.agents.stats().InFlight, 2)
		his.leave()
		r.equal("consumers", r.agents.consumerNames(), []string{"alice/w"})
		a[0].ack()
	}, guarded())
}

func TestProducerIDIsTheKeysOwn(t *testing.T) {
	run(t, func(r *rig) {
		for _, name := range []string{"alice", "bob"} {
			tenant := r.asNewKey(name, on(access.Send, "chat/"+name))
			r.equal("result", tenant.pipeOnce(7, name), "0 false")
			r.equal("messages", len(r.readAll(name)), 1)
		}
	}, guarded())
}

// pipeOnce sends message 0 of a producer, as a resend, and returns its offset and whether it was a duplicate.
func (r *rig) pipeOnce(producer uint64, name string) string {
	r.t.Helper()
	p, err := r.NewPipeline(r.ctx, producer, 1, 1)
	r.ok(err)
	sending, err := p.Start(r.ctx, broker.Batch{Topic: topic, Messages: []broker.Outgoing{{Mailbox: name}}, Numbers: []uint64{0}})
	r.ok(err)
	results, err := sending.Wait(r.ctx)
	r.ok(cmp.Or(err, results[0].Err))
	return fmt.Sprint(results[0].Offset, results[0].Duplicate)
}

func TestSubscriptionDoesNotOutlastItsGrant(t *testing.T) {
	run(t, func(r *rig) {
		alice := r.asNewKey("alice", on(access.Consume, "chat/*"))
		for _, name := range []string{"bob", "*"} {
			r.editKey("alice", granting(on(access.Consume, "chat/*")))
			w := alice.agents.pushWorker("w", name)
			r.editKey("alice", granting(on(access.Consume, "chat/alice")))
			r.send("bob", name)
			r.refused(errOf(r.Receive(alice.ctx, w.request(broker.Receive{Max: 1}))), fault.Forbidden)
			r.equal("consumers", r.agents.consumerNames(), []string{})
			r.agents.unnamed("bob").take(name).wantAttempt(1).ack()
		}
	}, guarded())
}

func TestStreamIsNotDealtOtherMailboxesWhenItsGroupTurnsWildcard(t *testing.T) {
	run(t, func(r *rig) {
		alice := r.asNewKey("alice", on(access.Consume, "chat/alice"))
		s, err := r.Consume(alice.ctx, broker.Consume{Topic: topic, Group: "agents", Consumer: "w", Credit: 5, Mailboxes: []string{"alice"}})
		r.ok(err)
		defer s.Close()
		next := start(r, func() (broker.Pushed, error) { return s.Next(alice.ctx) })
		r.agents.configure(broker.GroupPatch{Wildcard: patch.Set(true)})
		r.send("bob", "B")
		r.sleep(time.Second)
		r.refused(next.wantError(), fault.Forbidden)
		r.equal("what it was given", next.result, broker.Pushed{})
		r.agents.worker("w", "*").take("B").wantAttempt(1)
	}, guarded())
}

func TestHeartbeatWithoutAGrantKeepsNoLease(t *testing.T) {
	run(t, func(r *rig) {
		w := r.asNewKey("alice", on(access.Consume, "chat/alice")).agents.pushWorker("w", "alice")
		r.send("alice", "A")
		w.take("A")
		w.liveFor(2 * time.Minute)
		r.equal("consumers", r.agents.consumerNames(), []string{"alice/w"})
		r.editKey("alice", granting(on(access.Send, "chat/alice")))
		w.liveFor(time.Minute)
		r.agents.worker("w", "alice").take("A")
	}, guarded())
}

// The contexts here are not tied to the key, as with a front end whose cut comes a moment late.
func TestNothingIsHandedOutOnceTheCallerHasLapsed(t *testing.T) {
	for name, lapse := range map[string]func(*rig){
		"revoked":  func(r *rig) { r.ok(r.RevokeKey(r.ctx, "app")) },
		"expired":  func(r *rig) { r.sleep(10 * time.Second) },
		"narrowed": func(r *rig) { r.editKey("app", granting(on(access.Send, "chat/*"))) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				app := r.asNewKey("app", on(access.Read|access.Consume, "chat/*")).asToken(10 * time.Second)
				reader, err := r.Follow(app.ctx, topic, "m", mailbox.Position{})
				r.ok(err)
				watch, err := r.WatchSupersedes(app.ctx, topic, "m")
				r.ok(err)
				w := app.agents.worker("w", "m")
				poll := start(r, func() (broker.Received, error) {
					return r.Receive(app.ctx, w.request(broker.Receive{Max: 1, Wait: time.Minute}))
				})
				lapse(r)
				r.agents.supersede("m", "stop")
				r.refused(poll.wantError(), fault.Unauthenticated)
				r.refused(errOf(reader.Next(app.ctx, 0)), fault.Unauthenticated)
				r.refused(errOf(watch.Next(app.ctx)), fault.Unauthenticated)
				r.agents.worker("w", "m").take("stop").wantAttempt(1)
			}, guarded())
		})
	}
}

func TestDeadLetterViewShowsEachCallerItsOwn(t *testing.T) {
	run(t, func(r *rig) {
		alice, bob := r.asNewKey("alice", on(access.Read, "chat/alice")), r.asNewKey("bob", on(access.Read, "chat/bob"))
		r.sendAll(text("alice", "A"), text("bob", "B"))
		for _, d := range r.agents.worker("w", "*").takeAll("A", "B") {
			d.reject("no")
		}
		view := func(caller *rig) (broker.Received, error) {
			return r.Receive(caller.ctx, broker.Receive{
				Member: broker.Member{Topic: "%DLQ%agents", Group: "audit", Consumer: "w"}, Max: 8, Wait: 5 * time.Second,
			})
		}
		ids := func(caller *rig) (ids []string) {
			for range 2 {
				got, err := view(caller)
				r.ok(err)
				for _, d := range got.Deliveries {
					ids = append(ids, string(d.Body))
					r.ok(errOf(r.Settle(caller.ctx, broker.Settle{Topic: "%DLQ%agents", Group: "audit", Action: broker.Ack, Receipts: []string{d.Receipt}})))
				}
			}
			return slices.Sorted(slices.Values(ids))
		}
		r.equal("alice's", ids(alice), []string{"A"})
		r.equal("bob's, in a group of the same name", ids(bob), []string{"B"})
		r.equal("root's", ids(r), []string{"A", "B"})
		r.refused(errOf(view(r.asNewKey("worker", on(access.Consume, "*/*")))), fault.Forbidden)
		r.refused(errOf(view(r.asNewKey("other", on(access.Read, "chat/*", "others")))), fault.Forbidden)
	}, guarded())
}

func TestOnlyItsProducersAreAskedAboutATransaction(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Transaction)
		r.sendAll(broker.Outgoing{Type: broker.Transaction, Content: mailbox.Content{ID: "T"}})
		ask := func(caller *rig) (broker.HeldMessage, error) {
			ctx, cancel := context.WithTimeout(caller.ctx, 20*time.Second)
			defer cancel()
			return r.AwaitCheck(ctx, []string{topic})
		}
		r.equal("a reader", errOf(ask(r.asNewKey("reader", on(access.Read, "chat/*"), on(access.Send, "chat/some*")))), context.DeadlineExceeded)
		held, err := ask(r.asNewKey("producer", on(access.Send, "chat/*")))
		r.equal("a producer", []any{held.ID, err}, []any{"T", nil})
	}, guarded())
}

func TestFloodOfSendsLeavesAcksAndSupersedes(t *testing.T) {
	run(t, func(r *rig) {
		app, other := r.asNewKey("app", on(access.Send|access.Consume|access.Supersede, "chat/*")), r.asNewKey("other", on(access.Send, "chat/*"))
		r.editKey("app", broker.KeyPatch{RateLimit: patch.Set(3)})
		w := app.agents.unnamed("m")
		app.send("m", "A", "B", "C")
		r.mentions(r.refused(app.trySend(text("m", "D")).Err, fault.RateLimited), "rate_limit of 3")
		other.send("n", "E")

		a := w.take("A")
		w.wantNothing()
		w.wantNothing()
		r.refused(errOf(r.Receive(app.ctx, w.request(broker.Receive{Max: 1}))), fault.RateLimited)
		for range 10 {
			a.extend(time.Minute)
		}
		a.ack()
		r.equal("skipped", app.agents.supersede("m", "stop").Supersede.Skipped, 2)
		r.wantStored("m", "A", "B", "C", "stop")

		began := time.Now()
		app.pipeOnce(1, "m")
		r.equal("a pipeline is held back for", time.Since(began).Round(10*time.Millisecond), 330*time.Millisecond)
		r.sleep(time.Second)
		app.send("m", "D")
	}, guarded())
}
