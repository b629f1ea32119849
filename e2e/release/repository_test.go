//go:build release

package release

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/docs"
)

var tools = flag.String("tools", "", "the `folder` that has goreleaser and prometheus")

// The versions that the copy is tagged with.
const first, second = "0.1.0", "0.1.1"

// newShell returns a shell whose go and git have none of the developer's flags or settings.
func newShell(t *testing.T) *docs.Shell {
	t.Helper()
	shell := docs.NewShell(t, *tools)
	// An empty GOFLAGS would let a value from `go env -w` through.
	shell.Env = append(shell.Env, "GOFLAGS=-buildvcs=auto", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@localhost", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@localhost")
	return shell
}

// repository returns a new git repository of the working tree, with the first tag.
func repository(t *testing.T) string {
	t.Helper()
	shell := newShell(t)
	shell.Run(`git -C "$REPO" ls-files -z --cached --others --exclude-standard | tar -C "$REPO" --null -cT - | tar -x
		git init -q; git add .; git commit -qm Release; git tag v` + first + `
		git remote add origin https://github.com/cubbymq/cubby # GoReleaser reads the name, and calls nobody`)
	return shell.Dir
}

// release has GoReleaser build the repository's tag for this machine alone, into dist.
func release(t *testing.T, repository string) (dist string) {
	t.Helper()
	shell := newShell(t)
	shell.Run(fmt.Sprintf(`sed 's/targets: .*/targets: [%s_%s]/' %[3]s/.goreleaser.yaml > host.yaml
		config=$PWD/host.yaml; cd %[3]s; goreleaser release --clean --timeout 30m --config "$config"`,
		runtime.GOOS, runtime.GOARCH, docs.Quote(repository)))
	return filepath.Join(repository, "dist")
}

// works fails unless the program has the first version, and plays the story in an empty folder.
func works(t *testing.T, program string) {
	t.Helper()
	shell := docs.NewShell(t, filepath.Dir(program))
	if got, want := shell.Run("cubby version"), "cubby v"+first+" ("; !strings.HasPrefix(got, want) {
		t.Errorf("the version is %q, want %q", got, want)
	}
	story(t, shell, "serve", "stop")
	shell.Run(`serve; curl $CUBBY_SERVER/metrics; await 'cubby_build_info{version="v` + first + `"} 1'
		curl $CUBBY_SERVER/; await '<title>'; cubby demo`)
}

// story runs the README's story between two scripts.
func story(t *testing.T, shell *docs.Shell, before, after string) {
	t.Helper()
	out := shell.Run(before + "\n{\n" + docs.Find(t, "README.md", "T=http").Text + "} | sed 's/^/story: /'\n" + after)
	var received []string
	for line := range strings.Lines(out) {
		if words := strings.Fields(line); len(words) == 3 && words[0] == "story:" {
			received = append(received, words[1])
		}
	}
	if want := []string{"A", "stop", "D"}; !slices.Equal(received, want) {
		t.Errorf("received %q, want %q\n%s", received, want, out)
	}
}
