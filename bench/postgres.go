package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

const (
	// onPostgres starts the name of every scenario that runs there.
	onPostgres = "pg-"
	// lastWrites is longer than a shard waits before it checkpoints.
	lastWrites = 5 * time.Second
	// walFiles of 16 MiB make min_wal_size.
	walFiles = 128
)

// postgresSettings are the same for Cubby and the table. The first two are PostgreSQL's
// defaults; the others lift limits that are meant for a much smaller machine.
var postgresSettings = []string{"fsync=on", "synchronous_commit=on", "shared_buffers=1GB", "min_wal_size=2GB", "max_wal_size=4GB"}

type postgresTuning struct {
	settings    string
	connections int // of the table
}

// A database is the only one in use on its server.
type database struct {
	url        string
	postmaster string // its process id
}

func (b *bench) installPostgres(ctx context.Context) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(os.TempDir(), &disk); err != nil {
		return err
	}
	if disk.Type == unix.TMPFS_MAGIC {
		return fmt.Errorf("its data would be in %s, which is in memory; set TMPDIR to a folder on a disk", os.TempDir())
	}
	return runToEnd(exec.CommandContext(ctx, "make", "-C", b.root, "-f", "postgres.mk", "postgres"))
}

// onceOnPostgres gives a trial each system, on a PostgreSQL server of its own.
func onceOnPostgres(t trial) method { return withEach(tryOnPostgres, t) }

func tryOnPostgres(ctx context.Context, b *bench, name, dir string, t trial) (err error) {
	settings := slices.Concat(postgresSettings, strings.Fields(b.postgres.settings))
	postgres, err := pgtest.Start(settings...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Close()) }()
	db := &database{}
	if db.url, err = postgres.NewDatabase(); err != nil {
		return err
	}
	var version string
	err = pgtest.Exec(db.url, `SELECT current_setting('server_version'), split_part(pg_read_file('postmaster.pid'), E'\n', 1)`, &version, &db.postmaster)
	if err != nil {
		return err
	}
	b.results.remark(fmt.Sprintf("PostgreSQL %s shares the machine, with %s. Its CPU time counts as the server's.", version, strings.Join(settings, ", ")))
	if err := db.makeWAL(int(walFiles * min(b.scale, 1))); err != nil {
		return err
	}
	syscall.Sync() // the new server's files

	s := &server{name: name, db: db}
	if schema, ok := map[string]string{"table": createTable, "table-bare": createBareTable}[name]; ok {
		s.system = &table{db.url, b.postgres.connections, schema == createBareTable}
		if err := pgtest.Exec(db.url, schema); err != nil {
			return err
		}
		return t(ctx, b, s)
	}
	c, err := startCluster(ctx, b.cubbyProgram(), dir, db.url, map[string]int{"cubby": 1, "cubby-3": 3}[name])
	if err != nil {
		return err
	}
	defer c.kill()
	s.system = c
	return c.explain(t(ctx, b, s))
}

// makeWAL leaves the server with files to reuse, as one that has run for a while has. A new
// one stops all commits for each file, while it fills that with zeros.
func (d *database) makeWAL(files int) error {
	const fill = `SELECT count(pg_logical_emit_message(false, '', '')::text || pg_switch_wal()) FROM generate_series(1, %d)`
	return errors.Join(pgtest.Exec(d.url, fmt.Sprintf(fill, files)), pgtest.Exec(d.url, "CHECKPOINT"))
}

// cpuTime is that of the server and of its children, living or not, to a hundredth of a second.
func (d *database) cpuTime() (total time.Duration, err error) {
	const parent, firstTime, tick = 1, 11, 10 * time.Millisecond // see proc_pid_stat(5)
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		text, _ := os.ReadFile(path) // it may have ended
		fields := strings.Fields(string(text)[strings.LastIndexByte(string(text), ')')+1:])
		if len(fields) == 0 || fields[parent] != d.postmaster && path != "/proc/"+d.postmaster+"/stat" {
			continue
		}
		for _, field := range fields[firstTime : firstTime+4] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	return total, err
}

// A footprint is what a database holds, and what it has done so far.
type footprint struct {
	tables  int // bytes in the schema cubby, with indexes, TOAST and free space
	wal     int // bytes
	vacuums int // by autovacuum
}

func (d *database) footprint() (f footprint, err error) {
	err = pgtest.Exec(d.url, `
		SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint,
			(pg_current_wal_insert_lsn() - '0/0')::bigint,
			(SELECT coalesce(sum(autovacuum_count), 0)::bigint FROM pg_stat_all_tables WHERE schemaname IN ('cubby', 'pg_toast'))
		FROM pg_stat_user_tables WHERE schemaname = 'cubby'`, &f.tables, &f.wal, &f.vacuums)
	return f, err
}

// withWAL adds to a trial the bytes that PostgreSQL logged for each message, those
// of the work that it left behind included.
func withWAL(scenario string, t trial) trial {
	return func(ctx context.Context, b *bench, s *server) error {
		before, err := s.db.footprint()
		if err != nil {
			return err
		}
		if err := t(ctx, b, s); err != nil || !b.wants(scenario) {
			return err
		}
		if err := sleep(ctx, lastWrites); err != nil {
			return err
		}
		after, err := s.db.footprint()
		messages, storedErr := s.stored(ctx, 0)
		if err := errors.Join(err, storedErr); err != nil {
			return err
		}
		b.results.record(scenario, s.name, float64(after.wal-before.wal)/float64(messages), "B/msg", "")
		return nil
	}
}
