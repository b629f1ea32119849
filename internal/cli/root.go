// Package cli is the cubby command: one file for each command, and a small
// client of the HTTP API that all but serve and restore go through.
package cli

import (
	"fmt"
	"os"
	"regexp"

	"github.com/spf13/cobra"
)

// password finds one in a URL that an error quotes.
var password = regexp.MustCompile(`(://[^\s:/]*:)\S*(@)|(password=)[^\s&"]*`)

// Main runs the command that the process was started with, and returns its exit code.
func Main() int {
	cobra.EnableCommandSorting = false
	root := NewRoot()
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := readEnvironment(cmd.Flags()); err != nil {
			return err
		}
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		if err := cmd.ValidateFlagGroups(); err != nil {
			return err
		}
		accepted = true
		return nil
	}

	cmd, err := root.ExecuteC()
	if err == nil {
		return exitOK
	}
	code := exitUsage
	if accepted {
		code = exitCode(err)
	}
	fmt.Fprintln(os.Stderr, "cubby:", safeLines(password.ReplaceAllString(err.Error(), "$1$3***$2")))
	if code == exitUsage {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

// NewRoot returns the tree of commands.
func NewRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "cubby",
		Short: "A message broker with durable mailboxes",
		Long: `Cubby is a message broker with one durable, ordered mailbox per conversation,
task or device, in which a stop message overtakes the queue.

To sign in to a broker that has access control, set CUBBY_KEY and CUBBY_SECRET,
or CUBBY_TOKEN.

Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 broker unreachable,
4 not signed in, 5 not allowed.`,
		Example: `  cubby demo
  cubby serve
  cubby send chat user-42 'Hello'
  cubby consume chat --group agents`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("cubby {{.Version}}\n")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Run a broker:", serveCommand(), demoCommand())
	section("Send and receive:", sendCommand(), consumeCommand(), tailCommand(), supersedeCommand(), steerCommand(), withdrawCommand(), statusCommand())
	section("Inspect and operate:", topicCommand(), mailboxCommand(), groupCommand(), laneCommand(), heldCommand(), deadCommand(), keyCommand(), benchCommand())
	section("Look after the data:", clusterCommand(), backupCommand(), restoreCommand())
	root.AddCommand(versionCommand())

	root.InitDefaultCompletionCmd()
	completion, _, err := root.Find([]string{"completion"})
	must(err)
	family(completion)
	return root
}

// family returns a command that only holds others. Left to itself, cobra would
// answer a mistyped one with help and exit code 0.
func family(cmd *cobra.Command, members ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(members...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usagef("unknown command %q for %q; did you mean %q?", args[0], cmd.CommandPath(), near[0])
		}
		return usagef("unknown command %q for %q", args[0], cmd.CommandPath())
	}
	return cmd
}
