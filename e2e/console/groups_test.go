//go:build browser

package console

import (
	"net/http"
	"testing"
)

func TestReleaseStuckMailboxes(t *testing.T) {
	r := asRoot(t)
	for _, name := range []string{"ada", "bob", "eve"} {
		r.send(name, "for "+name)
		r.receive("for "+name, nil)
	}
	r.visit(chatPage)
	r.submit(row("#groups", "agents") + "a.name")
	r.See(row("#consumers", "worker-1"))
	r.Choose("#state", "in_flight")
	r.Fill("#older_than", "1h")
	r.submit("#find")
	r.Want("#stuck [data-key]")
	r.Fill("#older_than", "0s")
	r.submit("#find")
	r.See(row("#stuck", "ada"), "worker-1")

	for mailbox, action := range map[string]string{"ada": "retry", "bob": "skip", "eve": "dead_letter"} {
		r.submit(row("#stuck", mailbox) + "button[value=" + action + "]")
		r.See("#notice")
	}
	r.Want("#dead .body", "for eve")
	r.ack(r.receive("for ada", nil))
	want(r, "the backlog", r.get(agents)["backlog"], 0.0)
}

func TestLanesSideBySide(t *testing.T) {
	r := asRoot(t)
	r.put(chat, agents)
	r.call(http.MethodPut, agents+"/lanes/canary", object{"match": "beta = 'yes'", "grace": "1h"})
	r.call(http.MethodPut, agents+"/lanes/trial", object{"match": "beta = 'no'", "percent": 12.5})
	r.visit(agentsPage)
	r.See(row("#lanes", "trial")+".percent", "12.5")

	r.ack(r.primed())
	r.call(http.MethodPost, chat+"/mailboxes/ada/messages", object{"body": "new", "properties": object{"beta": "yes"}})
	r.reject(r.receive("new", object{"consumer": "worker-2", "lane": "canary"}), "a bug")
	r.See(row("#consumers", "worker-2"), "canary")
	r.Want(row("#lanes", "default")+":is(.delivered, .acked, .dead)", "1", "1", "0")
	r.Want(row("#lanes", "canary")+":is(.delivered, .acked, .dead)", "1", "0", "1")
	r.Await(`(...lanes) => new Set(lanes.map(lane => document.querySelector(lane).getBoundingClientRect().top)).size === 1`,
		row("#lanes", "default"), row("#lanes", "canary"))
}

func TestSendDeadLettersBack(t *testing.T) {
	r := asRoot(t)
	for _, body := range []string{"A", "B", "C", "D"} {
		r.send("ada", body)
		r.reject(r.receive(body, nil), "cannot parse "+body)
	}
	r.visit(agentsPage)
	r.Want("#dead .body", "A", "B", "C", "D")

	r.submit(row("#dead", "ada 1") + "a.inspect")
	r.Want("#message .body", "B")
	r.See("#reason", "cannot parse B")
	r.submit("#redrive")
	r.Want("#dead .body", "A", "C", "D")
	r.ack(r.receive("B", nil))

	r.submit(row("#dead", "ada 2") + "button.redrive")
	r.Want("#dead .body", "A", "D")
	r.ack(r.receive("C", nil))

	r.submit("#redrive-all")
	r.Want("#dead .body")
	r.ack(r.receive("A", nil))
	r.ack(r.receive("D", nil))
}
