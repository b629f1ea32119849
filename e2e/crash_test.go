package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

// A writer sends numbered messages to its own mailbox, one at a time. After a
// failure it repeats the one in doubt under the same request id.
type writer struct {
	path    string
	offsets []uint64 // of the messages that were acknowledged
}

func (w *writer) body(n int) string {
	return fmt.Sprintf("%s %d %s", w.path, n, strings.Repeat("x", n*997%8000))
}

func (w *writer) sendNext(b *harness.Broker) error {
	n := len(w.offsets)
	var sent message
	if err := b.Call(http.MethodPost, w.path+"/messages", object{"body": w.body(n), "request_id": fmt.Sprint("r", n)}, &sent); err != nil {
		return err
	}
	w.offsets = append(w.offsets, sent.Offset)
	return nil
}

// verify allows one message more than was acknowledged: the one in doubt.
func (w *writer) verify(t *testing.T, b *harness.Broker) {
	t.Helper()
	stored := readAll(t, b, w.path)
	if extra := len(stored) - len(w.offsets); extra < 0 || extra > 1 {
		t.Fatalf("%s holds %d messages after %d were acknowledged", w.path, len(stored), len(w.offsets))
	}
	for n, m := range stored {
		if m.Body != w.body(n) || (n < len(w.offsets) && m.Offset != w.offsets[n]) {
			t.Fatalf("message %d of %s is %.60q at offset %d, which is not what was acknowledged", n, w.path, m.Body, m.Offset)
		}
	}
}

func TestEndUnderConcurrentSendsLosesNothing(t *testing.T) {
	t.Parallel()
	const sendsPerLife, mostPerWriter = 300, 2000

	// Little memory makes checkpoints run while the messages arrive.
	b := harness.Start(t, "--memory", "8MiB")
	writers := make([]*writer, 16)
	for i := range writers {
		writers[i] = &writer{path: fmt.Sprintf("%s/mailboxes/writer-%d", topicPath, i)}
		if err := writers[i].sendNext(b); err != nil {
			t.Fatal(err)
		}
	}

	for _, end := range []func(){b.Kill, b.Kill, b.Stop, b.Kill} {
		var (
			acknowledged atomic.Int64
			writing      sync.WaitGroup
		)
		for _, w := range writers {
			writing.Go(func() {
				for range mostPerWriter {
					if err := w.sendNext(b); err != nil {
						if refused, ok := errors.AsType[*harness.Refusal](err); ok {
							t.Errorf("send to %s: %v", w.path, refused)
						}
						return
					}
					acknowledged.Add(1)
				}
			})
		}
		eventually(t, "the writers are under way", func() bool { return acknowledged.Load() >= sendsPerLife || t.Failed() })
		end()
		writing.Wait()
		b.Restart()
		for _, w := range writers {
			w.verify(t, b)
		}
	}
}
