package main

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// createTable has the one index that a consumer needs to read a mailbox in order. A
// connection may keep numbers in hand, since each mailbox is written by only one.
const createTable = `CREATE TABLE messages (
	id      bigint GENERATED ALWAYS AS IDENTITY (CACHE 1000),
	mailbox text COLLATE "C" NOT NULL,
	body    bytea NOT NULL,
	PRIMARY KEY (mailbox, id)
)`

var errOnlySends = errors.New("the table takes part only in sending")

// A table is a queue with a row for each message, written directly, with no broker.
type table struct {
	url         string
	connections int
}

func (*table) createGroup(context.Context, int) error { return errOnlySends }

func (*table) consume(context.Context, int, *ledger) (func() error, error) { return nil, errOnlySends }

func (t *table) stored(context.Context, int) (n int, err error) {
	err = pgtest.Exec(t.url, "SELECT count(*) FROM messages", &n)
	return n, err
}

type row struct {
	mailbox int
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
			copyRows(ctx, conn, queue, confirm)
		})
	}
	return p, nil
}

// copyRows commits whatever has queued up with one binary COPY, again and again.
func copyRows(ctx context.Context, conn *pgx.Conn, queue <-chan row, confirm func(error)) {
	values := make([]any, 2)
	for next := range queue {
		n := 1 + len(queue)
		_, err := conn.CopyFrom(ctx, pgx.Identifier{"messages"}, []string{"mailbox", "body"}, pgx.CopyFromSlice(n, func(i int) ([]any, error) {
			if i > 0 {
				next = <-queue
			}
			values[0], values[1] = mailboxName(next.mailbox), next.body
			return values, nil
		}))
		for range n {
			confirm(err)
		}
	}
}

func (p *tablePublisher) send(mailbox int, body []byte) error {
	p.queues[mailbox%len(p.queues)] <- row{mailbox, body}
	return nil
}

func (p *tablePublisher) close() {
	for _, queue := range p.queues {
		close(queue)
	}
	p.writers.Wait()
}
