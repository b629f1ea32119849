package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// groupFlag declares --group for a command whose first argument is a topic.
func groupFlag(cmd *cobra.Command, target *string, usage string) {
	parsedFlag(cmd, target, "group", "", func(name string) (string, error) {
		if name == broker.Wildcard {
			return name, nil
		}
		return name, broker.CheckGroupName(name)
	}, usage)
	bindVariable(cmd.Flags().Lookup("group"))
	must(cmd.RegisterFlagCompletionFunc("group", func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return completeName(cmd, "GROUP", args, prefix)
	}))
}

// laneFlag declares --lane for a command that has [groupFlag].
func laneFlag(cmd *cobra.Command, target *string) {
	parsedFlag(cmd, target, "lane", "", parseText, "the `lane` to join")
	bindVariable(cmd.Flags().Lookup("lane"))
	must(cmd.RegisterFlagCompletionFunc("lane", func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 || readEnvironment(cmd.Flags()) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeName(cmd, "LANE", []string{args[0], cmd.Flags().Lookup("group").Value.String()}, prefix)
	}))
}

// positionFlag declares a flag that names a place in a mailbox.
func positionFlag(cmd *cobra.Command, target *wire.Position, name, fallback, usage string) {
	parsedFlag(cmd, target, name, fallback, func(text string) (wire.Position, error) {
		_, err := wire.ParsePosition(text)
		return wire.Position(text), err
	}, usage+": oldest, end, an offset, last:N or an RFC 3339 time")
	completeFlag(cmd, name, "oldest", "end")
}

// messageFlags declares the flags that describe one message, and returns their names.
func messageFlags(cmd *cobra.Command, m *wire.Send) []string {
	m.Properties = map[string]string{}
	exactFlag(cmd, &m.Properties, "property", func(text string) (map[string]string, error) {
		key, value, ok := strings.Cut(text, "=")
		if _, repeated := m.Properties[key]; !ok || repeated {
			return nil, errors.New("use key=value, once for each key")
		}
		m.Properties[key] = value
		_, err := parseText(text)
		return m.Properties, err
	}, "a property as `key=value`; repeat it for more")
	exactFlag(cmd, &m.Keys, "key", func(text string) ([]string, error) {
		key, err := parseText(text)
		return append(m.Keys, key), err
	}, "a `key` of your own; repeat it for more")
	exactFlag(cmd, &m.Tag, "tag", parseText, "a `label`")
	exactFlag(cmd, &m.ID, "id", parseText, "the message's `id`; the broker makes one up if it is left out")
	exactFlag(cmd, &m.RequestID, "request-id", parseText, "an `id` that makes a retry safe: a repeat gets the first result")
	return append([]string{"property", "key", "tag", "id", "request-id"}, conditionFlags(cmd, m)...)
}

// conditionFlags declares those that can keep a message from being stored or delivered, and
// returns their names. An empty one is refused: an unset variable must not drop a condition.
func conditionFlags(cmd *cobra.Command, m *wire.Send) []string {
	parsedFlag(cmd, &m.TTL, "ttl", "", parseDuration, "skip the message instead of delivering it after this `duration`")
	parsedFlag(cmd, &m.IfIdle, "if-idle", "", func(name string) (*string, error) {
		return &name, broker.CheckGroupName(name)
	}, "refuse the message while this `group` has an unsettled one in the mailbox")
	parsedFlag(cmd, &m.Fence, "fence", "", optional(func(receipt string) (string, error) {
		if receipt == "" {
			return "", errors.New("use the receipt of a delivery")
		}
		return parseText(receipt)
	}), "refuse the message if this `receipt` is stale or superseded")
	return []string{"ttl", "if-idle", "fence"}
}
