//go:build clients

package clients

import (
	"fmt"
	"testing"
)

// A listener is blocked in A, with B and C queued. The same client's producer
// sends the control message, which arrives while A still runs. D comes next,
// however A ends.
func TestSupersede(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)

		for _, ending := range []string{"success", "failure", "throw"} {
			mailbox := "ends-in-" + ending
			d.do("subscribe", mailbox)
			d.send(mailbox, "A")
			a := d.expect(mailbox, "A")
			d.send(mailbox, "B", "C")

			d.sendStop(mailbox)
			stop := d.expectStop(mailbox)
			d.send(mailbox, "D")
			d.finish(stop, "success")
			d.finish(a, ending)
			d.consume(mailbox, "D")

			// Nothing is left that could still come.
			c.awaitBacklog(0)
			d.send(mailbox, "E")
			d.consume(mailbox, "E")
		}
	})
}

// The broker gives a consumer 16 messages at most, so that one of its 20
// workers is free for the control message.
func TestSupersedeReachesAFullConsumer(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)
		d.do("subscribe", "*")
		for i := range 25 {
			c.send(fmt.Sprint("chat-", i), "A")
		}
		var running []message
		for range 16 {
			running = append(running, d.next())
		}
		for _, a := range running {
			d.sendStop(a.mailbox)
			d.finish(d.expectStop(a.mailbox), "success")
		}
	})
}

func TestLiteSimpleConsumer(t *testing.T) {
	inEach(t, func(l language) bool { return l.simple }, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("simple", group)
		d.do("subscribe", "chat-1")
		d.send("chat-1", "A", "B", "C")
		d.do("receive")
		a := d.expect("chat-1", "A")

		// Having asked for more time, it still holds A, and so gets the stop.
		d.do("invisible", a.number, "120")
		d.sendStop("chat-1")
		d.send("chat-1", "D")
		d.do("receive")
		d.do("ack", d.expectStop("chat-1").number)
		d.do("ack", a.number)
		d.do("receive")
		first := d.expect("chat-1", "D")

		// Asking for no time hands a message back. Java does so as a suspend.
		attempt := 2
		if lang.suspend {
			attempt = 1
		}
		d.do("invisible", first.number, "0")
		d.do("receive")
		second := d.expectAttempt("chat-1", "D", attempt)
		wantError(t, d.try("ack", first.number), "stale")
		d.do("ack", second.number)
		c.awaitBacklog(0)
	})
}
