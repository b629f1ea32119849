package cli

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

const lanesPage = "../../docs/lanes.md"

var (
	consoleBlock = regexp.MustCompile("(?s)```console(\n.*?)\n```")
	// onlyLooks matches the commands that may be repeated until the workers catch up.
	onlyLooks = regexp.MustCompile(`^(cat|grep|cubby lane inspect|cubby group consumers) `)
)

// The page's commands go through a shell, and must print what the page shows. There, …
// stands for any text within a line.
func TestTheLanesPageRuns(t *testing.T) {
	t.Parallel()
	s := shell{t: t, dir: t.TempDir(), server: brokerWith(t).server}
	blocks := consoleBlock.FindAllStringSubmatch(readFile(t, lanesPage), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, block := range blocks {
		for _, step := range strings.Split(block[1], "\n$ ")[1:] {
			line, want, _ := strings.Cut(step, "\n")
			if job, ok := strings.CutSuffix(line, " &"); ok {
				s.start(job)
			} else if number, ok := strings.CutPrefix(line, "kill %"); ok {
				s.kill(number)
			} else {
				s.run(line, want)
			}
		}
	}
}

// A shell runs lines with sh, and does the job control that only an interactive one has.
type shell struct {
	t           *testing.T
	dir, server string
	jobs        []*exec.Cmd
}

func (s *shell) command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.WaitDelay = s.dir, time.Second
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "CUBBY_SERVER=" + s.server, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func (s *shell) start(line string) {
	job := s.command(s.t.Context(), "exec "+line)
	if err := job.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = job.Wait() }) // the end of the test has killed it
	s.jobs = append(s.jobs, job)
}

func (s *shell) kill(number string) {
	n, err := strconv.Atoi(number)
	if err == nil {
		err = s.jobs[n-1].Process.Signal(syscall.SIGTERM)
	}
	if err == nil {
		err = s.jobs[n-1].Wait()
	}
	if err != nil {
		s.t.Fatalf("kill %%%s: %v", number, err)
	}
}

func (s *shell) run(line, want string) {
	pattern := regexp.MustCompile(`\A` + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + `\n?\z`)
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	for {
		got, err := s.command(ctx, line).CombinedOutput()
		if err == nil && pattern.Match(got) {
			return
		}
		if !onlyLooks.MatchString(line) || sleep(ctx, 50*time.Millisecond) != nil {
			s.t.Fatalf("$ %s\nended with %v, and printed:\n%s\nwant:\n%s", line, err, got, want)
		}
	}
}

func TestTheLanesPageNamesTestsThatExist(t *testing.T) {
	paths, err := filepath.Glob("../broker/*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	var source strings.Builder
	for _, path := range paths {
		source.WriteString(readFile(t, path))
	}
	names := regexp.MustCompile(`\bTest[A-Z]\w+`).FindAllString(readFile(t, lanesPage), -1)
	if len(names) == 0 {
		t.Fatal("the page names no tests")
	}
	for _, name := range names {
		if !strings.Contains(source.String(), "\nfunc "+name+"(") {
			t.Errorf("internal/broker has no %s", name)
		}
	}
}
