package cli

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// caretReach is how many characters are shown on each side of a fault, so that a
// long condition does not wrap away from its caret.
const caretReach = 36

// pointAt adds to the refusal of a filter or a match its text, with a caret under
// the fault. It returns any other error as it is.
func pointAt(err error, condition string) error {
	problem, ok := errors.AsType[*wire.Problem](err)
	if !ok || problem.Position < 1 {
		return err
	}
	text := []rune(condition)
	for i, r := range text {
		if unicode.IsSpace(r) {
			text[i] = ' '
		}
	}
	at := min(problem.Position-1, len(text))
	from, to := max(at-caretReach, 0), min(at+caretReach, len(text))
	before, after := safe(string(text[from:at])), safe(string(text[at:to]))
	if from > 0 {
		before = "…" + before
	}
	if to < len(text) {
		after += "…"
	}
	return fmt.Errorf("%w\n  %s%s\n  %s^", err, before, after, strings.Repeat(" ", uniseg.StringWidth(before)))
}
