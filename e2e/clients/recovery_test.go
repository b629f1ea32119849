//go:build clients

package clients

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"
)

// The supersede story, with the broker going down twice under running clients.
// A stays with its listener throughout, and is not handed out again.
func TestRestartUnderRunningClients(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)
		d.do("subscribe", "chat-1")
		d.send("chat-1", "A", "B", "C")
		a := d.expect("chat-1", "A")

		c.Kill()
		c.Restart()
		back := time.Now()
		eventually(t, "the producer reconnects", func() bool {
			return d.try("send", "chat-1", "stop", "cubby_supersede="+group, "cubby_request_id=stop-1") == nil
		})
		stop := d.expectStop("chat-1")
		t.Logf("resumed %v after kill -9", time.Since(back).Round(time.Millisecond))
		d.send("chat-1", "D")

		// The listeners end while the broker is away, so the client must repeat its calls.
		c.Stop()
		d.finish(stop, "success")
		d.finish(a, "failure")
		c.Restart()
		back = time.Now()
		d.consume("chat-1", "D")
		t.Logf("resumed %v after SIGTERM", time.Since(back).Round(time.Millisecond))
		c.awaitBacklog(0)
	})
}

// The client repeats the attempt id of a poll that failed, and so recovers the
// message. Otherwise the broker would renew its lease for hours.
func TestLostReceiveResponse(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		var lost atomic.Bool
		d := c.driveVia(lang, relay(t, lang, c, func(_ string, response []byte) bool {
			return !bytes.Contains(response, []byte("lost once")) || lost.Swap(true)
		}))
		d.do("push", group)
		d.do("subscribe", "chat-1")
		c.send("chat-1", "lost once")
		d.consume("chat-1", "lost once")
		if !lost.Load() {
			t.Fatal("the relay lost nothing")
		}
	})
}
