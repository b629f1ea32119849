// Package filter compiles conditions on a message's tag and properties, in the two
// languages that RocketMQ has: a list of tags, and a subset of SQL92. It is pure.
package filter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/codec"
)

// The limits of a condition, which also bound the work of applying it.
const (
	MaxBytes = 4096
	MaxDepth = 32 // of parentheses and NOTs
)

// TagProperty is the name by which SQL92 reads the tag.
const TagProperty = "TAGS"

// Labels returns the value of a message's property, or of its tag for [TagProperty].
type Labels interface {
	Label(name string) (value string, ok bool)
}

// A Condition is compiled text. It never changes, so it is shared freely. The nil
// Condition matches everything.
type Condition struct {
	text   string
	isTags bool
	test   test
}

// Matches reports whether the condition is true. Unknown counts as false.
func (c *Condition) Matches(m Labels) bool { return c == nil || c.test(m) == yes }

// String returns the text in a form that is the same for trivial variations of it.
func (c *Condition) String() string {
	if c == nil {
		return ""
	}
	return c.text
}

func (c *Condition) code(coder *codec.Coder) {
	codec.Bool(coder, &c.isTags)
	codec.String(coder, &c.text)
}

// MarshalBinary returns what another node needs to compile the same condition.
func (c *Condition) MarshalBinary() ([]byte, error) { return codec.Encode(c.code), nil }

// UnmarshalBinary undoes MarshalBinary.
func (c *Condition) UnmarshalBinary(data []byte) error {
	if err := codec.Decode(data, c.code); err != nil {
		return err
	}
	compile := SQL
	if c.isTags {
		compile = Tags
	}
	compiled, err := compile(c.text)
	if compiled == nil {
		return cmp.Or(err, codec.ErrMalformed)
	}
	*c = *compiled
	return nil
}

// An Error says where a condition goes wrong.
type Error struct {
	Position int // in characters, from 1
	Problem  string
}

func (e *Error) Error() string { return fmt.Sprintf("at character %d: %s", e.Position, e.Problem) }

func errorAt(text string, offset int, format string, args ...any) error {
	return &Error{Position: utf8.RuneCountInString(text[:offset]) + 1, Problem: fmt.Sprintf(format, args...)}
}

func checkText(text string) error {
	for offset, c := range text {
		switch {
		case offset+utf8.RuneLen(c) > MaxBytes:
			return errorAt(text, offset, "it has %d bytes; the limit is %d", len(text), MaxBytes)
		case c == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)):
			return errorAt(text, offset, "this is not UTF-8")
		case unicode.IsControl(c) && !unicode.IsSpace(c):
			return errorAt(text, offset, "%q is a control character", c)
		}
	}
	return nil
}

// Tags compiles tags that are separated by ||. Nothing, or *, matches everything.
func Tags(text string) (*Condition, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	if whole := strings.TrimSpace(text); whole == "" || whole == "*" {
		return nil, nil
	}
	var tags []string
	offset := 0
	for part := range strings.SplitSeq(text, "||") {
		switch tag := strings.TrimSpace(part); {
		case strings.Contains(tag, "|"):
			return nil, errorAt(text, offset+strings.Index(part, "|"), "separate tags with ||")
		case tag == "*":
			return nil, errorAt(text, offset+strings.Index(part, "*"), "* means every tag, so it stands alone")
		case tag != "":
			tags = append(tags, tag)
		}
		offset += len(part) + len("||")
	}
	if len(tags) == 0 {
		return nil, errorAt(text, 0, "expected a tag")
	}
	slices.Sort(tags)
	tags = slices.Compact(tags)
	return &Condition{text: strings.Join(tags, "||"), isTags: true, test: isAmong(property(TagProperty), tags)}, nil
}

// SQL compiles an SQL92 condition. Nothing matches everything.
func SQL(text string) (*Condition, error) {
	if err := checkText(text); err != nil || strings.TrimSpace(text) == "" {
		return nil, err
	}
	tokens, err := scan(text)
	if err != nil {
		return nil, err
	}
	p := parser{text: text, tokens: tokens}
	root := p.disjunction()
	if p.peek().kind != end {
		p.expected("AND, OR or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Condition{text: strings.TrimSpace(text), test: root}, nil
}
