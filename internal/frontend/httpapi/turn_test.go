package httpapi

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// The rig holds each of these replies to the OpenAPI document.
func TestTurnControlShapes(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		const (
			ada    = "/v1/topics/chat/mailboxes/ada"
			worker = `{"consumer":"w","lease":"1h"}`
		)
		r.post(ada+"/messages", `{"body":"A","if_idle":"agents"}`).has(`{"offset":0}`)
		a := r.receive(worker, "A")[0]
		r.post(ada+"/messages", `{"if_idle":"agents"}`).refused(http.StatusConflict, fault.Busy)
		r.post("/v1/topics/chat/messages", `{"messages":[{"mailbox":"ada","if_idle":"agents"},{"mailbox":"bob"}]}`).
			has(`{"results":[{"error":{"status":409,"code":"busy"}},{"offset":0}]}`)
		r.post("/v1/topics/chat/mailboxes/bob/messages/0/withdraw", "").has(`{"mailbox":"bob","offset":0}`)

		r.post(ada+"/messages", `{"body":"B"}`).has(`{"offset":1}`)
		r.post(ada+"/messages/1/withdraw", "").has(`{"offset":1,"body":"B","states":{"agents":"withdrawn"}}`)
		r.post(ada+"/messages/0/withdraw", "").refused(http.StatusConflict, fault.TooLate, "in flight")

		r.post(ada+"/messages", `{"body":"C","ttl":"2s"}`).has(`{"offset":2}`)
		expiry := time.Now().Add(2 * time.Second).UTC().Format(time.RFC3339Nano)
		time.Sleep(time.Second)
		r.get(ada + "/messages/2").has(fmt.Sprintf(`{"expires_at":%q,"states":{"agents":"queued"}}`, expiry))
		time.Sleep(time.Second)
		r.get(ada + "/messages/2").has(`{"states":{"agents":"expired"}}`)

		r.post(ada+"/steer", `{"body":"hint"}`).has(`{"offset":3,"duplicate":false}`).lacks("boundary", "skipped", "in_flight")
		r.post(ada+"/steer", `{"through":0}`).refused(http.StatusBadRequest, wire.UnknownField, "through")
		r.settle("ack", r.receive(worker, "hint")[0])
		r.get(ada+"/messages/3").has(`{"control":"steer","states":{"agents":"acked"}}`).lacks("boundary", "expires_at")

		r.post(ada+"/supersede", `{"body":"stop","through":0}`).has(`{"offset":4,"boundary":1,"skipped":0}`)
		r.get(ada + "/messages/4").has(`{"control":"supersede","boundary":1}`)
		r.post(ada+"/messages", fmt.Sprintf(`{"fence":%q}`, a.Receipt)).refused(http.StatusConflict, fault.Fenced)
		r.post(ada+"/messages", `{"fence":"nonsense"}`).refused(http.StatusBadRequest, fault.InvalidReceipt)
	})
}
