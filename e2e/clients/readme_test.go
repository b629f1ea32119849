//go:build clients

package clients

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

func TestStoryInTheREADMERuns(t *testing.T) {
	t.Parallel()
	const defaultAddress = "http://127.0.0.1:8080"
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)```sh\n(T=" + regexp.QuoteMeta(defaultAddress) + ".*?)```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("the README has no story")
	}

	script := strings.ReplaceAll(string(block[1]), defaultAddress, harness.Start(t).HTTP())
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var received []string
	for line := range strings.Lines(string(out)) {
		if body, _, ok := strings.Cut(line, " "); ok {
			received = append(received, body)
		}
	}
	if want := []string{"A", "stop", "D"}; !slices.Equal(received, want) {
		t.Errorf("received %q, want %q\n%s", received, want, out)
	}
}
