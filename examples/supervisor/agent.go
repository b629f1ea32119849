package main

import (
	"context"
	"time"

	"github.com/cubbymq/cubby/client"
)

// An agent is a sub-agent: it does the tasks of any supervisor.
type agent struct {
	cubby *client.Client
	work  func(ctx context.Context, task string) (string, error)
	logf  func(format string, args ...any)
}

func (a agent) handle(ctx context.Context, d *client.Delivery) error {
	if d.Control != "" {
		return nil // a stop has already cancelled the task's context
	}
	result, err := a.work(ctx, string(d.Body))
	switch {
	case ctx.Err() != nil:
		a.logf("%s: cancelled", d.Mailbox)
		return context.Cause(ctx)
	case err != nil && d.Attempt < 2:
		return err // to be tried again
	case err != nil:
		result = "failed: " + err.Error() // or the supervisor would wait in vain
	}
	a.logf("%s: finished", d.Mailbox)
	_, err = a.cubby.Send(ctx, results, client.Message{Mailbox: d.Mailbox, Body: []byte(result), Fence: d.Receipt()})
	return err
}

// sleep stands in for a model that works. A task says how long it takes.
func sleep(ctx context.Context, task string) (string, error) {
	duration, err := time.ParseDuration(task)
	if err != nil {
		return "", err
	}
	select {
	case <-time.After(duration):
		return "slept " + task, nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
