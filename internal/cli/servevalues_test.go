package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestATildeIsTheHomeFolder(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	home, err := os.UserHomeDir()
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{"~": home, "~/a/b": filepath.Join(home, "a", "b"), "./~/a": "./~/a", "~a": "~a"} {
		if got, err := parseFolder(text); err != nil || got != want {
			t.Errorf("%s: got %q and error %v, want %q", text, got, err, want)
		}
	}
}

func TestOffMayHaveAnyCase(t *testing.T) {
	for _, text := range []string{"off", "Off", "OFF"} {
		if address, err := parseListen(text); err != nil || address != "" {
			t.Errorf("%s: got %q and error %v", text, address, err)
		}
	}
}
