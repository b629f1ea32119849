package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestCreateTopic(t *testing.T) {
	run(t, "", func(r *rig) {
		r.get("/console/new-topic").is(200).has("#auto_delete", "checked", "").has("#expiration", "value", "60m").says("details", "TBW102")
		for _, bad := range []struct {
			field, value, cause string
			status              int
		}{
			{"name", "ab", "use 3 to 127", 400},
			{"name", "a b c", "use only letters", 400},
			{"name", "rmq_sys_x", "reserved", 400},
			{"name", "chat", "already exists", 409},
			{"type", "heavy", "must be one of", 400},
			{"expiration", "soon", "not a duration", 400},
			{"expiration", "", "not a duration", 400},
			{"expiration", "31d", "from 1s to 30d", 400},
			{"description", strings.Repeat("é", 513), "at most 1024 bytes", 400},
		} {
			page := r.post("/console/topics", bad.field, bad.value, "name", "orders", "expiration", "5m", "description", "kept").is(bad.status)
			page.says("#"+bad.field+"-error", bad.cause).has("#"+bad.field, "aria-invalid", "true").has("#auto_delete", "checked")
			if bad.field != "description" {
				page.shows("#description", "kept")
			}
		}
		r.post("/console/topics", "name", "x", "expiration", "soon", "description", "\xff").is(400).
			has(".field-error", "id", "name-error", "expiration-error", "description-error")
		r.get("/").shows("#topics .name", "chat").shows("#topics .description", "").shows(".auto-delete", "On · 60m")

		r.post("/console/topics", "name", "orders", "type", "lite", "auto_delete", "on", "expiration", "90", "description", "a\r\nb").
			leadsTo("/console/topics/orders?done=topic-created").shows("#topic-auto-delete", "On · 90m").shows("#topic-description", "a\nb")
		r.post("/console/topics", "name", "jobs", "type", "priority", "expiration", "hidden, and so ignored").
			leadsTo("/console/topics/jobs?done=topic-created").shows("#topic-type", "priority").shows("#edit-auto-delete")
	})
}

func TestMalformedFormsAreRefused(t *testing.T) {
	run(t, "", func(r *rig) {
		r.post(chat+"/description", "description", strings.Repeat("x", maxFormBytes)).is(413).says("#error", "1 MiB")
		r.post(signInPath, "secret", strings.Repeat("x", maxPublicFormBytes)).is(413)
		for kind, body := range map[string]string{formType: "auto_delete=%zz", "application/json": `{"auto_delete":true}`} {
			request := httptest.NewRequest(http.MethodPost, chat+"/auto-delete", strings.NewReader(body))
			request.Header.Set("Content-Type", kind)
			r.do(request).is(400)
		}
		r.get(chat).shows("#topic-auto-delete", "On · 60m")
	})
}

func TestTopicSearchAndPaging(t *testing.T) {
	run(t, "", func(r *rig) {
		var all []string
		for i := range pageSize + 2 {
			all = append(all, fmt.Sprintf("t-%02d", i))
			r.topic(all[i], broker.TopicPatch{Description: patch.Set("R&D Events")})
		}
		r.topic("zebra", broker.TopicPatch{})
		r.get("/?q=r%26d+events").shows("#topics .name", all[:pageSize]...).shows("#first").
			click("#next").shows("#topics .name", all[pageSize:]...).shows("#next").
			click("#first").shows("#topics .name", all[:pageSize]...)
		r.get("/?q=EBR").shows("#topics .name", "zebra")
		r.get("/?q=none").says(".empty", "No topic matches")
	})
}

func TestTopicDetails(t *testing.T) {
	run(t, "", func(r *rig) {
		r.group("chat", "agents")
		r.send("chat", "alice", "A", "B", "C")
		time.Sleep(2 * time.Second)
		receipt := r.receive("chat")
		time.Sleep(3 * time.Second)
		r.settle("chat", broker.Ack, receipt, "")
		who := broker.Member{Topic: "chat", Group: "a|b%", Consumer: "c"}
		must(r.broker.Receive(r.root, broker.Receive{Member: who, Mailboxes: []string{"bob"}, Wants: broker.Wants{Filter: broker.Filter{Tags: "red"}}}))

		r.get("/").shows(".backlog", "2")
		page := r.get(chat).shows("#topic-instance", r.broker.Instance()).shows("#topic-created", "2000-01-01 00:00:00 UTC").
			shows(".pattern", "LITE_SELECTIVE", "LITE_SELECTIVE").shows(".rule", "Every mailbox (*)", "Mailboxes by name TAG red").shows(".lag", "2", "0").
			has("#figures", "data-sent", "3").has("#figures", "data-acked", "1")
		for name, want := range map[string]time.Duration{"data-waited": 2 * time.Second, "data-worked": 3 * time.Second} {
			if got := must(time.ParseDuration(page.values("#figures", name)[0] + "us")); got.Round(10*time.Millisecond) != want {
				t.Errorf("%s is %s, want %s", name, got, want)
			}
		}
		r.get(page.values("#groups .name", "href")[1]).is(200).shows("h1", "a|b%")

		r.topic("jobs", broker.TopicPatch{Type: patch.Set(broker.Normal)})
		r.group("jobs", "agents")
		r.get("/console/topics/jobs").shows(".pattern", "CLUSTERING")
	})
}

func TestEditTopic(t *testing.T) {
	run(t, "", func(r *rig) {
		r.post(chat+"/description", "description", "\r\nnew").leadsTo(chat+"?done=saved").shows("#topic-description", "\nnew").shows("#description", "\nnew")
		r.post(chat+"/description", "description", "\xff").is(400).says("#description-error", "UTF-8").shows("#topic-description", "\nnew")

		r.get("/").click(".auto-delete").has("#auto_delete", "checked", "").has("#expiration", "value", "60m")
		r.post(chat+"/auto-delete", "expiration", "0").is(400).says("#expiration-error", "from 1s").has("#auto_delete", "checked")
		r.post(chat+"/auto-delete", "expiration", "60m", "back", "list").leadsTo("/?done=saved").shows(".auto-delete", "Off")
		r.post(chat+"/auto-delete", "expiration", "7d", "auto_delete", "on").leadsTo(chat+"?done=saved").shows("#topic-auto-delete", "On · 7d")

		for _, action := range []string{"description", "auto-delete", "send", "supersede"} {
			r.post("/console/topics/gone/"+action, "mailbox", "alice").is(404)
		}
		r.get("/").shows("#topics .name", "chat")
	})
}

func TestDeleteTopic(t *testing.T) {
	run(t, "", func(r *rig) {
		for _, name := range []string{"a", "b", "c"} {
			r.group("chat", name)
		}
		submit := func(action, confirm, instance string, groups ...string) *reply {
			pairs := []string{"confirm", confirm, "instance", instance}
			for _, name := range groups {
				pairs = append(pairs, "group", name)
			}
			return r.post(chat+"/"+action, pairs...)
		}
		instance := r.get(chat + "/delete").texts("#delete-instance")[0]
		for _, action := range []string{"delete", "delete-groups"} {
			submit(action, "Chat", instance, "a", "b", "c").is(400).says("#confirm-error", "chat").has("#groups input", "checked", "", "", "")
			submit(action, "chat", "another", "a", "b", "c").is(409).says("#error", "another instance")
		}
		submit("delete-groups", "chat", instance).is(400)
		submit("delete", "chat", instance, "a").is(409).says("#error", "not selected: b, c").has("#groups tr", "data-key", "a", "b", "c")
		submit("delete-groups", "chat", instance, "b").leadsTo(chat+"/delete?done=groups-removed").has("#groups tr", "data-key", "a", "c")
		submit("delete", "chat", instance, "a", "b", "c").leadsTo("/?done=topic-deleted").says(".empty", "No topics yet")
	})
}
