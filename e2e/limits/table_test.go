package limits

import (
	"go/ast"
	"go/parser"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	row       = regexp.MustCompile(`(?m)^\| (.+?) \| (.+?)(?: <!-- (.+) -->)? \|.*\|.*\|$`)
	quantity  = regexp.MustCompile(`(less )?(\d(?:,?\d)*)(?: (KiB|MiB|ms|s|minute|hour|day)s?\b)?`)
	limitName = regexp.MustCompile(`\.[Mm]ax[A-Z]`)
	refusers  = regexp.MustCompile(`^fault\.New$|\.(refuse|fail|check(Count|Duration|Label))$`)
	units     = map[string]int64{
		"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "ms": int64(time.Millisecond), "s": int64(time.Second),
		"minute": int64(time.Minute), "hour": int64(time.Hour), "day": int64(24 * time.Hour),
	}
)

// numbers returns those in a cell, in bytes and nanoseconds. A bare 0 or 1 is not one.
func numbers(cell string) (found []string) {
	var last int64
	for _, match := range quantity.FindAllStringSubmatch(cell, -1) {
		n, _ := strconv.ParseInt(strings.ReplaceAll(match[2], ",", ""), 10, 64)
		if n *= units[match[3]]; match[1] != "" {
			n, found = last-n, found[:len(found)-1]
		}
		if last = n; n > 1 {
			found = append(found, strconv.FormatInt(n, 10))
		}
	}
	return found
}

func TestTheTableAndTheCodeAgree(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	code, listed := readSource(t), map[string]bool{}
	for _, cells := range row.FindAllStringSubmatch(string(page), -1) {
		list, err := parser.ParseExpr("list(" + cells[3] + ")")
		if err != nil {
			t.Fatalf("%s: %v", cells[1], err)
		}
		var values []string
		for _, e := range list.(*ast.CallExpr).Args {
			values, listed[name("", e)] = append(values, code.evaluate("", e).ExactString()), true
		}
		if stated := numbers(cells[2]); !slices.Equal(stated, values) {
			t.Errorf("%s: the table says %v, and %q is %v", cells[1], stated, cells[3], values)
		}
	}

	used := code.limitsInRefusals()
	if !used["broker.MaxMessageBytes"] || !used["mqtt.maxAliases"] {
		t.Errorf("the search for refusals has found only %v", used)
	}
	for limit := range used {
		// One that only repeats another constant is listed as that.
		pkg, _, _ := strings.Cut(limit, ".")
		if same := name(pkg, code.values[limit]); !listed[limit] && (same == "" || !listed[same]) {
			t.Errorf("a refusal names %s, which docs/limits.md lacks", limit)
		}
	}
}

// limitsInRefusals returns the constants named like limits that some refusal is worded with.
func (s *source) limitsInRefusals() map[string]bool {
	used := map[string]bool{}
	for pkg, files := range s.files {
		note := func(node ast.Node) bool {
			e, _ := node.(ast.Expr)
			full := name(pkg, e)
			if limitName.MatchString(full) && s.values[full] != nil {
				used[full] = true
			}
			return full == ""
		}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok && refusers.MatchString(name(pkg, call.Fun)) {
					ast.Inspect(call, note)
				}
			}
		}
	}
	return used
}
