package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
)

const alice = chat + "/mailbox?name=alice"

func numbered(format string, count int) (texts []string) {
	for i := range count {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

func TestTimeline(t *testing.T) {
	run(t, "", func(r *rig) {
		r.group("chat", "agents")
		r.group("chat", "audit")
		r.get(alice).is(200).says(".empty", "does not exist yet")
		for _, body := range []string{"first", "A", "B"} {
			r.post(chat+"/send", "mailbox", "alice", "body", body).is(303)
		}
		r.settle("chat", broker.Ack, r.receive("chat"), "")
		r.receive("chat")
		r.post(chat+"/supersede", "mailbox", "alice", "body", "stop", "group", "agents", "view", "agents").is(303)
		r.post(chat+"/send", "mailbox", "alice", "body", "D", "properties", "a = b=c\r\n\r\nd=", "view", "agents").
			leadsTo(chat+"/mailbox?done=sent&group=agents&name=alice").
			shows("#timeline .body", "first", "A", "B", "stop", "D").shows(".control", "Supersede").shows(".properties span", "a", "b=c", "d", "").
			shows("#timeline .state", "Acked", "In flight", "Superseded", "Queued", "Queued").says("#standing", "worker")
		r.get(alice+"&group=audit").has("#timeline li", "data-state", "queued", "queued", "queued", "", "queued")

		for properties, cause := range map[string]string{"bare": "name=value", "=x": "may not be blank"} {
			r.post(chat+"/send", "mailbox", "alice", "body", "kept", "properties", properties, "view", "audit").is(400).
				says("#properties-error", cause).shows("#body", "kept").has("#view", "value", "audit").shows(".offset", numbered("#%d", 5)...)
		}
		r.post(chat+"/send", "mailbox", "a b").is(400).says("#error", "use only letters")
		r.get(alice + "&from=x").is(400)
		r.get(chat + "/message?mailbox=alice&offset=9").is(404)
	})
}

func TestTimelinePaging(t *testing.T) {
	run(t, "", func(r *rig) {
		all := numbered("m%d", 2*pageSize+10)
		r.send("chat", "alice", all...)
		r.get(alice).shows(".body", all[pageSize+10:]...).shows("#newer").
			click("#older").shows(".body", all[10:pageSize+10]...).
			click("#older").shows(".body", all[:pageSize]...).shows("#older").
			click("#newer").shows(".body", all[pageSize:2*pageSize]...).
			click("#latest").shows(".body", all[pageSize+10:]...)
	})
}

func TestLargeAndBinaryBodiesAreCut(t *testing.T) {
	run(t, "", func(r *rig) {
		large := "x" + strings.Repeat("é", 3<<19)
		r.send("chat", "alice", large, large, large, large, "\xff\x00A")
		page := r.get(alice).is(200).shows("#newer")
		bodies := page.texts(".body")
		if last := bodies[len(bodies)-1]; !strings.Contains(last, "ff 00 41") || bodies[0] != large[:previewBytes-1] || page.Body.Len() > 20<<10 {
			t.Errorf("the page has %d bytes, and the bodies %q", page.Body.Len(), bodies)
		}
		page.click(".offset").shows(".body", large[:bodyBytes-1]).says(".hint", "only the start")
	})
}

func TestMailboxPaging(t *testing.T) {
	run(t, "", func(r *rig) {
		all := numbered("u=%03d", pageSize+5)
		for _, name := range append([]string{"a", "z"}, all...) {
			r.send("chat", name, "")
		}
		r.get(chat+"/mailboxes?prefix=u%3D").shows("#mailboxes .name", all[:pageSize]...).shows("#mailbox-count", "57 in the topic").
			click("#next").shows("#mailboxes .name", all[pageSize:]...).shows("#next")
		r.get(chat+"/mailboxes?prefix=new").says(".empty", "No mailbox starts with").click("#open-mailbox").shows("h1", "new")
	})
}

func TestEveryNameWorksInLinks(t *testing.T) {
	run(t, "", func(r *rig) {
		for i, name := range []string{"a..b", "x:y@z=~", "..", "/", "a/../b", "100%", "%2F", "*", "a?b#c&d=e+f", " né  😀 ", `"><b>\`} {
			topic, kind := fmt.Sprint("topic-", i), broker.FIFO
			if i < 2 {
				kind = broker.Lite
			}
			r.topic(topic, broker.TopicPatch{Type: patch.Set(kind)})
			r.group(topic, "agents")
			sent := r.post(topicPath(topic)+"/send", "mailbox", name, "body", "hello").is(303)
			r.get(sent.Header().Get("Location")).shows("h1", name)
			page := r.get(topicPath(topic)+"/mailboxes").click("#mailboxes .name").shows("h1", name).shows(".body", "hello")
			page.click(".offset").shows(".body", "hello").click("#message a").shows("h1", name)
			r.poll(page.values("main", "data-source")[0]).shows("h1", name)
			r.get(groupPath(topic, "agents")).click("#stuck .name").shows("h1", name)

			r.settle(topic, broker.Reject, r.receive(topic), "")
			r.get(groupPath(topic, "agents")).click(".inspect").shows(".body", "hello")
			r.post(groupPath(topic, "agents")+"/redrive", "mailbox", name, "offset", page.values("#timeline li", "data-key")[0]).is(303)
		}
	})
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `</textarea></pre>"'><script>alert(1)</script><img src=x onerror=alert(1)>`
	run(t, "", func(r *rig) {
		r.topic("fifo", broker.TopicPatch{Type: patch.Set(broker.FIFO), Description: patch.Set(markup)})
		r.group("fifo", "agents")
		for range 2 {
			r.post("/console/topics/fifo/send", "mailbox", markup, "body", markup, "properties", "p="+markup).is(303)
		}
		r.settle("fifo", broker.Reject, r.receive("fifo"), markup)
		group := r.get(groupPath("fifo", "agents"))
		for _, page := range []*reply{
			r.get(with("/", "q", markup)).shows(".description", markup).has("#q", "value", markup),
			r.get("/console/topics/fifo").shows("#topic-description", markup).shows("#description", markup),
			r.get("/console/topics/fifo/mailboxes").shows(".name", markup),
			r.get(mailboxPath("fifo", markup, markup)).shows("title", markup+" · Cubby"),
			group.shows(".reason", markup).shows(".body", markup),
			group.click(".inspect").shows("#reason", markup).shows(".body", markup).shows(".properties span", "p", markup),
			r.get(topicPath(markup)).is(400),
		} {
			page.has("script", "src", "/console/assets/console.js").shows("script", "").has("img", "src", "/console/assets/icon.svg")
		}
	})
}
