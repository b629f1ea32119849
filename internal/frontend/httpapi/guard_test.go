package httpapi

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// These tests only set headers; every request goes to the rig's own server.

func TestForeignPagesNeitherWriteNorRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.options.AllowOrigins = []string{"https://app.example", "*", "null", ""} })
	r.send("alice", "A")
	for _, headers := range [][]string{
		{"Origin", "https://other.example", "Sec-Fetch-Site", "cross-site"},
		{"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
		{"Origin", "https://app.example.other.example"},
		{"Origin", "http://app.example"},
		{"Origin", "null"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"},
	} {
		for _, res := range []*response{
			r.post(alice+"/messages", `{"body":"B"}`, headers...),
			r.do(http.MethodDelete, alice, ``, headers...),
			r.do(http.MethodOptions, alice, ``, append(headers, "Access-Control-Request-Method", "DELETE")...),
			r.get(alice+"/messages", headers...),
			r.get(alice+"/events", headers...),
			r.get("/metrics", headers...),
		} {
			if res.refused(403, wire.ForbiddenOrigin); res.header.Get("Access-Control-Allow-Origin") != "" {
				res.failf("want no CORS for %q", headers)
			}
		}
	}
	r.get(alice).has(`{"messages":1}`)

	r.get(alice, "Sec-Fetch-Site", "none").is(200)
	r.get(alice, "Sec-Fetch-Site", "same-origin").is(200)
	r.get(alice, "Origin", r.server.URL).is(200)
}

func TestOtherSitesMayOnlyLinkToTheConsole(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) {
		r.options.Console = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	})
	for _, path := range []string{"/", "/console/keys"} {
		r.get(path, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document").is(200)
		r.get(path, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe").refused(403, wire.ForbiddenOrigin)
	}
	r.post("/console/keys", ``, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document").refused(403, wire.ForbiddenOrigin)
}

func TestAllowedOriginGetsCORS(t *testing.T) {
	t.Parallel()
	const origin = "https://app.example"
	r := newRig(t, func(r *rig) { r.options.AllowOrigins = []string{"https://App.example:443/"} })
	page := []string{"Origin", origin, "Sec-Fetch-Site", "cross-site"}
	asked := r.do(http.MethodOptions, alice, ``, append(page, "Access-Control-Request-Method", "PUT")...).is(204)
	if !strings.Contains(asked.header.Get("Access-Control-Allow-Methods"), "PUT") ||
		!strings.Contains(asked.header.Get("Access-Control-Allow-Headers"), lastEventID) {
		t.Errorf("the preflight gave %v", asked.header)
	}
	for _, header := range []http.Header{
		asked.header,
		r.post(alice+"/messages", `{"body":"A"}`, page...).is(200).header,
		r.get(agents, page...).is(404).header,
		r.follow(alice+"/events", page...).header,
	} {
		if header.Get("Access-Control-Allow-Origin") != origin {
			t.Errorf("no CORS in %v", header)
		}
	}
}

func TestCheckOriginRefuses(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"", "*", "null", "localhost:3000", "https://*.example", "https://app.example/page", "https://me@app.example", "https://app.example?x",
	} {
		if CheckOrigin(text) == nil {
			t.Errorf("%q passed for an origin", text)
		}
	}
}

func TestOnlyLoopbackHostsAreServed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	open := newRig(t, func(r *rig) { r.options.AnyHost = true })
	for _, host := range []string{"localhost", "LOCALHOST.:8080", "cubby.localhost:80", "127.0.0.2:1", "[::1]:8080", "[::1]"} {
		r.get("/healthz", "Host", host).is(200)
	}
	for _, host := range []string{"rebound.example:8080", "localhost.rebound.example", "127.0.0.1.rebound.example", "notlocalhost", "192.0.2.1"} {
		r.get("/v1/topics", "Host", host, "Sec-Fetch-Site", "same-origin").refused(403, wire.ForbiddenHost, "--insecure")
		open.get("/v1/topics", "Host", host).is(200)
	}
	open.get("/v1/topics", "Origin", "https://other.example").refused(403, wire.ForbiddenOrigin, "--allow-origin")
}
