//go:build browser

package console

import (
	"net/http"
	"testing"

	"github.com/cubbymq/cubby/e2e/browser"
	"github.com/cubbymq/cubby/e2e/harness"
)

func TestSignInAndOut(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RootSecret)
	r.put(chat)

	r.Go(chatPage)
	r.Fill("#key", "root")
	r.Fill("#secret", "a wrong secret")
	want(r, "the status", r.Follow("#sign-in"), http.StatusUnauthorized)
	r.See("#error", "secret")
	r.Want("#secret", "")

	r.Fill("#secret", harness.RootSecret)
	r.Leave(func() { r.Press(browser.Enter) })
	want(r, "the page", r.Path(), chatPage)
	r.See("#whoami", "root")
	want(r, "the cookies that scripts can read", browser.Eval[string](r.Page, "() => document.cookie"), "")

	r.submit("#sign-out")
	r.Go(chatPage)
	r.See("#sign-in")
	r.Want("#topic-name")
}

func TestSignInStaysOnThisSite(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RootSecret)
	for _, next := range []string{"//localhost:1/", "/%5Clocalhost:1/", "/%09/localhost:1/", "http://localhost:1/"} {
		r.Go("/console/sign-in?next=" + next)
		r.Fill("#key", "root")
		r.Fill("#secret", harness.RootSecret)
		r.Follow("#sign-in")
		want(r, "the site after "+next, browser.Eval[string](r.Page, "() => location.origin"), r.site)
		r.visit("/")
		r.submit("#sign-out")
	}
}

func TestScopedKeySeesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RootSecret)
	r.put("/v1/topics/payroll", chat, agents)
	r.send("ada-1", "hers")
	r.send("bob-1", "his secret")
	r.signIn(r.broker.CreateKey("ada", grant("chat", "ada-*", "read", "send")))

	r.Want("#topics a.name", "chat")
	r.Want("#new-topic, #nav-keys, #nav-cluster, a.auto-delete")
	r.submit("#topics a.name")
	r.Want("#delete-topic, #edit-description, #edit-auto-delete, #keys")
	r.submit("#tab-mailboxes")
	r.Want("#mailboxes a.name", "ada-1")
	r.submit("#mailboxes a.name")
	r.Want("#timeline .body", "hers")
	r.Want("#supersede:enabled")

	for _, path := range []string{
		chatPage + "/mailbox?name=bob-1", chatPage + "/message?mailbox=bob-1&offset=0",
		"/console/topics/payroll", "/console/topics/missing", "/console/keys", "/console/cluster",
	} {
		want(r, "the status of "+path, r.Go(path), http.StatusForbidden)
		r.Await("() => !document.body.textContent.includes('his secret')")
	}

	// An open page does not outlast its key.
	r.visit(chatPage + "/mailbox?name=ada-1")
	r.call(http.MethodDelete, "/v1/keys/ada", nil)
	r.See("#sign-in")
}

func TestOpenBrokerAsksForNoKey(t *testing.T) {
	t.Parallel()
	r := start(t, "")
	r.visit("/")
	r.See(".empty", "topic")
	r.Want("#sign-in, #sign-out")
	r.submit("#new-topic")
	r.Fill("#name", "chat")
	r.submit("#create")
	want(r, "whether the topic exists", r.exists(chat), true)
}
