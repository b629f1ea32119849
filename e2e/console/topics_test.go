//go:build browser

package console

import (
	"net/http"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/browser"
)

func TestTopicListAndSearch(t *testing.T) {
	r := asRoot(t)
	r.call(http.MethodPut, chat, object{"description": "Conversations"})
	r.call(http.MethodPut, "/v1/topics/orders", object{"type": "normal"})
	r.put(agents)
	r.ack(r.primed())
	r.send("ada", "A", "B", "C")

	r.visit("/")
	r.Want("#topics a.name", "chat", "orders")
	r.Want("#topics .type", "lite", "normal")
	r.Want(row("#topics", "chat")+".description", "Conversations")
	r.Want(row("#topics", "chat")+".backlog", "3")
	r.send("ada", "D")
	r.Want(row("#topics", "chat")+".backlog", "4")

	r.search("#q", "rder")
	r.Want("#topics a.name", "orders")
	r.search("#q", "nothing")
	r.Want("#topics a.name")
	r.See(".empty", "nothing")
}

// primed has the group take every mailbox, and returns the delivery that it took for that.
func (r *rig) primed() object {
	r.t.Helper()
	r.send("first", "hello")
	return r.receive("hello", nil)
}

func TestCreateTopic(t *testing.T) {
	r := asRoot(t)
	r.submit("#new-topic")
	r.Want("#type", "lite")
	r.See("#auto_delete:checked")
	r.Want("#expiration", "60m")
	r.See("form", "3 to 127")

	r.Fill("#name", "rmq_sys_chat")
	r.Fill("#description", "Conversations")
	want(r, "the status", r.Follow("#create"), http.StatusBadRequest)
	r.wantBeside("name", "rmq_sys_")
	r.Want("#description", "Conversations")

	r.Fill("#name", "chat")
	for expiration, advice := range map[string]string{"soon": "soon", "31d": "30d"} {
		r.Fill("#expiration", expiration)
		want(r, "the status", r.Follow("#create"), http.StatusBadRequest)
		r.wantBeside("expiration", advice)
		r.Want("#name-error")
	}
	want(r, "whether the topic exists", r.exists(chat), false)

	r.Fill("#expiration", "90")
	r.submit("#create")
	want(r, "the page", r.Path(), chatPage)
	r.wantAutoDelete(true, 90*time.Minute)

	// The form never changes a topic that exists.
	r.visit("/console/new-topic")
	r.Fill("#name", "chat")
	want(r, "the status", r.Follow("#create"), http.StatusConflict)
	r.wantBeside("name", "chat")
	want(r, "the description", r.get(chat)["description"], "Conversations")

	r.Fill("#name", "steps")
	r.Choose("#type", "fifo")
	r.submit("#create")
	want(r, "the type", r.get("/v1/topics/steps")["type"], "fifo")
}

func (r *rig) wantAutoDelete(on bool, expiration time.Duration) {
	r.t.Helper()
	topic := r.get(chat)
	want(r, "auto_delete", topic["auto_delete"], any(on))
	got, _ := time.ParseDuration(topic["expiration"].(string))
	want(r, "the expiration", got, expiration)
}

func TestTopicDetails(t *testing.T) {
	r := asRoot(t)
	topic := r.call(http.MethodPut, chat, object{"description": "Conversations"})
	r.ack(r.primed())
	r.send("ada", "A", "B")
	r.call(http.MethodPut, "/v1/topics/orders", object{"type": "normal"})
	r.call(http.MethodPost, "/v1/topics/orders/groups/billing/receive", object{"consumer": "c", "filter": object{"tags": "paid"}})
	r.broker.CreateKey("ada", grant("chat", "ada-*", "send"))
	r.broker.CreateKey("clerk", grant("orders", "*", "send"))

	r.visit("/")
	r.submit(row("#topics", "chat") + "a.name")
	r.Want("#topic-name", "chat")
	r.See("#topic-state", "ctive")
	r.See("#topic-type", "lite")
	r.See("#topic-auto-delete", "On", "60m")
	r.Want("#topic-instance", topic["instance"].(string))
	r.See("#topic-created", topic["created_at"].(string)[:len("2006")])
	r.Want(row("#groups", "agents")+".pattern", "LITE_SELECTIVE")
	r.Want(row("#groups", "agents")+".lag", "2")
	r.See(row("#keys", "ada"), "ada-*", "send")
	r.Want(row("#keys", "clerk"))

	r.Click("#copy-name")
	r.See("#copy-name", "Copied")
	want(r, "the clipboard", r.Clipboard(), "chat")

	// What is being typed outlasts the page's updates.
	r.Click("#edit-description")
	r.Fill("#description", "Support chats")
	r.send("ada", "C")
	r.Want(row("#groups", "agents")+".lag", "3")
	r.Press("!")
	r.submit("#save-description")
	r.Want("#topic-description", "Support chats!")
	want(r, "the description", r.get(chat)["description"], "Support chats!")

	r.visit("/console/topics/orders")
	r.Want(row("#groups", "billing")+".pattern", "CLUSTERING")
	r.See(row("#groups", "billing")+".rule", "paid")
}

func TestEditAutoDelete(t *testing.T) {
	r := asRoot(t)
	r.put(chat)

	r.visit("/")
	r.submit("#topics a.auto-delete")
	r.Fill("#expiration", "0s")
	want(r, "the status", r.Follow("#save"), http.StatusBadRequest)
	r.wantBeside("expiration", "1s")
	r.Fill("#expiration", "12h")
	r.submit("#save")
	want(r, "the page", r.Path(), "/")
	r.See("#topics a.auto-delete", "On", "12h")
	r.wantAutoDelete(true, 12*time.Hour)

	r.visit(chatPage)
	r.submit("#edit-auto-delete")
	r.Click("#auto_delete")
	r.submit("#save")
	want(r, "the page", r.Path(), chatPage)
	r.See("#topic-auto-delete", "Off")
	r.wantAutoDelete(false, 12*time.Hour)
}

func TestDeleteTopicWithGroupsInTheWay(t *testing.T) {
	r := asRoot(t)
	const audit, spare = chat + "/groups/audit", chat + "/groups/spare"
	r.put(chat, agents, audit, spare)
	r.visit(chatPage)
	r.submit("#delete-topic")
	r.Want("#delete-name", "chat")
	r.Want("#delete-instance", r.get(chat)["instance"].(string))
	r.Want("#groups input[name=group]", "agents", "audit", "spare")

	r.Click("input[value=spare]")
	r.Fill("#confirm", "chat")
	r.submit("#remove-groups")
	r.Want("#groups input[name=group]", "agents", "audit")
	want(r, "whether the removed group exists", r.exists(spare), false)

	r.Click("input[value=agents]")
	r.Fill("#confirm", "chat")
	want(r, "the status with a group left", r.Follow("#delete"), http.StatusConflict)
	r.See("#error", "audit")

	r.Click("#select-all")
	r.Fill("#confirm", "chit")
	want(r, "the status with a wrong name", r.Follow("#delete"), http.StatusBadRequest)
	r.wantBeside("confirm")
	want(r, "whether the groups exist", r.exists(agents) && r.exists(audit), true)

	r.Want("#groups input[name=group]:checked", "agents", "audit")
	r.Fill("#confirm", "chat")
	r.submit("#delete")
	r.See("#notice", "eleted")
	r.Want("#topics a.name")
	want(r, "whether the topic exists", r.exists(chat), false)
}

func TestChartsFollowTheTraffic(t *testing.T) {
	r := asRoot(t)
	r.ack(r.primed())
	r.visit(chatPage)
	r.Want("output[data-series=backlog]", "0")
	const isBlank = "want => want === (getComputedStyle(document.querySelector('#chart-latency .blank')).display !== 'none')"
	r.Await(isBlank, true)

	// Notes each series whose figure is ever above 0, since a rate falls again.
	browser.Eval[bool](r.Page, `() => {
		window.risen = new Set();
		new MutationObserver(() => document.querySelectorAll('output[data-series]')
			.forEach(o => /[1-9]/.test(o.textContent) && risen.add(o.dataset.series)))
			.observe(document.body, {subtree: true, childList: true, characterData: true});
		return true;
	}`)
	r.send("ada", "A", "B", "C")
	r.Want("output[data-series=backlog]", "3")
	held := r.receive("A", nil)
	r.Want("output[data-series=inFlight]", "1")
	r.ack(held)
	r.Want("output[data-series=backlog]", "2")
	r.Await("(...all) => all.every(series => risen.has(series))", "sent", "delivered", "acked", "waited", "worked")
	for _, chart := range []string{"#chart-rates", "#chart-backlog"} {
		r.Await("chart => [...document.querySelectorAll(chart + ' path.line')].some(line => line.getBBox().height > 0)", chart)
	}
	r.Await("() => [...document.querySelectorAll('#chart-latency path.line')].some(line => line.getAttribute('d'))")
	r.Await(isBlank, false)
}
