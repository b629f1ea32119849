package pgstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cubbymq/cubby/internal/store"
)

// patience is how long a server gets to answer a call of ordinary size.
const patience = 4 * time.Second

var errSilent = errors.New("it does not answer")

// A database is the connections to one. They are pooled by purpose, so that a burst of
// reads cannot keep the journal or a node's lease waiting.
type database struct {
	name   string // for people, so without the password
	config *pgxpool.Config
	log    *slog.Logger

	journal, control, reads, checkpoints *pgxpool.Pool

	running context.Context
	stop    context.CancelFunc
}

func newDatabase(url string, opts Options) (*database, error) {
	config, err := parseURL(url, opts.AllowCommitLoss)
	if err != nil {
		return nil, err
	}
	db := &database{name: describe(config.ConnConfig), config: config}
	db.log = opts.Logger.With("database", db.name)
	db.running, db.stop = context.WithCancel(context.Background())
	db.journal, db.control, db.reads, db.checkpoints = db.newPool(1), db.newPool(3), db.newPool(6), db.newPool(3)
	return db, nil
}

func (db *database) newPool(size int32) *pgxpool.Pool {
	config := db.config.Copy()
	config.MaxConns = size
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		panic(err) // it connects only when asked to, so only a size below one can fail
	}
	return pool
}

func (db *database) pools() []*pgxpool.Pool {
	return []*pgxpool.Pool{db.journal, db.control, db.reads, db.checkpoints}
}

func (db *database) close() {
	for _, pool := range db.pools() {
		pool.Close()
	}
}

// A job is something to do on one connection.
type job func(context.Context, *pgx.Conn) error

// exec returns the job of running one statement.
func exec(sql string, args ...any) job {
	return func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	}
}

// call does a job within a time limit.
func (db *database) call(ctx context.Context, pool *pgxpool.Pool, limit time.Duration, do job) error {
	if db.running.Err() != nil {
		return store.ErrClosed
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errSilent)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return db.explain(ctx, err)
	}
	err = do(ctx, conn.Conn())
	if s := sessionOf(conn.Conn()); s.unreplicated {
		s.unreplicated, err = false, errors.New("a commit's wait for the standby was cancelled")
	}
	if conn.Conn().IsClosed() {
		// The pool would keep its place until it had said goodbye, which a server that has
		// vanished drags out. And the other connections are likely to be dead too.
		conn.Hijack()
		for _, pool := range db.pools() {
			pool.Reset()
		}
	} else {
		conn.Release() // which closes one that is left in a transaction
	}
	return db.explain(ctx, err)
}

// alone does a job that may take any time, on a connection of its own.
func (db *database) alone(ctx context.Context, do job) error {
	if db.running.Err() != nil {
		return store.ErrClosed
	}
	conn, err := pgx.ConnectConfig(ctx, db.config.ConnConfig)
	if err == nil {
		defer conn.Close(ctx)
		err = do(ctx, conn)
	}
	return db.explain(ctx, err)
}

// explain names the database in an error, on one line, and gives it its class.
func (db *database) explain(ctx context.Context, err error) error {
	if _, isExplained := errors.AsType[*failure](err); err == nil || isExplained {
		return err
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[unfit](err); ok {
		err = refusal
	} else if connect, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = connect.Unwrap()
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case "53100": // disk_full
			err = fmt.Errorf("%w: %w", store.ErrNoSpace, err)
		case "XX001", "XX002": // data_corrupted, index_corrupted
			err = fmt.Errorf("%w: %w", store.ErrCorrupt, err)
		}
	}
	return &failure{db.name, err}
}

type failure struct {
	database string
	cause    error
}

func (f *failure) Error() string {
	return fmt.Sprintf("database %s: %s", f.database, strings.ReplaceAll(f.cause.Error(), "\n", "; "))
}

func (f *failure) Unwrap() error { return f.cause }
