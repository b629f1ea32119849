package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// A ramp is one run of the lane ramp command.
type ramp struct {
	*client
	ref          laneRef
	target, step float64
	// pause waits between two steps. It is nil if there is only one.
	pause func(context.Context) error
}

func rampCommand() *cobra.Command {
	var (
		r     = ramp{step: 100}
		every *wire.Duration
	)
	cmd := &cobra.Command{
		Use:   "ramp TOPIC GROUP LANE PERCENT",
		Short: "Raise or lower a lane's percentage",
		Long: `Raise or lower the percentage of a lane's rule. Raising it only adds: what the
lane took before, it still takes.

With --step and --every, the first step is taken at once and this command takes
the others, so it has to keep running. It stops where it is if it is interrupted,
if someone else changes the percentage, or, on the way up, if the lane has had no
consumer for its grace.`,
		Example: "  cubby lane ramp chat agents canary 25\n  cubby lane ramp chat agents canary 100 --step 25 --every 10m",
	}
	parsedFlag(cmd, &r.step, "step", "", parseStep, "move by at most this many percentage `points` at a time")
	parsedFlag(cmd, &every, "every", "", parseDuration, "`duration` between steps")
	cmd.MarkFlagsRequiredTogether("step", "every")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) (err error) {
		if r.target, err = parsePercent(args[3]); err != nil {
			return usagef("invalid PERCENT %q: %w", args[3], err)
		}
		if every != nil {
			r.pause = func(ctx context.Context) error { return sleep(ctx, time.Duration(*every)) }
		}
		r.client, r.ref = c, laneIn(args)
		return r.run(interruptible(ctx))
	})
}

func parseStep(text string) (float64, error) {
	step, err := parsePercent(text)
	if err != nil || step == 0 {
		return 0, errors.New("use a number from 0.01 to 100, with at most two decimals")
	}
	return step, nil
}

// run heeds an interrupt only between steps, so that it can say where it stopped.
func (r *ramp) run(interrupt context.Context) error {
	ctx := context.WithoutCancel(interrupt)
	l, err := r.lane(ctx, r.ref)
	if err != nil {
		return err
	}
	if l.Rule == nil {
		return fmt.Errorf("lane %q has no rule to ramp; give it one with: cubby lane set", l.Name)
	}
	for at := l.Percent; ; {
		if r.pause != nil && r.target > at && l.Vacant {
			return fmt.Errorf("stopped at %v%%, because lane %q has no consumer", at, l.Name)
		}
		next := hundredths(min(max(r.target, at-r.step), at+r.step))
		if l, err = r.setPercent(ctx, r.ref, next); err != nil {
			return fmt.Errorf("go from %v%% to %v%%: %w", at, next, err)
		}
		if err := r.result(l, "Lane %s went from %v%% to %v%%.", l.Name, at, next); err != nil || next == r.target {
			return err
		}
		if at = next; r.pause(interrupt) != nil {
			return fmt.Errorf("interrupted at %v%%", at)
		}
		switch l, err = r.lane(ctx, r.ref); {
		case err != nil:
			return fmt.Errorf("stopped at %v%%: %w", at, err)
		case l.Rule == nil:
			return fmt.Errorf("stopped, because the rule of lane %q was removed", l.Name)
		case l.Percent != at:
			return fmt.Errorf("stopped, because someone else set lane %q to %v%%", l.Name, l.Percent)
		}
	}
}
