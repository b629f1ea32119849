package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// placeholder returns the word of cmd's usage line that describes argument i,
// such as TOPIC, and whether the argument may be left out. A command takes no
// argument whose word is "".
func placeholder(cmd *cobra.Command, i int) (word string, optional bool) {
	usage, _, _ := strings.Cut(cmd.Use, " --")
	words := strings.Fields(usage)[1:]
	if strings.HasSuffix(usage, "...]") {
		i = min(i, len(words)-1)
	}
	if i >= len(words) {
		return "", true
	}
	return strings.Trim(words[i], "[.]"), strings.HasPrefix(words[i], "[")
}

// trimmed returns arguments without the spaces around them, such as a line of a CRLF file has.
// A body stays as it is, and a mailbox loses only a line end, since a FIFO one may have spaces.
func trimmed(cmd *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		switch word, _ := placeholder(cmd, i); word {
		case "BODY":
		case "MAILBOX":
			args[i] = strings.TrimRight(arg, "\r\n")
		default:
			args[i] = plaintext.Trim(arg)
		}
	}
	return args
}

// arguments holds a command's arguments to its usage line.
func arguments(cmd *cobra.Command, args []string) error {
	for i, arg := range trimmed(cmd, args) {
		switch word, _ := placeholder(cmd, i); {
		case word == "":
			return fmt.Errorf("unexpected argument %q; the form is: %s", arg, cmd.UseLine())
		case arg == "" && word != "BODY":
			return fmt.Errorf("%s is empty", word)
		}
	}
	if word, optional := placeholder(cmd, len(args)); !optional {
		return fmt.Errorf("missing %s; the form is: %s", word, cmd.UseLine())
	}
	return nil
}

func completeArgument(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	word, _ := placeholder(cmd, len(args))
	return completeName(cmd, word, args, prefix)
}

// completeName asks the broker for the names that could stand for word. It
// offers what it has after a short wait, and stays silent on failure.
func completeName(cmd *cobra.Command, word string, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	if readEnvironment(cmd.Flags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	server, _ := parseServer(cmd.Flags().Lookup("server").Value.String()) // checked when it was set
	c := &client{server: server}
	if c.caFile = cmd.Flags().Lookup("ca-file").Value.String(); c.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	offer := func(name string) error {
		if strings.HasPrefix(name, prefix) {
			names = append(names, safe(name))
		}
		if len(names) == broker.MaxBatch {
			cancel()
		}
		return ctx.Err()
	}
	switch {
	case word == "TOPIC":
		_ = topics().each(ctx, c, func(t wire.Topic) error { return offer(t.Name) })
	case word == "GROUP" && len(args) > 0:
		_ = groups(args[0]).each(ctx, c, func(g wire.Group) error { return offer(g.Name) })
	case word == "LANE" && len(args) > 1:
		lanes, _ := c.lanes(ctx, args[0], args[1])
		for _, l := range lanes {
			_ = offer(l.Name)
		}
	case word == "KEY":
		_ = keys("").each(ctx, c, func(k wire.Key) error { return offer(k.ID) })
	case word == "MAILBOX":
		_ = mailboxes(args[0], prefix).each(ctx, c, func(m wire.Mailbox) error { return offer(m.Name) })
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func completeFlag(cmd *cobra.Command, name string, choices ...string) {
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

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

// mailboxOrAll returns the mailbox that args name, or "*" for --all. Acting on
// every mailbox is never the default.
func mailboxOrAll(args []string, all bool) (string, error) {
	switch {
	case all == (len(args) > 0):
		return "", usagef("give either a MAILBOX or --all")
	case all:
		return broker.Wildcard, nil
	default:
		return args[0], nil
	}
}
