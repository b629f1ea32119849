//go:build release

package release

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/docs"
)

func TestGoInstallFromAClone(t *testing.T) {
	shell := newShell(t)
	shell.Run(`git clone -q ` + docs.Quote(repository(t)) + ` clone
		GOBIN=$PWD/bin go -C clone install ./cmd/cubby
		rm -rf clone`)
	works(t, filepath.Join(shell.Dir, "bin", "cubby"))
}

// The build is without cgo, as on a machine that has no C compiler.
func TestGoInstallFromAGitURL(t *testing.T) {
	shell := newShell(t)
	// The made-up tag must not enter the developer's module cache, so that serves as
	// the proxy of a new one.
	shell.Run(`go -C "$REPO" mod download
		export GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY) GOSUMDB=off
		export GOMODCACHE=$PWD/modules GOBIN=$PWD/bin GOFLAGS='-modcacherw -trimpath' CGO_ENABLED=0
		REPOSITORY=file://` + docs.Quote(repository(t)) + "\n" +
		docs.Find(t, "docs/operations.md", "GOPRIVATE=").Text + `
		export GOPRIVATE=github.com/cubbymq/cubby GIT_CONFIG_COUNT=1
		export GIT_CONFIG_KEY_0="url.$REPOSITORY.insteadOf" GIT_CONFIG_VALUE_0=https://github.com/cubbymq/cubby
		mkdir app; cd app; go mod init app; go get github.com/cubbymq/cubby/client
		cp "$REPO"/examples/supervisor/{main,agent,supervisor}.go .; go build`)
	works(t, filepath.Join(shell.Dir, "bin", "cubby"))
}

func TestTheArchive(t *testing.T) {
	shell := newShell(t)
	out := shell.Run("cp " + docs.Quote(release(t, repository(t))) + "/{*.tar.gz,checksums.txt} .\n" +
		docs.Find(t, "docs/operations.md", "sha256sum").Text + `
		ls LICENSE README.md docs/operations.md packaging/{alerts.yml,cubby.env,cubby.service}
		for module in $(go version -m cubby | awk '$1 == "dep" { print $2 "@" $3 }'); do grep -qF "==== $module: " THIRD_PARTY_LICENSES; done
		go version -m cubby`)
	if !strings.Contains(out, "CGO_ENABLED=0") {
		t.Errorf("it was built with cgo:\n%s", out)
	}
	works(t, filepath.Join(shell.Dir, "cubby"))
}

// With no container engine, this is as much of the image's build as can be run.
func TestTheBuildCommandOfTheDockerfile(t *testing.T) {
	command := regexp.MustCompile(`(?m)^RUN (.*go build .*)`).FindStringSubmatch(docs.Read(t, "Dockerfile"))
	if command == nil {
		t.Fatal("the Dockerfile builds nothing")
	}
	shell := newShell(t)
	shell.Run(`out=$PWD; cd ` + docs.Quote(repository(t)) + `
		shopt -s globstar
		for pattern in $(grep -v '^#' .dockerignore); do rm -rf "./$pattern"; done
		` + strings.Replace(command[1], "/out/", `"$out"/`, 1))
	works(t, filepath.Join(shell.Dir, "cubby"))
}
