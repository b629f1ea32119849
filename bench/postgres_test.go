package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnOutageLastsUntilTheLastStallOfAnyShard(t *testing.T) {
	at := func(ms int) time.Time { return time.UnixMilli(int64(ms)) }
	probes := func(ms ...int) (all []probe) {
		for pair := range slices.Chunk(ms, 2) {
			all = append(all, probe{at(pair[0]), at(pair[1])})
		}
		return all
	}
	healthy := probes(0, 990, 1005, 1008, 1030, 1035, 1055, 1060) // slow only before the signal
	for _, c := range []struct {
		name         string
		probes       []probe
		resumed, gap time.Duration
	}{
		{"no stall", healthy, 35, 27},
		{"one stall", probes(995, 4000, 4020, 4025, 4045, 4050), 3025, 3000},
		{"a second stall", probes(1020, 4000, 4020, 4025, 4045, 6000, 6020, 6025), 5000, 3000},
	} {
		o := outage{signalled: at(1000), gone: at(1010), probes: [][]probe{healthy, c.probes}}
		if o.resumedAfter() != c.resumed*time.Millisecond || o.longestGap() != c.gap*time.Millisecond {
			t.Errorf("%s: resumed after %s, longest gap %s", c.name, o.resumedAfter(), o.longestGap())
		}
	}
}

func TestChurnIsJudgedOnThroughputAndOnSize(t *testing.T) {
	for _, c := range []struct {
		name             string
		messages, tables func(minute int) int
		trend, growth    string
	}{
		{"steady", func(int) int { return 100 }, func(m int) int { return min(m, 3) }, "1.00× | at least 0.9× | met", "1.00× | at most 1.2× | met"},
		{"slowing", func(m int) int { return 13 - m }, func(int) int { return 3 }, "0.400× | at least 0.9× | **missed**", "1.00× | at most 1.2× | met"},
		{"bloating", func(int) int { return 100 }, func(m int) int { return m }, "1.00× | at least 0.9× | met", "1.50× | at most 1.2× | **missed**"},
	} {
		var periods churnPeriods
		for minute := 1; minute <= 10; minute++ {
			periods = append(periods, churnPeriod{cost{messages: c.messages(minute), elapsed: time.Minute}, counts{Bytes: 1}, footprint{tables: c.tables(minute)}})
		}
		var r results
		periods.record(&r, "cubby-3")
		if err := r.finish(func(string) bool { return true }); err != nil {
			t.Fatal(err)
		}
		for _, row := range []string{"`pg-churn-trend` on cubby-3 | earlier in the run | " + c.trend, "`pg-churn-growth` on cubby-3 | earlier in the run | " + c.growth} {
			if !strings.Contains(r.markdown(), row) {
				t.Errorf("%s: no row %s in:\n%s", c.name, row, r.markdown())
			}
		}
	}
}

// A countingPublisher notes how many messages each mailbox is sent.
type countingPublisher map[int]int

func (p countingPublisher) send(mailbox int, _ []byte) error {
	p[mailbox]++
	return nil
}

func (countingPublisher) close() {}

func TestChurnKeepsMovingToNewMailboxes(t *testing.T) {
	const width, generations = 100, 5
	got := countingPublisher{}
	out := sender{publisher: &movingPublisher{publisher: got, width: width}, mailboxes: width, confirmed: newTally()}
	for range generations * churnRounds * width {
		if err := out.next(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	for mailbox, n := range got {
		if n != churnRounds || len(got) != generations*width {
			t.Fatalf("of %d mailboxes, %d got %d messages", len(got), mailbox, n)
		}
	}
}

func TestFiguresOnPostgresHaveTheirOwnTable(t *testing.T) {
	r := results{figures: []figure{
		{"pg-publish-10k", "cubby", 300, "msg/s"}, {"pg-publish-10k", "cubby-3", 120, "msg/s"}, {"pg-publish-10k", "table", 100, "msg/s"},
	}}
	const want = "| Scenario | Unit | cubby | cubby-3 | table | table-bare |\n|---|---|--:|--:|--:|--:|\n" +
		"| `pg-publish-10k` | msg/s | 300 | 120 | 100 | - |\n\n" +
		"| Scenario | Against | Cubby | Target | |\n|---|---|--:|---|---|\n" +
		"| `pg-publish-10k` | table | 3.00× | at least 1.5× | met |\n" +
		"| `pg-publish-10k` on cubby-3 | cubby | 0.400× | at least 0.5× | **missed** |\n"
	if got := r.markdown(); got != want {
		t.Fatalf("got:\n%s", got)
	}
}
