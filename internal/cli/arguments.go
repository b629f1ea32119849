package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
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
