//go:build soak

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/faults"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// patience bounds every wait. It is far above what a loaded machine needs, so reaching it
// means that something is stuck.
const patience = 3 * time.Minute

// A run is one soak: the broker, its clients, and what they have found.
type run struct {
	t      *testing.T
	broker *subject
	origin time.Time

	// ctx ends at the first finding, and then every goroutine that waits or calls exits.
	ctx   context.Context
	abort context.CancelFunc
	// Producers finish what they have begun when producing ends. Consumers then end with consuming.
	producing, consuming         context.Context
	stopProducing, stopConsuming context.CancelFunc
	producers, consumers         sync.WaitGroup

	web      *http.Client
	native   *client.Client
	rocketMQ pb.MessagingServiceClient
	pairs    []*plainPair

	serial atomic.Int64
	// jumps is raised before and after each jump of the clock.
	jumps atomic.Int64
	// steady is locked for a jump.
	steady sync.RWMutex

	mu       sync.Mutex
	findings []faults.Violation
	tally    map[string]int64
	talks    map[string]*talk
	// ended says when each conversation was over.
	ended map[string]time.Duration
}

func newRun(t *testing.T, plant string) *run {
	r := &run{
		t: t, broker: startSubject(t, plant), origin: time.Now(),
		web:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4}},
		tally: map[string]int64{}, talks: map[string]*talk{}, ended: map[string]time.Duration{},
	}
	r.ctx, r.abort = context.WithCancel(t.Context())
	r.producing, r.stopProducing = context.WithCancel(r.ctx)
	r.consuming, r.stopConsuming = context.WithCancel(r.ctx)
	return r
}

func (r *run) now() time.Duration { return time.Since(r.origin) }

func (r *run) name(prefix string) string { return fmt.Sprint(prefix, "-", r.serial.Add(1)) }

func (r *run) count(what string, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally[what] += int64(n)
}

func (r *run) counts() map[string]int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.tally)
}

// The findings that need no history.
const (
	stalled    faults.Kind = "the broker stopped serving"
	misbehaved faults.Kind = "an answer is not the one that the rules give"
)

// report ends the run, and the caller's goroutine, if there are violations. What follows
// from the end itself is left out.
func (r *run) report(found []faults.Violation) {
	if len(found) == 0 {
		return
	}
	r.mu.Lock()
	if r.ctx.Err() == nil {
		r.findings = found
		r.abort()
	}
	r.mu.Unlock()
	runtime.Goexit()
}

func (r *run) fail(kind faults.Kind, format string, args ...any) {
	r.report([]faults.Violation{violation(kind, format, args...)})
}

func (r *run) must(err error) {
	if err != nil {
		r.fail(misbehaved, "%v", err)
	}
}

// await repeats try until it succeeds.
func (r *run) await(what string, try func() error) {
	for began, rest := time.Now(), 20*time.Millisecond; ; rest = min(rest*3/2, 300*time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if !pause(r.ctx, rest) || time.Since(began) > patience {
			r.fail(stalled, "waited %v for %s: %v", patience, what, err)
		}
	}
}

// awaitMore waits for a tally to rise.
func (r *run) awaitMore(what string) {
	before := r.counts()[what]
	r.await("more "+what, func() error { return unless(r.counts()[what] > before, "there are none") })
}

func unless(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// repeat calls step, with random pauses of up to most between, until ctx ends.
func repeat(ctx context.Context, most time.Duration, step func()) {
	for pause(ctx, rand.N(most)) {
		step()
	}
}

func oneIn(n int) bool { return rand.N(n) == 0 }
