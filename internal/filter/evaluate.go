package filter

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A truth has three values. A missing property, or text that is not the number or
// boolean that it is compared with, gives unknown.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

type test func(Labels) truth

func not(t test) test { return func(m Labels) truth { return -t(m) } }

func negateIf(negated bool, t test) test {
	if negated {
		return not(t)
	}
	return t
}

// join is OR if yes is decisive, and AND if no is.
func join(decisive truth, parts ...test) test {
	if len(parts) == 1 {
		return parts[0]
	}
	return func(m Labels) truth {
		result := -decisive
		for _, part := range parts {
			switch part(m) {
			case decisive:
				return decisive
			case unknown:
				result = unknown
			}
		}
		return result
	}
}

type valueKind uint8

const (
	null valueKind = iota
	text
	boolean
	integer
	decimal
)

type value struct {
	kind    valueKind
	text    string
	integer int64
	decimal float64 // is set for an integer too
}

// parseNumber returns null for what is not a finite number in base ten.
func parseNumber(s string) value {
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		return value{kind: integer, text: s, integer: n, decimal: float64(n)}
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsInf(f, 0) || math.IsNaN(f) || strings.ContainsAny(s, "xX_") {
		return value{}
	}
	return value{kind: decimal, text: s, decimal: f}
}

func (v value) asNumber() value {
	switch v.kind {
	case text:
		return parseNumber(strings.TrimSpace(v.text))
	case boolean:
		return value{}
	default:
		return v
	}
}

func (v value) isBoolean() bool {
	return strings.EqualFold(v.text, "TRUE") || strings.EqualFold(v.text, "FALSE")
}

// compareNumbers keeps integers exact, since ids are often longer than a float holds.
func compareNumbers(a, b value, holds func(order int) bool) truth {
	switch a, b = a.asNumber(), b.asNumber(); {
	case a.kind == null || b.kind == null:
		return unknown
	case a.kind == integer && b.kind == integer:
		return truthOf(holds(cmp.Compare(a.integer, b.integer)))
	default:
		return truthOf(holds(cmp.Compare(a.decimal, b.decimal)))
	}
}

// An operand is a property, or without one, a literal.
type operand struct {
	property string
	literal  value
	offset   int
}

func property(name string) operand { return operand{property: name} }

func (o *operand) of(m Labels) value {
	if o.property == "" {
		return o.literal
	}
	if s, ok := m.Label(o.property); ok {
		return value{kind: text, text: s}
	}
	return value{}
}

func (o *operand) isNullLiteral() bool { return o.property == "" && o.literal.kind == null }

func isNull(o operand) test { return func(m Labels) truth { return truthOf(o.of(m).kind == null) } }

// equal reads = NULL as IS NULL, which is all that it can be meant as.
func equal(left, right operand) test {
	if left.isNullLiteral() {
		return isNull(right)
	}
	if right.isNullLiteral() {
		return isNull(left)
	}
	return func(m Labels) truth {
		switch a, b := left.of(m), right.of(m); {
		case a.kind == null || b.kind == null:
			return unknown
		case a.kind == text && b.kind == text:
			return truthOf(a.text == b.text)
		case (a.kind == boolean || b.kind == boolean) && a.isBoolean() && b.isBoolean():
			return truthOf(strings.EqualFold(a.text, b.text))
		default:
			return compareNumbers(a, b, func(order int) bool { return order == 0 })
		}
	}
}

func ordered(left, right operand, holds func(order int) bool) test {
	return func(m Labels) truth { return compareNumbers(left.of(m), right.of(m), holds) }
}

func onText(o operand, holds func(string) bool) test {
	return func(m Labels) truth {
		if v := o.of(m); v.kind != null {
			return truthOf(holds(v.text))
		}
		return unknown
	}
}

func isAmong(o operand, sorted []string) test {
	return onText(o, func(s string) bool {
		_, found := slices.BinarySearch(sorted, s)
		return found
	})
}
