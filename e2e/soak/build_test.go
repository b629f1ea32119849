//go:build soak

package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/cubbymq/cubby"

var (
	clockReading  = regexp.MustCompile(`\btime\.(Now|Since|Until)\b`)
	packageClause = regexp.MustCompile(`(?m)^package \w+`)
	storeOptions  = []byte("pebblestore.Options{")
)

// buildSubject compiles the broker with package hook for its clock and its disk. The
// compiler is given rewritten copies, so the product's own source has no seam for either.
func buildSubject(t *testing.T) string {
	folder, replace, disks := t.TempDir(), map[string]string{}, 0
	const sources = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	for path := range strings.Lines(goTool(t, "list", "-deps", "-f", sources, module+"/internal/server")) {
		path = strings.TrimSpace(path)
		source, err := os.ReadFile(path)
		must(t, err)
		disks += bytes.Count(source, storeOptions)
		if hooked := withHooks(source); hooked != nil {
			replace[path] = filepath.Join(folder, fmt.Sprint(len(replace), ".go"))
			must(t, os.WriteFile(replace[path], hooked, 0o600))
		}
	}
	if disks != 1 {
		t.Fatalf("the server has %q in %d places, so it is not clear where its disk is chosen", storeOptions, disks)
	}
	overlay, err := json.Marshal(object{"Replace": replace})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, "overlay.json"), overlay, 0o600))
	program := filepath.Join(folder, "subject")
	goTool(t, "build", "-buildvcs=false", "-tags", "soak", "-overlay", filepath.Join(folder, "overlay.json"), "-o", program, "./subject")
	return program
}

// withHooks returns nil for a file that needs none. It moves no line.
func withHooks(source []byte) []byte {
	hooked := bytes.ReplaceAll(source, storeOptions, fmt.Appendf(nil, "%sFS: soakhook.Disk, ", storeOptions))
	if clockReading.Match(hooked) {
		hooked = append(clockReading.ReplaceAll(hooked, []byte("soakhook.$1")), "\nvar _, _ = time.Now, soakhook.Now\n"...)
	}
	if bytes.Equal(hooked, source) {
		return nil
	}
	return packageClause.ReplaceAll(hooked, []byte(`$0; import soakhook "`+module+`/e2e/soak/hook"`))
}

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, &complaints)
	}
	return string(output)
}

func TestTheReleasedProgramHasNoHook(t *testing.T) {
	for name := range strings.Lines(goTool(t, "list", "-deps", module+"/cmd/cubby")) {
		if strings.HasPrefix(name, module+"/e2e") || strings.Contains(name, "storetest") {
			t.Errorf("cubby links %s", name)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
