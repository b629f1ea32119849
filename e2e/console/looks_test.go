//go:build browser

package console

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/browser"
	"github.com/cubbymq/cubby/e2e/harness"
)

// tabTo presses Tab until the focus is on an element, which must then show that.
func (r *rig) tabTo(selector string) {
	r.t.Helper()
	for range 40 {
		if browser.Eval[bool](r.Page, "selector => document.activeElement.matches(selector)", selector) {
			r.Await("() => { const style = getComputedStyle(document.activeElement); return style.outlineStyle !== 'none' || style.boxShadow !== 'none' }")
			return
		}
		r.Press(browser.Tab)
	}
	r.t.Fatalf("Tab does not lead to %s", selector)
}

func (r *rig) enter() {
	r.t.Helper()
	want(r, "the status", r.Leave(func() { r.Press(browser.Enter) }), http.StatusOK)
}

func TestKeyboardAlone(t *testing.T) {
	t.Parallel()
	r := start(t, harness.RootSecret)
	r.put("/v1/topics/orders")
	r.Go("/")
	r.tabTo("#key")
	r.Press("root" + browser.Tab + harness.RootSecret)
	r.enter()

	r.tabTo("#new-topic")
	r.enter()
	r.tabTo("#name")
	r.Press("chat")
	r.tabTo("#auto_delete")
	r.Press(" ")
	r.tabTo("#create")
	r.enter()
	want(r, "auto_delete", r.get(chat)["auto_delete"], false)

	r.tabTo("#nav-topics")
	r.enter()
	r.Press("/cha")
	r.enter()
	r.Want("#topics a.name", "chat")

	// The focus stays where it is while its row is updated.
	r.tabTo("#topics a.name")
	r.primed()
	r.Want("#topics .backlog", "1")
	r.enter()
	want(r, "the page", r.Path(), chatPage)
}

// fill gives the broker something for every page, with text wherever users may put it, and
// returns the pages.
func (r *rig) fill(text, topic, mailbox string) []string {
	r.t.Helper()
	api, page := "/v1/topics/"+topic, "/console/topics/"+topic
	const group = "/groups/agents"
	r.call(http.MethodPut, api, object{"type": "fifo", "description": text})
	r.put(api + group)
	r.call(http.MethodPut, api+group+"/lanes/canary", object{"match": "note = '" + strings.ReplaceAll(mailbox, "'", "''") + "!'"})
	for range 2 {
		message := object{"body": text, "properties": object{"note": text, mailbox: "named"}, "tag": mailbox, "keys": []string{mailbox}}
		r.call(http.MethodPost, api+"/mailboxes/"+url.PathEscape(mailbox)+"/messages", message)
	}
	receive := object{"consumer": "worker-1", "wait": "20s", "lease": "10m"}
	first := r.call(http.MethodPost, api+group+"/receive", receive)["messages"].([]any)[0].(object)
	r.call(http.MethodPost, api+group+"/reject", object{"receipts": []any{first["receipt"]}, "reason": text})
	r.call(http.MethodPost, api+group+"/receive", receive)
	r.call(http.MethodPost, "/v1/keys", object{"id": "odd", "description": text, "grants": []object{grant(topic, mailbox, "read")}})

	name := url.QueryEscape(mailbox)
	return []string{
		"/", page, page + "/mailboxes", page + "/mailbox?name=" + name, page + "/message?offset=0&mailbox=" + name,
		page + group + "?state=in_flight&older_than=0s", page + group + "/dead?offset=0&mailbox=" + name, "/console/keys", "/console/keys/odd",
	}
}

// otherPages show nothing that fill has put in.
func (r *rig) otherPages(topic string) []string {
	r.put(chat)
	return []string{"/console/topics/" + topic + "/delete", chatPage + "/auto-delete", "/console/new-topic", "/console/new-key", "/console/cluster"}
}

func TestNarrowScreenNeedsNoSidewaysScroll(t *testing.T) {
	r := asRoot(t)
	long := strings.Repeat("W", 120)
	r.Resize(360, 740)
	for _, path := range append(r.fill(long, long, long), r.otherPages(long)...) {
		r.visit(path)
		if extra := browser.Eval[int](r.Page, "() => document.documentElement.scrollWidth - document.documentElement.clientWidth"); extra > 0 {
			t.Errorf("%s is %d pixels too wide", strings.ReplaceAll(path, long, "W…"), extra)
		}
		joined := browser.Eval[[]string](r.Page, `() => [...document.querySelectorAll('td[data-label]')]
			.filter(e => getComputedStyle(e).display !== 'flex').map(e => e.dataset.label)`)
		if len(joined) > 0 {
			t.Errorf("%s has labels that run into their values: %q", path, joined)
		}
		unnamed := browser.Eval[[]string](r.Page, `() => [...document.querySelectorAll('input:not([type=hidden]), select, textarea, button, a')]
			.filter(e => !e.labels?.length && !e.ariaLabel && !(e.matches('button, a') && e.textContent.trim())).map(e => e.outerHTML)`)
		if len(unnamed) > 0 {
			t.Errorf("%s has controls with no name: %q", path, unnamed)
		}
	}
	r.submit("#nav-topics")
	r.submit("#sign-out")
}

// wantDark checks the background, and that the title can be read on it by WCAG's measure.
func (r *rig) wantDark(dark bool) {
	r.t.Helper()
	r.Await(`dark => {
		const pen = new OffscreenCanvas(1, 1).getContext('2d');
		const luminance = (...layers) => {
			for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
			const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(c => c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
			return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
		};
		const style = selector => getComputedStyle(document.querySelector(selector));
		const ground = luminance('white', style('html').backgroundColor, style('body').backgroundColor), ink = luminance(style('h1').color);
		return (dark ? ink / ground : ground / ink) >= 7;
	}`, dark)
}

func TestLightAndDark(t *testing.T) {
	r := asRoot(t)
	r.PreferScheme("light")
	r.wantDark(false)
	r.PreferScheme("dark")
	r.wantDark(true)

	// The user's own choice wins, and is kept.
	r.Click("#theme")
	r.wantDark(false)
	r.submit("#nav-cluster")
	r.wantDark(false)
}
