package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const (
	variableAnnotation = "cubby-variable"
	rivalAnnotation    = "cubby-rival"
)

// bindVariable lets a CUBBY_ variable stand in for flag, and says so in its help.
func bindVariable(flag *pflag.Flag) {
	name := "CUBBY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[variableAnnotation] = []string{name}
	flag.Usage += " [$" + name + "]"
}

// yieldVariable has a flag's variable ignored when the command line gives rival.
func yieldVariable(flags *pflag.FlagSet, name, rival string) {
	must(flags.SetAnnotation(name, rivalAnnotation, []string{rival}))
}

// readEnvironment fills in each bound flag that the command line left out. An
// empty variable counts as unset.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	given := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) { given[flag.Name] = true })
	flags.VisitAll(func(flag *pflag.Flag) {
		if rival := flag.Annotations[rivalAnnotation]; rival != nil && given[rival[0]] {
			return
		}
		names := flag.Annotations[variableAnnotation]
		if err != nil || flag.Changed || names == nil {
			return
		}
		value := os.Getenv(names[0])
		if value == "" {
			return
		}
		if cause := flag.Value.Set(value); cause != nil {
			if flag.Value.Type() == "bool" {
				err = fmt.Errorf("invalid value %q in %s: use true or false", value, names[0])
			} else {
				err = fmt.Errorf("invalid value %q in %s: %w", value, names[0], cause)
			}
		}
		flag.Changed = true
	})
	return err
}
