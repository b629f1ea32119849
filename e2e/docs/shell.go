//go:build unix

package docs

import (
	"context"
	_ "embed" // for the prelude
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// patience is far above what the slowest script needs, a build from nothing included.
const patience = 30 * time.Minute

//go:embed prelude.sh
var prelude string

var (
	// listener matches the addresses that the pages give to brokers and to the chat.
	listener = regexp.MustCompile(`(?:[\w.-]*):(8080|8443|8081|8082|1883|8883|8090)\b`)
	// stranger matches what must not be left in a script: a host that is not the test's own.
	stranger = regexp.MustCompile(`[\w-]+\.example\b|\b10\.\d+\.\d+\.\d+`)
	// standsFor names the variable that has the port in place of each of the pages'.
	standsFor = map[string]string{
		"8080": "HTTP", "8443": "HTTP", "8081": "GRPC", "1883": "MQTT", "8883": "MQTT", "8082": "PEER", "8090": "PAGE",
	}
)

// A Shell is a reader's terminal in an empty folder. Loopback ports of its own stand
// in for the default ones, both in what it runs and in the variables of cubby.
type Shell struct {
	Dir string
	Env []string // further variables, each as NAME=value

	t     testing.TB
	ports map[string]string
}

// NewShell returns a shell that finds programs in bin first.
func NewShell(t testing.TB, bin string) *Shell {
	t.Helper()
	s := &Shell{t: t, Dir: t.TempDir(), ports: map[string]string{}}
	for _, name := range []string{"HTTP", "GRPC", "MQTT", "PEER", "PAGE"} {
		s.ports[name] = FreePort(t)
		s.Env = append(s.Env, name+"_PORT="+s.ports[name])
	}
	s.Env = append(s.Env, "REPO="+Path(t, ""), "PATH="+bin+":"+Path(t, ".cache/mosquitto/bin")+":"+os.Getenv("PATH"))
	return s
}

// Local returns text with the shell's addresses in place of those that a page has.
func (s *Shell) Local(text string) string {
	return listener.ReplaceAllStringFunc(text, func(address string) string {
		return "127.0.0.1:" + s.ports[standsFor[address[strings.LastIndexByte(address, ':')+1:]]]
	})
}

// Write puts a file into the shell's folder.
func (s *Shell) Write(name, text string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// Run runs a script with bash, after prelude.sh, and returns all that was printed.
// The first command to fail fails the test. Whatever the script leaves running is killed.
func (s *Shell) Run(script string) string {
	s.t.Helper()
	script = s.Local(script)
	if host := stranger.FindString(script); host != "" {
		s.t.Fatalf("the script would call %s", host)
	}
	log, err := os.Create(filepath.Join(s.t.TempDir(), "log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()

	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", prelude+script)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUBBY_") })
	cmd.Env = slices.Concat(inherited, s.Env, []string{"LOG=" + log.Name()})
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, log, log
	lifeline, held, err := os.Pipe()
	if err != nil {
		s.t.Fatal(err)
	}
	defer lifeline.Close()
	defer held.Close()
	cmd.ExtraFiles = []*os.File{lifeline}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	failure := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if nothing is left

	printed, err := os.ReadFile(log.Name())
	if failure != nil || err != nil {
		s.t.Fatalf("the script ended with %v (reading its output: %v)\n%s", failure, err, printed)
	}
	return string(printed)
}

var portsTaken atomic.Int32

// FreePort returns a port that is free on loopback. It is below those that the system
// hands out, so no other test takes it before the script does.
func FreePort(t testing.TB) string {
	t.Helper()
	const first, count = 20000, 10000
	for range count {
		port := strconv.Itoa(first + (os.Getpid()*200+int(portsTaken.Add(1)))%count)
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && l.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Quote returns text as one word of a script.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
