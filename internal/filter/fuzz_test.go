package filter_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/filter"
)

// compileAny returns the condition of any text, or false if it was properly refused.
// Its canonical text must stand for the same.
func compileAny(t *testing.T, compile compiler, text string, messages ...labels) (*filter.Condition, bool) {
	c, err := compile(text)
	if err != nil {
		fault, ok := errors.AsType[*filter.Error](err)
		if !ok || c != nil || fault.Position < 1 || fault.Position > utf8.RuneCountInString(text)+1 {
			t.Fatalf("%q: got %v, want a position in the text or at its end", text, err)
		}
		if !utf8.ValidString(fault.Problem) || strings.ContainsFunc(fault.Problem, unicode.IsControl) {
			t.Fatalf("%q: the problem %q is not fit to print", text, fault.Problem)
		}
		return nil, false
	}
	if len(text) > filter.MaxBytes || !utf8.ValidString(text) {
		t.Fatalf("%q was accepted", text)
	}
	again := mustCompile(t, compile, c.String())
	if again.String() != c.String() {
		t.Fatalf("%q became %q, and then %q", text, c, again)
	}
	for _, m := range messages {
		if c.Matches(m) != again.Matches(m) {
			t.Fatalf("%q and %q differ on %v", text, c, m)
		}
	}
	return c, true
}

func FuzzTags(f *testing.F) {
	for _, text := range []string{"", "*", "paid", " paid || shipped ", "a|||b", "||", "a||*", "é\xff"} {
		f.Add(text, "paid")
	}
	f.Fuzz(func(t *testing.T, text, tag string) {
		m := labels{filter.TagProperty: tag}
		c, ok := compileAny(t, filter.Tags, text, m, labels{})
		if !ok || c == nil {
			return
		}
		isTag := func(part string) bool { return tag != "" && strings.TrimSpace(part) == tag }
		if want := slices.ContainsFunc(strings.Split(text, "||"), isTag); c.Matches(m) != want {
			t.Fatalf("%q matches %q: got %t, want %t", text, tag, !want, want)
		}
	})
}

func FuzzSQL(f *testing.F) {
	for _, text := range []string{
		"", "a = 'it''s' OR NOT (a <> -1.5e+3 AND n >= 5L)", "a IS NOT NULL and TAGS not in ('x', 'y')", "a NOT BETWEEN .5 AND n",
		"a CONTAINS 'x' OR a STARTSWITH '' OR a ENDSWITH 'é'", "TRUE = a OR FALSE", "a = NULL", "((a", "a = 'x", "a != 1", "1e",
	} {
		f.Add(text, "5")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		m := labels{"a": value}
		c, ok := compileAny(t, filter.SQL, text, m, order, labels{})
		if !ok || c == nil {
			return
		}
		// Only a limit can refuse the negation.
		if negation, err := filter.SQL("NOT (" + text + ")"); err == nil && negation.Matches(m) && c.Matches(m) {
			t.Fatalf("%q matches %v, and so does its negation", text, m)
		} else if err != nil && !strings.Contains(err.Error(), "the limit is") && !strings.Contains(err.Error(), "nested") {
			t.Fatalf("the negation of %q: %v", text, err)
		}
	})
}
