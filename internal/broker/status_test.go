package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
)

// statuses returns the group's for each stored message, with "-" for one that is not for it.
func (g team) statuses(name string) (list []string) {
	g.r.t.Helper()
	all, err := g.r.Statuses(g.r.ctx, topic, name, g.r.readAll(name))
	g.r.ok(err)
	for _, byGroup := range all {
		status, has := byGroup[g.name]
		if list = append(list, string(status)); !has {
			list[len(list)-1] = "-"
		}
	}
	return list
}

func (g team) wantStatuses(name string, want ...string) {
	g.r.t.Helper()
	g.r.equal("the statuses for "+g.name, g.statuses(name), want)
}

func TestEachGroupHasItsOwnStatusOfAMessage(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		audit := r.group("audit")
		w, picky := r.agents.worker("w", "m"), audit.worker("p", "m")
		picky.wants = sql("keep = TRUE")
		r.send("m", "A", "B", "C", "D", "E", "F")
		w.take("A").ack()
		w.take("B").reject("no")
		r.agents.release("m", broker.ReleaseSkip)
		d := w.take("D")
		picky.wantNothing()
		r.agents.supersede("m", "stop")
		r.sendAll(withProperties(text("m", "G"), "keep", "true"))
		interrupt()
		r.agents.wantStatuses("m", "acked", "dead", "skipped", "in_flight", "superseded", "superseded", "queued", "queued")
		audit.wantStatuses("m", "filtered", "filtered", "filtered", "filtered", "filtered", "filtered", "-", "queued")

		d.nack(time.Second)
		w.consume("stop", "G")
		audit.rewind("m", atOffset(4))
		interrupt()
		r.agents.wantStatuses("m", "acked", "dead", "skipped", "superseded", "superseded", "superseded", "acked", "acked")
		audit.wantStatuses("m", "filtered", "filtered", "filtered", "filtered", "queued", "queued", "-", "queued")
	})
}

func TestStatusesOutgrowTheHeadAndGoWithTheirMailbox(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		w := r.agents.worker("w", "m")
		for range 50 {
			r.sendAll(broker.Outgoing{Mailbox: "m"}, broker.Outgoing{Mailbox: "m"})
			w.receive(broker.Receive{Max: 1})[0].ack()
			r.agents.release("m", broker.ReleaseSkip)
		}
		interrupt()
		r.agents.wantStatuses("m", slices.Repeat([]string{"acked", "skipped"}, 50)...)

		r.agents.rewind("m", atOffset(97))
		r.ackAll(w.receive(broker.Receive{Max: 1}))
		interrupt()
		r.equal("the last", r.agents.statuses("m")[95:], []string{"skipped", "acked", "acked", "queued", "queued"})

		r.ok(r.DeleteMailbox(r.ctx, topic, "m"))
		r.send("m", "A")
		w.consume("A")
		r.agents.worker("v", "n")
		r.send("n", "B")
		interrupt()
		r.agents.wantStatuses("m", "acked")
		r.agents.wantStatuses("n", "queued")
	})
}
