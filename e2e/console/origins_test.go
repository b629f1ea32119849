//go:build browser

package console

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/browser"
	"github.com/cubbymq/cubby/e2e/harness"
)

const (
	submitForm = `(action, fields, enctype) => {
		const form = Object.assign(document.createElement('form'), {method: 'post', action, enctype});
		for (const [name, value] of Object.entries(fields)) form.append(Object.assign(document.createElement('input'), {name, value}));
		document.body.append(form);
		setTimeout(() => form.submit());
		return true;
	}`
	urlEncoded = "application/x-www-form-urlencoded"
)

// state returns the topics with their settings and counters, which any request below would change.
func (r *rig) state() string {
	r.t.Helper()
	text, err := json.Marshal(r.get("/v1/topics"))
	want(r, "the error", err, nil)
	return string(text)
}

// Another port of the same host is the harder case: the browser sends it the cookie.
func TestOtherOriginsChangeNothing(t *testing.T) {
	t.Parallel()
	for name, rootSecret := range map[string]string{"signed in": harness.RootSecret, "open": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := otherSite(t)
			origins := []string{other, strings.Replace(other, "127.0.0.1", "localhost", 1)}
			r := start(t, rootSecret, origins...)
			if rootSecret != "" {
				r.signIn(r.broker.Key())
			}
			r.send("ada", "private")
			forms := []struct {
				path   string
				fields object
			}{
				{"/console/topics", object{"name": "planted", "type": "lite", "auto_delete": "on", "expiration": "60m"}},
				{chatPage + "/description", object{"description": "planted"}},
				{chatPage + "/supersede", object{"mailbox": "ada", "body": "planted"}},
				{chatPage + "/delete", object{"confirm": "chat", "instance": r.get(chat)["instance"]}},
				{"/console/sign-out", object{}},
			}
			before := r.state()

			for _, origin := range origins {
				for _, form := range forms {
					r.Go(origin)
					want(r, "the status of "+form.path+" from "+origin, r.post(form.path, form.fields, urlEncoded), http.StatusForbidden)
				}
				// A plain-text form can spell JSON.
				r.Go(origin)
				asJSON := object{`{"body":"`: `planted"}`}
				want(r, "the status of the API from "+origin, r.post(chat+"/mailboxes/ada/messages", asJSON, "text/plain"), http.StatusForbidden)
				r.Go(origin)
				r.tryScripts()
			}
			want(r, "the state", r.state(), before)
			r.visit(chatPage)
			r.Want("#topic-name", "chat") // so nobody was signed out

			// The same forms work from the console's own origin, so it was theirs that was refused.
			for _, form := range forms[:4] {
				before = r.state()
				r.visit("/")
				want(r, "the status of "+form.path, r.post(form.path, form.fields, urlEncoded), http.StatusOK)
				want(r, "whether "+form.path+" changed anything", r.state() != before, true)
			}
		})
	}
}

func (r *rig) post(path string, fields object, encoding string) int {
	r.t.Helper()
	return r.Leave(func() { browser.Eval[bool](r.Page, submitForm, r.site+path, fields, encoding) })
}

// tryScripts has the page call the broker in each way that a script can.
func (r *rig) tryScripts() {
	r.t.Helper()
	outcomes := browser.Eval[[]string](r.Page, `async (site, api, page) => {
		const call = (path, options) => fetch(site + path, {credentials: 'include', ...options}).then(reply => reply.type, () => 'blocked');
		const frame = Object.assign(document.createElement('iframe'), {src: site + page + '/delete?framed'});
		await new Promise(loaded => { frame.onload = loaded; document.body.append(frame); });
		const socket = new WebSocket(site.replace('http', 'ws') + '/mqtt', 'mqtt');
		const connected = new Promise(end => { socket.onopen = () => end('open'); socket.onerror = () => end('blocked'); });
		await call(api + '/mailboxes/ada/messages', {method: 'POST', mode: 'no-cors', body: '{"body":"planted"}'});
		await call(page + '/description', {method: 'POST', mode: 'no-cors', body: new URLSearchParams({description: 'planted'})});
		return Promise.all([
			call(api + '?force=true', {method: 'DELETE'}),
			call(api, {method: 'PUT', body: '{"description":"planted"}'}),
			call(api + '/mailboxes/ada/messages'),
			call(page + '/mailbox?name=ada'),
			connected,
		]);
	}`, r.site, chat, chatPage)
	want(r, "what the scripts got", strings.Join(outcomes, " "), "blocked blocked blocked blocked blocked")

	want(r, "the status of the frame", r.Status(r.site+chatPage+"/delete?framed"), http.StatusForbidden)
	r.excuseCORS()
}

func (r *rig) excuseCORS() {
	r.t.Helper()
	for _, fault := range r.Faults() {
		if !strings.Contains(fault, "CORS") {
			r.t.Error(fault)
		}
	}
}

func TestAllowedOriginHasOnlyItsToken(t *testing.T) {
	t.Parallel()
	app := otherSite(t)
	r := start(t, harness.RootSecret, app)
	r.broker.Configure(func(o *harness.Options) { o.Flags = append(o.Flags, "--allow-origin="+app) })
	r.broker.Restart()
	r.signIn(r.broker.Key())
	r.send("ada", "private")
	before := r.state()

	r.Go(app)
	outcomes := browser.Eval[[]string](r.Page, `(api, page, token) => Promise.all([
		fetch(api, {headers: {Authorization: 'Bearer ' + token}}),
		fetch(api),
		fetch(api, {credentials: 'include'}),
		fetch(page, {credentials: 'include'}),
	].map(call => call.then(reply => String(reply.status), () => 'blocked')))`, r.site+chat+"/mailboxes/ada/messages", r.site+chatPage, r.token("chat"))
	want(r, "what the scripts got", strings.Join(outcomes, " "), "200 401 blocked blocked")
	r.excuseCORS()
	want(r, "the status of a console form", r.post(chatPage+"/description", object{"description": "planted"}, urlEncoded), http.StatusForbidden)
	r.Go(app)
	asJSON := object{`{"body":"`: `planted"}`}
	want(r, "the status of the API with the cookie", r.post(chat+"/mailboxes/ada/messages", asJSON, "text/plain"), http.StatusUnauthorized)
	want(r, "the state", r.state(), before)
}

func TestLinkFromAnotherSiteOpensTheConsole(t *testing.T) {
	t.Parallel()
	wiki := strings.Replace(otherSite(t), "127.0.0.1", "localhost", 1)
	r := start(t, harness.RootSecret, wiki)
	r.put(chat)
	follow := func() {
		r.Go(wiki)
		browser.Eval[string](r.Page, "address => document.querySelector('a').href = address", r.site+chatPage)
		r.Click("a")
	}
	follow()
	r.Want("form:not([data-retry]) #sign-in", "Sign in")
	r.enterKey(r.broker.Key())
	r.Want("#topic-name", "chat")

	follow() // with a session, though the link brings no cookie
	r.Want("#topic-name", "chat")
}

// otherSite serves one page, and returns its origin.
func otherSite(t *testing.T) string {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><title>Another site</title><a>A link</a>")
	}))
	t.Cleanup(site.Close)
	return site.URL
}
