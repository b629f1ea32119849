package cli

import (
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestTheCaretStandsUnderTheFault(t *testing.T) {
	long := strings.Repeat("x", 100)
	for _, c := range []struct {
		condition string
		position  int
		shown     string
		column    int
	}{
		{"a = ", 5, "a = ", 4},
		{"a =\n\t!", 6, "a =  !", 5},
		{"a = '日本' !", 10, "a = '日本' !", 11},
		{"a = 'e\u0301' !", 10, "a = 'e\u0301' !", 8},
		{"a = '\u202e' \x1b", 9, `a = '\u202e' \x1b`, 13},
		{long + "!" + long, 101, "…" + long[:caretReach] + "!" + long[:caretReach-1] + "…", caretReach + 1},
		{"a", 99, "a", 1},
	} {
		got := pointAt(&wire.Problem{Detail: "wrong", Position: c.position}, c.condition).Error()
		if want := "wrong\n  " + c.shown + "\n  " + strings.Repeat(" ", c.column) + "^"; got != want {
			t.Errorf("%q: got\n%s\nwant\n%s", c.condition, got, want)
		}
	}
}
