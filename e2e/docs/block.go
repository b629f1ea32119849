// Package docs runs the commands and code in the project's pages. Its tests fail
// on a fenced block that is neither run nor listed with a reason.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A Block is one fenced block of a page.
type Block struct {
	Page     string // from the root of the repository
	Line     int
	Language string
	Text     string
}

var fence = regexp.MustCompile("^[ \t>]*(```+|~~~+)(.*)")

// Path returns the absolute path of a file of the repository, to a test in e2e/*.
func Path(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Read returns a file of the repository.
func Read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Blocks returns the fenced blocks of a page.
func Blocks(t testing.TB, page string) (blocks []Block) {
	t.Helper()
	var opener string
	for i, line := range strings.Split(Read(t, page), "\n") {
		switch mark := fence.FindStringSubmatch(line); {
		case opener == "" && mark != nil:
			opener = mark[1]
			blocks = append(blocks, Block{Page: page, Line: i + 1, Language: mark[2]})
		case mark != nil && mark[1] == opener:
			opener = ""
		case opener != "":
			blocks[len(blocks)-1].Text += line + "\n"
		}
	}
	if opener != "" {
		t.Fatalf("%s:%d: the block never ends", page, blocks[len(blocks)-1].Line)
	}
	return blocks
}

// Find returns the one block of a page that begins with some text.
func Find(t testing.TB, page, begins string) Block {
	t.Helper()
	var found []Block
	for _, block := range Blocks(t, page) {
		if strings.HasPrefix(block.Text, begins) {
			found = append(found, block)
		}
	}
	if len(found) != 1 {
		t.Fatalf("%d blocks of %s begin with %q, want one", len(found), page, begins)
	}
	return found[0]
}
