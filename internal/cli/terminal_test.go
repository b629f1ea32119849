package cli

import (
	"regexp"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

// unquote-env NAME LITERAL sets a variable to a string in Go's syntax.
func unquoteEnv(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(args[1])
	ts.Check(err)
	ts.Setenv(args[0], text)
}

var obeyed = regexp.MustCompile(`[\x00-\x09\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}]|\nforged`)

// inert COMMAND... is exec for a command that must print only what a terminal shows.
func inert(ts *testscript.TestScript, mustFail bool, args []string) {
	if err := ts.Exec(args[0], args[1:]...); (err != nil) != mustFail {
		ts.Fatalf("the command ended with %v", err)
	}
	if found := obeyed.FindString(ts.ReadFile("stdout") + ts.ReadFile("stderr")); found != "" {
		ts.Fatalf("the output has %q", found)
	}
}
