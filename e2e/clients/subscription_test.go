//go:build clients

package clients

import (
	"net/http"
	"strconv"
	"testing"
	"time"
)

// The previous holder stays out although Python and Node ignore the notice, and
// go on naming the mailbox in the full list that they send every 30 seconds.
func TestExclusiveEviction(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, object{"exclusive": true})
		synced := make(chan struct{}, 16)
		x := c.driveVia(lang, relay(t, lang, c, func(method string, _ []byte) bool {
			if method == "SyncLiteSubscription" {
				synced <- struct{}{}
			}
			return true
		}))
		y := c.drive(lang)
		x.do("push", group)
		y.do("push", group)
		x.do("subscribe", "taken")
		x.do("subscribe", "kept")
		c.send("taken", "A")
		x.consume("taken", "A")
		c.awaitBacklog(0)

		y.do("subscribe", "taken")
		if lang.heedsEviction {
			eventually(t, "the client heeds the notice", func() bool { return x.try("lists", "taken") != nil })
			x.do("lists", "kept")
		}
		for len(synced) > 0 {
			<-synced
		}
		await(t, "the client sends its full list", synced)

		for range 5 {
			c.send("taken", "B")
			y.consume("taken", "B")
		}
		c.send("kept", "C")
		x.consume("kept", "C")

		// Subscribing anew does take it back.
		c.awaitBacklog(0)
		x.do("unsubscribe", "taken")
		x.do("subscribe", "taken")
		c.send("taken", "D")
		x.consume("taken", "D")
	})
}

func TestOffsetOptions(t *testing.T) {
	inEach(t, func(l language) bool { return l.offsets }, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)

		// The group has consumed A. B and C wait.
		d.do("subscribe", "chat-1")
		c.send("chat-1", "A")
		d.consume("chat-1", "A")
		c.awaitBacklog(0)
		d.do("unsubscribe", "chat-1")
		offsetOfB := c.send("chat-1", "B")
		afterB := time.Now().UnixMilli() + 1
		eventually(t, "the clock moves on", func() bool { return time.Now().UnixMilli() > afterB })
		c.send("chat-1", "C")

		// Each step leaves the group at the end, so the rest are rewinds.
		for _, step := range []struct{ option, want []string }{
			{[]string{"last"}, []string{"B", "C"}},
			{[]string{"min"}, []string{"A", "B", "C"}},
			{[]string{"offset", strconv.Itoa(offsetOfB)}, []string{"B", "C"}},
			{[]string{"tail", "1"}, []string{"C"}},
			{[]string{"time", strconv.FormatInt(afterB, 10)}, []string{"C"}},
		} {
			d.do(append([]string{"subscribe", "chat-1"}, step.option...)...)
			d.consume("chat-1", step.want...)
			c.awaitBacklog(0)
			d.do("unsubscribe", "chat-1")
		}

		c.send("chat-1", "passed over")
		d.do("subscribe", "chat-1", "max")
		c.send("chat-1", "D")
		d.consume("chat-1", "D")
	})
}

// The consumer of a wildcard group subscribes to nothing, and gets mailboxes
// that are older and newer than itself.
func TestWildcardGroup(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, object{"wildcard": true})
		c.send("older", "A")
		d := c.drive(lang)
		d.do("push", group)
		d.consume("older", "A")
		d.send("newer", "B")
		d.consume("newer", "B")
	})
}

func TestUnsubscribeAndClose(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)
		d.do("subscribe", "dropped")
		d.do("subscribe", "kept")
		d.do("unsubscribe", "dropped")
		c.send("dropped", "A")
		c.send("kept", "B")
		d.consume("kept", "B")
		c.awaitBacklog(1)
		if stats := c.call(http.MethodGet, groupPath, nil); stats["in_flight"] != 0.0 {
			t.Fatalf("a message of the dropped mailbox is in flight: %v", stats)
		}

		d.do("close")
		if left := c.list(groupPath+"/consumers", "consumers"); len(left) != 0 {
			t.Fatalf("the group still has the consumers %v", left)
		}
	})
}
