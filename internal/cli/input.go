package cli

import (
	"os"

	"golang.org/x/term"
)

// openInput opens a file, or for "-" standard input, and returns what to call it.
func openInput(path string) (input *os.File, name string, err error) {
	if path == "-" {
		return os.Stdin, "standard input", nil
	}
	input, err = os.Open(path)
	return input, path, err
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
