//go:build clients

package docs

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cubbymq/cubby/internal/certtest"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

var slowToo = flag.Bool("slow", false, "also run the sessions that are too slow for CI")

var install struct {
	sync.Once
	output []byte
	err    error
}

// newShell returns a shell that has cubby, installed as the README says.
func newShell(t *testing.T) *Shell {
	t.Helper()
	bin := Path(t, ".cache/docs")
	install.Do(func() {
		cmd := exec.Command("go", "install", "./cmd/cubby")
		cmd.Dir, cmd.Env = Path(t, ""), append(os.Environ(), "GOBIN="+bin)
		install.output, install.err = cmd.CombinedOutput()
	})
	if install.err != nil {
		t.Fatalf("install cubby: %v\n%s", install.err, install.output)
	}
	shell := NewShell(t, bin+":"+Path(t, ".cache/postgres/bin"))
	shell.Env = append(shell.Env, "GOBIN="+bin)
	return shell
}

func TestThePagesRun(t *testing.T) {
	t.Parallel()
	for _, s := range slices.Concat(sessions, exampleSessions) {
		if s.needs&patient == 0 || *slowToo {
			t.Run(s.name, s.run)
		}
	}
}

func (s session) run(t *testing.T) {
	t.Parallel()
	shell := newShell(t)
	if s.needs&certificate != 0 {
		authority := certtest.New(t)
		authority.Issue(t, "cubby").Write(t, shell.Dir)
		shell.Env = append(shell.Env, "SSL_CERT_FILE="+authority.File, "CURL_CA_BUNDLE="+authority.File, "CUBBY_CA_FILE="+authority.File)
	}
	if s.needs&database != 0 {
		shell.Env = append(shell.Env, "DATABASE="+pgtest.Database(t))
	}
	var script []string
	for _, step := range s.steps {
		script = append(script, step.script(t, shell)...)
	}
	shell.Run(strings.Join(script, "\n"))
}

func (s step) script(t *testing.T, shell *Shell) []string {
	block := Find(t, s.page, s.begins)
	for _, e := range s.edits {
		if !strings.Contains(block.Text, e.old) {
			t.Fatalf("%s:%d no longer has %q", block.Page, block.Line, e.old)
		}
		block.Text = strings.Replace(block.Text, e.old, e.new, 1)
	}
	lines := []string{s.before, fmt.Sprintf("echo '== %s:%d'", block.Page, block.Line)}
	switch {
	case s.file != "":
		shell.Write(s.file, shell.Local(block.Text))
		lines = append(lines, "mark")
	case block.Language == "sh":
		lines = append(lines, "mark", block.Text)
	case block.Language == "text":
		for line := range strings.Lines(block.Text) {
			lines = append(lines, "await "+Quote(strings.TrimSuffix(line, "\n")))
		}
	default:
		t.Fatalf("%s:%d: a block of %q needs a file", block.Page, block.Line, block.Language)
	}
	// A broker that the step starts would move the mark.
	lines = append(lines, "began=$marked", s.after, "marked=$began")
	for _, text := range s.prints {
		lines = append(lines, "await "+Quote(text))
	}
	return lines
}
