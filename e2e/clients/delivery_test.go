//go:build clients

package clients

import (
	"net/http"
	"strings"
	"testing"
)

// The broker alone retries: it counts the attempts, keeps the order, and
// dead-letters the message in the end.
func TestRetryAfterFailure(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, object{"max_attempts": 3, "backoff": []string{"50ms"}})
		d := c.drive(lang)
		d.do("push", group)
		d.do("subscribe", "chat-1")
		d.send("chat-1", "A", "B")

		if lang.suspend { // which costs no attempt
			d.finish(d.expectAttempt("chat-1", "A", 1), "suspend")
		}
		d.finish(d.expectAttempt("chat-1", "A", 1), "failure")
		d.finish(d.expectAttempt("chat-1", "A", 2), "throw")
		d.finish(d.expectAttempt("chat-1", "A", 3), "failure")
		d.finish(d.expectAttempt("chat-1", "B", 1), "failure")
		d.finish(d.expectAttempt("chat-1", "B", 2), "success")

		c.awaitBacklog(0)
		if dead := c.list(groupPath+"/dead", "messages"); len(dead) != 1 || dead[0].(object)["body"] != "A" {
			t.Fatalf("the dead letters are %v, want A", dead)
		}
	})
}

func TestContentArrivesIntact(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		const largestBody = 4<<20 - 4<<10
		mailbox := "user:4.2@a=b~" + strings.Repeat("x", 115) // the longest name
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)
		d.do("subscribe", mailbox)

		// Java and Python would not send an empty body, but must take one.
		for _, body := range []string{"", "\x00é\n", strings.Repeat("x", largestBody)} {
			c.send(mailbox, body)
			d.consume(mailbox, body)
		}
		d.send(mailbox, strings.Repeat("y", largestBody))
		d.consume(mailbox, strings.Repeat("y", largestBody))

		d.do("send", mailbox, "A", "user=ada", "cubby_control=forged")
		a := d.expect(mailbox, "A")
		if p := a.properties; len(p) != 3 || p["user"] != "ada" || p["cubby_offset"] == "" {
			t.Fatalf("the properties are %v", p)
		}
		// The receipt among the properties is good for the HTTP API.
		c.call(http.MethodPost, groupPath+"/ack", object{"receipts": []string{a.properties["cubby_receipt"]}})
		c.awaitBacklog(0)
	})
}

func TestRefusalsReachTheCaller(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		wantError(t, d.try("send", "no/slash", "A"), "no/slash")
		d.do("push", group)
		wantError(t, d.try("subscribe", "no/slash"), "no/slash")

		d.do("subscribe", "chat-1")
		// The producer's route is from before the topic had a type.
		wantError(t, d.try("send", "", "A"), "of type lite")
		d.send("chat-1", "A")
		d.consume("chat-1", "A")
	})
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one that says %q", err, text)
	}
}
