//go:build clients

package clients

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
)

// longPrompt keeps an example busy for longer than any test waits.
var longPrompt = strings.Repeat("word ", 1000)

func TestExampleCancelsItsTurn(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := cubby{Broker: harness.StartWith(t, harness.Options{RootSecret: harness.RootSecret}), t: t, topic: topic}
		c.call(http.MethodPut, "", object{})
		key := c.CreateKey("worker", harness.Grant{"topic": topic, "groups": []string{group}, "rights": []string{"consume"}})
		worker := start(t, lang.example.with("CUBBY_KEY="+key.ID, "CUBBY_SECRET="+key.Secret), c.GRPC())
		worker.prints("ready")

		a := c.send("chat-1", longPrompt)
		worker.prints("chat-1: started %d", a)
		worker.prints("chat-1: hint %d", c.sendSteer("chat-1"))
		c.send("chat-1", "B")
		c.send("chat-1", "C")
		boundary := c.sendStop("chat-1")
		d := c.send("chat-1", "D")
		worker.prints("chat-1: stop before %d", boundary)
		worker.prints("chat-1: cancelled %d", a)
		worker.prints("chat-1: started %d", d)
		worker.prints("chat-1: finished %d", d)
		c.awaitBacklog(0)

		must(t, worker.cmd.Process.Signal(os.Interrupt))
		worker.exits()
		if left := c.list(groupPath+"/consumers", "consumers"); len(left) != 0 {
			t.Fatalf("the group still has the consumers %v", left)
		}
	})
}

func TestExampleDropsAMessageThatTheStopOvertook(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		onItsWay, release := make(chan struct{}, 16), make(chan struct{})
		worker := start(t, lang.example, relay(t, lang, c, func(_ string, response []byte) bool {
			if bytes.Contains(response, []byte(longPrompt)) {
				onItsWay <- struct{}{}
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
			return true
		}))
		worker.prints("ready")

		a := c.send("chat-1", longPrompt)
		await(t, "A has left the broker", onItsWay)
		worker.prints("chat-1: stop before %d", c.sendStop("chat-1"))
		close(release)
		worker.prints("chat-1: dropped %d", a)
		worker.prints("chat-1: started %d", c.send("chat-1", "D"))
	})
}

// prints fails unless this is the very next line.
func (p *process) prints(format string, args ...any) {
	p.t.Helper()
	if got, want := p.line(), fmt.Sprintf(format, args...); got != want {
		p.t.Fatalf("the worker printed %q, want %q", got, want)
	}
}

// exits fails unless the process ends with no further output.
func (p *process) exits() {
	p.t.Helper()
	select {
	case line, running := <-p.lines:
		if running {
			p.t.Fatalf("the worker printed %q, want it to exit", line)
		}
	case <-time.After(patience):
		p.t.Fatalf("the worker did not exit within %v", patience)
	}
}
