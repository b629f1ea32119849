package httpapi

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const rootSecret = "a root secret"

// basic returns a header and its value.
func basic(key, secret string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(key+":"+secret))}
}

var asRoot = basic("root", rootSecret)

func withKeys(t *testing.T, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, func(r *rig) { r.direct, r.rootSecret = true, rootSecret })) })
}

func TestLifeOfAKey(t *testing.T) {
	withKeys(t, func(r *rig) {
		const app = "/v1/keys/app"
		created := r.post("/v1/keys", `{"id":"app","grants":[{"topic":"chat","mailbox":"al*","rights":["read","send"]}]}`, asRoot...).is(201)
		asApp := basic("app", parse[wire.Key](created).Secret)
		r.post("/v1/keys", `{"id":"app","grants":[{"topic":"chat","rights":["read"]}]}`, asRoot...).refused(409, fault.KeyExists)
		for _, grant := range []string{`"rights":["write"]`, `"rights":["read"],"mailbox":""`, `"rights":["read"],"groups":[]`} {
			r.do(http.MethodPut, app, `{"grants":[{"topic":"chat",`+grant+`}]}`, asRoot...).refused(400, fault.InvalidGrant, "grant 1")
		}
		r.do(http.MethodPut, app, `{"rate_limit":1}`, asRoot...).has(`{"rate_limit":1,"max_connections":null}`).lacks("secret")
		r.get("/v1/keys?topic=chat", asRoot...).has(`{"keys":[{"id":"app"}]}`)
		r.get("/v1/keys?topic=news", asRoot...).equals(`{"keys":[],"next":null}`)
		r.get("/v1/caller", asApp...).equals(`{"key":"app","grants":[{"topic":"chat","mailbox":"al*","rights":["send","read"]}]}`)

		r.do(http.MethodPut, chat, ``, asRoot...).is(201)
		r.get(chat, asApp...).has(`{"name":"chat"}`).lacks("mailboxes", "messages", "sent")
		r.post(alice+"/messages", `{}`, asApp...).is(200)
		limited := r.post(alice+"/messages", `{}`, asApp...)
		if limited.refused(429, fault.RateLimited); limited.header.Get("Retry-After") != "1" {
			limited.failf("want Retry-After")
		}

		renewed := basic("app", parse[wire.Key](r.post(app+"/rotate", ``, asRoot...)).Secret)
		time.Sleep(time.Hour - time.Second)
		r.get(chat, asApp...).is(200)
		time.Sleep(time.Second)
		r.get(chat, asApp...).refused(401, fault.Unauthenticated)
		r.get(chat, renewed...).is(200)
		r.do(http.MethodDelete, app, ``, asRoot...).is(204)
		r.get(chat, renewed...).refused(401, fault.Unauthenticated)
		r.get(app, asRoot...).refused(404, fault.KeyNotFound)
	})
}

func TestStreamAndLongPollEndWithTheirToken(t *testing.T) {
	withKeys(t, func(r *rig) {
		r.post(alice+"/messages", `{"body":"A"}`, asRoot...).is(200)
		r.post("/v1/tokens", `{}`, asRoot...).refused(400, fault.InvalidArgument, "grants")
		mint := func() string {
			return parse[wire.Token](r.post("/v1/tokens", `{"ttl":"100s","grants":[{"topic":"chat","rights":["read","consume"]}]}`, asRoot...)).Token
		}
		began := time.Now()
		// The token wins over a header that a browser adds unasked.
		stream := r.get(alice+"/events?token="+mint(), asRoot...).is(200)
		if lasted := time.Since(began); lasted != 100*time.Second || !strings.Contains(string(stream.body), `"body":"A"`) {
			stream.failf("it lasted %v, want the message and 100s", lasted)
		}
		r.post(agents+"/receive", `{"mailboxes":["bob"],"wait":"5m"}`, "Authorization", "Bearer "+mint()).refused(401, fault.Unauthenticated, "expired")
		if lasted := time.Since(began); lasted != 200*time.Second {
			t.Errorf("both lasted %v, want 200s", lasted)
		}
	})
}

func TestBrowsersAreNotOfferedBasic(t *testing.T) {
	withKeys(t, func(r *rig) {
		for want, headers := range map[bool][]string{true: nil, false: {"Sec-Fetch-Site", "same-origin"}} {
			res := r.get(chat, headers...)
			res.refused(401, fault.Unauthenticated)
			if offers := strings.Join(res.header.Values("WWW-Authenticate"), " "); !strings.Contains(offers, "Bearer") || strings.Contains(offers, "Basic") != want {
				t.Errorf("%q is offered %s", headers, offers)
			}
		}
	})
}

func TestSpacesAroundSecretsAndKeywordsAreDropped(t *testing.T) {
	withKeys(t, func(r *rig) {
		pasted := basic("root\r", rootSecret+"\r")
		r.do(http.MethodPut, chat, `{"type":" FIFO","retention":"1h "}`, pasted...).has(`{"type":"fifo","retention":"60m"}`)
		r.post("/v1/keys", `{"id":"app","grants":[{"topic":"chat","rights":["Read "]}]}`, pasted...).has(`{"grants":[{"rights":["read"]}]}`)
		r.get(chat, basic("root", "a root  secret")...).refused(401, fault.Unauthenticated)
	})
}
