package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
)

var names = strings.NewReplacer("{topic}", "chat", "{group}", "agents", "{key}", "app", "{file}", "console.css")

func (r *rig) poll(address string) *reply {
	request := httptest.NewRequest(http.MethodGet, address, nil)
	request.Header.Set(liveHeader, "1")
	return r.do(request)
}

func TestSignIn(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		r.get(chat+"?x=1").leadsTo(signInPath+"?next=%2Fconsole%2Ftopics%2Fchat%3Fx%3D1").is(200).has("form input", "value", chat+"?x=1", "")
		r.get("/?a#%zz").is(303)
		for _, wrong := range [][2]string{{"root", "guess"}, {"nobody", rootSecret}, {"", rootSecret}, {"root", ""}, {"", ""}} {
			page := r.signIn(wrong[0], wrong[1]).is(401).has("#secret", "value")
			if len(page.texts("#error")) != 1 || len(r.cookies) > 0 {
				t.Errorf("signing in as %q gave the error %q and the cookies %v", wrong, page.texts("#error"), r.cookies)
			}
		}

		r.post(signInPath, "key", "root", "secret", rootSecret, "next", chat).leadsTo(chat).is(200).shows("#whoami", "root")
		cookie := r.cookies[Cookie]
		if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure || len(r.cookies) != 1 {
			t.Errorf("the cookies are %v", r.cookies)
		}
		if caller := must(r.broker.SignIn(access.Credentials{Secret: cookie.Value})); time.Until(caller.Expires()) != sessionTTL {
			t.Errorf("the cookie's token lasts for %s", time.Until(caller.Expires()))
		}

		r.post("/console/sign-out").leadsTo(signInPath+"?done=signed-out").shows("#notice", "You have signed out.")
		r.get("/").is(303)
	})
}

func TestLinkFromAnotherSiteIsTriedOnceMore(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		arrive := func(site, next string) *reply {
			request := httptest.NewRequest(http.MethodGet, with(signInPath, "next", next), nil)
			request.Header.Set("Sec-Fetch-Site", site)
			return r.do(request).is(200)
		}
		arrive("cross-site", chat).has("form", "data-retry", chat)
		arrive("cross-site", "javascript:void(0)").has("form", "data-retry", "/")
		arrive("same-origin", chat).has("form", "data-retry")
	})
}

func TestCookieIsSecureOverTLS(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		direct := newPost("https://example.com"+signInPath, "key", "root", "secret", rootSecret)
		proxied := newPost(signInPath, "key", "root", "secret", rootSecret)
		proxied.Header.Set("Origin", "https://example.com")
		for _, request := range []*http.Request{direct, proxied} {
			clear(r.cookies)
			if r.do(request).is(303); !r.cookies[Cookie].Secure {
				t.Errorf("the cookie for %s is not secure", request.URL)
			}
		}
	})
}

func TestLongTokenIsSplitOverCookies(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		var grants access.Grants
		for i := range 45 {
			grants = append(grants, access.Grant{Topic: "chat", Mailbox: fmt.Sprintf("%0100d", i), Rights: access.Read})
		}
		r.signIn("many", r.key("many", grants...)).leadsTo("/").shows("#whoami", "many")
		for _, cookie := range r.cookies {
			if len(cookie.String()) > 4096 || len(r.cookies) != 3 {
				t.Errorf("one of %d cookies has %d bytes", len(r.cookies), len(cookie.String()))
			}
		}
		r.signIn("root", rootSecret).leadsTo("/").shows("#whoami", "root") // with no part of the last one left
	})
}

func TestSessionEndsWithItsKeyOrToken(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		token, _, err := r.broker.MintToken(r.root, access.Grants{{Topic: "chat", Rights: access.Read}}, time.Minute)
		r.check(err)
		r.signIn("", token).leadsTo("/").shows("#nav-keys")
		time.Sleep(time.Minute - time.Second)
		r.poll(chat).is(200)
		time.Sleep(time.Second)
		r.poll(chat).is(401).shows("#topic-name")
		r.get("/").leadsTo(signInPath+"?done=expired&next=%2F").says("#notice", "has ended")

		r.signIn("app", r.key("app", access.Grant{Topic: "chat", Rights: access.Read})).is(303)
		r.poll(chat).is(200)
		r.check(r.broker.RevokeKey(r.root, "app"))
		r.poll(chat).is(401)
	})
}

func TestSignInLeadsOnlyToTheConsole(t *testing.T) {
	for given, want := range map[string]string{
		"": "/", "/?q=a": "/?q=a", chat + "/mailbox?name=..": chat + "/mailbox?name=..", "/console/topics/%25DLQ%25g": "/console/topics/%25DLQ%25g",
		"https://example.com/console/keys": "/", "//example.com/console/keys": "/", `/\example.com`: "/", "javascript:void(0)": "/",
		`/console/../\example.com`: "/", "/console/%2e%2e/v1/topics": "/", "/v1/backup": "/", "%zz": "/",
	} {
		if got := ownAddress(given); got != want {
			t.Errorf("%q leads to %q, want %q", given, got, want)
		}
	}
}

func TestEveryRouteNeedsASessionAndItsOwnOrigin(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		for _, route := range Routes() {
			switch address := names.Replace(route.Pattern); {
			case route.Public:
			case route.Method == http.MethodGet:
				r.get(address).is(303)
				r.poll(address).is(401)
			default:
				r.post(address).is(401)
			}
		}

		r.signIn("root", rootSecret).is(303)
		for _, route := range Routes() {
			if route.Method == http.MethodGet {
				continue
			}
			for _, header := range [][2]string{
				{"Origin", "http://example.com:3000"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"},
			} {
				request := newPost(names.Replace(route.Pattern), "name", "forged", "confirm", "chat", "instance", r.broker.Instance())
				request.Header.Set(header[0], header[1])
				r.do(request).is(403).says("#error", "only from its own pages")
			}
		}
		r.get("/").is(200).shows("#topics .name", "chat")
	})
}

func TestOpenBrokerAsksForNoKey(t *testing.T) {
	run(t, "", func(r *rig) {
		r.get(signInPath).leadsTo("/").is(200).shows("#whoami")
		r.get("/console/").leadsTo("/")
		r.get(keysPath).is(200).says(".empty", "CUBBY_ROOT_SECRET")
		r.get(chat).is(200).shows("#trouble", "")
		r.get("/console/cluster").is(200).shows("#instance", r.broker.Instance()).has("#nodes tr", "data-key", "local").has("#shards li", "data-key", "0", "1")
		r.get("/console/nothing").is(404)
		r.get("/console/assets/..%2Ftemplates%2Fkey.html").is(404)
		r.get("/?done=Call+this+number").shows("#notice")

		header := r.get("/console/assets/console.js").is(200).Header()
		if header.Get("Content-Type") != "text/javascript; charset=utf-8" || !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none';") {
			t.Errorf("the script has the headers %v", header)
		}
		again := httptest.NewRequest(http.MethodGet, "/console/assets/console.js", nil)
		again.Header.Set("If-None-Match", header.Get("ETag"))
		r.do(again).is(304)
	})
}

func TestPagesShowOnlyWhatTheKeyAllows(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		r.topic("hidden-topic", broker.TopicPatch{Description: patch.Set("chat about secrets")})
		r.group("chat", "agents")
		r.group("chat", "hidden-group")
		r.send("chat", "u1-a", "mine")
		r.send("chat", "hidden-mailbox", "hidden body")
		r.key("app", access.Grant{Topic: "chat", Mailbox: "hidden*", Rights: access.Send})
		r.signIn("tenant", r.key("tenant", access.Grant{Topic: "chat", Mailbox: "u1-*", Groups: []string{"agents"}, Rights: access.Read | access.Supersede}))

		pages := []*reply{
			r.get("/?q=chat").is(200).shows("#topics .name", "chat").shows(".backlog", "–").shows("#new-topic").shows("#nav-cluster"),
			r.get(chat).is(200).shows("#figures").shows("#groups").shows("#keys").shows("#delete-topic").shows("#edit-description"),
			r.get(chat+"/mailboxes").is(200).shows("#mailboxes .name", "u1-a").shows("#mailbox-count"),
			r.get(chat+"/mailbox?name=u1-a").is(200).shows("#mailbox-groups a", "agents").shows("#send").shows("#supersede", "Supersede"),
			// The form comes back as it was typed.
			r.post(chat+"/supersede", "mailbox", "u1-a", "body", "stop").is(403).says("#error", "for every group").shows("#body", "stop"),
		}
		for _, page := range pages {
			if strings.Contains(page.Body.String(), "hidden-") {
				t.Errorf("%s shows what the key may not see:\n%s", page.asked, page.Body)
			}
		}
		for _, address := range []string{
			"/console/topics/hidden-topic", "/console/topics/missing", "/console/new-topic", chat + "/delete", chat + "/auto-delete",
			chat + "/mailbox?name=hidden-mailbox", chat + "/mailbox?name=missing", chat + "/message?mailbox=hidden-mailbox&offset=0",
			agents, keysPath, keysPath + "/app", "/console/new-key", "/console/cluster",
		} {
			r.get(address).is(403)
		}
		r.post(chat+"/send", "mailbox", "u1-a").is(403)
		r.post(chat+"/supersede", "mailbox", "u1-a", "group", "agents").is(303)

		r.signIn("team", r.key("team", access.Grant{Topic: "team-*", Rights: access.Admin}))
		r.post("/console/topics", "name", "other").is(403).says("#name-error", "needs the right admin")
		r.post("/console/topics", "name", "team-a").is(303)

		r.signIn("worker", r.key("worker", access.Grant{Topic: "chat", Groups: []string{"agents"}, Rights: access.Consume}))
		r.get(chat).shows("#groups .name", "agents").has("#figures", "data-backlog", "2").shows("#tab-mailboxes")
		r.get(agents).is(200).shows("#stuck-list").shows("#dead-list").shows("#trouble", "")
	})
}
