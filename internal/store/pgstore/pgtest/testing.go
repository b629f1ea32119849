//go:build unix

package pgtest

import (
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var shared = sync.OnceValues(func() (*Server, error) { return Start() })

// Database returns the URL of an empty database, which is dropped when the test
// ends. It is on a server that all tests of the process share.
func Database(t testing.TB) string {
	t.Helper()
	s, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	url, err := s.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		name, _, _ := strings.Cut(path.Base(url), "?")
		if err := Exec(s.URL(), "DROP DATABASE "+name+" WITH (FORCE)"); err != nil {
			t.Error(err)
		}
	})
	return url
}

// Dump returns what pg_dump makes of a [Database], as statements that [Exec] can run.
// It leaves out comments, psql's commands, and settings that an older server lacks.
func Dump(t testing.TB, url string, options ...string) []byte {
	t.Helper()
	s, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	dump, err := s.home.command(s.home.program("pg_dump"), append(options, "--inserts", "--no-owner", "--dbname="+url)...).Output()
	if err != nil {
		t.Fatal("pg_dump: ", err)
	}
	return regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*)?\n`).ReplaceAll(dump, nil)
}

// New starts a server for one test alone, which may stop it.
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := Start(settings...)
	return closeAfter(t, s, err)
}

// NewStandby starts a synchronous standby of primary for one test.
func NewStandby(t testing.TB, primary *Server) *Server {
	t.Helper()
	s, err := primary.Standby()
	return closeAfter(t, s, err)
}

func closeAfter(t testing.TB, s *Server, err error) *Server {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			log := s.Log()
			t.Logf("the end of the log of PostgreSQL at %s:\n%s", s.Addr(), log[max(0, len(log)-4096):])
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}
