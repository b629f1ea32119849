package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A figure is one line of the JSON output.
type figure struct {
	Scenario string  `json:"scenario"`
	System   string  `json:"system"`
	Value    float64 `json:"value"`
	Unit     string  `json:"unit"`
}

type results struct {
	lines   io.Writer // gets each figure as JSON, if set
	samples []figure  // of the family that is running
	figures []figure  // the medians
	remarks []string
}

// record notes the outcome of one run.
func (r *results) record(scenario, system string, value float64, unit, detail string) {
	r.samples = append(r.samples, figure{scenario, system, value, unit})
	note("  %-18s %-12s %9s %-6s %s", scenario, system, number(value), unit, detail)
}

// remark adds a caveat to the table.
func (r *results) remark(text string) {
	if !slices.Contains(r.remarks, text) {
		r.remarks = append(r.remarks, text)
	}
}

// finish turns the samples of the wanted scenarios into medians.
func (r *results) finish(wanted func(scenario string) bool) error {
	for _, f := range r.samples {
		if _, done := r.find(f.Scenario, f.System); done || !wanted(f.Scenario) {
			continue
		}
		var values []float64
		for _, other := range r.samples {
			if other.Scenario == f.Scenario && other.System == f.System {
				values = append(values, other.Value)
			}
		}
		f.Value = math.Round(median(values)*1e4) / 1e4
		r.figures = append(r.figures, f)
		if r.lines != nil {
			if err := json.NewEncoder(r.lines).Encode(f); err != nil {
				return err
			}
		}
	}
	r.samples = nil
	return nil
}

func (r *results) find(scenario, system string) (figure, bool) {
	i := slices.IndexFunc(r.figures, func(f figure) bool { return f.Scenario == scenario && f.System == system })
	if i < 0 {
		return figure{}, false
	}
	return r.figures[i], true
}

// byScenario groups the figures, in the order in which they were measured.
func (r *results) byScenario() (groups [][]figure) {
	for _, f := range r.figures {
		i := slices.IndexFunc(groups, func(g []figure) bool { return g[0].Scenario == f.Scenario })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// p99 returns the least value that 99% of the values do not exceed.
func p99(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*99+99)/100-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// number gives three significant digits, or the whole number if that is longer.
func number(value float64) string {
	if value >= 100 || value == 0 {
		return commas(int(math.Round(value)))
	}
	return strconv.FormatFloat(value, 'f', 2-int(math.Floor(math.Log10(value))), 64)
}

func commas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

// A target bounds Cubby's figure by a multiple of another figure.
type target struct {
	scenario     string
	base, system string // the other figure; without one, the bound is absolute
	relation     string
	bound        float64
}

var targets = []target{
	{"publish-10k", "publish-10k", "redis", "at least", 1.5},
	{"publish-10k", "publish-10k", "nats-nosync", "above", 1},
	{"publish-1m", "publish-1m", "redis", "at least", 1},
	{"roundtrip", "roundtrip", "redis", "at least", 2},
	{"roundtrip", "roundtrip", "nats", "at least", 10},
	{"stock-client", "stock-client", "rocketmq", "above", 1},
	{"stock-client-cpu", "stock-client-cpu", "rocketmq", "at most", 0.5},
	{"stock-normal", "stock-normal", "rocketmq", "at least", 1.5},
	{"lane-stuck", "lane-healthy", "cubby", "at least", 0.9},
	{"lane-stuck-memory", "", "", "under", 256}, // the default --memory
	{"latency-p50", "latency-p50", "redis", "at most", 1.25},
	{"latency-p99", "latency-p99", "redis", "at most", 1.5},
	{"supersede-1", "latency-p99", "cubby", "at most", 1.5},
	{"supersede-1m", "latency-p99", "cubby", "at most", 1.5},
	{"idle-memory", "idle-memory", "redis", "at most", 1.0 / 15},
	{"idle-memory-10m", "idle-memory", "cubby", "at most", 1.25},
	{"restart", "restart", "redis", "at most", 1.0 / 5},
	{"restart-10m", "restart", "cubby", "at most", 1.5},
	{"idle-cpu", "", "", "under", 1},
	{"mqtt-publish", "mqtt-publish", "mosquitto", "at least", 1},
	{"mqtt-roundtrip", "mqtt-roundtrip", "mosquitto", "at least", 1},
	{"mqtt-idle", "", "", "under", 30},
	{"pg-publish-10k", "pg-publish-10k", "table", "at least", 1.5},
	{"pg-publish-10k", "pg-publish-10k", "table-bare", "at least", 1.5},
}

// clusterTargets are for three nodes.
var clusterTargets = []target{
	{"pg-publish-10k", "pg-publish-10k", "cubby", "at least", 0.5},
	{"pg-kill-1k-worst", "", "", "at most", 5},
	{"pg-stop-1k-worst", "", "", "at most", 1},
	{"pg-kill-1m-worst", "", "", "at most", 5},
	{"pg-stop-1m-worst", "", "", "at most", 1},
	{"pg-churn-trend", "", "", "at least", 0.9},
	{"pg-churn-growth", "", "", "at most", 1.2}, // tables that reuse no space give 1.5
}

// judge returns the target's row of the table, or nothing if a figure is missing.
func (t target) judge(r *results, system string) string {
	ours, ok := r.find(t.scenario, system)
	if !ok {
		return ""
	}
	value, unit, against := ours.Value, ours.Unit, map[string]string{"%": "one core", "MiB": "`--memory`", "KiB": "a budget", "s": "the clock", "×": "earlier in the run"}[ours.Unit]
	if t.base != "" {
		other, ok := r.find(t.base, t.system)
		if !ok || other.Value == 0 {
			return ""
		}
		value, unit, against = value/other.Value, "×", t.system
		if t.base != t.scenario {
			against = "our `" + t.base + "`"
		}
	}
	name := "`" + t.scenario + "`"
	if system != "cubby" {
		name += " on " + system
	}
	verdict := "**missed**"
	if map[string]bool{"at least": value >= t.bound, "above": value > t.bound, "at most": value <= t.bound, "under": value < t.bound}[t.relation] {
		verdict = "met"
	}
	return fmt.Sprintf("| %s | %s | %s%s | %s %.3g%s | %s |\n", name, against, number(value), unit, t.relation, t.bound, unit, verdict)
}

// markdown gives the figures, the ratios, and then each paragraph.
func (r *results) markdown(paragraphs ...string) string {
	var verdicts strings.Builder
	for _, t := range targets {
		verdicts.WriteString(t.judge(r, "cubby"))
	}
	for _, t := range clusterTargets {
		verdicts.WriteString(t.judge(r, "cubby-3"))
	}
	parts := []string{r.table(brokers, ""), r.table(mqttBrokers, overMQTT), r.table(postgresSystems, onPostgres),
		headed("| Scenario | Against | Cubby | Target | |\n|---|---|--:|---|---|\n", verdicts.String())}
	for _, paragraph := range slices.Concat(r.remarks, paragraphs) {
		parts = append(parts, paragraph+"\n")
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

// tableOf returns the prefix by which a scenario belongs to a table. The main one has none.
func tableOf(scenario string) string {
	for _, prefix := range []string{overMQTT, onPostgres} {
		if strings.HasPrefix(scenario, prefix) {
			return prefix
		}
	}
	return ""
}

func (r *results) table(systems []string, prefix string) string {
	var rows strings.Builder
	for _, figures := range r.byScenario() {
		if tableOf(figures[0].Scenario) != prefix {
			continue
		}
		fmt.Fprintf(&rows, "| `%s` | %s |", figures[0].Scenario, figures[0].Unit)
		for _, system := range systems {
			cell := "-"
			if f, ok := r.find(figures[0].Scenario, system); ok {
				cell = number(f.Value)
			}
			fmt.Fprintf(&rows, " %s |", cell)
		}
		rows.WriteString("\n")
	}
	return headed(fmt.Sprintf("| Scenario | Unit | %s |\n|---|---|%s\n", strings.Join(systems, " | "), strings.Repeat("--:|", len(systems))), rows.String())
}

// headed returns a table, or nothing if it has no rows.
func headed(heading, rows string) string {
	if rows == "" {
		return ""
	}
	return heading + rows
}
