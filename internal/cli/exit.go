package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
)

const (
	exitOK              = 0
	exitFailed          = 1 // the broker refused, or the work failed
	exitUsage           = 2 // the command line or a CUBBY_ variable is wrong
	exitUnreachable     = 3 // the broker gave no answer
	exitUnauthenticated = 4 // the key or token is missing, wrong, revoked or expired
	exitForbidden       = 5 // it has no grant for this
)

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	switch {
	case errors.As(err, new(usageError)):
		return exitUsage
	case errors.As(err, new(*unreachableError)):
		return exitUnreachable
	case codeOf(err) == fault.Unauthenticated:
		return exitUnauthenticated
	case codeOf(err) == fault.Forbidden:
		return exitForbidden
	default:
		return exitFailed
	}
}

// interruptible is for commands that must tidy up. The context ends at Ctrl-C
// or SIGTERM, and a second signal ends the process. From here on a closed pipe
// is an error from Write instead of sudden death.
func interruptible(parent context.Context) context.Context {
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(parent)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "cubby: stopped at once by a second signal")
		os.Exit(exitFailed)
	}()
	return ctx
}

// sleep ends early, with the cause, if ctx does.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// unlessFinished drops an error that only says the user has seen enough: they
// interrupted, or the reader of a pipe went away, as head does.
func unlessFinished(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
