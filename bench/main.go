// Command bench measures Cubby beside Redis Streams, NATS JetStream, Apache
// RocketMQ and Mosquitto, and on PostgreSQL. README.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A family measures scenarios that share a set-up.
type family struct {
	scenarios []string
	systems   []string
	measure   method
}

// bench is one invocation: what was asked for, and what has been measured.
type bench struct {
	plan
	root               string // the checkout
	scratch            string // the servers' folders and logs
	scenarios, systems []string
	redis              redisTuning
	postgres           postgresTuning
	stockDepth         int
	stockConsumers     int
	results            results
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		note("bench: %v", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	b := &bench{}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	quick := flags.Bool("quick", false, "one short run of each scenario, without stock-normal, lanes, mqtt-idle-mailbox, the 10,000,000 figures and those on PostgreSQL")
	asJSON := flags.Bool("json", false, "print one JSON line per figure, and nothing else, on standard output")
	scenarios := flags.String("scenario", "", "measure only these, separated by commas; * matches any text")
	systems := flags.String("system", "", "measure only these: "+strings.Join(allSystems, ","))
	runs := flags.Int("runs", 0, "runs per figure (default 3, or 1 with --quick)")
	scale := flags.Float64("scale", 1, "shrink every count and duration by this factor, to check that things work")
	settle := flags.Duration("settle", 0, "rest between the load and the idle figures (default 20s)")
	warmUp := flags.Duration("warm-up", 0, "RocketMQ's warm-up in stock-client (default 3m, or 10s with --quick)")
	churn := flags.Duration("churn", 0, "how long pg-churn lasts (default 10m)")
	chart := flags.String("chart", ".cache/bench/results.svg", "where to write the chart, from the checkout's root")
	flags.IntVar(&b.redis.batch, "redis-batch", 64, "streams per XREADGROUP")
	flags.IntVar(&b.redis.connections, "redis-connections", 32, "connections that share Redis's sends")
	flags.StringVar(&b.redis.args, "redis-args", "", "more arguments for redis-server")
	flags.StringVar(&b.postgres.settings, "postgres-settings", "", "more settings for PostgreSQL, as name=value, separated by spaces")
	flags.IntVar(&b.postgres.connections, "table-connections", 4, "connections that share the sends to the plain table")
	flags.IntVar(&b.stockDepth, "stock-depth", 1000, "messages sent and not yet handled in stock-client")
	flags.IntVar(&b.stockConsumers, "stock-consumers", 4, "Java consumers that share the mailboxes of stock-client")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; choose scenarios with --scenario", flags.Arg(0))
	}
	if *runs < 0 || min(*settle, *warmUp, *churn) < 0 || !(*scale > 0 && *scale <= 1) || min(b.redis.batch, b.redis.connections, b.postgres.connections, b.stockConsumers, b.stockDepth) < 1 {
		return errors.New("counts and durations must be positive, and --scale at most 1")
	}
	b.plan = newPlan(*quick, *scale, *runs, *settle)
	b.warmUp, b.churnFor = cmp.Or(*warmUp, b.warmUp), cmp.Or(*churn, b.churnFor)
	if err := b.choose(*scenarios, *systems); err != nil {
		return err
	}
	if *asJSON {
		b.results.lines = os.Stdout
	}
	var err error
	if b.root, err = findCheckout(); err != nil {
		return err
	}
	if !filepath.IsAbs(*chart) {
		*chart = filepath.Join(b.root, *chart)
	}
	machine, err := b.measureAll(ctx)
	if err != nil {
		return err
	}

	report := b.results.markdown(machine, b.describe())
	if *asJSON {
		note("\n%s", report)
	} else {
		fmt.Printf("\n%s\n", report)
	}
	note("The chart is in %s, and the table in %s.", *chart, b.cache("results.md"))
	return errors.Join(
		os.WriteFile(b.cache("results.md"), []byte(report), 0o644),
		os.WriteFile(*chart, []byte(b.results.chart()), 0o644))
}

// choose applies the filters, and refuses those that leave nothing to measure.
func (b *bench) choose(scenarios, systems string) (err error) {
	var known []string
	for _, f := range b.families() {
		known = append(known, f.scenarios...)
	}
	if b.scenarios, err = filter("scenario", scenarios, known); err != nil {
		return err
	}
	if b.systems, err = filter("system", systems, allSystems); err != nil {
		return err
	}
	if len(b.chosen()) == 0 {
		return errors.New("none of those systems takes part in those scenarios")
	}
	return nil
}

// chosen returns the families to run, each with the systems to run it on.
func (b *bench) chosen() (chosen []family) {
	for _, f := range b.families() {
		f.systems = slices.DeleteFunc(slices.Clone(f.systems), func(s string) bool { return !slices.Contains(b.systems, s) })
		if len(f.systems) > 0 && slices.ContainsFunc(f.scenarios, b.wants) {
			chosen = append(chosen, f)
		}
	}
	return chosen
}

func (b *bench) wants(scenario string) bool { return slices.Contains(b.scenarios, scenario) }

func filter(kind, patterns string, known []string) (names []string, err error) {
	if patterns == "" {
		return known, nil
	}
	for pattern := range strings.SplitSeq(patterns, ",") {
		before := len(names)
		for _, name := range known {
			if ok, _ := filepath.Match(pattern, name); ok {
				names = append(names, name)
			}
		}
		if len(names) == before {
			return nil, fmt.Errorf("no %s matches %q; this run has %s", kind, pattern, strings.Join(known, ", "))
		}
	}
	return names, nil
}

// measureAll returns a description of the machine.
func (b *bench) measureAll(ctx context.Context) (machine string, err error) {
	began := time.Now()
	if err := b.install(ctx); err != nil {
		return "", err
	}
	if b.scratch, err = os.MkdirTemp(b.cache(), "run-"); err != nil {
		return "", err
	}
	defer os.RemoveAll(b.scratch)
	if machine, err = describeMachine(b.scratch); err != nil {
		return "", err
	}
	note("%s\n%s", machine, b.describe())
	for _, f := range b.chosen() {
		name := strings.Join(f.scenarios, ", ")
		note("\n%s (at %s)", name, time.Since(began).Round(time.Second))
		limit := max(30*time.Minute, 2*b.churnFor)
		limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not finished after %s", limit))
		err := f.measure(limited, b, f.systems)
		cancel()
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		if err := b.results.finish(b.wants); err != nil {
			return "", err
		}
	}
	note("\nFinished in %s.", time.Since(began).Round(time.Second))
	return machine, nil
}

// note prints a line for people. Standard output is kept for the results.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
