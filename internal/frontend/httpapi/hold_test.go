package httpapi

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// hold sends a message that is held, and returns a request with its handle.
func (r *rig) hold(message string) string {
	r.t.Helper()
	sent := parse[wire.Sent](r.post(chat+"/messages", message).lacks("offset", "mailbox"))
	return fmt.Sprintf(`{"handle":%q}`, sent.Handle)
}

func TestDelayedMessageWaitsOrIsRecalled(t *testing.T) {
	t.Parallel()
	inFakeTime(t, func(r *rig) { // It starts at midnight on 2000-01-01.
		const first = `{"id":"A","body":"A","delay":"2m","tag":"t","keys":["k"],"properties":{"p":"1"}}`
		a := r.hold(first)
		b := r.hold(`{"id":"B","body":"B","deliver_at":"2000-01-01T02:01:00+02:00"}`)
		page := parse[wire.HeldList](r.get(chat + "/held?limit=1").has(`{"messages":[` + b + `]}`).
			has(`{"messages":[{"id":"B","deliver_at":"2000-01-01T00:01:00Z"}]}`).lacks("abandon_at"))
		r.get(chat + "/held?after=" + *page.Next).has(`{"messages":[{"body":"A","tag":"t","keys":["k"],"properties":{"p":"1"}}],"next":null}`)
		r.get(chat).has(`{"held":2,"messages":0}`)

		r.post(chat+"/recall", b).equals(`{"id":"B"}`)
		r.post(chat+"/recall", b).equals(`{"id":"B"}`)
		r.receive(`{"wait":"119s"}`)
		r.post(chat+"/messages", first).has(a).has(`{"duplicate":true}`)
		r.get("/metrics").hasLines(`cubby_topic_held{topic="chat"} 1`, `cubby_topic_recalled_total{topic="chat"} 1`)
		r.post(agents+"/receive", `{"wait":"2s","max":9}`).has(`{"messages":[{"body":"A","deliver_at":"2000-01-01T00:02:00Z"}]}`)
		r.post(chat+"/recall", a).refused(409, fault.TooLate)
		r.get(chat).has(`{"held":0,"messages":1,"recalled":1}`)
	})
}

func TestTimeInThePastIsDueAtOnce(t *testing.T) {
	t.Parallel()
	inFakeTime(t, func(r *rig) {
		for _, at := range []string{"1999-12-31T23:59:59Z", "1970-01-01T00:00:00Z", "1969-07-20T20:17:00Z", "0001-01-01T00:00:00Z"} {
			r.hold(fmt.Sprintf(`{"body":%q,"deliver_at":%[1]q}`, at))
			r.settle("ack", r.receive(`{"wait":"1s"}`, at)[0]).equals(settledOK)
		}
	})
}

func TestTransactionIsCommittedOrRolledBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.hold(`{"id":"A","body":"A","transaction":true}`), r.hold(`{"id":"B","body":"B","transaction":true}`)
	r.receive(`{}`)
	for range 2 {
		r.post(chat+"/commit", a).equals(`{"id":"A"}`)
		r.post(chat+"/rollback", b).equals(`{"id":"B"}`)
	}
	r.post(chat+"/rollback", a).refused(409, fault.TooLate)
	r.post(chat+"/commit", b).refused(409, fault.TooLate)
	r.receive(`{"max":9,"wait":"20s"}`, "A")
	r.get(chat + "/held").equals(`{"messages":[],"next":null}`)
	r.get(chat).has(`{"held":0,"rolled_back":1,"abandoned_transactions":0}`)
	r.get("/metrics").hasLines(`cubby_topic_rolled_back_total{topic="chat"} 1`)
}

func TestOpenTransactionIsCheckedBack(t *testing.T) {
	t.Parallel()
	inFakeTime(t, func(r *rig) {
		const none = `{"messages":[]}`
		r.post(chat+"/checks", ``).equals(none) // A producer may ask before its first send.
		a := r.hold(`{"id":"A","body":"A","transaction":true}`)
		r.post(chat+"/checks", `{"wait":"5s"}`).equals(none)
		time.Sleep(2 * time.Second)
		r.post(chat+"/checks", ``).has(`{"messages":[` + a + `]}`).has(`{"messages":[{"id":"A","body":"A"}]}`).lacks("deliver_at")
		r.post(chat+"/checks", `{"wait":"10s"}`).equals(none)
		r.post(chat+"/checks", `{"wait":"61s"}`).has(`{"messages":[` + a + `]}`)
		r.post(chat+"/commit", a).is(200)
		r.post(chat+"/checks", `{"wait":"5m"}`).equals(none)
	})
}

func TestTransactionIsAbandonedWhenItSays(t *testing.T) {
	t.Parallel()
	inFakeTime(t, func(r *rig) {
		r.hold(`{"transaction":true}`)
		held := parse[wire.HeldList](r.get(chat + "/held")).Messages[0]
		time.Sleep(time.Until(held.AbandonAt) - time.Second)
		r.get(chat).has(`{"held":1,"abandoned_transactions":0}`)
		time.Sleep(2 * time.Second)
		r.get(chat).has(`{"held":0,"abandoned_transactions":1}`)
		r.get("/metrics").hasLines(`cubby_topic_abandoned_transactions_total{topic="chat"} 1`)
	})
}

func TestBadHandlesAndChecksChangeNothing(t *testing.T) {
	t.Parallel()
	const other = "/v1/topics/other"
	r := newRig(t)
	a := r.hold(`{"transaction":true}`)
	r.post(chat+"/commit", `{}`).refused(400, fault.InvalidArgument, `"handle" is missing`)
	r.post(chat+"/commit", `{"handle":"A"}`).refused(400, fault.InvalidHandle)
	r.post(chat+"/recall", a).refused(400, fault.WrongType)
	r.get(chat+"/held?after=A").refused(400, fault.InvalidHandle)
	r.post(chat+"/checks", `{"wait":"6m"}`).refused(400, fault.InvalidArgument, "wait")

	r.post(other+"/commit", a).refused(404, fault.TopicNotFound)
	r.get(other+"/held").refused(404, fault.TopicNotFound)
	r.put(other, `{"type":"transaction"}`).is(201)
	r.post(other+"/commit", a).refused(400, fault.InvalidHandle, "another topic")
	r.put("/v1/topics/plain", ``).is(201)
	r.post("/v1/topics/plain/checks", ``).refused(400, fault.WrongType)
	r.post("/v1/topics/a%20b/checks", ``).refused(400, fault.InvalidTopic)
	r.get(chat + "/held").has(`{"messages":[` + a + `]}`)
}
