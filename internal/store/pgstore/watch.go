package pgstore

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

// grace is how long an insistent job waits for another node's lock.
const grace = 500 * time.Millisecond

// watched has look called at intervals while a job runs, with the job's server process.
// An error from look ends the job.
func watched(do job, interval time.Duration, look func(ctx context.Context, process uint32) error) job {
	return func(ctx context.Context, conn *pgx.Conn) error {
		var watching sync.WaitGroup
		defer watching.Wait()
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		process := conn.PgConn().PID()
		watching.Go(func() {
			for tick := time.Tick(interval); ctx.Err() == nil; {
				select {
				case <-ctx.Done():
				case <-tick:
					// A look that is cut short would cost its connection.
					if err := look(context.WithoutCancel(ctx), process); err != nil {
						end(err)
					}
				}
			}
		})
		err := do(ctx, conn)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
}

// patiently lets a job take as long as it needs, provided that the server is seen working on it.
func (db *database) patiently(do job) job {
	return watched(do, patience, func(ctx context.Context, process uint32) error {
		return db.call(ctx, db.control, patience, func(ctx context.Context, conn *pgx.Conn) error {
			for range 5 { // it may be between two statements
				var busy bool
				err := conn.QueryRow(ctx, `
					SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND state = 'active'
						AND coalesce(wait_event, '') NOT IN ('ClientRead', 'ClientWrite', 'SyncRep'))`, process).Scan(&busy)
				if err != nil || busy {
					return err
				}
				time.Sleep(100 * time.Millisecond)
			}
			return errSilent
		})
	})
}

// insistent ends the sessions of other nodes that keep a job waiting while they do no work
// themselves: a node that froze in the middle of a write would hold its locks for good.
// With evenBusy it ends those that are working too.
func (db *database) insistent(evenBusy bool, do job) job {
	return watched(do, grace, func(ctx context.Context, process uint32) error {
		return db.call(ctx, db.control, patience, exec(`
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE pid = ANY (pg_blocking_pids($1)) AND usename = current_user
				AND ($2 OR wait_event_type = 'Client' AND state_change < now() - $3::interval)`, process, evenBusy, grace))
	})
}
