package filter

import (
	"fmt"
	"slices"
	"strings"
)

// A parser turns tokens into a test, by this grammar:
//
//	disjunction = conjunction { OR conjunction }
//	conjunction = factor { AND factor }
//	factor      = NOT factor | "(" disjunction ")" | TRUE | FALSE | operand predicate
//	predicate   = comparison operand | IS [NOT] NULL | [NOT] BETWEEN operand AND operand
//	            | [NOT] IN "(" string { "," string } ")"
//	            | [NOT] (CONTAINS | STARTSWITH | ENDSWITH) string
//
// After the first fault it sees only the end, so callers need not check.
type parser struct {
	text   string
	tokens []token
	depth  int
	err    error
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(text string) bool {
	found := p.peek().kind == symbol && p.peek().text == text
	if found {
		p.next()
	}
	return found
}

func (p *parser) require(text string) {
	if !p.accept(text) {
		p.expected(text)
	}
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err, p.tokens = errorAt(p.text, offset, format, args...), p.tokens[len(p.tokens)-1:]
	}
}

func (p *parser) expected(what string) {
	t, found := p.peek(), "the end"
	if t.kind != end {
		found = fmt.Sprintf("%.40q", t.text)
	}
	if t.kind == name && strings.EqualFold(t.text, "LIKE") {
		found += "; use CONTAINS, STARTSWITH or ENDSWITH"
	}
	p.fail(t.offset, "expected %s, but found %s", what, found)
}

func (p *parser) disjunction() test { return p.series("OR", p.conjunction, yes) }
func (p *parser) conjunction() test { return p.series("AND", p.factor, no) }

func (p *parser) series(word string, part func() test, decisive truth) test {
	parts := []test{part()}
	for p.accept(word) {
		parts = append(parts, part())
	}
	return join(decisive, parts...)
}

func (p *parser) factor() test {
	if p.depth++; p.depth > MaxDepth+1 {
		p.fail(p.peek().offset, "this is nested more than %d deep", MaxDepth)
	}
	defer func() { p.depth-- }()
	if p.accept("NOT") {
		return not(p.factor())
	}
	if p.accept("(") {
		inner := p.disjunction()
		p.require(")")
		return inner
	}
	left := p.operand()
	if left.literal.kind == boolean && !p.isAtComparison() {
		return func(Labels) truth { return truthOf(left.literal.text == "TRUE") }
	}
	return p.predicate(left)
}

var comparisons = map[string]func(order int) bool{
	"<": func(order int) bool { return order < 0 }, "<=": func(order int) bool { return order <= 0 },
	">": func(order int) bool { return order > 0 }, ">=": func(order int) bool { return order >= 0 },
}

var searches = map[string]func(text, part string) bool{
	"CONTAINS": strings.Contains, "STARTSWITH": strings.HasPrefix, "ENDSWITH": strings.HasSuffix,
}

func (p *parser) isAtComparison() bool {
	t := p.peek()
	return t.kind == symbol && (t.text == "=" || t.text == "<>" || comparisons[t.text] != nil)
}

func (p *parser) predicate(left operand) test {
	switch {
	case p.accept("="):
		return equal(left, p.operand())
	case p.accept("<>"):
		return not(equal(left, p.operand()))
	case p.isAtComparison():
		holds := comparisons[p.next().text]
		return ordered(p.numeric(left), p.numeric(p.operand()), holds)
	case p.accept("IS"):
		negated := p.accept("NOT")
		p.require("NULL")
		return negateIf(negated, isNull(left))
	}

	negated := p.accept("NOT")
	switch t := p.peek(); {
	case p.accept("BETWEEN"):
		left, low := p.numeric(left), p.numeric(p.operand())
		p.require("AND")
		high := p.numeric(p.operand())
		return negateIf(negated, join(no, ordered(left, low, comparisons[">="]), ordered(left, high, comparisons["<="])))
	case p.accept("IN"):
		return negateIf(negated, isAmong(left, p.strings()))
	case t.kind == symbol && searches[t.text] != nil:
		p.next()
		part := p.string()
		return negateIf(negated, onText(left, func(text string) bool { return searches[t.text](text, part) }))
	default:
		p.expected("a comparison, such as =, >, IN or IS NULL")
		return nil
	}
}

func (p *parser) string() string {
	if p.peek().kind != quoted {
		p.expected("text in single quotes")
	}
	return p.next().text
}

// strings returns a list in parentheses, sorted.
func (p *parser) strings() []string {
	p.require("(")
	list := []string{p.string()}
	for p.accept(",") {
		list = append(list, p.string())
	}
	p.require(")")
	slices.Sort(list)
	return list
}

func (p *parser) operand() operand {
	t := p.peek()
	o := operand{offset: t.offset}
	switch {
	case t.kind == name:
		o.property = p.next().text
	case t.kind == quoted:
		o.literal = value{kind: text, text: p.next().text}
	case p.accept("TRUE"), p.accept("FALSE"):
		o.literal = value{kind: boolean, text: t.text}
	case p.accept("NULL"):
	case p.accept("-"):
		o.literal = p.number("-")
	case p.accept("+"), t.kind == numeral:
		o.literal = p.number("")
	default:
		p.expected("a property or a value")
	}
	return o
}

func (p *parser) number(sign string) value {
	if p.peek().kind != numeral {
		p.expected("a number")
	}
	t := p.next()
	n := parseNumber(sign + strings.TrimSuffix(strings.ToUpper(t.text), "L")) // Java's mark of a long
	if n.kind == null {
		p.fail(t.offset, "%.40q is not a number", t.text)
	}
	return n
}

// numeric refuses a value that has no order.
func (p *parser) numeric(o operand) operand {
	if o.property == "" {
		if o.literal = o.literal.asNumber(); o.literal.kind == null {
			p.fail(o.offset, "only numbers have an order")
		}
	}
	return o
}
