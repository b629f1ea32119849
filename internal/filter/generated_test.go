package filter_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// FuzzGeneratedSQL builds a message and a condition from a list of choices, works out
// what the condition must come to as it goes, and compares.
func FuzzGeneratedSQL(f *testing.F) {
	dice := rand.NewChaCha8([32]byte{})
	for range 300 {
		choices := make([]byte, 100)
		_, _ = dice.Read(choices) // it cannot fail
		f.Add(choices)
	}
	f.Fuzz(func(t *testing.T, choices []byte) {
		g := &generator{choices: choices, message: labels{}}
		for _, name := range names[1:] {
			g.message[name] = choose(g, slices.Concat(numbers, words)...)
		}
		e := g.expression(4)
		if got, want := evaluate(t, e.text, g.message), []truth{no, unknown, yes}[e.rank]; got != want {
			t.Fatalf("%s is %s of %q, want %s", e.text, got, g.message, want)
		}
	})
}

var (
	names   = []string{"absent", "a", "b", "TAGS"}
	numbers = []string{"0", "1", "-1", "1.0", "2.5", "10", "1e1", "9007199254740992", "9007199254740993"}
	words   = []string{"", "x", "xy", "X", "it's", "true", "FALSE", "1x", "AND"}
	numeral = regexp.MustCompile(`^-?[0-9.]+(e[0-9]+)?$`)
)

type generator struct {
	choices []byte
	message labels
}

func choose[T any](g *generator, options ...T) T {
	if len(g.choices) == 0 {
		return options[0]
	}
	choice := int(g.choices[0])
	g.choices = g.choices[1:]
	return options[choice%len(options)]
}

// A rank is a truth in the order that makes AND the least, and OR the greatest.
type rank int

const (
	rankNo rank = iota
	rankUnknown
	rankYes
)

func rankOf(known, holds bool) rank {
	switch {
	case !known:
		return rankUnknown
	case holds:
		return rankYes
	default:
		return rankNo
	}
}

type expression struct {
	text  string
	rank  rank
	binds int // how tightly: OR is 0, AND 1, and anything else 2
}

func (g *generator) keyword(word string) string {
	return choose(g, " "+word+" ", " "+strings.ToLower(word)+" ", "\n"+word+"\t")
}

func (g *generator) expression(depth int) expression {
	if depth == 0 {
		return g.predicate()
	}
	// part has parentheses only where they are needed, mostly.
	part := func(binds int) expression {
		e := g.expression(depth - 1)
		if e.binds < binds || choose(g, false, false, false, true) {
			e.text = "(" + e.text + ")"
		}
		return e
	}
	switch choose(g, "", "NOT", "AND", "OR") {
	case "NOT":
		e := part(2)
		return expression{g.keyword("NOT") + e.text, rankYes - e.rank, 2}
	case "AND":
		a, b := part(1), part(1)
		return expression{a.text + g.keyword("AND") + b.text, min(a.rank, b.rank), 1}
	case "OR":
		a, b := part(0), part(0)
		return expression{a.text + g.keyword("OR") + b.text, max(a.rank, b.rank), 0}
	default:
		return g.predicate()
	}
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// compare uses exact arithmetic.
func compare(value, operator, number string) rank {
	if !numeral.MatchString(value) {
		return rankUnknown
	}
	a, _ := new(big.Rat).SetString(value)
	b, _ := new(big.Rat).SetString(number)
	return rankOf(true, strings.Contains(operator, []string{"<", "=", ">"}[a.Cmp(b)+1]))
}

func (g *generator) predicate() expression {
	name := choose(g, names...)
	value, known := g.message[name]
	word, other, low, high := choose(g, words...), choose(g, words...), choose(g, numbers...), choose(g, numbers...)
	operator, boolean := choose(g, "=", "<>", "<", "<=", ">", ">="), choose(g, "true", "false")

	// Each form is given as it is, and negated.
	type form struct {
		plain, negated string
		rank           rank
	}
	withNot := func(keyword, rest string, r rank) form {
		return form{g.keyword(keyword) + rest, g.keyword("NOT") + g.keyword(keyword) + rest, r}
	}
	lower := strings.ToLower(value)
	opposite := map[string]string{"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
	f := choose(g,
		form{operator + low, opposite[operator] + low, compare(value, operator, low)},
		form{"=" + quote(word), " <> " + quote(word), rankOf(known, value == word)},
		form{" = " + boolean, "<>" + boolean, rankOf(lower == "true" || lower == "false", lower == boolean)},
		form{" IS NULL", " is not null", rankOf(true, !known)},
		withNot("BETWEEN", low+" AND "+high, min(compare(value, ">=", low), compare(value, "<=", high))),
		withNot("IN", fmt.Sprintf("(%s,%s)", quote(word), quote(other)), rankOf(known, value == word || value == other)),
		withNot("CONTAINS", quote(word), rankOf(known, strings.Contains(value, word))),
		withNot("STARTSWITH", quote(word), rankOf(known, strings.HasPrefix(value, word))),
		withNot("ENDSWITH", quote(word), rankOf(known, strings.HasSuffix(value, word))),
	)
	return choose(g, expression{name + f.plain, f.rank, 2}, expression{name + f.negated, rankYes - f.rank, 2})
}
