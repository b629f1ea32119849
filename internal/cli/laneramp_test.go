package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestATimedRampYieldsToWhatHappensBetweenItsSteps(t *testing.T) {
	ref := laneRef{"chat", "agents", "canary"}
	for name, test := range map[string]struct {
		meanwhile func(context.Context, *client) error
		cause     string
		left      string
	}{
		"a drain": {
			func(ctx context.Context, c *client) error { return c.drain(ctx, ctx, ref) },
			"someone else set", "canary 0%",
		},
		"a removal": {
			func(ctx context.Context, c *client) error { return c.delete(ctx, ref.path()) },
			"no lane", "",
		},
		"the end of its grace": {
			func(ctx context.Context, c *client) error {
				return c.put(ctx, ref.path(), wire.RulePatch{Grace: wire.Set[wire.Duration](0)}, nil)
			},
			"has no consumer", "canary 15%",
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, c := t.Context(), brokerWith(t, "makes the topic")
			if err := c.put(ctx, ref.path(), wire.RulePatch{Percent: wire.Set(5.0), Grace: wire.Set(wire.Duration(time.Hour))}, nil); err != nil {
				t.Fatal(err)
			}
			r := ramp{client: c, ref: ref, target: 100, step: 10, pause: func(ctx context.Context) error { return test.meanwhile(ctx, c) }}
			if err := r.run(ctx); err == nil || !strings.Contains(err.Error(), test.cause) {
				t.Errorf("run = %v, want %q", err, test.cause)
			}

			var group wire.Group
			if err := c.get(ctx, groupPath(ref.topic, ref.group), &group); err != nil {
				t.Fatal(err)
			}
			var left strings.Builder
			for _, rule := range group.Lanes {
				fmt.Fprintf(&left, "%s %v%%", rule.Name, rule.Percent)
			}
			if left.String() != test.left {
				t.Errorf("the rules are %q, want %q", left.String(), test.left)
			}
		})
	}
}
