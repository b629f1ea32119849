package surface

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

const golden = "surface.txt"

var update = flag.Bool("update", false, "add what is new to "+golden)

// A listing has a line for each promise.
type listing []string

func (l *listing) add(words ...string) {
	*l = append(*l, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

// TestSurfaceIsKept never takes a line out of the golden file: that is done by hand, or not at all.
func TestSurfaceIsKept(t *testing.T) {
	var now listing
	listPackages(t, &now)
	listCommands(&now)
	listRoutes(t, &now)
	listCalls(&now)
	listMetrics(t, &now)

	text, err := os.ReadFile(golden)
	must(t, err)
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if !slices.Contains(now, line) {
			t.Errorf("removed or changed, which breaks its users: %s", line)
		}
	}
	for _, line := range now {
		if !*update && !slices.Contains(promised, line) {
			t.Errorf("new; if it is to be kept for good, run this test with -update: %s", line)
		}
	}
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(append(promised, now...))))
		must(t, os.WriteFile(golden, []byte(strings.Join(all, "\n")+"\n"), 0o644))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
