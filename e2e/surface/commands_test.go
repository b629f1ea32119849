package surface

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cubbymq/cubby/internal/cli"
)

var variable = regexp.MustCompile(`CUBBY_[A-Z_]+`)

func listCommands(l *listing) { listCommand(l, cli.NewRoot()) }

func listCommand(l *listing, cmd *cobra.Command) {
	path := cmd.CommandPath()
	_, form, _ := strings.Cut(cmd.Use, " ")
	l.add(path, form)
	for _, alias := range cmd.Aliases {
		l.add(path, "alias", alias)
	}
	for _, name := range variable.FindAllString(cmd.Long, -1) { // those of secrets have no flags
		l.add("variable", name)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		l.add(path, "--"+flag.Name+"="+flag.DefValue, variable.FindString(flag.Usage))
	})
	for _, member := range cmd.Commands() {
		listCommand(l, member)
	}
}
