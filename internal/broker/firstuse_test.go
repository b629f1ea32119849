package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestTenantGivesOthersMailboxesNoGroup(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.FIFO)
		alice := r.asNewKey("alice", on(access.Supersede, "chat/alice"))
		stop := func(caller *rig, group string) error {
			return errOf(r.Supersede(caller.ctx, topic, group, text("alice", group)))
		}
		r.refused(stop(alice, "typo"), fault.Forbidden)
		r.refused(stop(alice.asToken(time.Minute, on(access.Supersede, "chat/alice", "typo")), "typo"), fault.Forbidden)
		r.refused(r.SendWill(r.ctx, topic, withProperties(text("alice", "will"), broker.PropertySupersede, "typo")), fault.Forbidden)
		r.equal("groups", r.groupNames(0), []string{})

		r.ok(stop(r.asNewKey("named", on(access.Supersede, "chat/alice", "planned")), "planned"))
		r.ok(stop(r.asNewKey("whole", on(access.Supersede, "chat/*")), "wide"))
		r.ok(stop(alice, "wide"))
		r.equal("groups", r.groupNames(0), []string{"planned", "wide"})
	}, guarded())
}

func TestFirstUseLeavesGroupsForOthers(t *testing.T) {
	run(t, func(r *rig) {
		alice := r.asNewKey("alice", on(access.Consume|access.Read, "chat/alice*"))
		join := func(caller *rig, topic, group string, names ...string) error {
			return errOf(r.Receive(caller.ctx, broker.Receive{Member: broker.Member{Topic: topic, Group: group}, Mailboxes: names, Max: 1}))
		}
		for i := range 999 {
			r.group(fmt.Sprint("g", i)).configure(broker.GroupPatch{})
		}
		r.mentions(r.refused(join(alice, topic, "last"), fault.Forbidden), "name each")
		r.ok(join(alice, topic, "last", "alice"))
		r.mentions(r.refused(join(alice, topic, "extra", "alice"), fault.TooManyGroups), "1000")
		r.ok(join(alice, topic, "last", "alice"))
		r.ok(join(r.asNewKey("bob", on(access.Consume, "chat/bob", "bobs")), topic, "bobs", "bob"))
		r.ok(join(r, topic, "extra", "bob"))

		for i := range 48 {
			r.ok(join(alice, "%DLQ%last", fmt.Sprint("g", i)))
		}
		r.refused(join(alice, "%DLQ%last", "extra"), fault.TooManyGroups)
		r.ok(join(r, "%DLQ%last", "extra"))
	}, guarded(), shards(1))
}

func TestWithoutNewTopicsNothingBringsATopicBack(t *testing.T) {
	run(t, func(r *rig) {
		ctx := broker.WithoutNewTopics(r.ctx)
		r.configure(broker.TopicPatch{})
		r.ok(errOf(r.Supersede(ctx, topic, "agents", text("m", "stop"))))
		r.ok(r.DeleteTopic(r.ctx, topic, true))

		_, _, err := r.PutTopic(ctx, topic, broker.TopicPatch{})
		r.refused(err, fault.TopicNotFound)
		r.refused(errOf(r.Supersede(ctx, topic, "agents", text("m", "stop"))), fault.TopicNotFound)
		r.equal("topics", r.topicNames(0), []string{})
	})
}

func TestARefusedFirstMessageCreatesNoTopic(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A", "B")
		w := r.agents.worker("w", "m")
		over := w.take("A")
		over.ack()
		running := w.take("B")
		first := func(out broker.Outgoing) error {
			results, err := r.Send(r.ctx, "fresh", []broker.Outgoing{out})
			r.ok(err)
			return results[0].Err
		}
		r.refused(first(over.fenced("m", "late")), fault.Fenced)
		r.refused(first(running.fenced("other", "astray")), fault.InvalidArgument)
		r.refused(first(withOrders(text("m", "garbled"), broker.Orders{Fence: "nonsense"})), fault.InvalidReceipt)
		r.refused(first(r.agents.stopThrough("m", "stop", 0)), fault.MessageNotFound)
		r.equal("topics", r.topicNames(0), []string{topic})

		r.ok(first(running.fenced("m", "reply")))
		r.equal("topics", r.topicNames(0), []string{topic, "fresh"})
	})
}

func TestARefusedControlMessageCreatesNoGroup(t *testing.T) {
	run(t, func(r *rig) {
		r.configure(broker.TopicPatch{MaxMailboxes: patch.Set[int64](2)})
		groups := numbered("g", mailbox.MaxGroups)
		for _, name := range groups {
			r.group(name).supersede("crowded", name)
		}
		r.wantRefused(r.group("extra").steering("crowded", "hint"), fault.TooManyGroups)
		r.agents.supersede("last", "stop") // trying it first must not use up the room
		r.wantRefused(r.group("extra").steering("beyond", "hint"), fault.TooManyMailboxes)
		r.refused(errOf(r.Supersede(r.ctx, topic, "extra", text("beyond", "stop"))), fault.TooManyMailboxes)
		r.equal("groups", r.groupNames(0), slices.Sorted(slices.Values(append(groups, "agents"))))
		r.wantMailboxes("crowded", "last")
	})
}

func TestFullMQTTQueueIsNamedOnlyToWhoeverReadsEverything(t *testing.T) {
	run(t, func(r *rig) {
		submitAs := func(caller *rig, client string) func(...exchange.Request) error {
			s, err := r.NewSession(caller.ctx, client)
			r.ok(err)
			r.ok(errOf(s.Connect(caller.ctx, exchange.Connect{})))
			return func(requests ...exchange.Request) error {
				results, err := s.Submit(caller.ctx, requests)
				r.ok(err)
				return results[len(results)-1].Refusal.Err()
			}
		}
		onNews := access.Grant{MQTT: "news", Rights: access.Send | access.Read}
		alice, bob := submitAs(r.asNewKey("alice", onNews), "phone"), submitAs(r.asNewKey("bob", onNews), "tablet")
		publish := exchange.Request{Verb: exchange.Publish, Message: &exchange.Message{Topic: "news", QoS: 1}}
		r.ok(alice(exchange.Request{Verb: exchange.Subscribe, Subscription: &exchange.Subscription{Filter: "news", QoS: 1}}))
		r.ok(bob(slices.Repeat([]exchange.Request{publish}, exchange.MaxQueued)...))

		refusal := bob(publish)
		r.mentions(r.refused(refusal, fault.MailboxFull), "queue is full")
		r.equal("bob learns whose", strings.Contains(refusal.Error(), "alice") || strings.Contains(refusal.Error(), "phone"), false)
		r.mentions(r.refused(submitAs(r, "desk")(publish), fault.MailboxFull), "alice/phone")
	}, guarded(), shards(1))
}

func TestSessionOfARevokedKeyGivesItsLeasesBack(t *testing.T) {
	run(t, func(r *rig) {
		alice := r.asNewKey("alice", on(access.Consume, "chat/m"))
		s, err := r.NewSession(alice.ctx, "phone")
		r.ok(err)
		r.send("m", "A")
		alice.agents.worker("w", "m").take("A")
		other := r.agents.worker("w", "m")
		r.ok(r.RevokeKey(r.ctx, "alice"))
		r.ok(s.Leave(alice.ctx, topic, "agents", "w"))
		r.equal("consumers", r.agents.consumerNames(), []string{"w"})
		other.take("A").wantAttempt(1)
	}, guarded())
}
