//go:build unix

// Package pgtest runs real PostgreSQL servers on loopback, for tests and
// benchmarks. A server and its folder go away with the process that started it,
// however that ends.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// patience is the longest that a server gets for anything.
const patience = time.Minute

// defaults are the settings that differ from PostgreSQL's own. Durability is
// left as it comes.
var defaults = []string{
	"listen_addresses=127.0.0.1",
	"unix_socket_directories=",
	"max_connections=400",
	"dynamic_shared_memory_type=mmap", // so that a crash leaves nothing outside the folder
}

// A Server is one PostgreSQL server. The methods that stop, start and promote
// it must not be called concurrently with each other.
type Server struct {
	home      *home
	port      int
	password  string
	databases *atomic.Int64 // how many have been made, here or on its primary

	process *os.Process // nil while it is stopped
	exited  chan struct{}
}

// Start makes a server and starts it. Each setting is "name=value".
func Start(settings ...string) (*Server, error) {
	s := &Server{password: rand.Text(), databases: new(atomic.Int64)}
	return s.create(func() error {
		if err := s.home.write("password", s.password); err != nil {
			return err
		}
		err := s.home.run("initdb", "--pgdata=data", "--username=cubby", "--pwfile=password",
			"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
		if err != nil {
			return err
		}
		var conf strings.Builder
		for _, setting := range slices.Concat(defaults, settings) {
			name, value, _ := strings.Cut(setting, "=")
			fmt.Fprintf(&conf, "%s = %s\n", name, quote(value))
		}
		return s.home.write("data/postgresql.conf", conf.String())
	})
}

// create gives s a folder, has fill make the data in it, and starts s.
func (s *Server) create(fill func() error) (_ *Server, err error) {
	if s.home, err = newHome(); err != nil {
		return nil, err
	}
	if err = fill(); err == nil {
		s.port, err = freePort()
	}
	if err == nil {
		err = s.Restart()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// freePort picks one below those that the system hands out, so that nothing
// takes it by chance while the server is stopped.
func freePort() (port int, err error) {
	for range 100 {
		port = 20000 + mathrand.IntN(12000)
		var l net.Listener
		if l, err = net.Listen("tcp", loopback(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, err
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func quote(value string) string { return "'" + strings.ReplaceAll(value, "'", "''") + "'" }

// Addr returns the host:port of the server, which a restart keeps.
func (s *Server) Addr() string { return loopback(s.port) }

// URL returns a superuser's URL for the database "postgres".
func (s *Server) URL() string { return s.urlOf("postgres") }

func (s *Server) urlOf(database string) string {
	return fmt.Sprintf("postgres://cubby:%s@%s/%s?sslmode=disable", s.password, s.Addr(), database)
}

// Via returns a server's URL with other addresses in place of its own: that of
// a proxy, say, or those of a primary and its standby.
func Via(url string, addrs ...string) string {
	user, rest, _ := strings.Cut(url, "@")
	_, database, _ := strings.Cut(rest, "/")
	return user + "@" + strings.Join(addrs, ",") + "/" + database
}

// NewDatabase makes an empty database and returns its URL.
func (s *Server) NewDatabase() (string, error) {
	name := fmt.Sprintf("db%d", s.databases.Add(1))
	return s.urlOf(name), Exec(s.URL(), "CREATE DATABASE "+name)
}

// Exec runs SQL on a connection of its own, and scans the one row of its result
// into dest, if any is given.
func Exec(url, sql string, dest ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if len(dest) > 0 {
		return conn.QueryRow(ctx, sql).Scan(dest...)
	}
	_, err = conn.Exec(ctx, sql)
	return err
}

// Set changes a setting that needs no restart, and waits until new sessions have it.
func (s *Server) Set(name, value string) error {
	if err := Exec(s.URL(), "ALTER SYSTEM SET "+name+" = "+quote(value)); err != nil {
		return err
	}
	if err := Exec(s.URL(), "SELECT pg_reload_conf()"); err != nil {
		return err
	}
	return s.await("SELECT current_setting(" + quote(name) + ") = " + quote(value))
}

// await waits for a query to return true.
func (s *Server) await(query string) error {
	return poll(query, func() (yes bool, err error) {
		err = Exec(s.URL(), query, &yes)
		return yes, err
	})
}

func poll(what string, check func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if done, err := check(); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v in vain for: %s", patience, what)
}

// Restart starts the server on its old port, after stopping it if it is
// running, and waits until it takes connections.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	log, err := os.OpenFile(s.home.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.home.command(s.home.program("postgres"), "-D", "data", "-p", strconv.Itoa(s.port))
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()
	return poll("the server to start", func() (bool, error) {
		select {
		case <-exited:
			return false, fmt.Errorf("PostgreSQL did not start:\n%s", s.Log())
		default:
		}
		// The file starts with the process id and ends with the server's state.
		status, _ := os.ReadFile(s.home.path("data/postmaster.pid"))
		words := strings.Fields(string(status))
		return len(words) > 0 && words[0] == strconv.Itoa(cmd.Process.Pid) && words[len(words)-1] == "ready", nil
	})
}

// Stop shuts the server down in good order, ending its sessions: PostgreSQL's "fast" mode.
func (s *Server) Stop() error { return s.signal(syscall.SIGINT) }

// Crash ends the server at once, so that it has to recover: PostgreSQL's "immediate" mode.
func (s *Server) Crash() error { return s.signal(syscall.SIGQUIT) }

func (s *Server) signal(signal os.Signal) error {
	if s.process == nil {
		return nil
	}
	if err := s.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.exited:
		s.process = nil
		return nil
	case <-time.After(patience):
		return fmt.Errorf("PostgreSQL did not stop:\n%s", s.Log())
	}
}

// Log returns what the server has logged.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.home.path("log"))
	return string(log)
}

// Close ends the server and removes its folder.
func (s *Server) Close() error { return errors.Join(s.Crash(), s.home.remove()) }

// Standby starts a copy of s that follows it. From then on every commit on s
// waits until the copy has it on disk. The caller closes both.
func (s *Server) Standby() (*Server, error) {
	standby := &Server{password: s.password, databases: s.databases}
	standby, err := standby.create(func() error {
		return standby.home.run("pg_basebackup", "--pgdata=data", "--dbname="+s.URL(),
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	})
	if err != nil {
		return nil, err
	}
	if err = s.Set("synchronous_standby_names", "*"); err == nil {
		err = s.await("SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'")
	}
	if err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

// Promote makes a standby a primary, and waits until it takes writes. The old
// primary should be stopped first.
func (s *Server) Promote() error {
	if err := Exec(s.URL(), "SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return s.await("SELECT NOT pg_is_in_recovery()")
}
