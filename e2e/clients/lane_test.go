//go:build clients

package clients

import (
	"net/http"
	"testing"
)

const canary = group + "--lane-canary"

func (c cubby) awaitCanary(figure string, want int) {
	c.t.Helper()
	eventually(c.t, "the canary has the right figure for "+figure, func() bool {
		return c.call(http.MethodGet, groupPath+"/lanes/canary", nil)[figure] == float64(want)
	})
}

func TestFilters(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("produce", "normal", "fifo")
		for _, pairs := range [][]string{{"A", "@tag=red", "size=1"}, {"B", "@tag=green", "size=20"}, {"C", "@tag=blue", "size=3"}} {
			d.publish("normal", pairs[0], pairs[1:]...)
			d.publish("fifo", pairs[0], append(pairs[1:], "@group=order-1")...)
		}

		d.do("listen", group, "TAG", "red || blue", "normal")
		d.consumeSet("A", "C")
		c.on("normal").awaitBacklog(0)
		d.do("listen", group, "SQL92", "size > 2 AND TAGS IS NOT NULL", "fifo")
		d.consume("", "B", "C")
		c.on("fifo").awaitBacklog(0)

		d.do("poll", "by-tag", "TAG", "green", "fifo")
		d.do("receive")
		d.do("ack", d.expect("", "B").number)
		d.do("poll", "by-sql", "SQL92", "size BETWEEN 2 AND 5", "normal")
		d.do("receive")
		d.do("ack", d.expect("", "C").number)

		d.do("poll", "by-sql", "SQL92", "size > 5", "normal")
		wantError(t, d.try("receive"), "size BETWEEN 2 AND 5")
		d.do("poll", "broken", "SQL92", "size > AND", "normal")
		wantError(t, d.try("receive"), "character 8")
	})
}

func TestLaneByGroupName(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		settings := object{
			"wildcard": true,
			"backoff":  []string{"50ms"},
			"lanes":    []object{{"name": "canary", "match": "user = 'ada'", "fallback": "hold"}},
		}
		c := serve(t, settings)
		stable, trial := c.drive(lang), c.drive(lang)
		stable.do("produce", topic, "normal", "fifo")

		// divide sends a message for each lane, and has the canary fail once.
		divide := func(c cubby, mailbox func(user string) string, send func(user string)) {
			t.Helper()
			send("ada")
			send("bob")
			stable.consume(mailbox("bob"), "bob")
			trial.finish(trial.expect(mailbox("ada"), "ada"), "failure")
			trial.finish(trial.expectAttempt(mailbox("ada"), "ada", 2), "success")
			c.awaitCanary("acked", 1)
			c.awaitCanary("consumers", 1)
			c.awaitBacklog(0)
		}
		own, none := func(user string) string { return user }, func(string) string { return "" }

		stable.do("push", group)
		trial.do("push", canary)
		divide(c, own, func(user string) { stable.do("send", user, user, "user="+user) })

		fifo := c.create("fifo", settings)
		stable.do("listen", group, "TAG", "*", "fifo")
		trial.do("listen", canary, "TAG", "*", "fifo")
		divide(fifo, none, func(user string) { stable.publish("fifo", user, "user="+user, "@group="+user) })

		normal := c.create("normal", settings)
		stable.do("listen", group, "TAG", "*", "normal")
		trial.do("listen", canary, "TAG", "*", "normal")
		divide(normal, none, func(user string) { stable.publish("normal", user, "user="+user) })

		trial.do("close")
		normal.awaitCanary("consumers", 0)
		stable.publish("normal", "later", "user=ada")
		trial.do("poll", canary, "TAG", "*", "normal")
		trial.do("receive")
		trial.do("ack", trial.expect("", "later").number)
		normal.awaitCanary("acked", 2)
	})
}
