package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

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
