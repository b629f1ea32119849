package soak

import (
	"fmt"
	"slices"

	"github.com/cubbymq/cubby/e2e/faults"
)

// Leak is a resource that grows under a steady load, or stays when the load has gone.
const Leak faults.Kind = "something leaks"

const mebibyte = 1 << 20

// Usage is what the broker holds at one moment. Memory leaves out the simulated disk.
type Usage struct {
	// Heap is live after a collection. Resident also has stacks, and what Pebble takes from C.
	Heap, Resident int64
	Goroutines     int64
	// Descriptors are the system's, which are mostly sockets. Handles are open on the
	// simulated disk, which has Files files of Disk bytes, Rows of them outside the journal.
	Descriptors, Handles int64
	Files, Disk, Rows    int64
}

func (u Usage) String() string {
	return fmt.Sprintf("heap %.1f MiB, resident %.1f MiB, %d goroutines, %d descriptors, %d handles on %d files, disk %.1f MiB (rows %.1f)",
		float64(u.Heap)/mebibyte, float64(u.Resident)/mebibyte, u.Goroutines, u.Descriptors, u.Handles, u.Files,
		float64(u.Disk)/mebibyte, float64(u.Rows)/mebibyte)
}

// A gauge is one figure, and how much it may rise.
type gauge struct {
	name  string
	of    func(Usage) int64
	slack int64
}

// underLoad allows for requests under way and for caches that fill. The store may keep each
// of its files open, and a backlog adds files.
var underLoad = []gauge{
	{"heap", func(u Usage) int64 { return u.Heap }, 4 * mebibyte},
	{"resident memory", func(u Usage) int64 { return u.Resident }, 16 * mebibyte},
	{"goroutines", func(u Usage) int64 { return u.Goroutines }, 30},
	{"descriptors", func(u Usage) int64 { return u.Descriptors }, 15},
	{"handles beyond one for each file", func(u Usage) int64 { return max(u.Handles-u.Files, 0) }, 5},
}

// atRest allows for the journal's file and one spare, of 8 MiB each, and a third just begun.
var atRest = []gauge{
	{"heap", func(u Usage) int64 { return u.Heap }, 5 * mebibyte},
	{"goroutines", func(u Usage) int64 { return u.Goroutines }, 3},
	{"descriptors", func(u Usage) int64 { return u.Descriptors }, 0},
	{"handles", func(u Usage) int64 { return u.Handles }, 5},
	{"disk", func(u Usage) int64 { return u.Disk }, 26 * mebibyte},
	{"rows on disk", func(u Usage) int64 { return u.Rows }, 2 * mebibyte},
}

// CheckFlat compares the first and the last third of one process's samples under load.
func CheckFlat(samples []Usage) []faults.Violation {
	early, late := Ends(samples)
	return compare(underLoad, early, late)
}

// CheckRest compares a new broker with one whose clients have left and whose data has expired.
func CheckRest(fresh, used Usage) []faults.Violation { return compare(atRest, fresh, used) }

func compare(gauges []gauge, before, after Usage) (found []faults.Violation) {
	for _, g := range gauges {
		if from, to := g.of(before), g.of(after); to > from+g.slack {
			found = append(found, violation(Leak, "%s rose from %d to %d, and may rise by %d", g.name, from, to, g.slack))
		}
	}
	return found
}

// Ends returns the medians of the first and the last third of at least three samples.
func Ends(samples []Usage) (early, late Usage) {
	third := len(samples) / 3
	return median(samples[:third]), median(samples[len(samples)-third:])
}

func (u *Usage) figures() []*int64 {
	return []*int64{&u.Heap, &u.Resident, &u.Goroutines, &u.Descriptors, &u.Handles, &u.Files, &u.Disk, &u.Rows}
}

func median(samples []Usage) (m Usage) {
	for i, figure := range m.figures() {
		var values []int64
		for _, s := range samples {
			values = append(values, *s.figures()[i])
		}
		slices.Sort(values)
		*figure = values[len(values)/2]
	}
	return m
}
