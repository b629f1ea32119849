package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

// eachOrder plays a story on an ordered and an unordered topic, with each
// interruption. Its send gives each message a mailbox of its own, if any.
func eachOrder(t *testing.T, story func(r *rig, send func(id string, keysAndValues ...string), interrupt func())) {
	for _, kind := range []broker.TopicType{broker.Lite, broker.Normal} {
		t.Run(string(kind), func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				r.create(kind)
				story(r, func(id string, keysAndValues ...string) {
					r.t.Helper()
					out := withProperties(text("", id), keysAndValues...)
					if kind.IsOrdered() {
						out.Mailbox = id
					}
					r.sendAll(out)
				}, interrupt)
			}, shards(2))
		})
	}
}

var anything broker.Wants

func sql(condition string) broker.Wants { return broker.Wants{Filter: broker.Filter{SQL: condition}} }

func TestTheFirstRuleThatTakesAMessagePicksItsLane(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.agents.setRule("eu", matching("region = 'eu'"))
		r.agents.setRule("large", matching("size > 10"))
		eu, large := r.agents.join("e", "eu", anything), r.agents.join("l", "large", anything)
		ada, rest := r.agents.join("a", "ada", anything), r.agents.join("d", "", anything)
		send("A", "region", "eu", "size", "20")
		send("B", "size", "20")
		send("C", "cubby_lane", "ada")
		send("D", "cubby_lane", "nobody")
		send("E", "cubby_lane", "eu")
		interrupt()
		rest.wantAll("D", "E")
		large.wantAll("B")
		ada.wantAll("C")
		r.equal("waiting in eu", r.agents.lane("eu").Waiting, int64(1))
		eu.wantAll("A")
		interrupt()
		r.equal("acked", collect(r.agents.lanes(), func(l broker.Lane) any { return []any{l.Name, l.Acked} }),
			[]any{[]any{"eu", int64(1)}, []any{"large", int64(1)}, []any{"ada", int64(1)}, []any{"default", int64(2)}})
	})
}

func TestRaisingAPercentageOnlyAdds(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Lite)
		canary, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		names := numbered("m", 2000)
		var before []string
		for _, share := range []float64{0, 5, 25, 100} {
			r.agents.setRule("canary", percent(share))
			r.sendToEach(names, time.Now().String())
			r.sleep(time.Second)
			var mine []string
			for got := canary.receive(broker.Receive{Max: 1000}); len(got) > 0; got = canary.receive(broker.Receive{Max: 1000}) {
				r.ackAll(got)
				mine = append(mine, collect(got, func(d delivery) string { return d.Mailbox })...)
			}
			r.between("the canary's mailboxes", int64(len(mine)), int64(share*17), int64(share*23))
			r.equal("the rest", len(rest.drain()), len(names)-len(mine))
			r.equal("one left the canary", slices.ContainsFunc(before, func(name string) bool { return !slices.Contains(mine, name) }), false)
			before = mine
		}
	}, shards(4))
}

func TestARuleChangeAppliesToTheBacklog(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.agents.setRule("canary", withFallback(percent(100), "hold", 0))
		rest := r.agents.join("d", "", anything)
		send("A", "v", "1")
		send("B", "v", "2")
		rest.wantNothing()
		interrupt()
		r.agents.setRule("canary", matching("v = 2"))
		interrupt()
		rest.wantAll("A")
		r.ok(r.DeleteLane(r.ctx, topic, "agents", "canary"))
		rest.wantAll("B")
		r.refused(errOf(r.Lane(r.ctx, topic, "agents", "canary")), fault.LaneNotFound)
	})
}

func TestFallbacks(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		for _, fallback := range []broker.Fallback{"default", "hold", "dead_letter"} {
			r.agents.setRule("to-"+string(fallback), withFallback(matching("way = '"+string(fallback)+"'"), fallback, 20*time.Second))
			send(string(fallback), "way", string(fallback))
		}
		rest := r.agents.join("d", "", anything)
		interrupt()
		r.sleep(19 * time.Second)
		rest.wantNothing()
		r.equal("dead letters within the grace", deadIDs(r.agents), []string(nil))
		r.sleep(2 * time.Second)
		rest.wantAll("default")
		r.equal("dead letters", deadIDs(r.agents), []string{"dead_letter"})
		held := r.agents.lane("to-hold")
		r.equal("the lane that holds", []any{held.Vacant, held.Waiting}, []any{true, int64(1)})
		interrupt()
		r.agents.join("h", "to-hold", anything).wantAll("hold")
	})
}

func TestAnOrderedMailboxChangesLaneOnlyWhenNothingIsInFlight(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.agents.configure(broker.GroupPatch{Window: patch.Set(10)})
		r.agents.setRule("canary", matching("v = 2"))
		canary, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		r.sendAll(text("m", "A"), text("m", "B"), withProperties(text("m", "C"), "v", "2"), text("m", "D"))
		got := rest.takeAll("A", "B")
		got[0].ack()
		interrupt()
		canary.wantNothing()
		rest.wantNothing()
		got[1].ack()
		rest.wantNothing()
		c := canary.take("C")
		rest.wantNothing()

		// The control message follows the holder, whatever the rules say by now.
		r.ok(r.DeleteLane(r.ctx, topic, "agents", "canary"))
		r.agents.supersede("m", "stop")
		interrupt()
		rest.wantNothing()
		canary.take("stop").ack()
		c.ack()
	})
}

func TestAControlMessageWaitsForNoLaneAndNoFilter(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Lite)
		r.agents.setRule("canary", withFallback(percent(100), "hold", 0))
		ada, rest := r.agents.join("a", "ada", anything), r.agents.join("d", "", sql("never = 1"))
		r.send("m", "A")
		r.agents.supersede("m", "stop")
		ada.wantNothing()
		rest.consume("stop")
	})
}

func TestANamedSubscriptionIgnoresLanesButNotItsFilter(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.create(broker.Lite)
		r.agents.setRule("canary", percent(100))
		canary, named := r.agents.join("c", "canary", anything), r.agents.worker("n", "m")
		named.wants = sql("keep = TRUE")
		r.sendAll(text("m", "A"), withProperties(text("m", "B"), "keep", "true"))
		interrupt()
		canary.wantNothing()
		named.consume("B")
		r.equal("filtered", r.agents.stats().Filtered, int64(1))
	})
}

func TestASubscriberByNameKeepsItsLaneAndFilterAcrossARestart(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		w.Lane, w.wants = "eu", sql("a = 1")
		w.wantNothing()
		interrupt()
		r.equal("consumers of its lane", r.agents.lane("eu").Consumers, 1)
		other := broker.Member{Topic: topic, Group: "agents", Consumer: "other", Lane: "eu"}
		r.refused(errOf(r.Receive(r.ctx, broker.Receive{Member: other})), fault.FilterConflict)
	})
}

func TestAConsumerMayBringItsRule(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		bring := func(name string, share float64) *broker.Rule {
			who := broker.Member{Topic: topic, Group: "agents", Consumer: name, Lane: "canary"}
			got, err := r.Receive(r.ctx, broker.Receive{Member: who, Wants: broker.Wants{Rule: new(percent(share))}})
			r.ok(err)
			return got.Overruled
		}
		r.equal("the first is overruled", bring("x", 5) != nil, false)
		r.equal("the rule that wins", *bring("y", 50), broker.Rule{Name: "canary", Percent: 5, Fallback: "default", Grace: 30 * time.Second})
	})
}

func TestBadRulesAndFiltersAreRefused(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		put := func(lane string, rule broker.RulePatch) error {
			return errOf(r.PutLane(r.ctx, topic, "agents", lane, rule))
		}
		r.mentions(r.refused(put("canary", matching("a = 1 AND")), fault.InvalidFilter), "character 10")
		r.refused(put("canary", broker.RulePatch{}), fault.InvalidSetting)
		r.refused(put("canary", percent(101)), fault.InvalidSetting)
		r.refused(put("canary", percent(0.001)), fault.InvalidSetting)
		r.refused(put("canary", withFallback(percent(1), "drop", 0)), fault.InvalidSetting)
		r.refused(put("no lane", percent(1)), fault.InvalidLane)
		twice := percent(1)
		twice.Name = "canary"
		r.refused(errOf(r.PutGroup(r.ctx, topic, "agents", broker.GroupPatch{Lanes: patch.Set([]broker.RulePatch{twice, twice})})), fault.InvalidSetting)
		who := broker.Member{Topic: topic, Group: "agents", Consumer: "x"}
		r.mentions(r.refused(errOf(r.Receive(r.ctx, broker.Receive{Member: who, Wants: sql("a != 1")})), fault.InvalidFilter), "character 3")
		r.equal("groups", r.groupNames(0), []string(nil))

		for _, lane := range numbered("lane", broker.MaxRules) {
			r.ok(put(lane, percent(1)))
			r.agents.join(lane, lane, anything)
		}
		r.refused(put(numbered("lane", broker.MaxRules)[0], broker.RulePatch{Percent: patch.Reset[float64]()}), fault.InvalidSetting)
		r.refused(put("more", percent(1)), fault.TooManyLanes)
		who.Consumer, who.Lane = numbered("lane", broker.MaxRules)[0], broker.DefaultLane
		r.refused(errOf(r.Receive(r.ctx, broker.Receive{Member: who, Wants: broker.Wants{Rule: new(percent(1))}})), fault.TooManyLanes)
		r.equal("the consumers of its old lane", r.agents.lane(who.Consumer).Consumers, 1)
		who.Consumer, who.Lane = "x", "more"
		r.refused(errOf(r.Receive(r.ctx, broker.Receive{Member: who})), fault.TooManyLanes)
	})
}

func TestOldAndNewWorkersWithDifferentFilters(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		old := r.agents.join("old", "", sql("kind = 'old'"))
		interrupt()
		newer := broker.Receive{Member: broker.Member{Topic: topic, Group: "agents", Consumer: "new"}, Wants: sql("kind = 'new'"), Mailboxes: []string{"*"}}
		r.mentions(r.refused(errOf(r.Receive(r.ctx, newer)), fault.FilterConflict), "kind = 'old'", "kind = 'new'")
		r.equal("consumers", r.agents.consumerNames(), []string{"old"})

		next := r.agents.join("new", "next", newer.Wants)
		send("A", "kind", "old")
		send("B", "kind", "new")
		send("C", "kind", "old", "cubby_lane", "next")
		send("D", "kind", "new", "cubby_lane", "next")
		interrupt()
		old.wantAll("A")
		next.wantAll("D")
		r.equal("filtered", collect(r.agents.lanes(), func(l broker.Lane) int64 { return l.Filtered }), []int64{1, 1})

		// With nobody in the lane its filter waits, and the next consumer's replaces it.
		old.leave()
		send("E", "kind", "new")
		interrupt()
		r.agents.join("newer", "", newer.Wants).wantAll("E")
	})
}

func TestALaneNameInAnotherCaseIsVisible(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		r.agents.setRule("Canary", percent(5))
		r.agents.join("c", "canary", anything)
		r.equal("name, rule and consumers", collect(r.agents.lanes(), func(l broker.Lane) any { return []any{l.Name, l.Rule != nil, l.Consumers} }),
			[]any{[]any{"Canary", true, 0}, []any{"canary", false, 1}, []any{"default", false, 0}})
	})
}

func TestACanaryThatRestartsWithinItsGraceSpillsNothing(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), interrupt func()) {
		r.agents.setRule("canary", percent(100))
		canary, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		canary.liveFor(time.Minute, rest)
		send("A")
		canary.take("A")
		canary.leave()
		send("B")
		interrupt()
		r.sleep(29 * time.Second)
		rest.wantNothing()
		r.agents.join("c2", "canary", anything).wantAll("A", "B")
	})
}

func TestWhatADeadCanaryHeldIsRepeatedAndNothingIsLost(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), _ func()) {
		r.agents.setRule("canary", percent(100))
		canary, rest := r.agents.join("c", "canary", anything), r.agents.join("d", "", anything)
		send("acked")
		canary.take("acked").ack()
		send("held")
		canary.take("held")
		send("waiting")
		rest.liveFor(2 * time.Minute)
		got := rest.receive(broker.Receive{Max: 10})
		attempts := map[string]int{}
		for _, d := range got {
			attempts[d.ID] = d.Attempt
		}
		r.equal("attempts", attempts, map[string]int{"held": 2, "waiting": 1})
	})
}

func TestALaneOfCallersWithNoNameStaysBetweenCalls(t *testing.T) {
	eachOrder(t, func(r *rig, send func(string, ...string), _ func()) {
		ada, rest := r.agents.join("", "ada", anything), r.agents.join("d", "", anything)
		send("A", "cubby_lane", "ada")
		rest.wantNothing()
		ada.wantAll("A")
		send("B", "cubby_lane", "ada")
		rest.liveFor(40 * time.Second)
		rest.wantAll("B")
	})
}

func TestCallersWithNoNameCannotTakeTurnsWithTheirFilters(t *testing.T) {
	for _, names := range []string{"*", "m"} {
		t.Run(names, func(t *testing.T) {
			run(t, func(r *rig) {
				r.create(broker.Lite)
				call := func(wants broker.Wants) error {
					return errOf(r.Receive(r.ctx, broker.Receive{Member: broker.Member{Topic: topic, Group: "agents"}, Wants: wants, Mailboxes: []string{names}}))
				}
				r.ok(call(anything))
				r.ok(call(sql("kind = 'a'")))
				r.sleep(30 * time.Second)
				r.mentions(r.refused(call(sql("kind = 'b'")), fault.FilterConflict), "wait 6s")
				r.refused(call(anything), fault.FilterConflict)
				r.sleep(6 * time.Second)
				r.ok(call(sql("kind = 'b'")))
			})
		})
	}
}

func TestARefusedWildcardConsumerLeavesItsGroupAsItWas(t *testing.T) {
	run(t, func(r *rig) {
		w := r.agents.worker("w", "mine")
		w.wantNothing()
		r.send("other", "A")
		who := broker.Member{Topic: topic, Group: "agents", Consumer: "x"}
		r.refused(errOf(r.Receive(r.ctx, broker.Receive{Member: who, Wants: sql("a = 1"), Mailboxes: []string{"*"}})), fault.FilterConflict)
		r.refused(errOf(r.Receive(r.ctx, broker.Receive{Member: who, Wants: broker.Wants{Rule: new(percent(5))}})), fault.InvalidLane)
		r.equal("the backlog", r.agents.stats().Backlog, int64(0))
	})
}

func TestALaneThatHoldsItsShareOfLeasesStarvesNoSubscriberByName(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Lite)
		r.agents.setRule("canary", percent(100))
		canary, named := r.agents.join("c", "canary", anything), r.agents.worker("n", "mine")
		r.sendToEach(numbered("m", 3000), "stuck")
		for more := true; more; {
			more = len(canary.receive(broker.Receive{Max: broker.MaxBatch})) > 0
		}
		r.between("what the canary holds", r.agents.lane("canary").InFlight, 2000, 2100)
		r.send("mine", "A")
		named.consume("A")
	}, memory(1<<20))
}

func TestAStuckLaneCostsTheOthersNothing(t *testing.T) {
	run(t, func(r *rig) {
		r.create(broker.Normal)
		r.agents.setRule("canary", withFallback(matching("v = 2"), "hold", 0))
		rest := r.agents.join("d", "", anything)
		round := func(name string) []string {
			stuck := r.enqueueMany(name, 15_000, "v", "2")
			rest.wantAll(r.enqueueMany("free"+name, 100)...)
			r.sleep(time.Second)
			return stuck
		}
		stuck := round("a")
		r.equal("waiting", r.agents.lane("canary").Waiting, int64(15_000))
		r.sleep(10 * time.Second)
		before := r.store.traffic()
		rest.wantAll(r.enqueueMany("later", 100)...)
		r.between("storage traffic for the default lane", r.store.traffic()-before, 1, 100<<10)

		r.crash()
		stuck = append(stuck, round("b")...)
		r.ok(r.DeleteLane(r.ctx, topic, "agents", "canary"))
		rest.wantAll(stuck...)
	}, memory(1<<20))
}
