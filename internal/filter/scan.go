package filter

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	end tokenKind = iota
	symbol
	name
	quoted
	numeral
)

// A token's text is upper case for a keyword, which is a symbol, and has no quotes
// for a string.
type token struct {
	kind   tokenKind
	text   string
	offset int
}

var (
	keywords = []string{
		"AND", "OR", "NOT", "IS", "NULL", "TRUE", "FALSE", "BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH",
	}
	punctuation = []string{"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"}
	hints       = map[rune]string{'!': "; use <> or NOT", '"': "; put text in single quotes", '&': "; use AND", '|': "; use OR"}
)

func scan(text string) ([]token, error) {
	var tokens []token
	for offset := 0; offset < len(text); {
		rest := text[offset:]
		c, size := utf8.DecodeRuneInString(rest)
		t := token{offset: offset}
		switch mark := slices.IndexFunc(punctuation, func(p string) bool { return strings.HasPrefix(rest, p) }); {
		case unicode.IsSpace(c):
			offset += size
			continue
		case mark >= 0:
			t.kind, t.text, size = symbol, punctuation[mark], len(punctuation[mark])
		case c == '\'':
			if size = quotedLength(rest); size == 0 {
				return nil, errorAt(text, offset, "this quote is never closed")
			}
			t.kind, t.text = quoted, strings.ReplaceAll(rest[1:size-1], "''", "'")
		case isDigit(c) || c == '.' && len(rest) > 1 && isDigit(rune(rest[1])):
			size = numeralLength(rest)
			t.kind, t.text = numeral, rest[:size]
		case isNamePart(c):
			size = len(rest) - len(strings.TrimLeftFunc(rest, isNamePart))
			t.kind, t.text = name, rest[:size]
			if word := strings.ToUpper(t.text); len(word) == size && slices.Contains(keywords, word) {
				t.kind, t.text = symbol, word
			}
		default:
			return nil, errorAt(text, offset, "%q has no meaning here%s", c, hints[c])
		}
		tokens, offset = append(tokens, t), offset+size
	}
	return append(tokens, token{kind: end, offset: len(text)}), nil
}

func isDigit(c rune) bool    { return '0' <= c && c <= '9' }
func isNamePart(c rune) bool { return unicode.IsLetter(c) || isDigit(c) || c == '_' || c == '$' }

// quotedLength returns the length of the string that text starts with, or 0.
func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		if strings.HasPrefix(text[i:], "''") {
			i++
		} else if text[i] == '\'' {
			return i + 1
		}
	}
	return 0
}

// numeralLength takes in any letters that follow, so that 5x is one bad number.
func numeralLength(text string) int {
	for i, c := range text {
		isExponentSign := (c == '+' || c == '-') && (text[i-1] == 'e' || text[i-1] == 'E')
		if !isNamePart(c) && c != '.' && !isExponentSign {
			return i
		}
	}
	return len(text)
}
