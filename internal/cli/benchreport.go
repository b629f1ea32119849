package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cubbymq/cubby/internal/load"
)

// barWidth is the length of a histogram's bar that holds every message.
const barWidth = 40

type benchReport struct {
	Messages    int     `json:"messages"`
	Mailboxes   int     `json:"mailboxes"`
	Size        int     `json:"size"`
	InFlight    int     `json:"in_flight"`
	Rate        int     `json:"rate"`
	Consume     bool    `json:"consume"`
	Complete    bool    `json:"complete"`
	Redelivered int     `json:"redelivered"`
	Seconds     float64 `json:"seconds"`
	PerSecond   float64 `json:"messages_per_second"`

	Latency   map[string]float64 `json:"latency_ms"`
	Histogram []benchBucket      `json:"histogram"`
}

type benchBucket struct {
	Below float64 `json:"below_ms"`
	Count int64   `json:"count"`
}

var percentiles = []struct {
	name  string
	value float64
}{{"p50", 50}, {"p90", 90}, {"p99", 99}, {"p99.9", 99.9}, {"max", 100}}

func inMilliseconds(span time.Duration) float64 { return float64(span.Microseconds()) / 1000 }

// report prints nothing of a run in which no message finished.
func (b *bench) report(result load.Result, complete bool) error {
	if result.Finished == 0 {
		return nil
	}
	r := benchReport{
		Messages: result.Finished, Mailboxes: b.Mailboxes, Size: b.Size, InFlight: b.InFlight, Rate: b.Rate, Consume: b.Consume,
		Complete: complete, Redelivered: result.Redelivered,
		Seconds: result.Elapsed.Seconds(), PerSecond: float64(result.Finished) / result.Elapsed.Seconds(),
		Latency: map[string]float64{},
	}
	for _, p := range percentiles {
		r.Latency[p.name] = inMilliseconds(result.Latencies.Percentile(p.value))
	}
	for _, bucket := range result.Latencies.Buckets() {
		r.Histogram = append(r.Histogram, benchBucket{inMilliseconds(bucket.Below), bucket.Count})
	}
	if b.json {
		return b.printJSON(r)
	}
	for _, line := range r.lines() {
		if err := b.line("%s", line); err != nil {
			return err
		}
	}
	return nil
}

func (r benchReport) lines() []string {
	did, until := "Sent", "answer"
	if r.Consume {
		did, until = "Sent, delivered and acked", "handler"
	}
	lines := []string{
		fmt.Sprintf("%s %s of %s in %.2f s, over %s.",
			did, plural(r.Messages, "message"), formatSize(int64(r.Size)), r.Seconds, plural(r.Mailboxes, "mailbox")),
		fmt.Sprintf("Throughput: %s messages a second, %s/s.", humanize.Comma(int64(r.PerSecond+0.5)), formatSize(int64(r.PerSecond*float64(r.Size)))),
	}
	if r.Redelivered > 0 {
		lines = append(lines, fmt.Sprintf("Repeated deliveries: %d.", r.Redelivered))
	}
	lines = append(lines, "", "Latency from send to "+until+":")
	for _, p := range percentiles {
		lines = append(lines, fmt.Sprintf("  %-5s %10.2f ms", p.name, r.Latency[p.name]))
	}
	lines = append(lines, "")
	for _, bucket := range r.Histogram {
		length := (bucket.Count*barWidth + int64(r.Messages) - 1) / int64(r.Messages)
		line := fmt.Sprintf("  < %6g ms %10d  %s", bucket.Below, bucket.Count, strings.Repeat("█", int(length)))
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}
