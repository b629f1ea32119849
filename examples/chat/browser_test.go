//go:build browser && unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/browser"
)

const (
	asCommand = "RUN_AS_CHAT"
	// endless is a prompt whose turn runs until the test ends it, however slow the machine.
	endless = "count to 1000000"
	opening = "I am only a script, so I count: "
)

// TestMain lets this program be the command too, and so its workers.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	browser.Main(m)
}

// A tab is a chat in the browser, with a run of the command to itself.
type tab struct {
	*browser.Page
	t *testing.T
}

// open also checks, at the end, that the command leaves no process or folder behind.
func open(t *testing.T) tab {
	t.Parallel()
	temporary := t.TempDir()
	cmd := exec.Command(os.Args[0], "-port", "0", "-pace", "20ms", "-tied")
	cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+temporary)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := cmd.StdinPipe()
	must(t, err)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	watchdog := time.AfterFunc(3*time.Minute, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	output := bufio.NewReader(stderr)
	t.Cleanup(func() {
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		rest, _ := io.ReadAll(output) // the workers share it, so it ends only when they have
		if err := cmd.Wait(); !watchdog.Stop() || err != nil || t.Failed() {
			t.Errorf("the command ended with %v, and said %q", err, rest)
		}
		if left, err := os.ReadDir(temporary); len(left) > 0 || err != nil {
			t.Errorf("the command left %v (%v)", left, err)
		}
	})
	line, _ := output.ReadString('\n')
	origin, ok := strings.CutPrefix(strings.TrimSpace(line), "Open ")
	if !ok || !strings.HasPrefix(origin, "http://127.0.0.1:") {
		t.Fatalf("the command said %q", line)
	}
	p := tab{browser.Open(t, origin), t}
	p.Go("/")
	return p
}

// part selects a part of the nth turn.
func part(n int, class string) string { return fmt.Sprintf("article:nth-child(%d) .%s", n, class) }

func (p tab) say(button, text string) {
	p.t.Helper()
	p.Fill("#text", text)
	p.Click(button)
}

func (p tab) reload() {
	p.t.Helper()
	p.Leave(func() { browser.Eval[bool](p.Page, "() => { setTimeout(() => location.reload()); return true }") })
}

// count returns the last number of a reply, having checked that it has each of those before,
// once and in order, and that they count the hint from some point on.
func (p tab) count(turn int, hint string) (n int) {
	p.t.Helper()
	reply := p.See(part(turn, "reply"), opening+"1")
	tokens, suffix := strings.TrimPrefix(reply, opening), ""
	for token := range strings.SplitSeq(strings.TrimSuffix(tokens, ","), ", ") {
		if hint != "" && strings.HasSuffix(token, hint) {
			suffix = " " + hint
		}
		if n++; token != strconv.Itoa(n)+suffix {
			p.t.Fatalf("token %d is %q in %q", n, token, reply)
		}
	}
	return n
}

// awaitMore waits until a reply has grown by some tokens.
func (p tab) awaitMore(turn int, hint string) {
	p.t.Helper()
	p.See(part(turn, "reply"), fmt.Sprintf(", %d", p.count(turn, hint)+5))
}

func TestAfterStopNoTokenAppears(t *testing.T) {
	p := open(t)
	p.See("header", "The model is a script")
	p.say("#send", endless)
	p.awaitMore(1, "")
	p.Click("#stop")
	p.Want(".state", "Stopped")
	stopped := p.See(".reply")

	p.say("#send", "count to 3")
	p.Want(".state", "Stopped", "Done")
	p.Want(".reply", stopped, opening+"1, 2, 3,")
	p.Want("button:enabled", "Send")
	p.reload()
	p.Want(".state", "Stopped", "Done")
	p.Want(".reply", stopped, opening+"1, 2, 3,")
}

func TestAReloadMissesAndRepeatsNothing(t *testing.T) {
	p := open(t)
	p.say("#send", endless)
	p.awaitMore(1, "")
	p.say("#send", "count to 2")
	for range 3 {
		p.Want(".prompt", endless, "count to 2")
		before := p.count(1, "")
		p.reload()
		p.See(part(1, "reply"), fmt.Sprintf(", %d,", before+5))
	}
	p.Want(part(2, "state"), "Queued")
	p.Click("#stop")
	p.Want(".state", "Stopped", "Done")
	p.count(1, "")
}

func TestSteerChangesTheReplyAndTextStaysText(t *testing.T) {
	const markup = `<img src=x onerror=alert()> &amp; "羊"`
	p := open(t)
	p.say("#send", endless+markup)
	p.awaitMore(1, "")
	p.say("#steer", markup)
	p.See(".reply", "5, ", markup)
	p.awaitMore(1, markup)
	p.Click("#stop")
	p.Want(".state", "Stopped")
	p.count(1, markup)
	p.Want(".prompt", endless+markup)
	p.Want(".notes li", "Steered: "+markup)

	p.say("#send", "count to 2")
	p.Want(part(2, "reply"), opening+"1, 2,") // the hint was for one turn
	if browser.Eval[bool](p.Page, "() => document.querySelector('img') !== null") {
		t.Error("a user's text became an element")
	}
}

// holdStops keeps the page's stops on the network until the test lets each one through.
const holdStops = `() => {
	const send = window.fetch;
	window.held = [];
	window.fetch = (path, options) => !path.endsWith('/stop') ? send(path, options) :
		new Promise(resolve => held.push(async () => {
			const response = await send(path, options);
			resolve(response);
			return response.status;
		}));
	return true;
}`

func TestALateStopSparesTheNextTurn(t *testing.T) {
	p := open(t)
	letThrough := func() {
		t.Helper()
		if status := browser.Eval[int](p.Page, "() => held.shift()()"); status != 200 {
			t.Fatalf("the stop got status %d", status)
		}
	}
	browser.Eval[bool](p.Page, holdStops)
	p.say("#send", endless)
	p.awaitMore(1, "")
	p.Click("#stop")
	p.Click("#stop")
	p.say("#send", endless)
	p.Want(part(2, "state"), "Queued")

	letThrough() // while the next turn is queued
	p.Want(part(1, "state"), "Stopped")
	p.awaitMore(2, "")
	letThrough() // while it runs
	p.say("#steer", "sheep")
	p.See(part(2, "reply"), "sheep")
	p.awaitMore(2, "sheep")
	p.See(part(2, "state"), "Writing")
	p.Want("#problem")
}

func TestKillingTheBusyWorkerMovesTheTurn(t *testing.T) {
	p := open(t)
	p.say("#send", endless)
	p.awaitMore(1, "")
	p.say("#steer", "sheep")
	p.See(".reply", "sheep")

	state := p.See(".state", "Writing")
	busy := regexp.MustCompile(`worker-([12]) \(pid (\d+)\)`).FindStringSubmatch(state)
	if busy == nil {
		t.Fatalf("the page says %q of the worker", state)
	}
	pid, err := strconv.Atoi(busy[2])
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))

	p.See(".state", "Writing: worker-"+map[string]string{"1": "2", "2": "1"}[busy[1]])
	p.Want(".notes li", "Steered: sheep", "Taken over from "+busy[0])
	p.awaitMore(1, "sheep")
	p.Click("#stop")
	p.Want(".state", "Stopped")
	p.count(1, "sheep")
}
