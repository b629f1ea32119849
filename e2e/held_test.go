package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
)

func TestHeldMessagesAndLaneRulesSurviveAKill(t *testing.T) {
	t.Parallel()
	const timers, orders = "/v1/topics/timers", "/v1/topics/orders"
	b := harness.Start(t)
	post := func(path string, request object) object { return call[object](t, b, http.MethodPost, path, request) }
	hold := func(topic string, request object) object {
		return object{"handle": post(topic+"/messages", request)["handle"]}
	}
	expect := func(method, path string, request object, want ...string) {
		t.Helper()
		if got := bodies(call[messages](t, b, method, path, request).Messages); !slices.Equal(got, want) {
			t.Fatalf("%s %s %v: got %q, want %q", method, path, request, got, want)
		}
	}

	beta := object{"tier": "beta"}
	post(timers+"/recall", hold(timers, object{"body": "recalled", "delay": "1h"}))
	later := hold(timers, object{"body": "later", "delay": "1h"})
	post(orders+"/commit", hold(orders, object{"body": "committed", "transaction": true}))
	post(orders+"/rollback", hold(orders, object{"body": "rolled back", "transaction": true}))
	open := hold(orders, object{"body": "open", "transaction": true, "properties": beta})
	call[object](t, b, http.MethodPut, orders+"/groups/agents/lanes/canary", object{"match": "tier = 'beta'", "fallback": "hold"})
	due := time.Now().Add(2 * time.Second)
	hold(timers, object{"body": "soon", "deliver_at": due})

	b.Kill()
	b.Restart()

	expect(http.MethodPost, timers+"/groups/agents/receive", object{"max": 9, "wait": "30s"}, "soon")
	if early := time.Until(due); early > 0 {
		t.Errorf("the delayed message came %v early", early)
	}
	expect(http.MethodGet, timers+"/held", nil, "later")
	post(timers+"/recall", later)
	expect(http.MethodGet, timers+"/held", nil)

	expect(http.MethodPost, orders+"/checks", object{"wait": "30s"}, "open")
	post(orders+"/commit", open)
	expect(http.MethodPost, orders+"/groups/agents/receive", object{"max": 9, "wait": "30s"}, "committed")
	expect(http.MethodPost, orders+"/groups/agents/receive", object{"max": 9})
	expect(http.MethodPost, orders+"/groups/agents/receive", object{"max": 9, "wait": "30s", "lane": "canary"}, "open")
	expect(http.MethodGet, orders+"/held", nil)
}
