package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

func wantExit(t *testing.T, p *harness.Process, code int, stdout string) {
	t.Helper()
	if got := p.Wait(); got != code || p.Stdout() != stdout {
		t.Errorf("exit code %d with output %q, want %d with %q", got, p.Stdout(), code, stdout)
	}
}

func TestTailResumesAfterARestart(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	send(t, b, "old")
	send(t, b, "A")
	tail := b.Client("tail", "chat", "user-42", "--from", "last:1")
	tail.Await("A\n")

	// It is held still, so that B and C are stored before it connects again.
	tail.Signal(syscall.SIGSTOP)
	b.Restart()
	send(t, b, "B")
	send(t, b, "C")
	tail.Signal(syscall.SIGCONT)
	tail.Await("C\n")

	b.Stop()
	b.Restart()
	send(t, b, "D")
	tail.Await("D\n")
	tail.Signal(syscall.SIGINT)
	wantExit(t, tail, 0, "user-42 #1: A\nuser-42 #2: B\nuser-42 #3: C\nuser-42 #4: D\n")
}

func TestTailReportsAGap(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	for _, body := range []string{"A", "B", "C"} {
		send(t, b, body)
	}
	if err := b.Call(http.MethodDelete, mailboxPath, nil, nil); err != nil {
		t.Fatal(err)
	}
	send(t, b, "D")
	for _, mode := range []string{"--count=1", "--no-follow"} {
		tail := b.Client("tail", "chat", "user-42", "--from", "1", mode)
		wantExit(t, tail, 0, "user-42 #3: D\n")
		if want := "Gap: #1 to #2 are not stored.\n"; tail.Stderr() != want {
			t.Errorf("tail %s remarked %q, want %q", mode, tail.Stderr(), want)
		}
	}
}

func TestInterruptedConsumerLeavesItsGroup(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	send(t, b, "A")
	holder := b.Client("consume", "chat", "--group", "agents", "--no-ack", "--lease", "1h")
	holder.Await("A\n")
	holder.Signal(syscall.SIGINT)
	wantExit(t, holder, 0, "user-42 #0: A\n")

	// The message is back at once, and has not been charged an attempt.
	wantExit(t, b.Client("consume", "chat", "--group", "agents", "--count", "1"), 0, "user-42 #0: A\n")
}

func TestEvictedConsumerDoesNotFightBack(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	call[object](t, b, http.MethodPut, topicPath, object{})
	call[object](t, b, http.MethodPut, groupPath, object{"exclusive": true})
	send(t, b, "A")
	older := b.Client("consume", "chat", "user-42", "--group", "agents")
	older.Await("A\n")
	eventually(t, "A is acked", func() bool { return call[object](t, b, http.MethodGet, groupPath, nil)["acked"] == 1.0 })

	newer := b.Client("consume", "chat", "user-42", "--group", "agents", "--count", "1")
	wantExit(t, older, 1, "user-42 #0: A\n")
	if !strings.Contains(older.Stderr(), "took over user-42") {
		t.Errorf("the evicted consumer said %q", older.Stderr())
	}
	send(t, b, "B")
	wantExit(t, newer, 0, "user-42 #1: B\n")
}

func TestClientOfADeadBrokerExitsWithThree(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	b.Kill()
	wantExit(t, b.Client("topic", "list"), 3, "")
}
