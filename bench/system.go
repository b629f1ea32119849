package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	topic = "bench"
	group = "workers"
)

// The columns of the three tables of results. In the scenarios whose names start with
// onPostgres, cubby is one node and cubby-3 is three.
var (
	brokers         = []string{"cubby", "redis", "nats", "nats-nosync", "rocketmq"}
	postgresSystems = []string{"cubby", "cubby-3", "table", "table-bare"}
	mqttBrokers     = []string{"cubby", "mosquitto"}
	allSystems      = slices.Concat(brokers, mqttBrokers[1:], postgresSystems[1:])
)

// A system is a broker with a Go client library. Its mailboxes are numbered from 0.
type system interface {
	// createGroup readies the mailboxes for consume.
	createGroup(ctx context.Context, mailboxes int) error
	// publisher connects. Each send is answered by one call of confirm.
	publisher(ctx context.Context, confirm func(error)) (publisher, error)
	// consume hands messages to the ledger and acks them. Its stop returns
	// when the server has confirmed every ack.
	consume(ctx context.Context, mailboxes int, l *ledger) (stop func() error, err error)
	// stored asks the server how many messages it holds.
	stored(ctx context.Context, mailboxes int) (int, error)
}

// A publisher keeps the order of each mailbox, and does not wait for replies.
type publisher interface {
	send(mailbox int, body []byte) error
	close()
}

// A server is a running system.
type server struct {
	system
	*process // nil on PostgreSQL, where there are several
	name     string
	// start runs the process on its folder, and returns when it serves.
	start func(ctx context.Context) (*process, error)
	db    *database // nil unless it is on PostgreSQL
}

// label returns the name under which a scenario is recorded for this server.
func (s *server) label(scenario string) string {
	if s.db != nil {
		return onPostgres + scenario
	}
	return scenario
}

// cpuTime includes that of PostgreSQL.
func (s *server) cpuTime() (time.Duration, error) {
	if s.db == nil {
		return cpuTime(s.process)
	}
	total, err := s.db.cpuTime()
	if c, ok := s.system.(*cluster); ok && err == nil {
		nodes, err := cpuTime(c.processes()...)
		return total + nodes, err
	}
	return total, err
}

// A trial measures one fresh server.
type trial func(ctx context.Context, b *bench, s *server) error

// A method records figures for the systems, which are never none.
type method func(ctx context.Context, b *bench, systems []string) error

// inTurns repeats a method. The systems alternate, so that a slow spell of the machine is shared.
func inTurns(m method) method {
	return func(ctx context.Context, b *bench, systems []string) error {
		for range b.runs {
			if err := m(ctx, b, systems); err != nil {
				return err
			}
		}
		return nil
	}
}

// once gives a trial one server of each system.
func once(t trial) method { return withEach(tryAlone, t) }

func withEach(try func(ctx context.Context, b *bench, name, dir string, t trial) error, t trial) method {
	return func(ctx context.Context, b *bench, systems []string) error {
		for _, name := range systems {
			if err := b.inFolder(name, func(dir string) error { return try(ctx, b, name, dir, t) }); err != nil {
				return err
			}
		}
		return nil
	}
}

func tryAlone(ctx context.Context, b *bench, name, dir string, t trial) (err error) {
	s := &server{name: name}
	switch name {
	case "cubby":
		c := &cubby{program: b.cubbyProgram(), dir: dir}
		s.system, s.start = c, c.start
	case "redis":
		r := &redis{program: b.redisProgram(), dir: dir, redisTuning: b.redis}
		s.system, s.start = r, r.start
	case "mosquitto":
		m := &mosquitto{program: b.mosquittoProgram(), dir: dir}
		s.system, s.start = m, m.start
	default:
		j := &jetStream{program: b.natsProgram(), dir: dir, sync: name == "nats"}
		s.system, s.start = j, j.start
	}
	if s.process, err = s.start(ctx); err != nil {
		return err
	}
	defer func() { s.kill() }() // a trial may replace the process
	return s.explain(t(ctx, b, s))
}

// inFolder lends an empty folder, and leaves no dirty pages to slow the next run.
func (b *bench) inFolder(name string, use func(dir string) error) error {
	dir, err := os.MkdirTemp(b.scratch, name)
	if err != nil {
		return err
	}
	defer syscall.Sync()
	if err := errors.Join(use(dir), os.RemoveAll(dir)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
