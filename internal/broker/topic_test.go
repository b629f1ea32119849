package broker_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestTopicNames(t *testing.T) {
	run(t, func(r *rig) {
		for _, name := range []string{"abc", "ABC", "a-b_9", strings.Repeat("t", 127), "x-rmq_sys_"} {
			_, created, err := r.PutTopic(r.ctx, name, broker.TopicPatch{})
			r.ok(err)
			r.equal(name+" is new", created, true)
		}
		for _, name := range []string{
			"", "ab", strings.Repeat("t", 128), "a.b", "a b", "a/b", "abé", "ab\x00", "abc\n",
			"xRMQ_SYS_TRANS_OP_HALF_TOPIC", "myBenchmarkTest1", "aTBW102", "OFFSET_MOVED_EVENTs", "SELF_TEST_TOPIC",
			"RMQ_SYS_TRANS_HALF_TOPIC", "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRACE_TOPIC",
			"rocketmq-broker-a", "rmq_sys_a", "%RETRY%a", "%DLQ%", "%DLQ%a b",
		} {
			r.refused(errOf(r.PutTopic(r.ctx, name, broker.TopicPatch{})), fault.InvalidTopic)
			r.refused(errOf(r.Send(r.ctx, name, []broker.Outgoing{text("m", "A")})), fault.InvalidTopic)
			r.refused(errOf(r.Route(r.ctx, name)), fault.InvalidTopic)
		}
		r.equal("topics", len(r.topicNames(0)), 5)
	})
}

func TestMailboxNames(t *testing.T) {
	run(t, func(r *rig) {
		good := []string{".a", "A", "_-.:@=~", "a", "a~b", "a~b~c", strings.Repeat("m", 128), "~"}
		r.sendToEach(good, "A")
		w := r.agents.worker("w")
		for _, name := range []string{"", ".", "..", "...", strings.Repeat("m", 129), "a b", "a/b", "a*", "é", "a\x00", "a\n", "%"} {
			r.refused(r.trySend(text(name, "A")).Err, fault.InvalidMailbox)
			r.refused(errOf(r.Supersede(r.ctx, topic, "", text(name, "stop"))), fault.InvalidMailbox)
			r.refused(errOf(r.PutMailbox(r.ctx, topic, name, mailbox.Overrides{})), fault.InvalidMailbox)
			r.refused(errOf(r.Read(r.ctx, topic, name, oldest, 0)), fault.InvalidMailbox)
			r.refused(errOf(r.Follow(r.ctx, topic, name, oldest)), fault.InvalidMailbox)
			r.refused(r.Subscribe(r.ctx, w.Member, broker.Add, []string{"fine", name}, oldest), fault.InvalidMailbox)
		}
		r.refused(r.trySend(text("*", "A")).Err, fault.InvalidMailbox)
		r.wantMailboxes(good...)
	}, shards(4))
}

func TestGroupNames(t *testing.T) {
	run(t, func(r *rig) {
		for _, name := range []string{"g", "G", "GID_a-9", strings.Repeat("g", 120)} {
			r.group(name).configure(broker.GroupPatch{})
		}
		for _, name := range []string{"", "a b", "a.b", "a/b", "é", "a--lane-canary", strings.Repeat("g", 121)} {
			r.refused(broker.CheckGroupName(name), fault.InvalidGroup)
			r.refused(errOf(r.PutGroup(r.ctx, topic, name, broker.GroupPatch{})), fault.InvalidGroup)
			r.refused(errOf(r.Receive(r.ctx, r.group(name).unnamed("*").request(broker.Receive{Max: 1}))), fault.InvalidGroup)
		}
		r.refused(errOf(r.Supersede(r.ctx, topic, "a b", text("m", "stop"))), fault.InvalidGroup)
		r.equal("groups", len(r.groupNames(0)), 4)
	})
}

func TestTopicSettingsAreKeptSetAndReset(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		defaults := broker.TopicSettings{
			Type:   broker.Lite,
			Policy: mailbox.Policy{AutoDelete: true, Expiration: time.Hour, Retention: 72 * time.Hour, KeepUnsettled: 7 * day},
		}
		made := r.configure(broker.TopicPatch{})
		r.equal("a new topic", []any{made.Name, made.State, age(made.CreatedAt), made.TopicSettings}, []any{topic, "active", "0s", defaults})

		r.configure(broker.TopicPatch{Description: patch.Set("talk"), MaxMailboxes: patch.Set[int64](5)})
		r.setPolicy(mailbox.Overrides{
			AutoDelete: patch.Set(false), Expiration: patch.Set(30 * day), Retention: patch.Set(time.Duration(0)),
			KeepUnsettled: patch.Set(time.Duration(0)), MaxMessages: patch.Set[int64](6), MaxBytes: patch.Set[int64](7000),
		})
		interrupt()
		got, err := r.Topic(r.ctx, topic)
		r.ok(err)
		r.equal("set", got.TopicSettings, broker.TopicSettings{
			Type: broker.Lite, Description: "talk", MaxMailboxes: 5,
			Policy: mailbox.Policy{Expiration: 30 * day, MaxMessages: 6, MaxBytes: 7000},
		})

		duration, count := patch.Reset[time.Duration](), patch.Reset[int64]()
		got, created, err := r.PutTopic(r.ctx, topic, broker.TopicPatch{
			Type: patch.Reset[broker.TopicType](), Description: patch.Reset[string](), MaxMailboxes: count,
			Overrides: mailbox.Overrides{
				AutoDelete: patch.Reset[bool](), Expiration: duration, Retention: duration, KeepUnsettled: duration,
				MaxMessages: count, MaxBytes: count,
			},
		})
		r.ok(err)
		r.equal("reset", []any{created, got.TopicSettings}, []any{false, defaults})
	})
}

func TestBadTopicSettingsAreRefusedByName(t *testing.T) {
	run(t, func(r *rig) {
		before := r.configure(broker.TopicPatch{})
		for _, bad := range []struct {
			setting string
			change  mailbox.Overrides
		}{
			{"expiration", mailbox.Overrides{Expiration: patch.Set(time.Second - 1)}},
			{"expiration", mailbox.Overrides{Expiration: patch.Set(30*day + 1)}},
			{"retention", mailbox.Overrides{Retention: patch.Set(-time.Second)}},
			{"keep_unsettled", mailbox.Overrides{KeepUnsettled: patch.Set(-time.Second)}},
			{"max_mailbox_messages", mailbox.Overrides{MaxMessages: patch.Set[int64](-1)}},
			{"max_mailbox_bytes", mailbox.Overrides{MaxBytes: patch.Set[int64](-1)}},
		} {
			change := broker.TopicPatch{Description: patch.Set("changed"), Overrides: bad.change}
			r.mentions(r.refused(errOf(r.PutTopic(r.ctx, topic, change)), fault.InvalidSetting), bad.setting)
			r.mentions(r.refused(errOf(r.PutMailbox(r.ctx, topic, "m", bad.change)), fault.InvalidSetting), bad.setting)
		}
		r.refused(errOf(r.PutTopic(r.ctx, topic, broker.TopicPatch{MaxMailboxes: patch.Set[int64](-1)})), fault.InvalidSetting)
		r.refused(errOf(r.PutTopic(r.ctx, topic, broker.TopicPatch{Type: patch.Set[broker.TopicType]("odd")})), fault.InvalidSetting, fault.Unsupported)
		r.equal("settings", r.configure(broker.TopicPatch{}).TopicSettings, before.TopicSettings)
		r.wantMailboxes()
	})
}

func TestFirstUseCreatesTopicGroupAndMailbox(t *testing.T) {
	for name, c := range map[string]struct {
		use    func(*rig)
		groups []string
	}{
		"send":      {func(r *rig) { r.send("m", "A") }, nil},
		"subscribe": {func(r *rig) { r.agents.worker("w", "m") }, []string{"agents"}},
		"supersede": {func(r *rig) { r.agents.supersede("m", "stop") }, []string{"agents"}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				c.use(r)
				r.crash()
				kind, err := r.Route(r.ctx, topic)
				r.ok(err)
				r.equal("type", kind, broker.Lite)
				r.equal("groups", r.groupNames(0), c.groups)
				r.wantMailboxes("m")
			})
		})
	}
}

func TestTopicIsNotFoundBeforeFirstUse(t *testing.T) {
	run(t, func(r *rig) {
		kind, err := r.Route(r.ctx, topic)
		r.ok(err)
		r.equal("type", kind, "")
		for _, err := range []error{
			errOf(r.Topic(r.ctx, topic)),
			errOf(r.TopicStats(r.ctx, topic)),
			errOf(r.PutGroup(r.ctx, topic, "agents", broker.GroupPatch{})),
			errOf(r.Groups(r.ctx, topic, broker.Page{})),
			errOf(r.Mailboxes(r.ctx, topic, "", broker.Page{})),
			errOf(r.Read(r.ctx, topic, "m", oldest, 0)),
			errOf(r.Follow(r.ctx, topic, "m", oldest)),
			r.DeleteTopic(r.ctx, topic, true),
		} {
			r.refused(err, fault.TopicNotFound)
		}
		r.equal("topics", r.topicNames(0), []string{})
	})
}

func TestReceiveWaitsForItsTopic(t *testing.T) {
	run(t, func(r *rig) {
		w := &worker{r: r, Member: broker.Member{Topic: topic, Group: "agents", Consumer: "w", Push: true}}
		waiting := w.poll(1)
		waiting.wantWaiting()
		r.equal("topics", r.topicNames(0), []string{})
		w.subscribe(broker.Add, "m")
		r.send("m", "A")
		waiting.take("A")
	})
}

func TestNothingIsCreatedOnFirstUseWhenThatIsOff(t *testing.T) {
	run(t, func(r *rig) {
		member := broker.Member{Topic: topic, Group: "agents", Consumer: "w"}
		uses := func() []error {
			return []error{
				r.Subscribe(r.ctx, member, broker.Add, []string{"m"}, oldest),
				errOf(r.Receive(r.ctx, broker.Receive{Member: member, Mailboxes: []string{"m"}, Max: 1})),
				errOf(r.Supersede(r.ctx, topic, "agents", text("m", "stop"))),
			}
		}
		for _, err := range append(uses(), errOf(r.Route(r.ctx, topic)), r.trySend(text("m", "A")).Err) {
			r.refused(err, fault.TopicNotFound)
		}
		r.configure(broker.TopicPatch{})
		for _, err := range uses() {
			r.refused(err, fault.GroupNotFound)
		}
		r.wantMailboxes()
		r.agents.configure(broker.GroupPatch{})
		r.ok(errors.Join(uses()...))
	}, noAutoCreate())
}

func TestDeletingTopicIsRefusedWhileItHasGroups(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		r.agents.worker("w", "m")
		r.group("audit").worker("w", "*")

		err := r.DeleteTopic(r.ctx, topic, false)
		r.mentions(r.refused(err, fault.TopicHasGroups), "agents", "audit")
		refusal, _ := errors.AsType[*fault.Error](err)
		r.equal("groups in the way", refusal.Groups, []string{"agents", "audit"})
		r.wantStored("m", "A")

		r.ok(r.DeleteGroup(r.ctx, topic, "agents"))
		r.ok(r.DeleteGroup(r.ctx, topic, "audit"))
		r.ok(r.DeleteTopic(r.ctx, topic, false))
		r.sleep(time.Second)
		r.refused(errOf(r.Topic(r.ctx, topic)), fault.TopicNotFound)
	})
}

func TestTopicNameUsedAgainStartsEmpty(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.configure(broker.TopicPatch{Description: patch.Set("old")})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B")
		w.take("A").reject("no")
		old := w.take("B")
		r.sleep(5 * time.Second)
		r.ok(r.DeleteTopic(r.ctx, topic, true))
		interrupt()

		r.equal("description", r.configure(broker.TopicPatch{}).Description, "")
		r.equal("figures", r.topicStats(), broker.TopicStats{})
		r.equal("groups", r.groupNames(0), []string{})
		r.wantMailboxes()
		r.send("m", "A", "B")
		w.take("A").ack()
		b := w.take("B")
		old.wantStale()
		b.ack()
		r.equal("dead letters", r.agents.deadLetters(), []broker.DeadLetter{})
	})
}

func TestGroupsOfOneNameOnTwoTopicsAreApart(t *testing.T) {
	run(t, func(r *rig) {
		elsewhere := r.agents.worker("w", "m")
		elsewhere.Topic = "elsewhere"
		r.ok(errOf(r.Send(r.ctx, "elsewhere", []broker.Outgoing{text("m", "X")})))
		r.send("m", "A")
		r.agents.supersede("m", "stop")
		x := elsewhere.take("X")
		w := r.agents.worker("w", "m")
		stop := w.take("stop")

		outcomes, err := r.Settle(r.ctx, broker.Settle{Topic: topic, Group: "agents", Receipts: []string{x.Receipt}})
		if err != nil {
			r.refused(err, fault.InvalidReceipt)
		} else {
			r.equal("another topic's receipt is stale", outcomes[0].Stale, true)
		}
		r.equal("in flight", r.agents.stats().InFlight, 1)
		stop.ack()
	})
}

func TestInstanceIDBelongsToTheStore(t *testing.T) {
	run(t, func(r *rig) {
		id := r.Instance()
		r.crash()
		r.equal("after a restart", r.Instance(), id)
		r.equal("another store has the same", newRig(r.t).Instance() == id, false)
	})
}

func TestReportHasEveryTopicAndGroup(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "*")
		r.send("m", "A", "B")
		r.send("n", "C")
		w.receive(broker.Receive{Max: 1})
		reports, err := r.Report(r.ctx)
		r.ok(err)
		r.equal("report", reports, []broker.TopicReport{
			{Name: topic, Stats: r.topicStats(), Groups: map[string]broker.GroupStats{"agents": r.agents.stats()}},
		})
		stats := reports[0].Stats
		r.equal("figures", stats, broker.TopicStats{Mailboxes: 2, Messages: 3, Bytes: stats.Bytes, Sent: 3, SentBytes: stats.SentBytes})
		r.between("bytes sent", stats.SentBytes, 3, stats.Bytes)
	}, shards(4))
}
