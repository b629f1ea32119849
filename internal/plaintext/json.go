package plaintext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// JSONFault says what is wrong with text, and for the usual slips what to do about it.
func JSONFault(text []byte, err *jsontext.SyntacticError) string {
	at := min(int(err.ByteOffset), len(text))
	switch r, size := utf8.DecodeRune(text[at:]); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "it ends too soon"
	case errors.Is(err, jsontext.ErrDuplicateName):
		return JSONField(err.JSONPointer) + " is given twice"
	case r == 0 || (r == utf8.RuneError && size == 1):
		return `the text is not UTF-8: save it as UTF-8, and give other bytes as "body_base64"`
	case r == '/' || r == '#' || r == '`':
		return "JSON may hold no comments or Markdown fences"
	case strings.ContainsRune("'‘’“”", r):
		return `JSON takes only straight double quotes, "like these"`
	case isTrailingComma(text, at):
		return "remove the comma before the closing bracket"
	default:
		return fmt.Sprint(err.Err)
	}
}

// JSONField quotes the way to a field, such as "messages.2.body".
func JSONField(pointer jsontext.Pointer) string {
	return fmt.Sprintf("%.100q", strings.Join(slices.Collect(pointer.Tokens()), "."))
}

// isTrailingComma accepts either half of ",}" or ",]" as the place of the error.
func isTrailingComma(text []byte, at int) bool {
	rest, atComma := bytes.CutPrefix(text[at:], []byte(","))
	rest = bytes.TrimSpace(rest)
	closes := len(rest) > 0 && (rest[0] == '}' || rest[0] == ']')
	return closes && (atComma || bytes.HasSuffix(bytes.TrimSpace(text[:at]), []byte(",")))
}
