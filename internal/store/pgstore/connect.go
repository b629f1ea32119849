package pgstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// oldestServer is the lowest server_version_num that has every setting used here.
	oldestServer = 140000
	// connectTimeout is for each host of a URL, unless that gives another.
	connectTimeout = 2 * time.Second
)

// configure checks a server and sets a session up.
//
// Every statement here is meant to walk a primary key. Plans are made once and kept, so
// the planner must not be tempted otherwise by a table that is still empty.
const configure = `
	SELECT current_setting('server_version_num')::int, current_setting('fsync'), current_setting('full_page_writes'),
		extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_database(),
		(SELECT count(set_config(name, wanted, false)) FROM (VALUES
			('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),
			('default_transaction_isolation', 'read committed'), ('client_min_messages', 'warning'),
			('plan_cache_mode', 'force_generic_plan'), ('jit', 'off'), ('max_parallel_workers_per_gather', '0'),
			('enable_tidscan', 'on'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
			('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_session_timeout', '0'),
			('idle_in_transaction_session_timeout', '30s'),
			('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '4')
		) AS settings (name, wanted) WHERE current_setting(name, true) IS NOT NULL)`

// A session is what is known of one connection.
type session struct {
	// era is the same for all connections to one database in one run of one server.
	era string
	// unreplicated says that a commit was reported before the standby had it.
	unreplicated bool
}

func sessionOf(conn *pgx.Conn) *session { return conn.PgConn().CustomData()["cubby"].(*session) }

// unfit is the reason why a server is refused.
type unfit string

func (u unfit) Error() string { return string(u) }

func parseURL(url string, allowCommitLoss bool) (*pgxpool.Config, error) {
	const example = "postgres://user:password@host:5432/database"
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("a database's URL looks like " + example)
	}
	pool, err := pgxpool.ParseConfig(url)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		// Nothing is quoted from a URL in which the password cannot be told from the rest.
		bad.ConnString = ""
		if _, why, _ := strings.Cut(bad.Error(), ": "); !strings.HasPrefix(why, "failed to parse") {
			return nil, errors.New("a database's URL is not valid: " + why)
		}
	}
	if err != nil || isAmbiguous(url) {
		return nil, errors.New("give one URL for each database, like " + example + ", with %XX for any of : / ? # @ % in the password")
	}

	pool.MinConns, pool.MinIdleConns, pool.MaxConnIdleTime = 0, 0, time.Minute
	// A ping would only add to the wait: a call that finds its connection dead resets all pools.
	pool.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config := pool.ConnConfig
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "cubby"
	}
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error { return greet(ctx, conn, allowCommitLoss) }
	config.OnNotice = func(conn *pgconn.PgConn, notice *pgconn.Notice) {
		if s, ok := conn.CustomData()["cubby"].(*session); ok && notice.Routine == "SyncRepWaitForLSN" {
			s.unreplicated = true
		}
	}
	return pool, nil
}

// isAmbiguous reports whether part of a password could be taken for a host or a database,
// which errors show.
func isAmbiguous(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	at := strings.LastIndexByte(rest, '@')
	return at >= 0 && strings.ContainsAny(rest[:at], "/?#@")
}

// greet runs on each new connection, since each may be to another server.
func greet(ctx context.Context, conn *pgconn.PgConn, allowCommitLoss bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result := conn.ExecParams(ctx, configure, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return result.Err
	}
	row := result.Rows[0]
	if version, _ := strconv.Atoi(string(row[0])); version < oldestServer {
		return unfit(fmt.Sprintf("it runs PostgreSQL %d, and Cubby needs %d or later", version/10000, oldestServer/10000))
	}
	for i, setting := range []string{"fsync", "full_page_writes"} {
		if string(row[1+i]) != "on" && !allowCommitLoss {
			return unfit(setting + " is off, so a crash could lose or damage what was committed: turn it on, or accept that with --allow-commit-loss")
		}
	}
	conn.CustomData()["cubby"] = &session{era: string(row[3])}
	return nil
}

func describe(config *pgx.ConnConfig) string {
	return fmt.Sprintf("%q at %s", config.Database, net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))))
}
