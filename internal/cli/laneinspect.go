package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/lane"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect TOPIC GROUP [LANE...]",
		Aliases: []string{"list", "show"},
		Short:   "Show a group's lanes side by side",
		Long: `Show a group's lanes side by side, in the order of their rules, or only those
named. "waiting" counts mailboxes, or on an unordered topic messages. "failed"
is the share of deliveries that were nacked or lapsed. The table shortens long
text; --json has it whole.`,
		Example: "  cubby lane inspect chat agents\n  cubby lane inspect chat agents canary default",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		lanes, err := c.lanes(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		shown := lanes
		if len(args) > 2 {
			shown = nil
		}
		for _, name := range args[2:] {
			i := slices.IndexFunc(lanes, func(l wire.Lane) bool { return l.Name == name })
			if i < 0 {
				return fmt.Errorf("group %q has no lane %q: it has no rule, consumer or work", args[1], name)
			}
			shown = append(shown, lanes[i])
		}
		if !c.json {
			return c.compareLanes(shown, lanes)
		}
		for _, l := range shown {
			if err := c.printJSON(l); err != nil {
				return err
			}
		}
		return nil
	})
}

var laneRows = []struct {
	label string
	value func(wire.Lane) any
}{
	{"lane", func(l wire.Lane) any { return l.Name }},
	{"state", func(l wire.Lane) any { return stateOf(l) }},
	{"match", ofRule(func(r *wire.Rule) any { return excerpt(r.Match) })},
	{"percent", ofRule(func(r *wire.Rule) any { return r.Percent })},
	{"fallback", ofRule(func(r *wire.Rule) any { return r.Fallback })},
	{"grace", ofRule(func(r *wire.Rule) any { return r.Grace })},
	{"filter", func(l wire.Lane) any { return excerpt(l.Filter.Tags + l.Filter.SQL) }},
	{"consumers", func(l wire.Lane) any { return l.Consumers }},
	{"in_flight", func(l wire.Lane) any { return l.InFlight }},
	{"waiting", func(l wire.Lane) any { return l.Waiting }},
	{"delivered", func(l wire.Lane) any { return l.Delivered }},
	{"acked", func(l wire.Lane) any { return l.Acked }},
	{"nacked", func(l wire.Lane) any { return l.Nacked }},
	{"lapsed", func(l wire.Lane) any { return l.Lapsed }},
	{"filtered", func(l wire.Lane) any { return l.Filtered }},
	{"dead_lettered", func(l wire.Lane) any { return l.DeadLettered }},
	{"failed", func(l wire.Lane) any {
		if l.Delivered == 0 {
			return ""
		}
		return fmt.Sprintf("%.1f%%", 100*float64(l.Nacked+l.Lapsed)/float64(l.Delivered))
	}},
}

func ofRule(value func(*wire.Rule) any) func(wire.Lane) any {
	return func(l wire.Lane) any {
		if l.Rule == nil {
			return ""
		}
		return value(l.Rule)
	}
}

// compareLanes prints a column for each of shown, and then what is amiss with them.
func (c *client) compareLanes(shown, all []wire.Lane) error {
	rows := c.table()
	for _, row := range laneRows {
		cells := []any{row.label}
		for _, l := range shown {
			cells = append(cells, row.value(l))
		}
		if err := rows.add(cells...); err != nil {
			return err
		}
	}
	if err := rows.flush(); err != nil {
		return err
	}
	var remarks []string
	for _, l := range shown {
		if remark := remarkOn(l); remark != "" {
			remarks = append(remarks, remark)
		}
		for _, other := range all {
			if stateOf(l) == noRule && other.Rule != nil && strings.EqualFold(l.Name, other.Name) {
				remarks = append(remarks, fmt.Sprintf("Lanes %s and %s differ only in case.", other.Name, l.Name))
			}
		}
	}
	if len(all) > 0 && all[0].Unsorted > 0 {
		remarks = append(remarks, fmt.Sprintf("Also waiting, but not sorted into lanes yet: %d.", all[0].Unsorted))
	}
	if len(remarks) > 0 {
		remarks = slices.Insert(remarks, 0, "")
	}
	for _, remark := range remarks {
		if err := c.line("%s", remark); err != nil {
			return err
		}
	}
	return nil
}

// The states that need a look are in capitals.
const (
	noConsumer = "NO CONSUMER"
	noRule     = "NO RULE"
)

func stateOf(l wire.Lane) string {
	switch {
	case l.Name != lane.Default && l.Rule != nil && l.Percent == 0 && isDrained(l):
		return "drained"
	case l.Name != lane.Default && l.Rule != nil && l.Percent == 0:
		return "draining"
	case l.Consumers == 0:
		return noConsumer
	case l.Name != lane.Default && l.Rule == nil:
		return noRule
	default:
		return "ok"
	}
}

func isDrained(l wire.Lane) bool { return l.InFlight == 0 && l.Waiting == 0 }

var fallbackEffects = map[lane.Fallback]string{
	lane.ToDefault: "go to default", lane.Hold: "wait", lane.DeadLetter: "become dead letters",
}

// remarkOn says what becomes of the messages of a lane that lacks a rule or a consumer.
func remarkOn(l wire.Lane) string {
	switch state := stateOf(l); {
	case state == noRule:
		return fmt.Sprintf("Lane %s has consumers but no rule: it gets only messages with %s=%[1]s that no rule takes.", l.Name, lane.Property)
	case state != noConsumer:
		return ""
	case l.Name == lane.Default:
		return "Lane default has no consumer: its messages wait."
	case l.Rule == nil:
		return fmt.Sprintf("Lane %s has no rule, and no consumer with a name.", l.Name)
	case l.Vacant || lane.Fallback(l.Fallback) == lane.Hold:
		return fmt.Sprintf("Lane %s has a rule but no consumer: its messages %s.", l.Name, fallbackEffects[lane.Fallback(l.Fallback)])
	default:
		return fmt.Sprintf("Lane %s has a rule but no consumer: its messages wait, and %s once its grace of %s is over.",
			l.Name, fallbackEffects[lane.Fallback(l.Fallback)], l.Grace)
	}
}
