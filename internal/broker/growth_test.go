//go:build unix

package broker_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
)

// BenchmarkGrowth lives through each of [growths] at its usual size and at ten times that,
// and reports what one item costs at each. It counts CPU time, which a busy machine changes
// far less than it does the clock's.
func BenchmarkGrowth(b *testing.B) {
	for _, g := range growths {
		b.Run(g.name, func(b *testing.B) {
			var usual, tenfold []usage
			for b.Loop() {
				usual, tenfold = append(usual, measure(b, g.usual, g.live)), append(tenfold, measure(b, 10*g.usual, g.live))
			}
			b.ReportMetric(0, "ns/op")
			median(usual).report(b, g.usual, "1x")
			median(tenfold).report(b, 10*g.usual, "10x")
		})
	}
}

type usage struct {
	cpu             time.Duration
	allocated, kept int64
}

// median picks by CPU time.
func median(runs []usage) usage {
	slices.SortFunc(runs, func(a, b usage) int { return cmp.Compare(a.cpu, b.cpu) })
	return runs[len(runs)/2]
}

func (u usage) report(b *testing.B, items int, size string) {
	b.ReportMetric(float64(u.cpu.Microseconds())/float64(items), "cpu-µs@"+size)
	b.ReportMetric(float64(u.allocated)/float64(items), "allocated-B@"+size)
	b.ReportMetric(float64(u.kept)/float64(items), "kept-B@"+size)
}

// A subject is a broker with the default settings, in a folder, used with root's key.
type subject struct {
	*broker.Broker
	b      *testing.B
	ctx    context.Context
	folder string
	store  *pebblestore.Store
	// spent leaves out what measuring costs.
	spent, since usage
}

func measure(b *testing.B, items int, live func(*subject, int)) usage {
	s := &subject{b: b, folder: b.TempDir()}
	s.open()
	// The first key pays for stretching the root secret.
	s.ok(errOf2(s.CreateKey(s.ctx, "first", granting(on(access.Read, topic)))))
	runtime.GC()
	runtime.GC() // pools keep the last subject's memory through one
	s.since = s.read()
	live(s, items)
	s.stopMeter()
	s.close()
	return s.spent
}

func (s *subject) read() usage {
	var process syscall.Rusage
	var heap runtime.MemStats
	s.ok(syscall.Getrusage(syscall.RUSAGE_SELF, &process))
	runtime.ReadMemStats(&heap)
	return usage{time.Duration(process.Utime.Nano() + process.Stime.Nano()), int64(heap.TotalAlloc), int64(heap.HeapAlloc + heap.StackInuse)}
}

func (s *subject) stopMeter() {
	now := s.read()
	s.spent.cpu += now.cpu - s.since.cpu
	s.spent.allocated += now.allocated - s.since.allocated
}

// weigh notes the memory that is in use, once everything has been made.
func (s *subject) weigh() {
	s.stopMeter()
	runtime.GC()
	before := s.since.kept
	s.since = s.read()
	s.spent.kept = s.since.kept - before
}

func (s *subject) open() {
	const rootSecret = "a root secret for the benchmark"
	var err error
	s.store, err = pebblestore.Open(s.folder, pebblestore.Options{})
	s.ok(err)
	s.Broker, err = broker.Open(s.b.Context(), s.store, broker.Options{AutoCreate: true, RootSecret: rootSecret})
	s.ok(err)
	root, err := s.SignIn(access.Credentials{Key: access.Root, Secret: rootSecret})
	s.ok(err)
	s.ctx = access.NewContext(s.b.Context(), root)
}

func (s *subject) close() {
	s.ok(s.Close())
	s.ok(s.store.Close())
}

func (s *subject) ok(err error) {
	if s.b.Helper(); err != nil {
		s.b.Fatal(err)
	}
}

func (s *subject) want(what string, got, want int) {
	if s.b.Helper(); got != want {
		s.b.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func errOf2[A, B any](_ A, _ B, err error) error { return err }

func item(i int) string { return fmt.Sprintf("item-%07d", i) }

// each does n things, 64 at a time, as that many clients would.
func (s *subject) each(n int, do func(i int) error) {
	const clients = 64
	failures := make(chan error)
	for first := range clients {
		go func() {
			var err error
			for i := first; i < n && err == nil; i += clients {
				err = do(i)
			}
			failures <- err
		}()
	}
	for range clients {
		s.ok(<-failures)
	}
}

// listAll goes through a list to its end, in the largest pages.
func listAll[T any](s *subject, want int, list func(broker.Page) ([]T, string, error)) {
	s.b.Helper()
	found := 0
	for page := (broker.Page{Limit: broker.MaxBatch}); ; {
		items, next, err := list(page)
		s.ok(err)
		if found, page.After = found+len(items), next; next == "" {
			break
		}
	}
	s.want("items listed", found, want)
}
