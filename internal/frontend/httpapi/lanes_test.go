package httpapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const canary = agents + "/lanes/canary"

func TestCanaryIsSetRampedInspectedAndDrained(t *testing.T) {
	t.Parallel()
	const inCanary = `{"consumer":"new","lane":"canary"}`
	r := newRig(t)
	r.post(chat+"/messages", `{"messages":[
		{"mailbox":"alice","body":"A","properties":{"tier":"beta"}},{"mailbox":"alice","body":"B","properties":{"tier":"beta"}},
		{"mailbox":"bob","body":"C"}]}`).lacks("error")
	r.put(canary, `{"match":"tier = 'beta'","percent":0,"grace":"1h"}`).is(201).
		has(`{"name":"canary","match":"tier = 'beta'","percent":0,"fallback":"default","grace":"60m"}`)
	r.receive(inCanary)
	r.put(canary, `{"percent":0.25}`).is(200).has(`{"match":"tier = 'beta'","percent":0.25}`)
	r.put(canary, `{"percent":null}`).has(`{"percent":100}`)

	r.receive(`{"consumer":"old","max":9}`, "C")
	a := r.receive(inCanary, "A")[0]
	r.get(agents + "/consumers").has(`{"consumers":[{"name":"new","lane":"canary"},{"name":"old","lane":"default"}]}`)
	r.get(agents + "/mailboxes").has(`{"mailboxes":[{"name":"alice","lane":"canary"},{"name":"bob","lane":"default"}]}`)
	r.get(canary).has(`{"consumers":1,"vacant":false,"in_flight":1,"delivered":1,"acked":0}`).lacks("filter")
	r.settle("nack", a, `"delay":"0s"`).equals(settledOK)
	r.settle("ack", r.receive(inCanary, "A")[0]).equals(settledOK)
	r.get(agents + "/lanes").has(`{"lanes":[{"name":"canary","delivered":2,"acked":1,"nacked":1},{"name":"default","in_flight":1}]}`)
	r.get(agents+"/lanes/default").lacks("match", "percent", "fallback", "grace")
	r.get("/metrics").hasLines(
		`cubby_lane_consumers{group="agents",lane="canary",topic="chat"} 1`,
		`cubby_lane_delivered_total{group="agents",lane="canary",topic="chat"} 2`,
		`cubby_lane_acked_total{group="agents",lane="canary",topic="chat"} 1`,
		`cubby_lane_in_flight{group="agents",lane="default",topic="chat"} 1`,
	)

	r.delete(canary).is(204)
	r.receive(`{"consumer":"old","wait":"20s"}`, "B")
	r.delete(canary).refused(404, fault.LaneNotFound)
}

func TestVacantLaneHoldsItsWork(t *testing.T) {
	t.Parallel()
	inFakeTime(t, func(r *rig) {
		r.send("alice", "A")
		r.put(canary, `{"percent":100,"fallback":"hold"}`).is(201)
		r.receive(`{"wait":"32s"}`)
		r.get(canary).has(`{"vacant":true,"waiting":1,"unsorted":0}`)
		r.get("/metrics").hasLines(
			`cubby_lane_vacant{group="agents",lane="canary",topic="chat"} 1`,
			`cubby_lane_waiting{group="agents",lane="canary",topic="chat"} 1`,
		)
		r.put(canary, `{"fallback":null}`).has(`{"fallback":"default"}`)
		r.receive(`{"wait":"2s"}`, "A")
	})
}

func TestGroupHasItsRulesInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send("alice", "A")
	r.put(agents, ``).has(`{"lanes":[]}`)
	const rules = `{"lanes":[{"name":"z","percent":5},{"name":"a","match":"x = 1","fallback":"hold"}]}`
	group := parse[wire.Group](r.put(agents, rules).has(rules))
	r.put(agents, `{"window":2}`).has(rules)
	r.put(canary, `{"name":"canary","percent":1}`).is(201)
	r.get(agents + "/lanes").has(`{"lanes":[{"name":"z"},{"name":"a"},{"name":"canary"},{"name":"default"}]}`)

	// What a GET shows can be put back.
	shown, err := json.Marshal(group.Lanes)
	if err != nil {
		t.Fatal(err)
	}
	r.put(agents, fmt.Sprintf(`{"lanes":%s}`, shown)).has(rules)
	r.put(agents, `{"lanes":null}`).has(`{"lanes":[]}`)
	r.put(agents, rules).has(rules)
	r.put(agents, `{"lanes":[]}`).has(`{"lanes":[]}`)
}

func TestStoredRuleWinsAndTheConsumerIsTold(t *testing.T) {
	t.Parallel()
	const brings = `{"lane":"canary","rule":{"percent":100}}`
	r := newRig(t)
	r.send("alice", "A")
	r.post(agents+"/receive", brings).has(`{"messages":[{"body":"A"}]}`).lacks("overruled")
	r.put(canary, `{"percent":5}`).is(200)
	r.post(agents+"/receive", brings).has(`{"overruled":{"name":"canary","percent":5,"grace":"30s"}}`)
	r.post(agents+"/receive", `{"lane":"canary"}`).lacks("overruled")
	r.get(canary).has(`{"percent":5}`)
}

func TestFilterBelongsToItsLane(t *testing.T) {
	t.Parallel()
	inFakeTime(t, func(r *rig) {
		const paid, large = `"filter":{"tags":"paid||shipped"}`, `"filter":{"sql":"amount > 100"}`
		r.post(chat+"/messages", `{"messages":[{"body":"A","tag":"paid"},{"body":"B","tag":"lost"}]}`).lacks("error")
		r.settle("ack", r.receive(`{"consumer":"old","max":9,`+paid+`}`, "A")[0]).equals(settledOK)
		r.post(agents+"/receive", `{"consumer":"new",`+large+`}`).refused(409, fault.FilterConflict, "paid")

		const inDev = `{"consumer":"new","lane":"dev","max":9,"wait":"1s",` + large + `}`
		r.receive(inDev)
		r.post(chat+"/messages", `{"messages":[
			{"body":"C","properties":{"cubby_lane":"dev","amount":"250"}},{"body":"D","properties":{"cubby_lane":"dev","amount":"7"}}]}`).lacks("error")
		r.receive(inDev, "C")
		r.receive(inDev)
		r.get(agents + "/lanes").has(`{"lanes":[{"name":"dev","filtered":1,` + large + `},{"name":"default","filtered":1,` + paid + `}]}`)
		r.get(agents).has(`{"filtered":2,"backlog":1}`)
		r.get("/metrics").hasLines(
			`cubby_group_filtered_total{group="agents",topic="chat"} 2`,
			`cubby_lane_filtered_total{group="agents",lane="dev",topic="chat"} 1`,
		)

		// With the consumers gone, default may have another filter, and gets what dev left.
		time.Sleep(2 * time.Minute)
		r.receive(`{"consumer":"next",`+large+`}`, "C")
	})
}

func TestBadConditionIsRefusedWithItsPosition(t *testing.T) {
	t.Parallel()
	const condition, position = `"a = 'é' AND AND"`, 13
	r := newRig(t)
	r.send("alice", "A")
	for _, res := range []*response{
		r.post(agents+"/receive", `{"filter":{"sql":`+condition+`}}`),
		r.post(agents+"/receive", `{"lane":"canary","rule":{"match":`+condition+`}}`),
		r.put(canary, `{"match":`+condition+`}`),
		r.put(agents, `{"lanes":[{"name":"canary","match":`+condition+`}]}`),
	} {
		if res.refused(400, fault.InvalidFilter).Position != position {
			res.failf("want position %d", position)
		}
	}
	for _, condition := range []string{strings.Repeat("(", 100) + "a = 1" + strings.Repeat(")", 100), strings.Repeat("a = 1 OR ", 9000) + "a = 1"} {
		if res := r.put(canary, fmt.Sprintf(`{"match":%q}`, condition)); res.refused(400, fault.InvalidFilter).Position == 0 {
			res.failf("want a position")
		}
	}
	r.post(agents+"/receive", `{"filter":{"tags":"a","sql":"a = 1"}}`).refused(400, fault.InvalidFilter, "not both")
	r.get(agents).refused(404, fault.GroupNotFound)
}

func TestBadRuleChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put(canary, `{"percent":5}`).refused(404, fault.TopicNotFound)
	r.send("alice", "A")
	r.get(agents+"/lanes").refused(404, fault.GroupNotFound)
	r.put(canary, `{"grace":"1s"}`).refused(400, fault.InvalidSetting, "a match, a percent or both")
	r.put(canary, `{"percent":5}`).is(201)
	for _, rule := range []string{`{"percent":101}`, `{"percent":-1}`, `{"percent":0.001}`, `{"percent":9,"fallback":"drop"}`, `{"grace":"31d"}`} {
		r.put(canary, rule).refused(400, fault.InvalidSetting, "canary")
	}
	r.put(canary, `{"name":"other","percent":9}`).refused(400, fault.InvalidLane, `"other"`)
	r.post(agents+"/receive", `{"rule":{"name":"other","percent":9}}`).refused(400, fault.InvalidLane, "must name its lane")
	r.post(agents+"/receive", `{"lane":"canary","rule":{"name":"other","percent":9}}`).refused(400, fault.InvalidLane, `"other"`, `"canary"`)
	for _, name := range []string{"a%20b", "a%2Fb", "a--lane-b", strings.Repeat("x", 50_000)} {
		r.put(agents+"/lanes/"+name, `{"percent":5}`).refused(400, fault.InvalidLane)
		r.get(agents+"/lanes/"+name).refused(400, fault.InvalidLane)
		r.post(agents+"/receive", fmt.Sprintf(`{"lane":%q}`, name)).refused(400, fault.InvalidLane)
	}
	r.put(agents, `{"lanes":[{"percent":5}]}`).refused(400, fault.InvalidLane)
	r.put(agents, `{"lanes":[{"name":"a","percent":5},{"name":"a","percent":6}]}`).refused(400, fault.InvalidSetting, "two rules")
	r.put(agents, `{"lanes":[`+strings.Repeat("{},", broker.MaxRules)+`{}]}`).refused(429, fault.TooManyLanes)
	r.get(agents+"/lanes/Canary").refused(404, fault.LaneNotFound)
	r.get(agents).has(`{"lanes":[{"name":"canary","percent":5,"fallback":"default","grace":"30s"}]}`)
}
