package console

import (
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
)

func TestReleaseAndSendBack(t *testing.T) {
	run(t, "", func(r *rig) {
		r.group("chat", "agents")
		r.send("chat", "alice", "A", "B", "C")
		r.receive("chat")
		time.Sleep(20 * time.Second)
		r.send("chat", "bob", "D")

		r.get(agents).has("#stuck tr", "data-key", "alice", "bob").has("#consumers tr", "data-key", "worker")
		r.get(agents+"?state=ready").has("#stuck tr", "data-key", "bob")
		r.get(agents+"?older_than=10s").has("#stuck tr", "data-key", "alice")
		r.get(agents+"?older_than=long").is(400).says("#older_than-error", "not a duration").has("main", "data-source")

		release := func(action string) *reply {
			return r.post(agents+"/release", "mailbox", "alice", "action", action, "state", "ready")
		}
		release("burn").is(400).says("#error", "must be retry")
		release("dead_letter").is(303)
		release("skip").is(303)
		release("dead_letter").leadsTo(agents+"?done=released&state=ready").shows("#dead .body", "A", "C")
		release("retry").is(409)
		r.get(alice).shows("#timeline .state", "Dead", "Skipped", "Dead")

		r.post(agents+"/redrive", "mailbox", "alice").is(400)
		r.post(agents+"/redrive", "mailbox", "alice", "offset", "2").leadsTo(agents+"?done=redriven").shows("#dead .body", "A")
		r.post(agents+"/redrive", "mailbox", "alice", "offset", "2").is(404).says("#error", "no such dead letter")
		r.get(agents + "/dead?mailbox=alice&offset=2").is(404)
		r.post(agents+"/redrive", "mailbox", "*").leadsTo(agents + "?done=redriven").shows("#dead")
		r.get(alice).shows(".body", "A", "B", "C", "C", "A")
	})
}

func TestUnorderedTopic(t *testing.T) {
	run(t, "", func(r *rig) {
		r.topic("jobs", broker.TopicPatch{Type: patch.Set(broker.Normal)})
		r.group("jobs", "agents")
		r.send("jobs", "", "job")
		r.receive("jobs")
		r.get("/console/topics/jobs/mailboxes").click("#mailboxes .name").shows(".body", "job").shows("#send").shows("#supersede")
		group := groupPath("jobs", "agents")
		ticket := r.get(group).values("#stuck tr", "data-key")[0]
		r.post(group+"/release", "mailbox", ticket, "action", "dead_letter").leadsTo(group+"?done=released").click(".inspect").shows(".body", "job")
	})
}

func TestLanesSideBySide(t *testing.T) {
	run(t, "", func(r *rig) {
		r.group("chat", "agents")
		r.send("chat", "alice", "A", "B")
		r.settle("chat", broker.Ack, r.receive("chat"), "")
		r.settle("chat", broker.Nack, r.receive("chat"), "")
		r.get(agents).shows(".percent", "100%")
		_, _, err := r.broker.PutLane(r.root, "chat", "agents", "canary", broker.RulePatch{Percent: patch.Set(12.5)})
		r.check(err)
		r.get(agents).shows(".percent", "12.5%", "The rest").shows(".delivered", "0", "2").shows(".acked", "0", "1").shows(".nacked", "0", "1")
	})
}
