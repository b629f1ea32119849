package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cubbymq/cubby/internal/certtest"
	"github.com/cubbymq/cubby/internal/server"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cubby": func() { os.Exit(Main()) }})
}

// TestScripts runs the transcripts in testdata, each against a broker of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	authority := certtest.New(t)
	cert, key := authority.Issue(t, "broker").Write(t, t.TempDir())
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "CA="+authority.File, "CERT="+cert, "CERT_KEY="+key)
			return startBroker(env)
		},
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"another-broker": anotherBroker,
			"guarded-broker": guardedBroker,
			"await":          await,
			"capture":        capture,
			"exits":          exits,
			"repeat":         repeat,
			"inert":          inert,
			"unquote-env":    unquoteEnv,
			"powershell":     powershell,
			"hold":           hold,
			"reject":         reject,
		},
	})
}

// startBroker also overrides every default address, so that no script can reach
// a broker that the developer has running.
func startBroker(env *testscript.Env) error {
	data := filepath.Join(env.WorkDir, "broker")
	broker, err := server.Start(context.Background(), brokerIn(data))
	if err != nil {
		return err
	}
	env.Defer(func() {
		if err := broker.Close(); err != nil {
			env.T().Fatal(err)
		}
	})
	stranger := httptest.NewServer(http.NotFoundHandler())
	env.Defer(stranger.Close)

	env.Setenv("CUBBY_SERVER", "http://"+broker.HTTPAddr())
	env.Setenv("CUBBY_HTTP", "127.0.0.1:0")
	env.Setenv("CUBBY_GRPC", "127.0.0.1:0")
	env.Setenv("CUBBY_MQTT", "127.0.0.1:0")
	env.Setenv("BROKER", broker.HTTPAddr())
	env.Setenv("GRPC", broker.GRPCAddr())
	env.Setenv("STRANGER", stranger.URL)
	env.Setenv("LONG", strings.Repeat("x", 1000))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	return nil
}

func brokerIn(data string) server.Config {
	return server.Config{Data: data, HTTP: "127.0.0.1:0", GRPC: "127.0.0.1:0", Shards: 2, AutoCreate: true}
}

// another-broker starts one at $OTHER_BROKER and $OTHER_GRPC.
func anotherBroker(ts *testscript.TestScript, _ bool, _ []string) {
	broker, err := server.Start(context.Background(), brokerIn(ts.MkAbs("other-broker")))
	ts.Check(err)
	ts.Defer(func() { ts.Check(broker.Close()) })
	ts.Setenv("OTHER_BROKER", broker.HTTPAddr())
	ts.Setenv("OTHER_GRPC", broker.GRPCAddr())
}

// exits CODE COMMAND... runs a command that must end with that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// await PATTERN COMMAND... runs a command until a line of its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched %s", pattern)
}

// capture NAME PATTERN sets a variable to the group of a pattern in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("the output does not match %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// repeat FILE COUNT LINE appends COUNT lines, in which # stands for their number.
func repeat(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	file, err := os.OpenFile(ts.MkAbs(args[0]), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	ts.Check(err)
	defer file.Close()
	for n := range count {
		_, err := fmt.Fprintln(file, strings.ReplaceAll(args[2], "#", strconv.Itoa(n)))
		ts.Check(err)
	}
}

// reject TOPIC GROUP REASON receives the next message and makes it a dead letter.
func reject(ts *testscript.TestScript, _ bool, args []string) {
	c, path := client{server: ts.Getenv("CUBBY_SERVER")}, groupPath(args[0], args[1])
	var got struct{ Messages []struct{ Receipt string } }
	ts.Check(c.post(context.Background(), path+"/receive", map[string]any{"wait": "30s"}, &got))
	if len(got.Messages) != 1 {
		ts.Fatalf("received %d messages, want 1", len(got.Messages))
	}
	ts.Check(c.post(context.Background(), path+"/reject", map[string]any{"receipts": []string{got.Messages[0].Receipt}, "reason": args[2]}, nil))
}
