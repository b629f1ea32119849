//go:build browser

package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/browser"
)

const (
	// markup tries to get out of an element, an attribute, a text area and a script.
	markup = `"'></textarea></title></script><img class=planted src=x onerror=alert(1)><script class=planted>alert(2)</script>{{.}}&lt;`
	// oddName is for a FIFO topic's mailboxes, which may have any.
	oddName = `"'><img class=planted src=x onerror=alert(3)>&a=#`
	// forgery tries to end an event or a line of the log, and to drive a terminal.
	forgery = "\r\n\nevent: forged\nid: 99\ndata: {}\n\n\x1b[2J\u009b\u2028forged"
)

func (r *rig) wantText(texts ...string) {
	r.t.Helper()
	r.Await(`texts => {
		const shown = document.body.textContent + [...document.querySelectorAll('input')].map(input => input.value);
		return texts.some(text => shown.includes(text));
	}`, texts)
	want(r, "the number of planted elements on "+r.Path(), browser.Eval[int](r.Page, "() => document.querySelectorAll('.planted').length"), 0)
}

func TestMarkupStaysTextInTheConsole(t *testing.T) {
	r := asRoot(t)
	for _, path := range r.fill(markup, "steps", oddName) {
		r.visit(path)
		r.wantText(markup, oddName)
	}

	// Links and forms carry the name whole, and a live update is as safe as a page.
	const page = "/console/topics/steps"
	r.visit(page + "/mailboxes")
	r.submit("#mailboxes a.name")
	r.Fill("#body", markup+"typed")
	r.submit("#send")
	r.call(http.MethodPost, "/v1/topics/steps/mailboxes/"+url.PathEscape(oddName)+"/messages", object{"body": markup + "live"})
	r.See("#timeline .body", markup+"typed")
	r.See("#timeline .body", markup+"live")
	r.See("#timeline .properties", markup, oddName)
	r.wantText(oddName)

	// So is what a page repeats of a search, a form or its address.
	r.visit("/")
	r.search("#q", markup+"?")
	r.wantText(markup + "?")
	r.visit(page + "/mailboxes")
	r.search("#prefix", oddName+"?")
	r.wantText(oddName + "?")
	r.visit("/console/new-topic")
	r.Fill("#name", oddName)
	r.Fill("#description", markup)
	want(r, "the status", r.Follow("#create"), http.StatusBadRequest)
	r.Want("#name, #description", oddName, markup)
	r.wantText(markup)
	r.Go("/console/topics/" + url.PathEscape(oddName))
	r.wantText("<img class=planted")

	// The API's own answers are not pages.
	token := r.token("steps")
	r.visit("/v1/topics/steps?token=" + token)
	r.wantText("planted")
}

func (r *rig) token(topic string) string {
	r.t.Helper()
	return r.call(http.MethodPost, "/v1/tokens", object{"grants": []object{grant(topic, "*", "read")}})["token"].(string)
}

func TestMarkupStaysTextInAnEventSource(t *testing.T) {
	r := asRoot(t)
	send := func() {
		r.call(http.MethodPost, chat+"/mailboxes/ada/messages", object{"body": markup + forgery, "properties": object{"note": markup + forgery}})
	}
	send()
	browser.Eval[bool](r.Page, `address => {
		window.events = [];
		const source = new EventSource(address);
		for (const type of ['message', 'forged', 'gap', 'error']) {
			source.addEventListener(type, e => events.push([type + ' ' + e.lastEventId, e.data ?? '']));
		}
		return true;
	}`, chat+"/mailboxes/ada/events?token="+r.token("chat"))
	r.Await("() => events.length > 0")
	send()
	r.send("ada", "the end")
	r.Await("() => events.some(([, data]) => data.includes('the end'))")

	events := browser.Eval[[][2]string](r.Page, "() => events")
	want(r, "the number of events", len(events), 3)
	for i, name := range []string{"message 0", "message 1"} {
		var message struct {
			Body       string
			Properties struct{ Note string }
		}
		want(r, "the event", events[i][0], name)
		want(r, "the error of its JSON", json.Unmarshal([]byte(events[i][1]), &message), nil)
		want(r, "its body", message.Body, markup+forgery)
		want(r, "its property", message.Properties.Note, markup+forgery)
	}
}

func TestMarkupStaysTextInTheLog(t *testing.T) {
	r := asRoot(t)
	const name = "<b>\u202e\u2028\" action=forged"
	r.fill(markup+forgery, "steps", name)
	r.call(http.MethodPost, "/v1/topics/steps/groups/agents/release", object{"mailbox": name, "action": "skip"})
	r.call(http.MethodDelete, "/v1/topics/steps/mailboxes/"+url.PathEscape(name), nil)
	r.status(r.broker.Key(), "/v1/topics/"+url.PathEscape(forgery))
	r.submit("#sign-out")
	r.Fill("#key", name)
	r.Fill("#secret", "wrong")
	r.Follow("#sign-in")
	r.broker.Stop()

	log := r.broker.Log()
	want(r, "whether the log has the name, escaped", strings.Contains(log, `<b>\u202e\u2028\" action=forged`), true)
	entry := regexp.MustCompile(`^time=\S+ level=\w+( [\w.]+=("([^"\\\pC\p{Zl}]|\\.)*"|[^\s"\pC\p{Zl}]*))+\n$`)
	for line := range strings.Lines(log) {
		if !entry.MatchString(line) {
			t.Errorf("the log has the line %q", line)
		}
	}
}
