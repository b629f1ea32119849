package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/lane"
)

const (
	drainPoll = 100 * time.Millisecond
	// drainNotice is the least time between two reports of progress.
	drainNotice = 5 * time.Second
)

func drainCommand() *cobra.Command {
	var timeout *wire.Duration
	cmd := &cobra.Command{
		Use:   "drain TOPIC GROUP LANE",
		Short: "Stop a lane's new work, and wait until it has none",
		Long: `Set a lane's percentage to 0, and wait until it has nothing in flight or waiting.
What was waiting goes to other lanes. Its consumers can then be stopped.

The rule stays, or is made if the lane had none, so that a consumer which brings
its own cannot undo the drain. Use ramp to resume, or remove to end the lane.`,
		Example: "  cubby lane drain chat agents canary --timeout 10m",
	}
	parsedFlag(cmd, &timeout, "timeout", "", parseDuration, "fail if it has not drained after this `duration`; the percentage stays 0")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if args[2] == lane.Default {
			return usagef("lane default takes whatever no rule does, so it cannot be drained; ramp another lane to 100 instead")
		}
		patience := interruptible(ctx)
		if timeout != nil {
			var cancel context.CancelFunc
			patience, cancel = context.WithTimeout(patience, time.Duration(*timeout))
			defer cancel()
		}
		return c.drain(ctx, patience, laneIn(args))
	})
}

// drain stops waiting when patience ends.
func (c *client) drain(ctx, patience context.Context, ref laneRef) error {
	// A PUT alone would make a rule for a mistyped name, and call it drained.
	if _, err := c.lane(ctx, ref); err != nil {
		return err
	}
	var noticed time.Time
	for l, err := c.setPercent(ctx, ref, 0); ; l, err = c.lane(ctx, ref) {
		switch {
		case err != nil:
			return err
		case l.Rule == nil || l.Percent != 0:
			return fmt.Errorf("stopped waiting, because someone else changed the rule of lane %q", l.Name)
		case isDrained(l):
			return c.result(l, "Lane %s is drained.", l.Name)
		}
		left := fmt.Sprintf("%d in flight and %d waiting", l.InFlight, l.Waiting)
		if time.Since(noticed) >= drainNotice {
			c.note("Lane %s is at 0%%, with %s.", l.Name, left)
			noticed = time.Now()
		}
		if sleep(patience, drainPoll) != nil {
			return fmt.Errorf("lane %q stays at 0%%, but still has %s", l.Name, left)
		}
	}
}
