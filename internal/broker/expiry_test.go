package broker_test

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestExpiryIsNeverEarlyAndAtMostALittleLate(t *testing.T) {
	for _, expiration := range []time.Duration{time.Second, 15 * time.Second, time.Hour, 30 * day} {
		t.Run(expiration.String(), func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				r.setPolicy(mailbox.Overrides{Expiration: patch.Set(expiration), Retention: patch.Set(time.Duration(0))})
				r.send("m", "A")
				r.sleep(expiration / 2)
				r.send("m", "B")
				interrupt()
				r.sleep(expiration - time.Millisecond)
				r.wantMailboxes("m")
				r.sleep(max(expiration/10, 2*time.Second) + time.Millisecond)
				r.wantMailboxes()
				stats := r.topicStats()
				r.equal("figures", stats, broker.TopicStats{Sent: 2, SentBytes: stats.SentBytes, ExpiredMailboxes: 1, LostToExpiry: 2})
			})
		})
	}
}

func TestReadingAndAckingAreNotWrites(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		r.sleep(59 * time.Minute)
		r.agents.worker("w", "m").consume("A")
		r.wantStored("m", "A")
		r.sleep(7 * time.Minute)
		r.wantMailboxes()
	})
}

func TestChangedExpirySettingsAffectExistingMailboxes(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.send("m", "A")
		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(day)})
		r.sleep(3 * time.Hour)
		r.wantMailboxes("m")

		r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(false), Expiration: patch.Set(10 * time.Second)})
		r.sleep(2 * day)
		r.wantMailboxes("m")

		r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(true)})
		interrupt()
		r.sleep(2 * time.Second)
		r.wantMailboxes()

		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(30 * day)})
		r.send("m", "B")
		r.sleep(10 * time.Second)
		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(20 * time.Second)})
		interrupt()
		r.sleep(12 * time.Second)
		r.wantMailboxes()
	})
}

func TestUnsettledMessageHoldsOffExpiry(t *testing.T) {
	for name, join := range map[string]func(*rig){
		"named group":        func(r *rig) { r.agents.worker("w", "m") },
		"wildcard group":     func(r *rig) { r.agents.worker("w", "*") },
		"group of no cursor": func(r *rig) { r.agents.configure(broker.GroupPatch{}) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				join(r)
				r.send("m", "A", "B")
				r.sleep(7*day - time.Second)
				r.wantStored("m", "A", "B")
				r.sleep(6*time.Minute + time.Second)
				r.wantMailboxes()
				stats := r.topicStats()
				r.equal("lost", stats.LostToExpiry+stats.LostToRetention, 2)
				r.equal("backlog", r.agents.stats().Backlog, 0)
			})
		})
	}
}

func TestMailboxExpiresOnceNothingHoldsIt(t *testing.T) {
	for name, letGo := range map[string]func(*rig){
		"ack":           func(r *rig) { r.group("slow").worker("w", "m").consume("A") },
		"rewind":        func(r *rig) { r.group("slow").rewind("m", theEnd) },
		"group deleted": func(r *rig) { r.ok(r.DeleteGroup(r.ctx, topic, "slow")) },
		"setting":       func(r *rig) { r.setPolicy(mailbox.Overrides{KeepUnsettled: patch.Set(time.Hour)}) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.group("slow").worker("w", "m")
				r.send("m", "A")
				r.agents.worker("w", "m").consume("A")
				r.sleep(day)
				r.wantMailboxes("m")
				letGo(r)
				r.sleep(6 * time.Minute)
				r.wantMailboxes()
			})
		})
	}
}

func TestARunOfGroupDeletionsDoesNotPutOffExpiry(t *testing.T) {
	run(t, func(r *rig) {
		const between, mayBeLate = 400 * time.Millisecond, 5 // which makes two seconds
		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(time.Second)})
		names := []string{"m~0", "m~1", "m~2", "m~3", "m~4", "m~5", "m~6", "m~7"} // on one shard
		for _, name := range names {
			r.group("holds-"+name[2:]).worker("w", name)
			r.send(name, "A")
			r.agents.worker("w", name).consume("A")
		}
		r.sleep(time.Hour)
		r.wantMailboxes(names...)
		for i, name := range names {
			if i >= mayBeLate {
				_, err := r.Mailbox(r.ctx, topic, names[i-mayBeLate])
				r.refused(err, fault.MailboxNotFound)
			}
			r.ok(r.DeleteGroup(r.ctx, topic, "holds-"+name[2:]))
			r.sleep(between)
		}
		r.sleep((mayBeLate - 1) * between)
		r.wantMailboxes()
	})
}

func TestWithoutKeepUnsettledExpiryTakesUnreadMessagesAndCountsThem(t *testing.T) {
	run(t, func(r *rig) {
		r.setPolicy(mailbox.Overrides{KeepUnsettled: patch.Set(time.Duration(0))})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C")
		w.take("A").ack()
		r.sleep(66 * time.Minute)
		r.wantMailboxes()
		r.equal("lost", r.topicStats().LostToExpiry, 2)
	})
}

func TestNothingInFlightIsRemoved(t *testing.T) {
	run(t, func(r *rig) {
		r.setPolicy(mailbox.Overrides{
			Expiration: patch.Set(time.Minute), Retention: patch.Set(time.Minute), KeepUnsettled: patch.Set(time.Duration(0)),
		})
		r.send("m", "A")
		a := r.agents.worker("w", "m").take("A")
		a.extend(time.Hour)
		r.sleep(59 * time.Minute)
		r.wantStored("m", "A")
		a.ack()
		r.sleep(6 * time.Second)
		r.wantMailboxes()
	})
}

func TestExpiryDropsOverridesAndBoundaryButNotDeadLetters(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.override("m", mailbox.Overrides{MaxMessages: patch.Set[int64](1)})
		r.group("").supersede("m", "stop")
		w.take("stop").reject("no")
		r.sleep(2 * time.Hour)
		r.wantMailboxes()

		r.send("m", "A", "B")
		r.group("later").worker("w", "m").consume("A", "B")
		r.equal("dead letters", deadIDs(r.agents), []string{"stop"})
	})
}

func TestRetentionRemovesOldMessages(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(false), Retention: patch.Set(10 * time.Hour)})
		r.send("m", "A", "B")
		r.sleep(5 * time.Hour)
		r.send("m", "C")
		interrupt()
		r.sleep(5*time.Hour - time.Second)
		r.wantStored("m", "A", "B", "C")
		r.sleep(time.Hour + time.Second)
		r.wantStored("m", "C")
		r.sleep(5 * time.Hour)
		interrupt()
		box := r.mailbox("m")
		r.equal("an empty mailbox", []any{box.First, box.End, box.Bytes}, []int{3, 3, 0})
		r.equal("the next offset", r.send("m", "D")[0].Offset, 3)
	})
}

func TestRetentionOfZeroKeepsForEverUntilItIsChanged(t *testing.T) {
	run(t, func(r *rig) {
		r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(false), Retention: patch.Set(time.Duration(0))})
		r.send("m", "A")
		r.sleep(40 * day)
		r.wantStored("m", "A")
		r.setPolicy(mailbox.Overrides{Retention: patch.Set(time.Hour)})
		r.sleep(6 * time.Minute)
		r.wantStored("m")
	})
}

func TestUnsettledMessageHoldsOffRetention(t *testing.T) {
	run(t, func(r *rig) {
		r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(false), Retention: patch.Set(time.Hour), KeepUnsettled: patch.Set(day)})
		w := r.agents.worker("w", "m")
		r.send("m", "A", "B", "C")
		w.take("A").ack()
		r.sleep(day - time.Second)
		r.wantStored("m", "B", "C")
		r.send("m", "D")
		r.sleep(7 * time.Minute)
		r.wantStored("m", "D")
		r.equal("lost", r.topicStats().LostToRetention, 2)
		r.equal("backlog", r.agents.stats().Backlog, 1)
		w.consume("D")
	})
}

func TestMailboxOverridesItsTopic(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.sendToEach([]string{"brief", "forgetful", "plain"}, "A")
		r.override("brief", mailbox.Overrides{Expiration: patch.Set(10 * time.Second)})
		r.override("forgetful", mailbox.Overrides{AutoDelete: patch.Set(false)})
		r.override("forgetful", mailbox.Overrides{Retention: patch.Set(time.Minute)})
		interrupt()
		got := r.mailbox("forgetful").Overrides
		r.equal("overrides", []any{*got.AutoDelete.Value, *got.Retention.Value, got.Expiration.Value}, []any{false, time.Minute, nil})

		r.sleep(70 * time.Second)
		r.wantMailboxes("forgetful", "plain")
		r.wantStored("forgetful")
		r.wantStored("plain", "A")
		r.sleep(2 * time.Hour)
		r.wantMailboxes("forgetful")

		r.override("forgetful", mailbox.Overrides{AutoDelete: patch.Reset[bool]()})
		r.sleep(66 * time.Minute)
		r.wantMailboxes()
	})
}
