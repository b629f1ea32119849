package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cubbymq/cubby/internal/plaintext"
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

// variable returns a value without the spaces around it, or the CR that a .env file from
// Windows leaves. Its error does not show the value, which may be a secret.
func variable(name string) (string, error) {
	value := plaintext.Trim(os.Getenv(name))
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return "", usagef("the value of %s is in quotes, which whatever set it has kept, as docker --env-file does: remove them", name)
	}
	if strings.Contains(value, "\r") {
		return "", usagef("the value of %s runs on past a line end: save the file that sets it with LF or CRLF", name)
	}
	return value, nil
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
		var value string
		if value, err = variable(names[0]); value == "" {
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
