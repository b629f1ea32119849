//go:build linux && !race

package limits

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
)

const (
	largestMessage = 4*mib - 4*kib
	daySeconds     = 24 * 60 * 60
)

func seconds(n int) string { return fmt.Sprint(n, "s") }

func TestNamesMessagesAndSettings(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	send := func(field string, value func(n int) any) func(int) error {
		return func(n int) error { return r.post(alice+"/messages", object{field: value(n)}) }
	}
	set := func(path, field string, value func(n int) any) func(int) error {
		return func(n int) error { return r.put(path, object{field: value(n)}) }
	}
	receive := func(field string, value func(n int) any) func(int) error {
		return func(n int) error {
			return r.post(agents+"/receive", object{"mailboxes": []string{fmt.Sprint(field, n)}, field: value(n)})
		}
	}
	r.ok(r.post(chat+"/mailboxes/wait300/messages", object{})) // so that the longest wait ends at once
	long, number, lasting := func(n int) any { return text(n) }, func(n int) any { return n }, func(n int) any { return seconds(n) }
	rule := func(match string) error { return r.put(agents+"/lanes/canary", object{"match": match}) }
	var got struct{ Messages []struct{ Receipt string } }
	r.ok(r.Call("POST", agents+"/receive", object{"mailboxes": []string{"alice"}, "lease": "1h"}, &got))
	other := chat + "/groups/other"

	r.passAndMeet(
		limit{"topic name", 127, "invalid_topic", "", func(n int) error { return r.post("/v1/topics/"+text(n)+"/mailboxes/a/messages", object{}) }},
		limit{"mailbox name", 128, "invalid_mailbox", "", func(n int) error { return r.post(chat+"/mailboxes/"+text(n)+"/messages", object{}) }},
		limit{"group name", 120, "invalid_group", "", func(n int) error { return r.put(chat+"/groups/"+text(n), object{}) }},
		limit{"message id", 255, "invalid_id", "", send("id", long)},
		limit{"request id", 255, "invalid_id", "", send("request_id", long)},
		limit{"message", largestMessage, "message_too_large", "", send("body", long)},
		limit{"properties", 128, "properties_too_large", "", send("properties", func(n int) any { return properties(n) })},
		limit{"keys", 128, "properties_too_large", "", send("keys", func(n int) any { return listOf(n, numbered) })},
		limit{"bytes of properties", 16 * kib, "properties_too_large", "", send("tag", long)},
		limit{"ttl", 3650 * daySeconds, "invalid_argument", "3650d", send("ttl", lasting)},
		limit{"messages", 1000, "request_too_large", "", func(n int) error {
			return r.post(chat+"/messages", object{"messages": copies(n, object{"mailbox": "alice"})})
		}},
		limit{"receipts", 1000, "request_too_large", "", func(n int) error {
			return r.post(agents+"/ack", object{"receipts": copies(n, got.Messages[0].Receipt)})
		}},
		limit{"priority", 9, "invalid_argument", "", func(n int) error { return r.post("/v1/topics/urgent/messages", object{"priority": n}) }},
		limit{"delay", 30 * daySeconds, "invalid_delay", "30d", func(n int) error { return r.post("/v1/topics/later/messages", object{"delay": seconds(n)}) }},
		limit{"page", 1000, "invalid_argument", "", func(n int) error { return r.Call("GET", fmt.Sprint(chat, "/mailboxes?limit=", n), nil, nil) }},
		limit{"consumer name", 255, "invalid_consumer", "", receive("consumer", long)},
		limit{"max", 1000, "invalid_argument", "", receive("max", number)},
		limit{"wait", 300, "invalid_argument", "5m", receive("wait", lasting)},
		limit{"lease of a receive", daySeconds / 2, "invalid_lease", "12h", receive("lease", lasting)},
		limit{"description", 1024, "invalid_setting", "", set(chat, "description", long)},
		limit{"expiration", 30 * daySeconds, "invalid_setting", "30d", set(chat, "expiration", lasting)},
		limit{"retention", 3650 * daySeconds, "invalid_setting", "3650d", set(chat, "retention", lasting)},
		limit{"keep_unsettled", 3650 * daySeconds, "invalid_setting", "3650d", set(chat, "keep_unsettled", lasting)},
		limit{"window", 1000, "invalid_setting", "", set(other, "window", number)},
		limit{"lease", daySeconds / 2, "invalid_setting", "12h", set(other, "lease", lasting)},
		limit{"max_hold", 30 * daySeconds, "invalid_setting", "30d", set(other, "max_hold", lasting)},
		limit{"max_in_flight", 100_000, "invalid_setting", "", set(other, "max_in_flight", number)},
		limit{"max_attempts", 1_000_000, "invalid_setting", "", set(other, "max_attempts", number)},
		limit{"backoff", 64, "invalid_setting", "", set(other, "backoff", func(n int) any { return copies(n, "1s") })},
		limit{"rules", 64, "too_many_lanes", "", set(other, "lanes", func(n int) any {
			return listOf(n, func(i int) object { return object{"name": numbered(i), "percent": 1} })
		})},
		limit{"lane name", 64, "invalid_lane", "", func(n int) error { return r.put(agents+"/lanes/"+text(n), object{"percent": 1}) }},
		limit{"filter", 4096, "invalid_filter", "", func(n int) error { return rule("a = '" + text(n-6) + "'") }},
		limit{"depth of a filter", 32, "invalid_filter", "", func(n int) error { return rule(strings.Repeat("(", n) + "a = 1" + strings.Repeat(")", n)) }},
	)
}

func TestCounts(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	r.ok(r.put("/v1/topics/dealt", object{}))
	r.ok(r.put("/v1/topics/shared", object{}))
	r.ok(r.put("/v1/topics/few", object{"max_mailboxes": 3, "max_mailbox_messages": 5}))
	r.ok(r.put(chat+"/groups/laned", object{}))
	for i := range 65 {
		r.ok(r.put("/v1/topics/shared/groups/"+numbered(i+1), object{}))
	}
	r.fillAndPass(
		limit{"steers", 64, "too_many_steers", "", func(int) error { return r.post(alice+"/steer", object{"group": "agents"}) }},
		limit{"wildcard groups", 64, "too_many_groups", "", func(n int) error { return r.put("/v1/topics/dealt/groups/"+numbered(n), object{"wildcard": true}) }},
		limit{"groups of a mailbox", 64, "too_many_groups", "", func(n int) error {
			return r.post("/v1/topics/shared/groups/"+numbered(n)+"/receive", object{"mailboxes": []string{"one"}})
		}},
		limit{"lanes with consumers", 64, "too_many_lanes", "", func(n int) error {
			return r.post(chat+"/groups/laned/receive", object{"consumer": numbered(n), "lane": numbered(n)})
		}},
		limit{"mailboxes", 3, "too_many_mailboxes", "", func(n int) error { return r.put("/v1/topics/few/mailboxes/"+numbered(n), object{}) }},
		limit{"messages of a mailbox", 5, "mailbox_full", "", func(int) error { return r.post("/v1/topics/few/mailboxes/n1/messages", object{}) }},
	)
	r.run("open receives", func(r rig) {
		answers := make(chan error)
		for range 257 {
			go func() {
				answers <- r.post(agents+"/receive", object{"consumer": "one", "mailboxes": []string{"empty"}, "wait": "5m"})
			}()
		}
		r.wantError(<-answers, "overloaded", "256")
		r.ok(r.Call("DELETE", agents, nil, nil))
		for range 256 {
			r.wantError(<-answers, "group_not_found")
		}
	})
}

func TestKeysAndTokens(t *testing.T) {
	t.Parallel()
	r := start(t, usualCap, harness.Options{RootSecret: harness.RootSecret})
	grant := object{"topic": "chat", "rights": []string{"send"}}
	create := func(id string, grants ...object) error { return r.post("/v1/keys", object{"id": id, "grants": grants}) }
	r.passAndMeet(
		limit{"name", 64, "invalid_grant", "", func(n int) error { return create(text(n), grant) }},
		limit{"grants", 100, "invalid_grant", "", func(n int) error { return create("many", copies(n, grant)...) }},
		limit{"groups of a grant", 100, "invalid_grant", "", func(n int) error {
			return create("groups", object{"topic": "chat", "rights": []string{"consume"}, "groups": listOf(n, numbered)})
		}},
		limit{"overlap", 30 * daySeconds, "invalid_argument", "30d", func(n int) error { return r.post("/v1/keys/many/rotate", object{"overlap": seconds(n)}) }},
		limit{"ttl of a token", daySeconds, "invalid_argument", "from 1s to", func(n int) error {
			return r.post("/v1/tokens", object{"grants": []object{grant}, "ttl": seconds(n)})
		}},
	)
	wide := object{"topic": text(127), "rights": []string{"send"}}
	r.refuses(func() error { return r.post("/v1/tokens", object{"grants": copies(100, wide)}) }, "invalid_grant", "8192")

	// Two bytes each would come to hundreds.
	r.refuses(func() error { return r.raw("/v1/keys", `{"id":"a","grants":[`+strings.Repeat("{},", 5*mib)+`{}]}`) }, "request_too_large", "50000 objects")
}

func TestHTTPRefusesWhatIsAnnouncedOrWouldSwell(t *testing.T) {
	t.Parallel()
	r := startOpen(t)
	r.passAndMeet(limit{"body", 16 * mib, "request_too_large", "16 MiB", func(n int) error {
		if n > 16*mib { // none of it is sent
			return r.raw(alice+"/messages", "", fmt.Sprint("Content-Length: ", n), "Expect: 100-continue")
		}
		return r.raw(alice+"/messages", strings.Repeat(" ", n-2)+"{}")
	}})
	packed := gzipBomb(r)
	r.refuses(func() error { return r.raw(alice+"/messages", string(packed), "Content-Encoding: gzip") }, "unsupported", "gzip")
	r.refuses(func() error {
		return r.raw(alice+"/messages", "", fmt.Sprint("Content-Length: ", len(packed)), "Content-Encoding: gzip", "Expect: 100-continue")
	}, "unsupported", "gzip")
	r.refuses(func() error { return r.raw(alice+"/messages", "{}", "Padding: "+text(72*kib)) }, "status 431")
	r.ok(r.raw(alice+"/messages", "{}", "Padding: "+text(63*kib)))

	keys := `{"mailbox":"a","keys":[` + strings.Repeat(`"",`, 100_000) + `""]},`
	r.refuses(func() error { return r.raw(chat+"/messages", `{"messages":[`+strings.Repeat(keys, 50)+`{}]}`) }, "request_too_large", "500000 items")
	r.refuses(func() error {
		return r.post(agents+"/receive", object{"consumer": "one", "mailboxes": listOf(100_001, numbered)})
	}, "too_many_subscriptions", "100000")

	// The fullest request that the other limits allow is within those on items and objects.
	fullest := object{"mailbox": "alice", "properties": properties(128), "keys": listOf(128, numbered)}
	r.ok(r.post(chat+"/messages", object{"messages": copies(1000, fullest)}))

	form := "Content-Type: application/x-www-form-urlencoded"
	r.refuses(func() error { return r.raw("/console/sign-in", text(32*kib+1), form) }, "status 413", "32 KiB")
}

// raw posts exactly these bytes, and reads the first reply without waiting to have written them.
func (r rig) raw(path, body string, headers ...string) error {
	conn := r.dial(harness.HostPort(r.HTTP()))
	defer conn.Close()
	if body != "" {
		headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	}
	headers = append(headers, "Host: localhost", "Authorization: "+r.Key().Header())
	go fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n%s\r\n\r\n%s", path, strings.Join(headers, "\r\n"), body)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	said, _ := io.ReadAll(reply.Body) // as far as it came
	return &harness.Refusal{Status: reply.StatusCode, Body: string(said)}
}

func (r rig) dial(address string) net.Conn {
	r.Helper()
	conn, err := net.Dial("tcp", address)
	r.ok(err)
	r.Cleanup(func() { _ = conn.Close() })
	r.ok(conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func zipped(r rig, size int) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(make([]byte, size))
	r.ok(err)
	r.ok(w.Close())
	return packed.Bytes()
}

// gzipBomb is about 2 MiB that unpack to 2 GiB.
func gzipBomb(r rig) []byte { return bytes.Repeat(zipped(r, mib), 2048) }
