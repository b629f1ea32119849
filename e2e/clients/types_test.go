//go:build clients

package clients

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"
)

var quickRetry = object{"max_attempts": 3, "backoff": []string{"50ms"}}

func dueAt(t time.Time) string { return fmt.Sprint("@at=", t.Unix()) }

// First use fixes each type. Both kinds of consumer get what was sent, and their
// failures end in the broker's own retries.
func TestEveryTopicType(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("produce", "normal", "fifo", "priority", "delay", "transaction")
		for kind, mark := range map[string]string{
			"normal":      "@tag=new",
			"fifo":        "@group=order 7/ü",
			"priority":    "@priority=7",
			"delay":       dueAt(time.Now()),
			"transaction": "@transaction=commit",
		} {
			t.Log("the type is", kind)
			d.publish(kind, "A", mark, "user=ada")
			if got := c.on(kind).call(http.MethodGet, "", nil)["type"]; got != kind {
				t.Fatalf("first use made a topic of type %v", got)
			}
			c.on(kind).call(http.MethodPut, groupPath, quickRetry)
			expect := func(attempt int) message {
				t.Helper()
				m := d.expectAttempt("", "A", attempt)
				key, value, _ := strings.Cut(mark, "=")
				if m.fields["@topic"] != kind || m.properties["user"] != "ada" || kind != "transaction" && m.fields[key] != value {
					t.Fatalf("got %v and %v, want %s", m.fields, m.properties, mark)
				}
				return m
			}

			d.do("poll", "polling", "TAG", "*", kind)
			d.do("receive")
			d.do("invisible", expect(1).number, "1")
			d.do("receive")
			d.do("ack", expect(2).number)

			d.do("listen", group, "TAG", "*", kind)
			d.finish(expect(1), "failure")
			d.finish(expect(2), "throw")
			d.finish(expect(3), "success")
			c.on(kind).awaitBacklog(0)
		}
	})
}

// A blocked listener holds up no other, and max_in_flight plays no part.
func TestUnorderedListenersRunAtOnce(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		const threads = 20
		c := serve(t, nil).create("normal", object{})
		var batch []object
		for i := range 10 * threads {
			batch = append(batch, object{"body": strconv.Itoa(i)})
		}
		c.call(http.MethodPost, "/messages", object{"messages": batch})

		d := c.drive(lang)
		d.do("listen", group, "TAG", "*", "normal")
		seen := map[string]bool{}
		for range 10 {
			var running []message
			for range threads {
				running = append(running, d.next())
			}
			for _, m := range running {
				seen[m.body] = true
				d.finish(m, "success")
			}
		}
		if len(seen) != len(batch) {
			t.Fatalf("%d of %d messages arrived", len(seen), len(batch))
		}
		c.awaitBacklog(0)
	})
}

// The consumer starts before either topic has a type.
func TestOneConsumerOnANormalAndAFIFOTopic(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("listen", group, "TAG", "*", "normal", "fifo")
		d.do("produce", "normal", "fifo")
		for _, body := range []string{"A", "B", "C"} {
			d.publish("fifo", body, "@group=order-1")
		}
		d.publish("fifo", "other", "@group=order-2")
		d.publish("normal", "N")

		running := d.expectSet("A", "other", "N")
		d.finish(running["other"], "success")
		d.finish(running["N"], "failure")
		d.finish(d.expectAttempt("", "N", 2), "success")
		d.finish(running["A"], "failure")
		d.finish(d.expectAttempt("", "A", 2), "success")
		d.consume("", "B", "C")
		c.on("normal").awaitBacklog(0)
		c.on("fifo").awaitBacklog(0)
	})
}

// Priority 0 comes first, so it creates the topic. Node sends that as a normal message.
func TestHighestPriorityFirst(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		d := serve(t, nil).drive(lang)
		for _, level := range []string{"0", "9", "0", "4"} {
			d.do("produce", "priority") // anew, to have the topic's present route
			d.publish("priority", level, "@priority="+level)
		}
		wantError(t, d.try("publish", "priority", "A", "@priority=10"), "from 0 to 9")

		d.do("poll", group, "TAG", "*", "priority")
		for _, level := range []string{"9", "4", "0", "0"} {
			d.do("receive", "1")
			d.do("ack", d.expect("", level).number)
		}
	})
}

func TestDelayAndRecall(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil).create("delay", object{})
		d := c.drive(lang)
		d.do("listen", group, "TAG", "*", "delay")
		d.do("produce", "delay")
		d.publish("delay", "recalled", dueAt(time.Now().Add(time.Hour)))
		d.do("recall", "delay")
		if held := c.list("/held", "messages"); len(held) != 0 {
			t.Fatalf("the topic still holds %v", held)
		}
		wantError(t, d.try("publish", "delay", "A", dueAt(time.Now().AddDate(0, 0, 31))), "30d")

		due := time.Now().Add(3 * time.Second).Truncate(time.Second)
		d.publish("delay", "kept", dueAt(due))
		d.consume("", "kept")
		if early := time.Until(due); early > 0 {
			t.Fatalf("it came %v early", early)
		}
		wantError(t, d.try("recall", "delay"), "fell due")
	})
}

func TestTransactionsAndCheckBack(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil).create("transaction", object{})
		d := c.drive(lang)
		d.do("listen", group, "TAG", "*", "transaction")
		d.do("produce", "transaction")
		d.publish("transaction", "rolled back", "@transaction=rollback")
		d.publish("transaction", "rolled back when asked", "@transaction=open", "outcome=ROLLBACK")
		d.publish("transaction", "committed when asked", "@transaction=open", "outcome=COMMIT")
		d.publish("transaction", "committed", "@transaction=commit")

		d.consumeSet("committed", "committed when asked")
		eventually(t, "no transaction is open", func() bool { return len(c.list("/held", "messages")) == 0 })
		c.awaitBacklog(0) // so the other two never came
	})
}

func TestDeadLetterTopic(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		const dead = "%DLQ%" + group
		c := serve(t, nil).create("normal", object{"max_attempts": 2, "backoff": []string{"50ms"}})
		d := c.drive(lang)
		d.do("listen", group, "TAG", "*", "normal")
		d.do("produce", "normal")
		d.publish("normal", "A", "user=ada")
		d.finish(d.expectAttempt("", "A", 1), "failure")
		d.finish(d.expectAttempt("", "A", 2), "failure")

		expect := func() message {
			t.Helper()
			m := d.expect("", "A")
			if m.fields["@topic"] != dead || m.properties["user"] != "ada" {
				t.Fatalf("got %v and %v", m.fields, m.properties)
			}
			return m
		}
		d.do("poll", "polling", "TAG", "*", dead)
		d.do("receive")
		d.do("ack", expect().number)
		d.do("listen", group, "TAG", "*", dead)
		d.finish(expect(), "success")
		c.on(url.PathEscape(dead)).awaitBacklog(0)
	})
}
