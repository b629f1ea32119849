package main

import (
	"cmp"
	"fmt"
	"time"
)

const (
	bodySize = 256
	// depth is how many sends may await confirmation, and how many deliveries an ack.
	depth = 4096
)

// A plan holds every size and duration of an invocation.
type plan struct {
	quick bool
	scale float64
	runs  int

	sendFor      time.Duration // the least that a throughput run lasts
	largeSends   int           // the least that publish-1m sends
	natsLimit    time.Duration // where NATS's publish-1m is cut short
	warmUp       time.Duration // for the JIT compilers of stock-client
	stockFor     time.Duration // a run of stock-client
	latencySends int
	supersedes   int
	settle       time.Duration
	idleFor      time.Duration
	connectedFor time.Duration // the rest in mqtt-idle; less than keepAlive
	churnFor     time.Duration
}

// newPlan takes zero for the usual runs and settle.
func newPlan(quick bool, scale float64, runs int, settle time.Duration) plan {
	p := plan{
		runs: 3, sendFor: 10 * time.Second, largeSends: 2_000_000, natsLimit: 10 * time.Second, warmUp: 3 * time.Minute,
		stockFor: 6 * time.Second, latencySends: 3000, supersedes: 500, settle: 20 * time.Second, idleFor: 4 * time.Second,
		connectedFor: 20 * time.Second, churnFor: 10 * time.Minute,
	}
	if quick {
		p = plan{
			runs: 1, sendFor: 2 * time.Second, largeSends: 1_200_000, natsLimit: 2 * time.Second, warmUp: 10 * time.Second,
			stockFor: 5 * time.Second, latencySends: 2000, supersedes: 300, settle: 20 * time.Second, idleFor: 2 * time.Second,
			connectedFor: 2 * time.Second,
		}
	}
	p.quick, p.scale = quick, scale
	for _, n := range []*int{&p.largeSends, &p.latencySends, &p.supersedes} {
		*n = p.scaled(*n)
	}
	for _, d := range []*time.Duration{&p.sendFor, &p.natsLimit, &p.warmUp, &p.stockFor, &p.settle, &p.idleFor, &p.connectedFor, &p.churnFor} {
		*d = max(time.Duration(float64(*d)*scale), 100*time.Millisecond)
	}
	p.runs, p.settle = cmp.Or(runs, p.runs), cmp.Or(settle, p.settle)
	return p
}

func (p plan) scaled(n int) int { return max(int(float64(n)*p.scale), 2) }

// families lists the scenarios in the order in which they run.
func (p plan) families() []family {
	streams := []string{"cubby", "redis", "nats", "nats-nosync"}
	cubby, stock := []string{"cubby"}, []string{"cubby", "rocketmq"}
	// NATS with sync would hold the same data.
	idlers := []string{"cubby", "redis", "nats-nosync"}
	if p.quick {
		idlers = idlers[:2]
	}
	all := []family{
		{[]string{"publish-10k"}, streams, inTurns(once(publish10k))},
		{[]string{"publish-1m"}, streams, inTurns(once(publish1m))},
		{[]string{"roundtrip"}, streams, inTurns(once(roundtrip))},
		{[]string{"latency-p50", "latency-p99"}, streams, inTurns(once(latency))},
		{[]string{"supersede-1", "supersede-1m"}, cubby, once(supersede)},
		{[]string{"idle-memory", "idle-cpu", "restart"}, idlers, once(idle(1_000_000, ""))},
		{[]string{"readers-memory"}, cubby, once(readersMemory)},
		{[]string{"ready-memory"}, cubby, once(readyMemory)},
		{[]string{"mqtt-publish"}, mqttBrokers, inTurns(once(mqttPublish))},
		{[]string{"mqtt-roundtrip"}, mqttBrokers, inTurns(once(mqttRoundtrip))},
		{[]string{"mqtt-idle"}, mqttBrokers, inTurns(once(mqttIdle("mqtt-idle", ordinaryNames)))},
		// The disk stalls for a while after this one, which would spoil the latencies.
		{[]string{"stock-client", "stock-client-cpu"}, stock, stockClient("stock-client")},
	}
	if !p.quick {
		all = append(all,
			family{[]string{"mqtt-idle-mailbox"}, cubby, inTurns(once(mqttIdle("mqtt-idle-mailbox", "$share/"+group+"/"+mailboxNames)))},
			family{[]string{"stock-normal", "stock-normal-cpu"}, stock, stockClient("stock-normal")},
			family{[]string{"lane-healthy", "lane-stuck", "lane-healthy-peak", "lane-stuck-peak", "lane-stuck-memory"}, cubby, stuckLane},
			family{[]string{"idle-memory-10m", "restart-10m"}, cubby, once(idle(10_000_000, "-10m"))})
		all = append(all, postgresFamilies()...)
	}
	return all
}

func postgresFamilies() []family {
	one, three, both := []string{"cubby"}, []string{"cubby-3"}, []string{"cubby", "cubby-3"}
	return []family{
		{[]string{"pg-publish-10k", "pg-publish-wal"}, postgresSystems, inTurns(onceOnPostgres(withWAL("pg-publish-wal", publish10k)))},
		{[]string{"pg-roundtrip", "pg-roundtrip-wal"}, both, inTurns(onceOnPostgres(withWAL("pg-roundtrip-wal", roundtrip)))},
		{[]string{"pg-latency-p50", "pg-latency-p99"}, both, inTurns(onceOnPostgres(latency))},
		{[]string{"pg-kill-1k", "pg-kill-1k-worst", "pg-stop-1k", "pg-stop-1k-worst"}, three, onceOnPostgres(failover(1000, "-1k"))},
		{[]string{"pg-kill-1m", "pg-kill-1m-worst", "pg-stop-1m", "pg-stop-1m-worst"}, three, onceOnPostgres(failover(1_000_000, "-1m"))},
		{[]string{"pg-idle-loaded", "pg-idle-unread", "pg-idle-memory", "pg-idle-acked", "pg-idle-empty"}, one, onceOnPostgres(capacity)},
		{[]string{"pg-churn", "pg-churn-trend", "pg-churn-size", "pg-churn-growth", "pg-churn-wal"}, three, onceOnPostgres(churn)},
	}
}

func (p plan) describe() string {
	text := fmt.Sprintf("Runs per figure: %d, of which the median is given; the 10,000,000 mailboxes are loaded once, and the two memory peaks run once. "+
		"Bodies have %d random bytes, and %s sends are in flight. Throughput runs send for %s or more, and publish-1m sends %s or more. "+
		"The stock scenarios have their own depth, and RocketMQ warms up for %s. A run takes %s latency samples and %s of each supersede. Idle figures follow %s of rest after housekeeping has died down.",
		p.runs, bodySize, commas(depth), p.sendFor, commas(p.largeSends), p.warmUp, commas(p.latencySends), commas(p.supersedes), p.settle)
	if p.quick {
		text += " This is the quick set-up: the mailbox counts are the full ones, but the runs are short, RocketMQ has only the quick JIT compiler, NATS has no idle figures, nothing runs on PostgreSQL, and Redis, which has nothing left to do, rests a tenth as long."
	}
	if p.scale != 1 {
		text += fmt.Sprintf(" EVERY COUNT IS SCALED BY %g: these figures only show that the benchmarks work.", p.scale)
	}
	return text
}
