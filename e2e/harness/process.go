package harness

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait for a process. It is far above what a loaded
// machine needs, so reaching it means a hang.
const patience = 60 * time.Second

// A Process is one run of the cubby command. Its methods fail the test, so they
// belong on the test's own goroutine.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Run starts any cubby command. One that serves or calls a broker must be given
// its addresses, since the defaults are not the test's own.
func Run(t testing.TB, args ...string) *Process {
	t.Helper()
	return launch(t, "", nil, args...)
}

// launch starts cubby with none of the developer's CUBBY_ variables, and kills
// it when the test ends.
func launch(t testing.TB, tags string, env []string, args ...string) *Process {
	t.Helper()
	path, err := binary(tags)
	if err != nil {
		t.Fatal(err)
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUBBY_") })
	p := &Process{t: t, cmd: exec.Command(path, args...), exited: make(chan struct{})}
	p.cmd.Env = slices.Concat(inherited, env, []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"})
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.SysProcAttr = dieWithParent()
	if err := p.cmd.Start(); err != nil {
		t.Fatalf("start cubby: %v", err)
	}
	go func() {
		_ = p.cmd.Wait() // the outcome is read from ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("cubby %s\n%s%s", strings.Join(args, " "), p.Stdout(), p.Stderr())
		}
	})
	return p
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends sig and does not wait.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("signal cubby: %v", err)
	}
}

// Wait returns the exit code, which is -1 after death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("cubby did not exit within %v", patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await returns once text has appeared on either output.
func (p *Process) Await(text string) {
	p.t.Helper()
	if !p.until(func() bool { return strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) }) {
		p.t.Fatalf("cubby exited without printing %q", text)
	}
}

// until reports whether done came true before the process exited.
func (p *Process) until(done func() bool) bool {
	p.t.Helper()
	deadline := time.After(patience)
	for !done() {
		select {
		case <-p.exited:
			return done()
		case <-deadline:
			p.t.Fatalf("cubby did not print what was awaited within %v", patience)
		case <-time.After(2 * time.Millisecond):
		}
	}
	return true
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *Process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// An output is a buffer that may be read while a process writes to it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
