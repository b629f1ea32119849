package filter_test

import (
	"fmt"
	"testing"

	"github.com/cubbymq/cubby/internal/filter"
)

type truth string

const (
	yes     truth = "true"
	no      truth = "false"
	unknown truth = "unknown"
)

// evaluate tells unknown from false by the negation, which is unknown too.
func evaluate(t *testing.T, text string, m labels) truth {
	t.Helper()
	holds, fails := mustCompile(t, filter.SQL, text).Matches(m), mustCompile(t, filter.SQL, "NOT ("+text+")").Matches(m)
	switch {
	case holds && fails:
		t.Fatalf("%s matches %v, and so does its negation", text, m)
	case holds:
		return yes
	case fails:
		return no
	}
	return unknown
}

var order = labels{
	filter.TagProperty: "paid", "region": "eu-west", "n": "5", "padded": " 05 ", "price": "9.5", "debt": "-3", "empty": "",
	"flag": "True", "owner": "O'Neil", "id": "9007199254740993", "größe": "1", "$a_1": "x", "hex": "0x10", "inf": "Inf", "nan": "NaN",
}

func TestEachOperator(t *testing.T) {
	for want, conditions := range map[truth][]string{
		yes: {
			"region = 'eu-west'", "'eu-west' = region", "region <> 'eu'", "TAGS = 'paid'", "empty = ''", "owner = 'O''Neil'",
			"größe = 1", "$a_1 = 'x'", "n = n", "1 = 1", "n=5", "\tn\n=\r5 ",
			"n = 5.0", "n = +5", "n = 5L", "n = 50e-1", "padded = 5", "debt = -3", "debt = - 3", "price > .5", "n <> 6",
			"n < 6", "n <= 5", "n > 4", "n >= 5", "n < 10", "n < '10'", "4 < n", "n < price", "debt < 0",
			"id = 9007199254740993", "id > 9007199254740992", "id < 1e30", "id > -9223372036854775808",
			"flag = TRUE", "flag <> FALSE", "true = flag", "TRUE",
			"absent IS NULL", "empty IS NOT NULL", "absent = NULL", "NULL <> n", "tags IS NULL", "Region IS NULL",
			"n BETWEEN 5 AND 5", "n BETWEEN debt AND price", "n NOT BETWEEN 6 AND 9", "n NOT BETWEEN 6 AND absent",
			"region IN ('us', 'eu-west', 'asia')", "region NOT IN ('eu')",
			"region CONTAINS 'u-w'", "region CONTAINS ''", "region STARTSWITH 'eu'", "region ENDSWITH 'west'",
			"region NOT CONTAINS 'EU'", "region NOT STARTSWITH 'west'", "region NOT ENDSWITH 'eu'",
			"n between 1 and 9 And not region iS nUll",
		},
		no: {
			"region = 'EU-WEST'", "region <> 'eu-west'", "padded = '5'", "padded = n", "n = 6", "n <> 5",
			"n < 5", "n <= 4", "n > 5", "n >= 6", "id = 9007199254740992", "flag = FALSE", "flag = 'true'", "FALSE",
			"empty IS NULL", "absent IS NOT NULL", "n = NULL", "absent <> NULL",
			"n BETWEEN 6 AND 9", "n BETWEEN 1 AND 4", "n BETWEEN 9 AND 1", "n NOT BETWEEN 5 AND 9",
			"region IN ('eu', 'west')", "region NOT IN ('eu-west')",
			"region CONTAINS 'x'", "region STARTSWITH 'west'", "region ENDSWITH 'eu'",
			"region NOT CONTAINS '-'", "region NOT STARTSWITH 'eu'", "region NOT ENDSWITH 'west'",
		},
		unknown: {
			"absent = 'x'", "absent <> 'x'", "absent = absent", "absent = 1", "absent < 1", "absent >= 1", "absent = TRUE",
			"region = 1", "region <> 1", "region > 1", "empty = 0", "region < region", "hex = 16", "inf > 1", "nan <> 1",
			"n = TRUE", "region <> FALSE", "flag = 1",
			"absent BETWEEN 1 AND 9", "region NOT BETWEEN 1 AND 9", "n BETWEEN 1 AND absent",
			"absent IN ('x')", "absent NOT IN ('x')", "absent CONTAINS ''", "absent NOT STARTSWITH 'x'", "absent ENDSWITH 'x'",
		},
	} {
		for _, text := range conditions {
			if got := evaluate(t, text, order); got != want {
				t.Errorf("%s is %s, want %s", text, got, want)
			}
		}
	}
}

func TestLogicHasThreeValues(t *testing.T) {
	examples := map[truth]string{yes: "n = 5", no: "n = 6", unknown: "absent = 5"}
	for _, row := range []struct{ a, b, and, or truth }{
		{yes, yes, yes, yes}, {yes, unknown, unknown, yes}, {yes, no, no, yes},
		{unknown, yes, unknown, yes}, {unknown, unknown, unknown, unknown}, {unknown, no, no, unknown},
		{no, yes, no, yes}, {no, unknown, no, unknown}, {no, no, no, no},
	} {
		for word, want := range map[string]truth{"AND": row.and, "OR": row.or} {
			if got := evaluate(t, fmt.Sprintf("%s %s %s", examples[row.a], word, examples[row.b]), order); got != want {
				t.Errorf("%s %s %s is %s, want %s", row.a, word, row.b, got, want)
			}
		}
	}
}

func TestPrecedence(t *testing.T) {
	for text, want := range map[string]truth{
		"TRUE OR TRUE AND FALSE":      yes,
		"FALSE AND TRUE OR TRUE":      yes,
		"(TRUE OR TRUE) AND FALSE":    no,
		"NOT FALSE AND FALSE":         no,
		"NOT TRUE OR TRUE":            yes,
		"NOT n = 6":                   yes,
		"NOT NOT n = 6":               no,
		"n BETWEEN 1 AND 9 AND FALSE": no,
	} {
		if got := evaluate(t, text, order); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestBadSQLIsRefusedWithAPosition(t *testing.T) {
	for _, test := range []struct {
		text     string
		position int
		mention  string
	}{
		{"a", 2, "expected a comparison"},
		{"a = ", 5, "found the end"},
		{"= 1", 1, "a property or a value"},
		{"a == 1", 4, "a property or a value"},
		{"a != 1", 3, "use <> or NOT"},
		{`a = "x"`, 5, "single quotes"},
		{"a = 1 && b = 2", 7, "use AND"},
		{"a = 1 || b = 2", 7, "use OR"},
		{"a LIKE 'x%'", 3, "use CONTAINS"},
		{"a NOT like 'x%'", 7, "use CONTAINS"},
		{"a.b = 1", 2, "no meaning"},
		{"a = 1;", 6, "no meaning"},
		{"a = 1 AND", 10, "found the end"},
		{"a = 1 OR OR b = 2", 10, `found "OR"`},
		{"a = 1 b = 2", 7, "AND, OR or the end"},
		{"a = 1 = 1", 7, "AND, OR or the end"},
		{"a + 1 = 2", 3, "expected a comparison"},
		{"NOT", 4, "found the end"},
		{"()", 2, "a property or a value"},
		{"(a = 1", 7, "expected )"},
		{"a = 1)", 6, "AND, OR or the end"},
		{"a = 'x", 5, "never closed"},
		{"a = 'x''", 5, "never closed"},
		{"a = 5x", 5, "not a number"},
		{"a = 1.2.3", 5, "not a number"},
		{"a = 0x10", 5, "not a number"},
		{"a = 1_000", 5, "not a number"},
		{"a = 1e999", 5, "not a number"},
		{"a = -b", 6, "expected a number"},
		{"a > 'x'", 5, "only numbers"},
		{"TRUE < a", 1, "only numbers"},
		{"a <= NULL", 6, "only numbers"},
		{"a BETWEEN 1 AND 'z'", 17, "only numbers"},
		{"a BETWEEN 1 OR 2", 13, "expected AND"},
		{"a IS 1", 6, "expected NULL"},
		{"a NOT = 1", 7, "expected a comparison"},
		{"a IN 'x'", 6, "expected ("},
		{"a IN ()", 7, "single quotes"},
		{"a IN (1)", 7, "single quotes"},
		{"a IN ('x',)", 11, "single quotes"},
		{"a IN ('x' 'y')", 11, "expected )"},
		{"a CONTAINS b", 12, "single quotes"},
		{"größe = '日本' AND", 17, "found the end"},
		{"a = '\x1b'", 6, "control character"},
		{"é = '\xc3'", 6, "UTF-8"},
	} {
		wantFault(t, filter.SQL, test.text, test.position, test.mention)
	}
}
