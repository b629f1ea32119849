package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A session is some blocks that a reader runs one after another, in one shell.
type session struct {
	name  string
	needs need
	steps []step
}

type need int

const (
	certificate need = 1 << iota // cert.pem and key.pem, which every client trusts
	database                     // an empty one, at $DATABASE
	patient                      // too slow for CI, so only `make test-release` runs it
)

// A step is one block. Shell blocks are run, a text block's lines must have been printed
// since the shell block before, and any other is saved as a file for a later command.
type step struct {
	page, begins  string
	before, after string   // scripts for what the page says in words
	edits         []edit   // each must apply
	prints        []string // in any order
	file          string
}

type edit struct{ old, new string }

// stays is for a command that does not end. It is left running once it has printed text.
func stays(command, text string) edit {
	return edit{command, fmt.Sprintf("%s & await '%s'", command, text)}
}

// serves is [stays] for a broker.
func serves(command string) edit {
	return edit{command, "mark; " + command + " & broker=$!; await 'Cubby is ready'"}
}

// An exception is for the blocks of a page that begin with some text, and that no session has.
type exception struct{ page, begins, reason string }

// pages returns every Markdown file, but for those of installed tools and packages.
func pages(t *testing.T) (names []string) {
	err := fs.WalkDir(os.DirFS(Path(t, "")), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && notOurs.MatchString(entry.Name()):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

var notOurs = regexp.MustCompile(`^(\..+|node_modules|target|dist)$`)

func TestEveryBlockIsRunOrListed(t *testing.T) {
	run := map[Block]bool{}
	for _, s := range slices.Concat(sessions, exampleSessions) {
		for _, step := range s.steps {
			run[Find(t, step.page, step.begins)] = true
		}
	}
	all, used := slices.Concat(runElsewhere, notRun), map[exception]bool{}
	for _, page := range pages(t) {
		for _, block := range Blocks(t, page) {
			i := slices.IndexFunc(all, func(e exception) bool { return e.page == block.Page && strings.HasPrefix(block.Text, e.begins) })
			if i >= 0 {
				used[all[i]] = true
			} else if !run[block] {
				t.Errorf("%s:%d: add this block to a session in e2e/docs, or to notRun with a reason", block.Page, block.Line)
			}
		}
	}
	for _, e := range all {
		if !used[e] || e.reason == "" {
			t.Errorf("%+v matches no block, or has no reason", e)
		}
	}
}

func TestTheTestsThatRunOtherBlocksExist(t *testing.T) {
	for _, e := range runElsewhere {
		file, test, _ := strings.Cut(e.reason, " ")
		if !strings.Contains(Read(t, file), "\nfunc "+test+"(") {
			t.Errorf("%s has no %s", file, test)
		}
	}
}
