package shard

import (
	"context"
	"errors"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
)

// A Command asks a shard for something whose result is an R.
type Command[R any] interface {
	run(e *loop, c *call, result *R)
}

// Done is the result of a command that has nothing to report.
type Done struct{}

// A Port is the way to a shard, which is the [Shard] itself unless it may be on
// another node.
type Port interface {
	// Submit takes an errand without waiting, and sees to it that it is answered.
	Submit(Errand)
	// Outwait is for an errand that found its shard changing hands. It reports, after
	// a moment, whether one that has been trying since then should try again.
	Outwait(ctx context.Context, since time.Time) bool
}

// An Errand is a [Future] as a [Port] sees it.
type Errand interface {
	// Command returns the command, and Result a pointer to the place for its result.
	Command() any
	Result() any
	// Bytes is the size of its new messages. Acks and supersedes have none.
	Bytes() int
	// SentAway says that it is not for a local shard, so that [Errand.Answer] will end
	// it, and abandon is to be called if its caller stops waiting.
	SentAway(abandon func())
	Answer(error)
	// Await is [Future.Wait] without the result.
	Await(context.Context) error

	asCall() *call
}

// A Future is a command on its way. Commands for one mailbox take effect in the
// order in which they were started, unless its shard changes hands meanwhile.
type Future[R any] struct {
	call
	command Command[R]
	result  R
	port    Port
	began   time.Time
	abandon func()
}

// Start hands a command to a shard without waiting.
func Start[R any](port Port, command Command[R]) *Future[R] {
	f := &Future[R]{command: command, port: port, began: time.Now()}
	f.done, f.starter = make(chan struct{}), f
	if d, ok := command.(deferrable); ok {
		f.burden = d.burden()
	}
	port.Submit(f)
	return f
}

// Do runs a command and waits for its result.
func Do[R any](ctx context.Context, port Port, command Command[R]) (R, error) {
	return Start(port, command).Wait(ctx)
}

func (f *Future[R]) start(e *loop) { f.command.run(e, &f.call, &f.result) }

// slowestRefusal is how long a shard that is changing hands may take to say so.
const slowestRefusal = 250 * time.Millisecond

// Wait returns the result once everything that it reflects is durable. If ctx
// ends first, the command may still take effect.
func (f *Future[R]) Wait(ctx context.Context) (R, error) {
	since := f.began
	for try := f; ; try = Start(f.port, f.command) {
		if err := try.Await(ctx); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			var none R
			return none, err
		}
		if f.burden.lingers && (try == f || time.Since(try.began) > slowestRefusal) { // it was being served
			since = time.Now()
		}
		if !fault.IsMoving(try.err) || !f.port.Outwait(ctx, since) {
			return try.result, try.err
		}
	}
}

// Await is part of [Errand].
func (f *Future[R]) Await(ctx context.Context) error {
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
	}
	if f.abandon != nil {
		f.abandon()
	} else if f.inbox != nil {
		f.inbox.post(func() {
			if f.abandoned = true; f.onAbandon != nil {
				f.onAbandon()
			}
		})
	}
	return ctx.Err()
}

// Command is part of [Errand].
func (f *Future[R]) Command() any { return f.command }

// Result is part of [Errand].
func (f *Future[R]) Result() any { return &f.result }

// Bytes is part of [Errand].
func (f *Future[R]) Bytes() int { return f.burden.bytes }

// SentAway is part of [Errand].
func (f *Future[R]) SentAway(abandon func()) { f.abandon = abandon }

// Answer is part of [Errand].
func (f *Future[R]) Answer(err error) {
	f.err = err
	close(f.done)
}

func (f *Future[R]) asCall() *call { return &f.call }
