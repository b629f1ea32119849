package console

import (
	"testing"
	"time"
)

func TestTurnControl(t *testing.T) {
	run(t, "", func(r *rig) {
		r.group("chat", "agents")
		r.send("chat", "alice", "A", "B", "C")
		r.receive("chat")
		post := func(action string, fields ...string) *reply {
			return r.post(chat+"/"+action, append([]string{"mailbox", "alice"}, fields...)...)
		}
		r.get(alice).has(".withdraw", "value", "1", "2")
		post("withdraw", "offset", "0").is(409).says("#error", "in flight")
		post("withdraw", "offset", "1").is(303)
		post("send", "body", "kept", "if_idle", "agents").is(409).says("#if_idle-error", "unsettled").shows("#body", "kept")
		post("send", "fence", "nonsense").is(400).says("#fence-error", "not a receipt")
		post("send", "ttl", "soon").is(400).says("#ttl-error", "soon")
		post("send", "through", "0").is(400).says("#through-error", "only for a supersede")
		post("send", "body", "D", "ttl", " 2s ").is(303)
		post("supersede", "body", "stop", "through", "0").is(303)
		post("steer", "body", "hint").is(303)
		time.Sleep(2 * time.Second)
		r.get(alice).shows(".control", "Supersede", "Steer").says("#timeline", "cancels below #1").has(".withdraw", "value", "2", "5").
			shows("#timeline .state", "In flight", "Withdrawn", "Queued", "Expired", "Queued", "Queued")
	})
}
