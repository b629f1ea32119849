package main

import (
	"bytes"
	"compress/flate"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestEveryMailboxGetsOneMessageARound(t *testing.T) {
	for _, mailboxes := range []int{1, 100, 10_000} {
		names := map[string]int{}
		for sequence := range 2 * mailboxes {
			names[mailboxName(mailboxOf(sequence, mailboxes))]++
		}
		for name, n := range names {
			if n != 2 {
				t.Fatalf("of %d mailboxes, %s got %d messages in two rounds", mailboxes, name, n)
			}
		}
	}
}

func TestBodiesDoNotCompress(t *testing.T) {
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestCompression)
	for sequence := range 1000 {
		if _, err := packer.Write(newBody(sequence)); err != nil {
			t.Fatal(err)
		}
	}
	if err := packer.Close(); err != nil || packed.Len() < 1000*bodySize {
		t.Fatalf("packed into %d bytes, error %v", packed.Len(), err)
	}
}

func TestLedgerCountsRepeatsOnceAndFailsOnAHole(t *testing.T) {
	l := newLedger(2)
	for _, sequence := range []int{1, 0, 0, 3} {
		l.handle(newBody(sequence))
	}
	if err := l.await(t.Context(), 3); err != nil || l.count.Load() != 3 {
		t.Fatalf("counted %d, error %v", l.count.Load(), err)
	}
	l.handle(newBody(4))
	if err := l.await(t.Context(), 4); err == nil {
		t.Fatal("message 4 was accepted without message 2")
	}
}

func TestReport(t *testing.T) {
	var lines bytes.Buffer
	r := results{lines: &lines}
	for _, value := range []float64{9000, 1000, 2000} {
		r.record("publish-10k", "cubby", value, "msg/s", "")
	}
	r.record("publish-10k", "redis", 1600, "msg/s", "")
	r.record("publish-10k", "nats-nosync", 1000, "msg/s", "")
	r.record("roundtrip", "cubby", 1, "msg/s", "")
	if err := r.finish(func(scenario string) bool { return scenario != "roundtrip" }); err != nil {
		t.Fatal(err)
	}
	first := `{"scenario":"publish-10k","system":"cubby","value":2000,"unit":"msg/s"}` + "\n"
	if !strings.HasPrefix(lines.String(), first) || strings.Count(lines.String(), "\n") != 3 {
		t.Errorf("the JSON lines are:\n%s", &lines)
	}
	for _, row := range []string{
		"| `publish-10k` | msg/s | 2,000 | 1,600 | - | 1,000 | - |",
		"| `publish-10k` | redis | 1.25× | at least 1.5× | **missed** |",
		"| `publish-10k` | nats-nosync | 2.00× | above 1× | met |",
	} {
		if !strings.Contains(r.markdown(), row) {
			t.Errorf("no row %s in:\n%s", row, r.markdown())
		}
	}
	var chart struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(r.chart()), &chart); err != nil || len(chart.Rects) != 4 || chart.Rects[3].Width != "110.0" {
		t.Errorf("error %v in the chart:\n%s", err, r.chart())
	}
}

func TestPercentile(t *testing.T) {
	var values []float64
	for i := range 200 {
		values = append(values, float64(200-i))
	}
	if p50, p99 := median(values), p99(values); p50 != 100.5 || p99 != 198 {
		t.Fatalf("p50 %v, p99 %v", p50, p99)
	}
}

func TestQuickLeavesOutOnlyTheSlowestFigures(t *testing.T) {
	b := &bench{plan: newPlan(true, 1, 0, 0)}
	if err := b.choose("", ""); err != nil {
		t.Fatal(err)
	}
	// Each of these takes minutes, and the quick run has five.
	slow := []string{"idle-memory-10m", "restart-10m", "stock-normal", "lane-stuck", "lane-stuck-memory"}
	for _, target := range slices.Concat(targets, clusterTargets) {
		if b.wants(target.scenario) == (slices.Contains(slow, target.scenario) || strings.HasPrefix(target.scenario, onPostgres)) {
			t.Errorf("%s is in the quick run: %v", target.scenario, b.wants(target.scenario))
		}
	}
}

func TestFilters(t *testing.T) {
	b := &bench{plan: newPlan(false, 1, 0, 0)}
	if err := b.choose("*-10m", ""); err != nil || len(b.chosen()) != 1 || !slices.Equal(b.chosen()[0].systems, []string{"cubby"}) {
		t.Errorf("chose %v, error %v", b.chosen(), err)
	}
	for _, bad := range [][2]string{{"publish", ""}, {"", "kafka"}, {"supersede-1", "redis"}} {
		if b.choose(bad[0], bad[1]) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestMissingInstallerIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	b := &bench{root: t.TempDir()}
	err := errors.Join(b.installRedis(t.Context()), b.installRocketMQ(t.Context()))
	if err == nil || !strings.Contains(err.Error(), "needs micromamba") || !strings.Contains(err.Error(), "needs mvn") {
		t.Fatalf("got %v", err)
	}
}
