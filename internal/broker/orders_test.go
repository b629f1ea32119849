package broker_test

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestPropertiesActAsOrdersAndAreRemoved(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		order := func(id string, keysAndValues ...string) broker.Outgoing {
			return withProperties(text("m", id), append(keysAndValues, "kept", "yes")...)
		}
		r.sendAll(order("A", "cubby_if_idle", "agents"), order("old", "cubby_ttl", "1s"), order("hint", "cubby_steer", "*"))
		r.wantRefused(order("B", "cubby_if_idle", "agents"), fault.Busy)
		w.take("hint").ack()
		a := w.take("A")
		r.sendAll(order("D", "cubby_fence", a.Receipt), order("stop", "cubby_supersede", "agents", "cubby_through", "0"))
		r.sleep(2 * time.Second)
		interrupt()
		r.wantRefused(order("E", "cubby_fence", a.Receipt), fault.Fenced)
		a.nack(0)
		w.consume("stop", "D")
		for _, m := range r.readAll("m") {
			r.equal("the properties of "+m.ID, m.Properties, properties("kept", "yes"))
		}
	})
}

func TestRefusedOrdersChangeNothing(t *testing.T) {
	run(t, func(r *rig) {
		w, stranger, fromEnd := r.agents.worker("w", "m"), r.group("stranger"), r.group("from-end")
		r.sendAll(text("m", "A"), text("m", "B"), text("full", "X"))
		r.override("full", mailbox.Overrides{MaxMessages: patch.Set[int64](1)})
		fromEnd.configure(broker.GroupPatch{Start: patch.Set(broker.StartEnd)})
		stale := w.take("A")
		stale.ack()
		live := w.take("B")
		state := func() []any {
			return []any{r.topicStats(), r.agents.stats(), r.groupNames(0), r.mailboxNames("", 0), r.mailbox("m"), r.store.journalled.Load()}
		}
		orders := func(keysAndValues ...string) broker.Outgoing { return withProperties(text("m", "x"), keysAndValues...) }
		before := state()
		for _, bad := range []struct {
			out  broker.Outgoing
			code fault.Code
		}{
			{orders("cubby_steer", "a", "cubby_supersede", "a"), fault.InvalidArgument},
			{orders("cubby_steer", "a", "cubby_steer", "b"), fault.InvalidProperty},
			{orders("cubby_steer", ""), fault.InvalidProperty},
			{orders("cubby_if_idle", " "), fault.InvalidProperty},
			{orders("cubby_supercede", "*"), fault.InvalidProperty},
			{orders("Cubby-If-Idle", "agents"), fault.InvalidProperty},
			{orders(" cubby_ttl", "1s"), fault.InvalidProperty},
			{orders("cubby_steer", "no spaces"), fault.InvalidGroup},
			{orders("cubby_through", "1"), fault.InvalidArgument},
			{orders("cubby_steer", "a", "cubby_through", "1"), fault.InvalidArgument},
			{orders("cubby_supersede", "a", "cubby_through", "-1"), fault.InvalidProperty},
			{orders("cubby_ttl", "soon"), fault.InvalidProperty},
			{orders("cubby_ttl", "0s"), fault.InvalidArgument},
			{lasting(orders("cubby_ttl", "1s"), time.Minute), fault.InvalidProperty},
			{lasting(orders(), 3651*day), fault.InvalidArgument},
			{orders("cubby_if_idle", "*"), fault.InvalidGroup},
			{orders("cubby_fence", "made up"), fault.InvalidReceipt},
			{live.fenced("m2", "x"), fault.InvalidArgument},
			{stale.fenced("m~child", "x"), fault.Fenced},
			{orders("cubby_steer", "stranger", "cubby_fence", stale.Receipt), fault.Fenced},
			{orders("cubby_supersede", "stranger", "cubby_if_idle", "agents"), fault.Busy},
			{stranger.ifIdle("m", "x"), fault.Busy},
			{stranger.steering("full", "x"), fault.MailboxFull},
			{stranger.stopThrough("m", "x", 2), fault.MessageNotFound},
			{stranger.stopThrough("missing", "x", 0), fault.MessageNotFound},
			{fromEnd.stopThrough("m", "x", 1), fault.TooLate},
			{r.agents.stopThrough("m", "x", 0), fault.TooLate},
		} {
			r.wantRefused(bad.out, bad.code)
		}
		r.equal("the state", state(), before)
	})
}

func TestUnorderedTopicTakesNoOrderButTTL(t *testing.T) {
	run(t, func(r *rig) {
		r.enqueue("A")
		a := r.agents.worker("w", "*").take("A")
		for _, out := range []broker.Outgoing{r.agents.steering("", "x"), r.agents.stopThrough("", "x", 0), r.agents.ifIdle("", "x"), a.fenced("", "x")} {
			r.wantRefused(out, fault.WrongType)
		}
		queue := r.mailboxNames("", 0)[0]
		r.refused(r.Withdraw(r.ctx, topic, queue, 0), fault.WrongType)
		r.agents.wantStatuses(queue, "-")
	})
}

func TestTurnControlNeedsItsRights(t *testing.T) {
	run(t, func(root *rig) {
		root.group("audit").worker("a", "m")
		root.send("m", "A", "B")
		a := root.agents.worker("w", "m").take("A")

		r := root.asNewKey("sender", on(access.Send|access.Read, "chat/m*"), on(access.Consume, "chat/m", "audit"), on(access.Consume, "chat/other"))
		r.wantRefused(r.agents.steering("m", "x"), fault.Forbidden)
		r.wantRefused(withProperties(text("m", "x"), "cubby_steer", "agents"), fault.Forbidden)
		r.refused(r.Withdraw(r.ctx, topic, "m", 1), fault.Forbidden)
		r.wantRefused(a.fenced("m~reply", "x"), fault.Forbidden)
		r.wantRefused(r.agents.ifIdle("m", "x"), fault.Busy)

		r = root.asNewKey("one-group", on(access.Supersede|access.Send|access.Consume|access.Read, "chat/m", "agents"))
		r.agents.steer("m", "hint")
		r.sendAll(a.fenced("m", "C"))
		r.wantRefused(a.fenced("m~reply", "x"), fault.Forbidden)
		r.wantRefused(r.everyone().steering("m", "x"), fault.Forbidden)
		r.wantRefused(r.group("audit").ifIdle("m", "x"), fault.Forbidden)
		r.refused(r.Withdraw(r.ctx, topic, "m", 1), fault.Forbidden)
		r.agents.wantStatuses("m", "in_flight", "queued", "queued", "queued")
		r.group("audit").wantStatuses("m", "-", "-", "-", "-")

		r = root.asNewKey("all-groups", on(access.Supersede, "chat/m"))
		r.withdraw("m", 1)
		r.everyone().steer("m", "for all")
		r.refused(r.Withdraw(r.ctx, topic, "other", 0), fault.Forbidden)
	}, guarded())
}

func TestOnlyOrdersLoseTheSpacesAroundThem(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "m")
		r.sendAll(text("m", "A"), withProperties(text("m", "stop"),
			"cubby_supersede", " agents\r\n", "cubby_ttl", " 1h ", "cubby_lane", "canary ", "cubby_own", " 1 ", " name ", " 2\r\n"))
		w.consume("stop")
		r.equal("the properties", r.readAll("m")[1].Properties, properties("cubby_lane", "canary", "cubby_own", " 1 ", " name ", " 2\r\n"))
	})
}
