package main

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

const (
	// createTable numbers each mailbox's messages consecutively, as a broker does, and has the
	// one index that a consumer needs to read them in order.
	createTable = `
		CREATE TABLE mailboxes (name text COLLATE "C" PRIMARY KEY, last bigint NOT NULL) WITH (fillfactor = 50);
		CREATE TABLE messages (mailbox text COLLATE "C", id bigint, body bytea NOT NULL, PRIMARY KEY (mailbox, id))`
	takeIDs = `
		INSERT INTO mailboxes SELECT * FROM unnest($1::text[], $2::bigint[])
		ON CONFLICT (name) DO UPDATE SET last = mailboxes.last + excluded.last RETURNING name, last`
	// createBareTable keeps order only while each mailbox is written by one connection.
	createBareTable = `CREATE TABLE messages (
		mailbox text COLLATE "C", id bigint GENERATED ALWAYS AS IDENTITY (CACHE 1000), body bytea NOT NULL, PRIMARY KEY (mailbox, id))`
)

var errOnlySends = errors.New("the table takes part only in sending")

// A table is a queue with a row for each message, written directly, with no broker.
type table struct {
	url         string
	connections int
	bare        bool
}

func (*table) createGroup(context.Context, int) error { return errOnlySends }

func (*table) consume(context.Context, int, *ledger) (func() error, error) { return nil, errOnlySends }

func (t *table) stored(context.Context, int) (n int, err error) {
	err = pgtest.Exec(t.url, "SELECT count(*) FROM messages", &n)
	return n, err
}

type row struct {
	mailbox string
	body    []byte
}

// A tablePublisher has a queue for each connection, with room for all that may be unconfirmed.
type tablePublisher struct {
	queues  []chan row
	writers sync.WaitGroup
}

func (t *table) publisher(ctx context.Context, confirm func(error)) (publisher, error) {
	p := &tablePublisher{}
	for range t.connections {
		conn, err := pgx.Connect(ctx, t.url)
		if err != nil {
			p.close()
			return nil, err
		}
		queue := make(chan row, depth)
		p.queues = append(p.queues, queue)
		p.writers.Go(func() {
			defer conn.Close(ctx)
			t.write(ctx, conn, queue, confirm)
		})
	}
	return p, nil
}

// write commits whatever has queued up, again and again.
func (t *table) write(ctx context.Context, conn *pgx.Conn, queue <-chan row, confirm func(error)) {
	commit := copyNumbered
	if t.bare {
		commit = copyBare
	}
	var batch []row
	for first := range queue {
		batch = append(batch[:0], first)
		for range len(queue) {
			batch = append(batch, <-queue)
		}
		err := commit(ctx, conn, batch)
		for range batch {
			confirm(err)
		}
	}
}

func copyBare(ctx context.Context, conn *pgx.Conn, batch []row) error {
	values := make([]any, 2)
	_, err := conn.CopyFrom(ctx, pgx.Identifier{"messages"}, []string{"mailbox", "body"}, pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) {
		values[0], values[1] = batch[i].mailbox, batch[i].body
		return values, nil
	}))
	return err
}

func copyNumbered(ctx context.Context, conn *pgx.Conn, batch []row) error {
	next := make(map[string]int64, len(batch)) // at first, how many it gets
	for _, r := range batch {
		next[r.mailbox]++
	}
	names, counts := make([]string, 0, len(next)), make([]int64, 0, len(next))
	for name, count := range next {
		names, counts = append(names, name), append(counts, count)
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		var name string
		var last int64
		rows, _ := tx.Query(ctx, takeIDs, names, counts) // they carry any error
		if _, err := pgx.ForEachRow(rows, []any{&name, &last}, func() error { next[name] = last - next[name]; return nil }); err != nil {
			return err
		}
		values := make([]any, 3)
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"messages"}, []string{"mailbox", "id", "body"}, pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) {
			r := batch[i]
			next[r.mailbox]++
			values[0], values[1], values[2] = r.mailbox, next[r.mailbox], r.body
			return values, nil
		}))
		return err
	})
}

func (p *tablePublisher) send(mailbox int, body []byte) error {
	p.queues[mailbox%len(p.queues)] <- row{mailboxName(mailbox), body}
	return nil
}

func (p *tablePublisher) close() {
	for _, queue := range p.queues {
		close(queue)
	}
	p.writers.Wait()
}
