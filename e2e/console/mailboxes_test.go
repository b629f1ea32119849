//go:build browser

package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestMailboxSearchAndPaging(t *testing.T) {
	r := asRoot(t)
	var users []string
	messages := []object{{"mailbox": "device-1", "body": "on"}, {"mailbox": "zone-1", "body": "on"}}
	for i := range 60 {
		users = append(users, fmt.Sprintf("user-%02d", i))
		messages = append(messages, object{"mailbox": users[i], "body": "hello"})
	}
	r.call(http.MethodPost, chat+"/messages", object{"messages": messages})

	r.visit(chatPage)
	r.submit("#tab-mailboxes")
	r.Want("#mailboxes a.name", append([]string{"device-1"}, users[:49]...)...)
	r.search("#prefix", "user-")
	r.Want("#mailboxes a.name", users[:50]...)
	r.submit("#next")
	r.Want("#mailboxes a.name", users[50:]...)
	r.Want("#next")

	r.search("#prefix", "new-1")
	r.See(".empty")
	r.submit("#open-mailbox")
	r.Fill("#body", "the first")
	r.submit("#send")
	r.Want("#timeline .body", "the first")
}

func (r *rig) wantStates(states ...string) {
	r.t.Helper()
	r.Await(`want => [...document.querySelectorAll('#timeline li[data-key]')]
		.sort((a, b) => a.dataset.key - b.dataset.key).map(li => li.dataset.state).join() === want`, strings.Join(states, ","))
}

func TestTimelineShowsASupersede(t *testing.T) {
	r := asRoot(t)
	r.send("ada", "A", "B")
	r.call(http.MethodPost, chat+"/groups/audit/receive", object{"consumer": "c", "max": 0})
	r.call(http.MethodPost, agents+"/receive", object{"consumer": "worker-1", "max": 0})
	r.visit(chatPage + "/mailboxes")
	r.submit(row("#mailboxes", "ada") + "a.name")
	r.submit(row("#mailbox-groups", "agents"))
	r.wantStates("queued", "queued")

	a := r.receive("A", nil)
	r.wantStates("in_flight", "queued")
	r.Fill("#body", "C")
	r.Click("#more summary")
	r.Fill("#properties", "lang=en")
	r.submit("#send")
	r.See(row("#timeline", "2")+".properties", "lang", "en")

	r.Fill("#body", "stop")
	r.Choose("#group", "agents")
	r.submit("#supersede")
	r.wantStates("in_flight", "superseded", "superseded", "queued")
	r.See(row("#timeline", "3")+".control", "upersede")
	stop := r.receive("stop", nil)
	want(r, "the control", stop["control"], "supersede")

	r.ack(a)
	r.ack(stop)
	r.send("ada", "D")
	r.wantStates("acked", "superseded", "superseded", "acked", "queued")

	r.submit(row("#timeline", "4") + ".withdraw")
	r.Fill("#body", "hint")
	r.Click("#options summary")
	r.Fill("#ttl", "1h")
	r.submit("#steer")
	r.wantStates("acked", "superseded", "superseded", "acked", "withdrawn", "queued")
	r.See(row("#timeline", "5"), "Steer", "ttl ends in")

	// The other group keeps its backlog.
	r.submit(row("#mailbox-groups", "audit"))
	r.See(`#timeline li[data-key="1"][data-state=queued]`, "B")
	r.submit(row("#timeline", "2") + "a.offset")
	r.Want("#message .body", "C")
}

func TestLivePageOutlastsARestart(t *testing.T) {
	r := asRoot(t)
	r.send("ada", "before")
	r.visit(chatPage + "/mailbox?name=ada")
	r.broker.Kill()
	r.See("#live[data-state=retrying]")
	r.broker.Restart()
	r.send("ada", "after")
	r.See("#timeline .body", "after")
	r.See("#live[data-state=live]")
}
