package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
)

// capacity takes a million mailboxes through their life on one node, and weighs the
// database at each stage: with a message waiting, with it acked, and with it removed.
func capacity(ctx context.Context, b *bench, s *server) error {
	n, mailboxes := s.system.(*cluster).nodes[0], b.scaled(1_000_000)
	empty, err := s.db.footprint()
	if err != nil {
		return err
	}
	weigh := func(scenario string) error {
		now, err := s.db.footprint()
		if err == nil {
			b.results.record(scenario, s.name, float64(now.tables-empty.tables)/float64(mailboxes), "B/mailbox", "")
		}
		return err
	}
	rest := func() error { return errors.Join(sleep(ctx, lastWrites), awaitCalm(ctx, s)) }
	for _, step := range []func() error{
		func() error { return s.createGroup(ctx, mailboxes) },
		func() error { return fill(ctx, s, mailboxes, mailboxes) },
		rest,
		func() error { return weigh("pg-idle-loaded") },
		func() error { return pack(ctx, s) },
		func() error { return weigh("pg-idle-unread") },

		func() error { return drain(ctx, s, mailboxes) },
		rest,
		func() error { return sleep(ctx, b.settle) },
		func() error { return recordResident(b, s.name, n) },
		func() error { return pack(ctx, s) },
		func() error { return weigh("pg-idle-acked") },

		func() error { return removeMessages(ctx, n, mailboxes) },
		rest,
		func() error { return pack(ctx, s) },
		func() error { return weigh("pg-idle-empty") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// drain acks the one message of each mailbox.
func drain(ctx context.Context, s *server, mailboxes int) error {
	in := newLedger(mailboxes)
	stop, err := s.consume(ctx, mailboxes, in)
	if err != nil {
		return err
	}
	return errors.Join(in.await(ctx, mailboxes), stop())
}

func recordResident(b *bench, system string, n *node) error {
	resident, err := n.memory("VmRSS")
	peak, peakErr := n.memory("VmHWM")
	b.results.record("pg-idle-memory", system, resident, "MiB", "peak "+number(peak))
	return errors.Join(err, peakErr)
}

// removeMessages has retention empty the mailboxes, which must all remain.
func removeMessages(ctx context.Context, n *node, mailboxes int) error {
	reply, err := n.call(ctx, http.MethodPut, "", `{"retention":"1s"}`)
	if err != nil {
		return err
	}
	err = poll(ctx, 15*time.Minute, func() (_ bool, err error) {
		reply, err = n.call(ctx, http.MethodGet, "", "")
		return reply.Messages == 0, err
	})
	if err == nil && reply.Mailboxes != mailboxes {
		return fmt.Errorf("%d of %d mailboxes remain", reply.Mailboxes, mailboxes)
	}
	return err
}

// pack rewrites the tables without dead rows or free space. That locks them, so the node is stopped meanwhile.
func pack(ctx context.Context, s *server) error {
	c := s.system.(*cluster)
	if err := c.nodes[0].terminate(); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, s.db.url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "VACUUM FULL"); err != nil {
		return err
	}
	if err := c.nodes[0].revive(ctx); err != nil {
		return err
	}
	_, err = c.awaitBalance(ctx)
	return err
}
