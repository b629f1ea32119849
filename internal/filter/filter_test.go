package filter_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/filter"
)

type labels map[string]string

func (l labels) Label(name string) (string, bool) {
	value, ok := l[name]
	return value, ok
}

type compiler func(string) (*filter.Condition, error)

func mustCompile(t *testing.T, compile compiler, text string) *filter.Condition {
	t.Helper()
	c, err := compile(text)
	if err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return c
}

func wantFault(t *testing.T, compile compiler, text string, position int, mention string) {
	t.Helper()
	c, err := compile(text)
	fault, ok := errors.AsType[*filter.Error](err)
	if !ok || c != nil || fault.Position != position || !strings.Contains(fault.Problem, mention) {
		t.Errorf("%.80q: got %v, want a fault at character %d that mentions %q", text, err, position, mention)
	}
}

func TestTags(t *testing.T) {
	tags := []string{"paid", "shipped", "Paid", "two words", "été", "*"}
	for _, test := range []struct{ text, canonical, matches string }{
		{"paid", "paid", "paid"},
		{" shipped\t||paid || paid ", "paid||shipped", "paid,shipped"},
		{"|| paid |||| ", "paid", "paid"},
		{"two words||été", "two words||été", "two words,été"},
		{"pai||pa*", "pa*||pai", ""},
	} {
		c := mustCompile(t, filter.Tags, test.text)
		var matches []string
		for _, tag := range tags {
			if c.Matches(labels{filter.TagProperty: tag}) {
				matches = append(matches, tag)
			}
		}
		if got := strings.Join(matches, ","); got != test.matches || c.String() != test.canonical {
			t.Errorf("%q is %q and matches %q, want %q and %q", test.text, c, got, test.canonical, test.matches)
		}
		if c.Matches(labels{"paid": "paid"}) {
			t.Errorf("%q matches a message with no tag", test.text)
		}
	}
}

func TestNoConditionMatchesEverything(t *testing.T) {
	for _, c := range []*filter.Condition{
		mustCompile(t, filter.Tags, ""), mustCompile(t, filter.Tags, " * "), mustCompile(t, filter.SQL, ""), mustCompile(t, filter.SQL, " \n"),
	} {
		if c != nil || !c.Matches(labels{}) || c.String() != "" {
			t.Errorf("got the condition %q, want none", c)
		}
	}
}

func TestBadTagsAreRefusedWithAPosition(t *testing.T) {
	wantFault(t, filter.Tags, "a|b", 2, "||")
	wantFault(t, filter.Tags, "é || b | c", 8, "||")
	wantFault(t, filter.Tags, "a|||b", 4, "||")
	wantFault(t, filter.Tags, "a ||  *", 7, "alone")
	wantFault(t, filter.Tags, " || ", 1, "expected a tag")
	wantFault(t, filter.Tags, "ab\x00", 3, "control character")
	wantFault(t, filter.Tags, "é\xff", 2, "UTF-8")
}

func TestTheLimitOnLength(t *testing.T) {
	const limit = 4096 // as documented
	tag := strings.Repeat("x", limit)
	if !mustCompile(t, filter.Tags, tag).Matches(labels{filter.TagProperty: tag}) {
		t.Error("the longest tag does not match itself")
	}
	wantFault(t, filter.Tags, tag+"x", limit+1, "4097 bytes; the limit is 4096")
	wantFault(t, filter.Tags, tag[1:]+"é", limit, "4097 bytes")
	wantFault(t, filter.Tags, strings.Repeat("é", limit), limit/2+1, "8192 bytes")

	value := tag[len("a=''"):]
	if !mustCompile(t, filter.SQL, "a='"+value+"'").Matches(labels{"a": value}) {
		t.Error("the longest text does not match itself")
	}
	wantFault(t, filter.SQL, "a='"+value+"' ", limit+1, "the limit is 4096")
	wantFault(t, filter.SQL, strings.Repeat(" ", limit+1), limit+1, "the limit is 4096")
}

func TestTheLimitOnNesting(t *testing.T) {
	const limit = 32 // as documented
	for _, level := range []struct {
		opens, closes string
		depth         int
	}{{"(", ")", 1}, {"NOT ", "", 1}, {"NOT (", ")", 2}} {
		opens, closes := strings.Repeat(level.opens, limit/level.depth), strings.Repeat(level.closes, limit/level.depth)
		if !mustCompile(t, filter.SQL, opens+"a = 1"+closes).Matches(labels{"a": "1"}) {
			t.Errorf("the deepest nesting of %q does not match", level.opens)
		}
		wantFault(t, filter.SQL, opens+"(a = 1)"+closes, len(opens)+2, "more than 32 deep")
	}
	wantFault(t, filter.SQL, strings.Repeat("(", filter.MaxBytes), limit+2, "more than 32 deep")

	// A series is not nested, however long it is.
	if !mustCompile(t, filter.SQL, strings.Repeat("(NOT a=1) OR ", 300)+"a=1").Matches(labels{"a": "1"}) {
		t.Error("the last of a long series does not count")
	}
}
