package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/e2e/harness"
)

// lines takes one from each write, as a logger makes them.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- strings.TrimSpace(string(line))
	return len(line), nil
}

func (l lines) want(t *testing.T, lines ...string) {
	t.Helper()
	for _, want := range lines {
		select {
		case got := <-l:
			if got != want {
				t.Fatalf("the device said %q, want %q", got, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("the device never said %q", want)
		}
	}
}

func TestDeviceFollowsTheREADME(t *testing.T) {
	b, said := harness.Start(t), make(lines, 100)
	cubby := func(args ...string) string {
		t.Helper()
		p := b.Client(args...)
		if p.Wait() != 0 {
			t.Fatalf("cubby %q: %s", args, p.Stderr())
		}
		return p.Stdout()
	}
	switchOn := func() (switchOff func()) {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- run(ctx, b.MQTT(), "lawn", said) }()
		return func() {
			t.Helper()
			cancel()
			if err := <-ended; err != nil {
				t.Fatal(err)
			}
		}
	}

	for _, command := range []string{"water 1s", "dance", "water 1h", "water 2h"} {
		cubby("send", "garden", "lawn", command)
	}
	switchOff := switchOn()
	said.want(t, "watering for 1s", "finished", `refused "dance"`, "watering for 1h")
	switchOff()
	said.want(t, "stopped")
	defer switchOn()()
	said.want(t, "watering for 1h")

	cubby("steer", "garden", "lawn", "gently") // neither a stop nor a command
	for deadline := time.Now().Add(time.Minute); !strings.Contains(cubby("status", "garden", "lawn", "4"), "acked"); {
		if time.Now().After(deadline) {
			t.Fatal("the device never acked the steer")
		}
	}
	cubby("supersede", "garden", "lawn", "rain")
	cubby("send", "garden", "lawn", "water 10ms")
	said.want(t, "stopped", "watering for 10ms", "finished")
	if letters := cubby("dead", "list", "garden", "devices"); !strings.Contains(letters, "water 10m") {
		t.Errorf("the dead letters lack the device's reason:\n%s", letters)
	}
}
