package main

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "draw docs/performance.svg again, from the table in docs/performance.md")

func TestTheChartInTheDocsShowsTheirTable(t *testing.T) {
	const chart = "../docs/performance.svg"
	page, err := os.ReadFile("../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	var r results
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		if !strings.HasPrefix(line, "| `") || len(cells) != len(brokers)+4 {
			continue
		}
		for i, system := range brokers {
			if value, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(cells[3+i]), ",", ""), 64); err == nil {
				r.figures = append(r.figures, figure{strings.Split(cells[1], "`")[1], system, value, strings.TrimSpace(cells[2])})
			}
		}
	}
	if *update {
		if err := os.WriteFile(chart, []byte(r.chart()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if drawn, err := os.ReadFile(chart); err != nil || len(r.figures) == 0 || string(drawn) != r.chart() {
		t.Errorf("the chart does not show the table's %d figures (error %v); run go test -update in bench/", len(r.figures), err)
	}
}
