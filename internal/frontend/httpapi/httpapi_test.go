package httpapi

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestWrongRoutesGetProblems(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send("alice", "A")
	for _, path := range []string{"/v2/topics", "/v1/topics/", chat + "/mailboxes/", "/" + strings.Repeat("x", 50_000)} {
		r.get(path).refused(404, wire.RouteNotFound, "/openapi.json")
	}
	res := r.post(chat, `{}`)
	if res.refused(405, wire.MethodNotAllowed, "PUT"); res.header.Get("Allow") != "PUT, GET, DELETE, HEAD" {
		t.Errorf("Allow: %s", res.header.Get("Allow"))
	}
	r.get(agents+"/receive").refused(405, wire.MethodNotAllowed, "POST")
	r.get(alice+"/messages?form=end").refused(400, wire.UnknownParameter, `"form"`, "from, limit")
	r.get(alice+"/messages?from=0&from=1").refused(400, fault.InvalidArgument, "twice")
	r.get(alice+"/messages?from=%zz").refused(400, fault.InvalidArgument, "malformed query")
	r.get("/healthz?probe=1").is(200)

	for _, path := range []string{chat + "/mailboxes/..", chat + "/mailboxes/./alice", chat + "/mailboxes//alice", "//"} {
		r.delete(path).refused(400, wire.InvalidPath)
	}
	r.do(http.MethodHead, alice, ``).is(200)
}

func TestHealthAndReadiness(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.get("/readyz").equals(`{"status":"ok"}`)
	r.broker.Drain()
	res := r.get("/readyz")
	if res.refused(503, fault.Unavailable); res.header.Get("Retry-After") == "" {
		t.Error("want Retry-After")
	}
	r.get("/healthz").equals(`{"status":"ok"}`)
}

func (r *response) hasLines(lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		if !strings.Contains(string(r.is(200).body), "\n"+line) {
			r.failf("want the line %s", line)
		}
	}
}

func TestMetricsArePerTopicAndGroup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send("alice", "A", "B", "C")
	r.settle("ack", r.receive(`{}`, "A")[0]).is(200)
	r.post(alice+"/messages", `{`).is(400)
	r.get("/alice").is(404)

	res := r.get("/metrics")
	res.hasLines(
		`cubby_ready 1`,
		`cubby_build_info{version="1.2.3"} 1`,
		`cubby_mqtt_abandoned_total 0`,
		`cubby_topic_sent_total{topic="chat"} 3`,
		`cubby_group_backlog{group="agents",topic="chat"} 2`,
		`cubby_group_acked_total{group="agents",topic="chat"} 1`,
		`cubby_http_requests_total{route="POST /v1/topics/{topic}/mailboxes/{mailbox}/messages",status="200"} 3`,
		`cubby_http_requests_total{route="none",status="404"} 1`,
		`cubby_http_refusals_total{code="malformed_json"} 1`,
		`go_goroutines `,
	)
	if strings.Contains(string(res.body), "alice") {
		t.Error("a series names a mailbox")
	}

	if err := r.broker.Close(); err != nil {
		t.Fatal(err)
	}
	r.get("/metrics").hasLines(`cubby_ready 0`, `cubby_http_refusals_total{code="malformed_json"} 1`)
}
