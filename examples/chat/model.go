package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A model returns the token that follows those it has said, or "" at the end.
type model func(ctx context.Context, prompt string, hints, said []string) (string, error)

// A script stands in for a model. It counts up to the first number in the prompt, so
// that a lost or doubled token shows, and what it counts is the latest hint.
type script struct{ pace time.Duration }

var number = regexp.MustCompile(`\d+`)

func (s script) next(ctx context.Context, prompt string, hints, said []string) (string, error) {
	select {
	case <-time.After(s.pace):
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	last, err := strconv.Atoi(number.FindString(prompt))
	if err != nil {
		last = 200
	}
	opening := strings.Fields("I am only a script, so I count:")
	switch n := len(said) - len(opening) + 1; {
	case n < 1:
		return opening[len(said)] + " ", nil
	case n > last:
		return "", nil
	case len(hints) > 0:
		return fmt.Sprintf("%d %s, ", n, hints[len(hints)-1]), nil
	default:
		return fmt.Sprintf("%d, ", n), nil
	}
}
