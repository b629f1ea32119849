package shard

import (
	"sync"
	"sync/atomic"

	"github.com/cubbymq/cubby/internal/fault"
)

// A call is the loop's side of a command, or of a job that the loop set itself.
type call struct {
	starter interface{ start(*loop) }
	inbox   *inbox
	burden  burden
	done    chan struct{}
	err     error

	// pending counts the parts that are not finished. At zero the call is
	// answered; the loop's own jobs run then instead.
	pending int
	then    func()

	abandoned bool
	onAbandon func()
}

func (c *call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// answer ends the call, from any goroutine. A storage failure overrides a
// refusal, which may have rested on changes that were never stored.
func (c *call) answer(failure error) {
	if failure != nil {
		c.err = failure
	}
	c.inbox.calls.Add(-1)
	c.inbox.bytes.Add(-int64(c.burden.bytes))
	close(c.done)
}

// A burden is how a command counts when the shard is busy. Acks and supersedes,
// which relieve it, have the zero burden and are refused last.
type burden struct {
	// bytes of new messages, which wait while checkpoints are behind.
	bytes int
	// lingers says that the command may wait for as long as its caller likes.
	lingers bool
	// unhurried says that its answer may wait a moment, to share a sync.
	unhurried bool
	// vital says that the command is never refused for load.
	vital bool
}

type deferrable interface{ burden() burden }

const (
	maxCalls          = 128 << 10
	maxSendingCalls   = 112 << 10
	maxLingeringCalls = 64 << 10
	maxSendingBytes   = 32 << 20
)

// An inbox is the only way into a loop.
type inbox struct {
	calls, bytes atomic.Int64 // admitted and not yet answered
	wake         chan struct{}

	mu    sync.Mutex
	queue []*call
	jobs  []func()
	// refusing is why no call is admitted, and closed says that no job is either.
	refusing error
	closed   bool
}

// closedInbox stands in for a loop while there is none.
func closedInbox(refusal error) *inbox { return &inbox{refusing: refusal, closed: true} }

func (in *inbox) admit(c *call) error {
	switch calls := in.calls.Load(); {
	case c.burden.vital:
	case c.burden.bytes > 0 && (calls >= maxSendingCalls || in.bytes.Load() >= maxSendingBytes):
		return fault.New(fault.Overloaded, "messages are arriving faster than they can be stored; slow down and retry")
	case c.burden.lingers && calls >= maxLingeringCalls, calls >= maxCalls:
		return fault.New(fault.Overloaded, "too many requests are waiting; retry shortly")
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.refusing != nil {
		return in.refusing
	}
	in.calls.Add(1)
	in.bytes.Add(int64(c.burden.bytes))
	in.queue = append(in.queue, c)
	in.signal()
	return nil
}

// post has the loop run job, unless it has stopped. Each poster has one job
// outstanding at most, which is what bounds them.
func (in *inbox) post(job func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed {
		in.jobs = append(in.jobs, job)
		in.signal()
	}
}

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// take swaps what has arrived for the emptied slices of the last take.
func (in *inbox) take(calls []*call, jobs []func()) ([]*call, []func()) {
	clear(calls)
	clear(jobs)
	in.mu.Lock()
	defer in.mu.Unlock()
	calls, in.queue = in.queue, calls[:0]
	jobs, in.jobs = in.jobs, jobs[:0]
	return calls, jobs
}

// refuse turns later calls away, while the loop finishes those that it has.
func (in *inbox) refuse(refusal error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusing = refusal
}

// close refuses every later call, and returns those that are still waiting.
func (in *inbox) close(refusal error) []*call {
	in.mu.Lock()
	defer in.mu.Unlock()
	waiting := in.queue
	in.refusing, in.closed, in.queue, in.jobs = refusal, true, nil, nil
	return waiting
}

func (in *inbox) refusal() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.refusing
}
