//go:build postgres

package pgtest

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACommitOutlivesACrashAndAPromotion(t *testing.T) {
	primary := New(t, "work_mem=5MB")
	url, err := primary.NewDatabase()
	ok(t, err)
	ok(t, Exec(url, "CREATE TABLE t AS SELECT current_setting('work_mem') AS v"))
	ok(t, primary.Crash())
	ok(t, primary.Restart())
	standby := NewStandby(t, primary)
	ok(t, Exec(url, "INSERT INTO t VALUES (current_setting('fsync'))"))
	ok(t, primary.Crash())
	ok(t, standby.Promote())

	var got string
	ok(t, Exec(Via(url, primary.Addr(), standby.Addr()), "WITH gone AS (DELETE FROM t RETURNING v) SELECT string_agg(v, ' ') FROM gone", &got))
	if got != "5MB on" {
		t.Fatalf("the standby has %q", got)
	}
}

func TestTheJanitorEndsAServerThatIsLeftRunning(t *testing.T) {
	s := New(t)
	ok(t, s.home.remove()) // closes the pipe, as the end of the process would
	<-s.exited
	if _, err := os.Stat(s.home.dir); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the folder is still there: %v", err)
	}
}

func TestAWrongFolderOfProgramsIsExplained(t *testing.T) {
	t.Setenv(binVariable, t.TempDir())
	if _, err := Start(); err == nil || !strings.Contains(err.Error(), binVariable) {
		t.Fatalf("got %v", err)
	}
}
