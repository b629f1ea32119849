//go:build clients

package clients

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/waittest"
)

// patience bounds every wait. Reaching it means a hang, not a slow machine.
const patience = time.Minute

// A process is a running program that is talked to in lines.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	input io.Writer
	lines chan string // closed when it has exited
}

// start runs a program until the test ends. If the test fails, it shows the
// end of the client's log.
func start(t *testing.T, prog program, args ...string) *process {
	t.Helper()
	if _, err := os.Stat(prog.needs); err != nil {
		t.Fatalf("a client is missing; \"make test-clients\" installs it: %v", err)
	}
	home := t.TempDir()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), prog.command[0], slices.Concat(prog.command[1:], args)...)
	cmd.Dir, cmd.Env, cmd.Stderr = home, environment(home), &stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	p := &process{t: t, cmd: cmd, input: input, lines: make(chan string)}
	go func() {
		defer close(p.lines)
		scanner := bufio.NewScanner(output)
		scanner.Buffer(nil, 8<<20)
		for scanner.Scan() {
			p.lines <- scanner.Text()
		}
		_ = cmd.Wait() // it is usually killed
	}()
	t.Cleanup(func() {
		for line := range p.lines {
			t.Logf("unread output: %.200s", line)
		}
		if t.Failed() {
			t.Logf("standard error:\n%s", tail(stderr.Bytes()))
			t.Log(p.logs())
		}
	})
	return p
}

// line returns the next line of output.
func (p *process) line() string {
	p.t.Helper()
	select {
	case line, running := <-p.lines:
		if !running {
			p.t.Fatalf("the client exited: %v", p.cmd.ProcessState)
		}
		return line
	case <-time.After(patience):
		p.t.Fatalf("the client printed nothing for %v", patience)
		return ""
	}
}

func (p *process) kill() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Kill())
	p.awaitExit()
}

// awaitExit drops the rest of the output.
func (p *process) awaitExit() {
	p.t.Helper()
	for deadline, running := time.After(patience), true; running; {
		select {
		case _, running = <-p.lines:
		case <-deadline:
			p.t.Fatalf("the client did not exit within %v", patience)
		}
	}
}

// logs returns the end of each of the client's logs.
func (p *process) logs() string {
	var all strings.Builder
	_ = filepath.WalkDir(p.cmd.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if text, err := os.ReadFile(path); err == nil && filepath.Ext(path) == ".log" {
			fmt.Fprintf(&all, "%s:\n%s\n", filepath.Base(path), tail(text))
		}
		return nil
	})
	return all.String()
}

func tail(text []byte) []byte { return text[max(0, len(text)-4000):] }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var eventually = waittest.Until
