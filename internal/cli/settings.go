package cli

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// A setting is a field of a PUT, offered as a flag. The flag reads only its
// type; the broker knows its range and its default.
type setting struct {
	flag  string                    // the field's name, with - for _
	parse func(string) (any, error) // nil for true or false
	usage string
}

var policySettings = []setting{
	{"auto-delete", nil, "delete a mailbox once it is idle"},
	{"expiration", untyped(parseDuration), "`duration` without a write after which a mailbox is idle"},
	{"retention", untyped(parseDuration), "remove messages older than this `duration`; 0s keeps them for ever"},
	{"keep-unsettled", untyped(parseDuration), "`duration` for which an unsettled message holds off expiry and retention"},
	{"max-mailbox-messages", untyped(atLeast(0)), "largest `number` of messages in a mailbox; 0 is no quota"},
	{"max-mailbox-bytes", untyped(parseSize), "largest `size` of a mailbox; 0 is no quota"},
}

func untyped[T any](parse func(string) (T, error)) func(string) (any, error) {
	return func(text string) (any, error) { return parse(text) }
}

func parseDurations(text string) (spans []*wire.Duration, err error) {
	for part := range strings.SplitSeq(text, ",") {
		span, err := parseDuration(part)
		if err != nil {
			return nil, err
		}
		spans = append(spans, span)
	}
	return spans, nil
}

// A resource is a kind of thing that a PUT creates or updates. Reply is how the
// broker describes one.
type resource[Reply any] struct {
	noun     string
	names    string // the arguments that name one, as in a usage line
	path     func(args []string) string
	settings []setting
}

func (r resource[Reply]) createCommand(example string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create " + r.names,
		Short:   "Create a " + r.noun,
		Long:    "Create a " + r.noun + ". If it exists, the settings given are applied and the others kept.",
		Example: example,
	}
	given := r.declareSettings(cmd)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		return r.put(ctx, c, args, given())
	})
}

func (r resource[Reply]) setCommand(example string) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set " + r.names,
		Short:   "Change or reset a " + r.noun + "'s settings",
		Long:    "Change or reset the settings of a " + r.noun + " that exists. Those left out are kept.",
		Example: example,
	}
	changes := r.declareChanges(cmd)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		patch, err := changes()
		if err != nil {
			return err
		}
		if len(patch) == 0 {
			return usagef("give a setting to change, or --reset")
		}
		// A PUT alone would turn a mistyped name into a new resource.
		if err := c.get(ctx, r.path(args), new(Reply)); err != nil {
			return err
		}
		return r.put(ctx, c, args, patch)
	})
}

func (r resource[Reply]) showCommand(example string, show func(*client, Reply) error) *cobra.Command {
	cmd := &cobra.Command{Use: "show " + r.names, Short: "Show a " + r.noun + "'s settings and figures", Example: example}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		var reply Reply
		if err := c.get(ctx, r.path(args), &reply); err != nil {
			return err
		}
		if c.json {
			return c.printJSON(reply)
		}
		return show(c, reply)
	})
}

// declareSettings adds the flags, and returns a function for the fields that were given.
func (r resource[Reply]) declareSettings(cmd *cobra.Command) func() map[string]any {
	values := make([]any, len(r.settings))
	for i, s := range r.settings {
		if s.parse != nil {
			parsedFlag(cmd, &values[i], s.flag, "", s.parse, s.usage)
			continue
		}
		cmd.Flags().Bool(s.flag, false, s.usage+"; =false turns it off")
	}
	cmd.Flags().SortFlags = false
	return func() map[string]any {
		patch := map[string]any{}
		for i, s := range r.settings {
			switch flag := cmd.Flags().Lookup(s.flag); {
			case !flag.Changed:
			case s.parse == nil:
				patch[fieldName(s.flag)] = flag.Value.String() == "true"
			default:
				patch[fieldName(s.flag)] = values[i]
			}
		}
		return patch
	}
}

// declareChanges is [resource.declareSettings] with --reset, whose fields are nil.
func (r resource[Reply]) declareChanges(cmd *cobra.Command) func() (map[string]any, error) {
	given := r.declareSettings(cmd)
	var flags, reset []string
	for _, s := range r.settings {
		flags = append(flags, s.flag)
	}
	cmd.Flags().StringSliceVar(&reset, "reset", nil, "`settings` to give back their defaults, separated by commas")
	completeFlag(cmd, "reset", flags...)
	return func() (map[string]any, error) {
		patch := given()
		for _, name := range reset {
			if name = plaintext.Keyword(name); !slices.Contains(flags, strings.ReplaceAll(name, "_", "-")) {
				return nil, usagef("cannot reset %q; the settings are %s", name, strings.Join(flags, ", "))
			}
			if patch[fieldName(name)] != nil {
				return nil, usagef("%s is both set and reset", name)
			}
			patch[fieldName(name)] = nil
		}
		return patch, nil
	}
}

func fieldName(flag string) string { return strings.ReplaceAll(flag, "-", "_") }

func (r resource[Reply]) put(ctx context.Context, c *client, args []string, patch map[string]any) error {
	var reply Reply
	status, err := c.exchange(ctx, http.MethodPut, r.path(args), patch, &reply)
	if err != nil {
		return err
	}
	verb := "Updated"
	switch {
	case status == http.StatusCreated:
		verb = "Created"
	case len(patch) == 0:
		verb = "Kept the existing"
	}
	return c.result(reply, "%s %s %s.", verb, r.noun, args[len(args)-1])
}
