package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// churnRounds is how many messages a mailbox gets in its life.
	churnRounds = 4
	// churnNames is so many that a name comes round again only long after it has expired.
	churnNames = 100_000_000
)

// churn sends and consumes as fast as it can, to ever new mailboxes that soon expire.
func churn(ctx context.Context, b *bench, s *server) error {
	c, width := s.system.(*cluster), b.scaled(10_000)
	period := min(time.Minute, b.churnFor/10)
	expiration := max(period/2, time.Second).Round(time.Second)
	if err := c.createGroup(ctx, width); err != nil {
		return err
	}
	if _, err := c.nodes[0].call(ctx, http.MethodPut, "", fmt.Sprintf(`{"expiration":"%s"}`, expiration)); err != nil {
		return err
	}
	out, err := newSender(ctx, s, width)
	if err != nil {
		return err
	}
	defer out.close()
	out.publisher = &movingPublisher{publisher: out.publisher, width: width}
	in := newLedger(0) // it only counts, since the mailboxes have no end
	stop, err := c.join(ctx, func([]byte) { in.add(nil) })
	if err != nil {
		return err
	}

	var periods churnPeriods
	all, running := errgroup.WithContext(ctx)
	sampling, finish := context.WithCancel(running)
	defer finish()
	all.Go(func() (err error) {
		defer finish()
		periods, err = sampleChurn(running, s, in.tally, period, int(b.churnFor/period))
		return err
	})
	all.Go(func() error {
		_, err := flow(running, s, out, in, func(int, time.Duration) bool { return sampling.Err() != nil }, stop)
		return err
	})
	if err := all.Wait(); err != nil {
		return err
	}
	reply, err := c.nodes[0].call(ctx, http.MethodGet, "/groups/"+group, "")
	if err != nil {
		return err
	}
	if reply.Acked != out.sent {
		return fmt.Errorf("%d messages were confirmed, but %d were acked", out.sent, reply.Acked)
	}
	periods.record(&b.results, s.name)
	b.results.remark(fmt.Sprintf("pg-churn, in periods of %s, with mailboxes that expire after %s:\n\n%s", period, expiration, periods))
	return nil
}

// A movingPublisher goes on to new mailboxes every few rounds. Their names are scattered.
type movingPublisher struct {
	publisher
	width, sent int
}

func (p *movingPublisher) send(mailbox int, body []byte) error {
	first := p.sent / (churnRounds * p.width) * p.width
	p.sent++
	return p.publisher.send(mailboxOf(first+mailbox, churnNames), body)
}

// A churnPeriod has what was done in a period, and what was held at its end.
type churnPeriod struct {
	cost
	live counts
	footprint
}

func sampleChurn(ctx context.Context, s *server, handled *tally, period time.Duration, n int) (periods churnPeriods, err error) {
	before, err := s.db.footprint()
	if err != nil {
		return nil, err
	}
	note("%s", churnHeading)
	for began := time.Now(); len(periods) < n; {
		had := handled.count.Load()
		watch, err := startWatch(s.cpuTime)
		if err := errors.Join(err, sleep(ctx, time.Until(began.Add(period*time.Duration(len(periods)+1))))); err != nil {
			return nil, err
		}
		cost, costErr := watch.stop(int(handled.count.Load() - had))
		live, liveErr := s.system.(*cluster).nodes[0].call(ctx, http.MethodGet, "", "")
		now, err := s.db.footprint()
		if err := errors.Join(costErr, liveErr, err); err != nil {
			return nil, err
		}
		periods = append(periods, churnPeriod{cost, live, footprint{now.tables, now.wal - before.wal, now.vacuums - before.vacuums}})
		before = now
		note("%s", periods.row(len(periods)-1))
	}
	return periods, nil
}

// churnPeriods are ten or more.
type churnPeriods []churnPeriod

// sum adds up the periods, so that its ratios are their means.
func (all churnPeriods) sum() (total churnPeriod) {
	for _, p := range all {
		total.messages += p.messages
		total.elapsed += p.elapsed
		total.live.Bytes += p.live.Bytes
		total.tables += p.tables
		total.wal += p.wal
	}
	return total
}

// size is that of the tables, as a multiple of the live data.
func (p churnPeriod) size() float64 { return float64(p.tables) / float64(max(p.live.Bytes, 1)) }

// record compares the last third with earlier ones. Throughput is held to the first,
// less the period before expiry had begun. Size is held to the middle, since the
// tables have to grow until autovacuum has come round.
func (all churnPeriods) record(r *results, system string) {
	n, third := len(all), len(all)/3
	early, middle, late, whole := all[1:1+third].sum(), all[n-2*third:n-third].sum(), all[n-third:].sum(), all[1:].sum()
	r.record("pg-churn", system, whole.rate(), "msg/s", "")
	r.record("pg-churn-trend", system, late.rate()/early.rate(), "×", "late throughput over early")
	r.record("pg-churn-size", system, late.size(), "×", "tables over live data")
	r.record("pg-churn-growth", system, late.size()/middle.size(), "×", "that ratio, late over midway")
	r.record("pg-churn-wal", system, float64(whole.wal)/float64(whole.messages), "B/msg", "")
}

const churnHeading = "| Period | msg/s | Live mailboxes | Live MiB | Tables MiB | Tables over live | Autovacuums |\n|--:|--:|--:|--:|--:|--:|--:|"

func (all churnPeriods) row(i int) string {
	p := all[i]
	return fmt.Sprintf("| %d | %s | %s | %s | %s | %s | %d |", i+1, number(p.rate()), commas(p.live.Mailboxes),
		number(float64(p.live.Bytes)/(1<<20)), number(float64(p.tables)/(1<<20)), number(p.size()), p.vacuums)
}

func (all churnPeriods) String() string {
	lines := []string{churnHeading}
	for i := range all {
		lines = append(lines, all.row(i))
	}
	return strings.Join(lines, "\n")
}
