//go:build clients

package clients

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
)

func TestThePatternsForAgentsRun(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/agents.md")
	must(t, err)
	var session string
	for _, block := range regexp.MustCompile("(?s)```pycon\n(.*?)```").FindAllSubmatch(page, -1) {
		session += string(block[1]) + "\n"
	}
	home := t.TempDir()
	file := filepath.Join(home, "agents.txt")
	must(t, os.WriteFile(file, []byte(strings.ReplaceAll(session, "http://127.0.0.1:8080", harness.Start(t).HTTP())), 0o600))

	doctest := exec.CommandContext(t.Context(), pythonBin, "-m", "doctest", "-v", file)
	doctest.Env = environment(home)
	out, err := doctest.CombinedOutput()
	if passed := fmt.Sprintf("\n%d passed", strings.Count(string(page), ">>> ")); err != nil || !strings.Contains(string(out), passed) {
		t.Errorf("want%s: %v\n%s", passed, err, out)
	}
}

func startAgent(c cubby, flags ...string) *process {
	c.t.Helper()
	agent := program{pythonBin, []string{pythonBin, inRepository("examples/asyncio-worker/agent.py")}}
	p := start(c.t, agent, append(flags, c.HTTP())...)
	p.prints("ready")
	return p
}

// replies returns the tokens that a mailbox has been sent, once there are at least so many.
func (c cubby) replies(mailbox string, least int) (tokens []string) {
	c.t.Helper()
	eventually(c.t, "the reply is long enough", func() bool {
		var page struct{ Messages []struct{ Body string } }
		_ = c.Call(http.MethodGet, "/v1/topics/replies/mailboxes/"+mailbox+"/messages?limit=1000", nil, &page) // fails before the first
		tokens = nil
		for _, m := range page.Messages {
			tokens = append(tokens, m.Body)
		}
		return len(tokens) >= least
	})
	return tokens
}

// printsBoth is for a stop, which the worker may hear of from its fence first.
func (p *process) printsBoth(want ...string) {
	p.t.Helper()
	got := []string{p.line(), p.line()}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.t.Fatalf("the worker printed %q, want %q", got, want)
	}
}

func TestTheAsyncioWorkerIsSteeredAndStoppedWhileFull(t *testing.T) {
	t.Parallel()
	c := serve(t, object{})
	agent := startAgent(c, "--capacity=1")
	a := c.send("m", longPrompt)
	agent.prints("m: started %d", a)
	c.send("m", "B")
	c.call(http.MethodPost, "/mailboxes/m/steer", object{"body": "shorter"})
	eventually(t, "the reply takes the hint", func() bool { return slices.Contains(c.replies("m", 1), "[shorter]") })

	boundary := c.sendStop("m")
	written := len(c.replies("m", 1))
	agent.printsBoth(fmt.Sprint("m: stop before ", boundary), fmt.Sprint("m: cancelled ", a))

	// With no turn to steer, a hint becomes one.
	hint := c.offset(c.call(http.MethodPost, "/mailboxes/m/steer", object{"body": "late hint"}))
	agent.prints("m: started %d", hint+1)
	agent.prints("m: finished %d", hint+1)
	if after := c.replies("m", 1)[written:]; !slices.Equal(after, []string{"late", "hint"}) {
		t.Errorf("after the stop came %q", after)
	}
	c.awaitBacklog(0)
}

func TestTheAsyncioWorkerKeepsItsTurnsWhileDraining(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	c := serve(t, object{})
	agent := startAgent(c, fmt.Sprint("--lease=", lease.Seconds()))
	endless := c.send("endless", longPrompt)
	agent.prints("endless: started %d", endless)
	const words = 60 // at a tenth of a second each, they outlast the lease
	finite := c.send("finite", strings.Repeat("word ", words))
	agent.prints("finite: started %d", finite)

	must(t, agent.cmd.Process.Signal(syscall.SIGTERM))
	agent.prints("draining")
	waiting := c.send("waiting", "for another worker")
	agent.prints("finite: finished %d", finite)
	c.sendStop("endless")
	if cancelled := fmt.Sprint("endless: cancelled ", endless); agent.line() != cancelled { // it has told of the stop
		agent.prints("%s", cancelled)
	}
	agent.awaitExit()

	figures := c.call(http.MethodGet, groupPath, nil)
	if got := fmt.Sprint(len(c.replies("finite", words)), figures["lapsed"], figures["consumers"]); got != fmt.Sprint(words, 0, 0) {
		t.Errorf("tokens, lapsed leases and consumers: %s", got)
	}
	next := startAgent(c)
	next.prints("waiting: started %d", waiting)
}

func TestTheAsyncioWorkerOutlastsARestartOfTheBroker(t *testing.T) {
	t.Parallel()
	c := serve(t, object{})
	agent := startAgent(c)
	prompt := strings.Fields("a b c d e f g h i j k l m n o p q r s t")
	offset := c.send("m", strings.Join(prompt, " "))
	agent.prints("m: started %d", offset)
	c.replies("m", 2)
	c.Restart()
	agent.prints("m: finished %d", offset)
	if got := c.replies("m", len(prompt)); !slices.Equal(got, prompt) {
		t.Errorf("the reply is %q", got)
	}
}

func TestTheAsyncioWorkerCopesWithAwkwardMailboxes(t *testing.T) {
	t.Parallel()
	c := serve(t, object{"window": 3, "max_attempts": 1})
	startAgent(c)

	// A steer that fills its mailbox cannot become a prompt. There is one for each of the polls.
	for _, name := range []string{"full", "full-too"} {
		c.call(http.MethodPut, "/mailboxes/"+name, object{"max_mailbox_messages": 1})
		c.sendSteer(name)
	}
	eventually(t, "both are dead letters", func() bool { return len(c.list(groupPath+"/dead", "messages")) == 2 })

	// The window hands out the second prompt while the first is being answered.
	c.send("wide", "a b c d e")
	c.send("wide", "f")
	hint := c.offset(c.call(http.MethodPost, "/mailboxes/raw/steer", object{"body_base64": "AP8=", "properties": object{"k": "v"}}))
	c.awaitBacklog(0)
	if got := strings.Join(c.replies("wide", 1), ""); got != "abcdef" {
		t.Errorf("the replies are %q", got)
	}
	prompt := c.call(http.MethodGet, fmt.Sprint("/mailboxes/raw/messages/", hint+1), nil)
	if got := fmt.Sprint(prompt["body_base64"], " ", prompt["properties"]); got != "AP8= map[k:v]" {
		t.Errorf("the hint was queued as %s", got)
	}
}

func TestTheAsyncioWorkerEndsOnASecondSignalOrWithNoBroker(t *testing.T) {
	t.Parallel()
	c := serve(t, nil)
	c.call(http.MethodPut, "", object{"type": "fifo"})
	c.on("replies").call(http.MethodPut, "", object{"type": "fifo"})
	busy := startAgent(c)
	const name = "a/b?c" // a FIFO topic allows it
	hint := c.offset(c.call(http.MethodPost, "/mailboxes/"+url.PathEscape(name)+"/steer", object{"body": longPrompt}))
	busy.prints("%s: started %d", name, hint+1)
	c.replies(url.PathEscape(name), 1)
	idle := startAgent(c)

	c.Kill()
	for _, agent := range []*process{busy, idle} {
		must(t, agent.cmd.Process.Signal(syscall.SIGTERM))
		agent.prints("draining")
	}
	must(t, busy.cmd.Process.Signal(syscall.SIGINT))
	busy.awaitExit()
	idle.awaitExit()
	if got := fmt.Sprint(busy.cmd.ProcessState.ExitCode(), idle.cmd.ProcessState.ExitCode()); got != "1 0" {
		t.Errorf("the busy and the idle worker exited with %s", got)
	}
}
