package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

var builds sync.Map // of func() (string, error), by build tags

// binary builds cubby once for this test program and returns its path.
func binary(tags string) (string, error) {
	once, _ := builds.LoadOrStore(tags, sync.OnceValues(func() (string, error) { return build(tags) }))
	return once.(func() (string, error))()
}

// build has the broker run under the race detector if the tests do.
func build(tags string) (string, error) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := strings.TrimSpace(string(module))
	if err := dependOnSources(root); err != nil {
		return "", err
	}

	// Test programs run side by side, so each has its own copy. It is kept,
	// which lets the next run skip the link.
	folder, flags := fmt.Sprint(filepath.Base(os.Args[0]), "-", *nodesFlag, tags), []string{"build", "-buildvcs=false", "-tags", tags}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		folder, flags = folder+"-race", append(flags, "-race")
	}
	path := filepath.Join(root, ".cache", "harness", folder, "cubby")
	cmd := exec.Command("go", append(flags, "-o", path, "./cmd/cubby")...)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build cubby: %w\n%s", err, output)
	}
	return path, nil
}

// dependOnSources reads the broker's source folders. The go command notes what
// a test reads, and would otherwise reuse a result from before they changed.
func dependOnSources(root string) error {
	for _, name := range []string{"cmd", "internal", "go.mod"} {
		err := filepath.WalkDir(filepath.Join(root, name), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return fmt.Errorf("read the sources: %w", err)
		}
	}
	return nil
}
