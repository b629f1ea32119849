package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/lane"
)

func laneCommand() *cobra.Command {
	return family(&cobra.Command{
		Use:   "lane",
		Short: "Manage lanes: send part of a group's messages to some of its consumers",
		Long: `Manage lanes. A consumer is in one lane of its group, and the first of the
group's rules that takes a message picks its lane. What no rule takes goes to
the lane that its property cubby_lane names, if that has consumers and no rule,
or else to the lane default.`,
	}, laneSetCommand(), rampCommand(), inspectCommand(), drainCommand(), laneRemoveCommand())
}

// A laneRef names a lane, as the first three arguments of a command do.
type laneRef struct{ topic, group, name string }

func laneIn(args []string) laneRef { return laneRef{args[0], args[1], args[2]} }

func (l laneRef) path() string { return groupPath(l.topic, l.group) + "/lanes/" + segment(l.name) }

func (c *client) lane(ctx context.Context, ref laneRef) (l wire.Lane, err error) {
	err = c.get(ctx, ref.path(), &l)
	return l, err
}

func (c *client) lanes(ctx context.Context, topic, group string) ([]wire.Lane, error) {
	var list wire.LaneList
	err := c.get(ctx, groupPath(topic, group)+"/lanes", &list)
	return list.Lanes, err
}

func (c *client) setPercent(ctx context.Context, ref laneRef, percent float64) (l wire.Lane, err error) {
	err = c.put(ctx, ref.path(), wire.RulePatch{Percent: wire.Set(percent)}, &l)
	return l, err
}

func laneSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set TOPIC GROUP LANE",
		Short: "Give a lane a rule, or change its rule",
		Long: `Give a lane a rule, which needs --match, --percent or both, or change the rule
that it has. A new rule goes after the others. It applies to the backlog too.`,
		Example: `  cubby lane set chat agents canary --percent 5
  cubby lane set chat agents ada --match "developer = 'ada'" --fallback hold --before canary
  cubby lane set chat agents canary --reset match`,
	}
	fallbacks := []string{string(lane.ToDefault), string(lane.Hold), string(lane.DeadLetter)}
	changes := resource[wire.Lane]{settings: []setting{
		{"match", untyped(parseMatch), "SQL92 `condition` on the properties, and on the tag as TAGS"},
		{"percent", untyped(parsePercent), "`share` of the matches that the lane takes"},
		{"fallback", untyped(oneOf(fallbacks...)), "`fate` of its messages once it has no consumer: " + strings.Join(fallbacks, ", ")},
		{"grace", untyped(parseDuration), "`duration` without a consumer before the fallback applies"},
	}}.declareChanges(cmd)
	completeFlag(cmd, "fallback", fallbacks...)
	var before string
	parsedFlag(cmd, &before, "before", "", anyText, "put the rule just ahead of this `lane`'s")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		ref := laneIn(args)
		patch, err := changes()
		if err != nil {
			return err
		}
		if len(patch) == 0 && before == "" {
			return usagef("give --match, --percent, or something else to change")
		}
		if before == ref.name {
			return usagef("--before names the lane itself")
		}
		set, created, err := c.setRule(ctx, ref, patch, before)
		if err != nil {
			match, _ := patch["match"].(string)
			return pointAt(err, match)
		}
		verb := "Updated"
		if created {
			verb = "Created"
		}
		if remark := remarkOn(set); remark != "" {
			defer c.note("%s", remark)
		}
		return c.result(set, "%s the rule of lane %s: %s.", verb, set.Name, describeShare(set.Rule))
	})
}

// parseMatch refuses a blank one, such as an unset variable gives, which would take everything.
func parseMatch(text string) (string, error) {
	if text == "" {
		return "", errors.New("use a condition, or --reset match for every message")
	}
	return parseText(text)
}

// setRule changes a rule, and its place unless before is "", in one write, so that no
// message is sorted by half of the change.
func (c *client) setRule(ctx context.Context, ref laneRef, patch map[string]any, before string) (set wire.Lane, created bool, err error) {
	var group struct {
		Lanes []map[string]any `json:"lanes"`
	}
	// A PUT alone would turn a mistyped name into a new group.
	if err := c.get(ctx, groupPath(ref.topic, ref.group), &group); err != nil {
		return set, false, err
	}
	index := func(name string) int {
		return slices.IndexFunc(group.Lanes, func(rule map[string]any) bool { return rule["name"] == name })
	}
	i := index(ref.name)
	if created = i < 0; before == "" {
		err = c.put(ctx, ref.path(), patch, &set)
		return set, created, err
	}

	// The API takes an order only with the whole list.
	rule := map[string]any{"name": ref.name}
	if !created {
		rule = group.Lanes[i]
		group.Lanes = slices.Delete(group.Lanes, i, i+1)
	}
	maps.Copy(rule, patch)
	if i = index(before); i < 0 {
		return set, false, fmt.Errorf("lane %q has no rule to go before", before)
	}
	group.Lanes = slices.Insert(group.Lanes, i, rule)
	if err = c.put(ctx, groupPath(ref.topic, ref.group), group, nil); err == nil {
		set, err = c.lane(ctx, ref)
	}
	return set, created, err
}

func describeShare(r *wire.Rule) string {
	switch {
	case r == nil:
		return "no share"
	case r.Match == "":
		return fmt.Sprintf("%v%% of all messages", r.Percent)
	default:
		return fmt.Sprintf("%v%% of the messages where %s", r.Percent, r.Match)
	}
}

func laneRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove TOPIC GROUP LANE",
		Aliases: []string{"delete"},
		Short:   "Remove a lane's rule",
		Long:    "Remove a lane's rule. What waited for the lane is sorted afresh, so no message\nis lost. Stop its consumers first, or one may bring the rule back.",
		Example: "  cubby lane remove chat agents canary",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		ref := laneIn(args)
		if err := c.delete(ctx, ref.path()); err != nil {
			return err
		}
		if l, err := c.lane(ctx, ref); err == nil && l.Consumers > 0 && l.Name != lane.Default {
			defer c.note("It still has %s, and one that brings its own rule will store that.", plural(l.Consumers, "consumer"))
		}
		return c.done("Removed the rule of lane %s.", ref.name)
	})
}
