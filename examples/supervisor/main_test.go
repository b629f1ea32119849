package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/cubbymq/cubby/client"
)

const doomedVariable = "DOOMED_SUPERVISOR_OF"

// TestMain lets this program be a supervisor that is there to be killed. Each of its jobs
// hangs once it has logged one of the arguments.
func TestMain(m *testing.M) {
	address := os.Getenv(doomedVariable)
	if address == "" {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the test is gone
	}()
	log.Fatal(run(context.Background(), address, "supervisor", func(format string, args ...any) {
		line := fmt.Sprintf(format, args...)
		if fmt.Println(line); slices.Contains(os.Args[1:], line) {
			select {}
		}
	}))
}

func TestItFollowsTheREADME(t *testing.T) {
	r := newRig(t)
	for _, role := range []string{"supervisor", "agent"} {
		r.start(func() error { return run(r.ctx, r.GRPC, role, r.logf) })
	}
	r.ask("job", "30ms, 10ms, 20ms")
	r.await("job: answered")

	long := r.ask("job", "1h, 1ms, 2h")
	r.await("job~1.2: finished")
	for _, task := range []string{"job~1.1", "job~1.3"} {
		r.until(task+" to be in flight", func() bool {
			states, err := r.Client.Status(r.ctx, tasks, task, 0)
			return err == nil && states[agents] == "in_flight"
		})
	}
	r.stop("job", long)
	r.ask("job", "1ms, soon")
	r.awaitIdle()

	r.wantJournal("job", "plan 0 [30ms 10ms 20ms]", "answer 0 [slept 30ms slept 10ms slept 20ms]",
		"plan 1 [1h 1ms 2h]", "stopped 2 []",
		"plan 3 [1ms soon]", `answer 3 [slept 1ms failed: time: invalid duration "soon"]`)
	r.wantStored(results, "job~1.1")
	r.wantStored(results, "job~1.3")
}

func TestResultsAreInTheOrderOfThePlan(t *testing.T) {
	r := newRig(t)
	r.consume(requests, supervisors, supervisor{r.Client, split, r.logf}.handle)
	// Each task ends only when the one after it has its result.
	after := map[string]string{"a": "job~0.2", "b": "job~0.3"}
	r.consume(tasks, agents, agent{r.Client, func(ctx context.Context, task string) (string, error) {
		if other := after[task]; other != "" {
			for _, err := range r.Client.Read(ctx, results, other, client.Oldest()) {
				return task + "!", err
			}
		}
		return task + "!", nil
	}, r.logf}.handle)

	r.ask("job", "a, b, c")
	r.await("job: answered")
	r.wantJournal("job", "plan 0 [a b c]", "answer 0 [a! b! c!]")
}

func TestTasksDispatchedAfterAStopAreRefused(t *testing.T) {
	r := newRig(t)
	r.startAgent()
	resume := make(chan struct{})
	s := supervisor{r.Client, split, func(format string, args ...any) {
		if r.logf(format, args...); fmt.Sprintf(format, args...) == "job~0.2: dispatched" {
			select {
			case <-resume:
			case <-r.ctx.Done():
			}
		}
	}}
	r.consume(requests, supervisors, func(ctx context.Context, d *client.Delivery) error {
		if d.Control != "" {
			return s.handle(ctx, d)
		}
		err := s.handle(r.ctx, d) // so that it does not hear of the stop
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			r.logf("refused: %s", refusal.Code)
		}
		return err
	})

	request := r.ask("job", "1h, 2h, 3h, 4h")
	r.await("job~0.1: begun", "job~0.2: begun", "job~0.2: dispatched")
	r.stop("job", request)
	r.await("job~0.1: cancelled", "job~0.2: cancelled", "job~0.4: called off")
	close(resume)
	r.await("refused: " + client.CodeFenced)
	r.awaitIdle()

	r.wantStored(tasks, "job~0.3")
	r.wantStored(tasks, "job~0.4")
	r.wantJournal("job", "plan 0 [1h 2h 3h 4h]", "stopped 1 []")
}

// One process is killed with four jobs, each at another step.
func TestAnotherSupervisorTakesOverAfterAKill(t *testing.T) {
	r := newRig(t)
	r.startAgent()
	hangs := []string{"fanning~0.2: dispatched", "orphan~0.2: dispatched", "stopping~0.1: called off", "answering: answered"}
	doomed := exec.CommandContext(r.ctx, os.Args[0], hangs...)
	doomed.Env, doomed.Stderr = append(os.Environ(), doomedVariable+"="+r.GRPC), os.Stderr
	_, err := doomed.StdinPipe()
	r.must(err)
	output, err := doomed.StdoutPipe()
	r.must(err)
	r.must(doomed.Start())
	r.start(func() error {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			r.logf("%s", lines.Text())
		}
		_ = doomed.Wait() // it was killed
		return nil
	})

	r.ask("fanning", "1ms, 2ms, 3ms")
	r.ask("answering", "1ms")
	orphan, stopping := r.ask("orphan", "1h, 2h, 3h"), r.ask("stopping", "1h, 2h")
	r.await("stopping~0.1: begun", "stopping~0.2: begun", "orphan~0.1: begun", "orphan~0.2: begun")
	r.stop("stopping", stopping)
	r.await(hangs...)
	r.must(doomed.Process.Kill())
	r.stop("orphan", orphan)

	otherPlan := func(string) []string { return []string{"9ms"} }
	r.consume(requests, supervisors, supervisor{r.Client, otherPlan, r.logf}.handle)
	r.await("fanning: answered", "stopping~0.1: cancelled", "stopping~0.2: cancelled", "orphan~0.1: cancelled", "orphan~0.2: cancelled")
	r.awaitIdle()

	r.wantJournal("fanning", "plan 0 [1ms 2ms 3ms]", "answer 0 [slept 1ms slept 2ms slept 3ms]")
	r.wantJournal("answering", "plan 0 [1ms]", "answer 0 [slept 1ms]")
	r.wantJournal("stopping", "plan 0 [1h 2h]", "stopped 1 []")
	r.wantJournal("orphan", "plan 0 [1h 2h 3h]", "stopped 1 []")
	for i, task := range []string{"1ms", "2ms", "3ms"} {
		r.wantStored(tasks, fmt.Sprintf("fanning~0.%d", i+1), task)
	}
	r.wantStored(tasks, "orphan~0.3")
}
