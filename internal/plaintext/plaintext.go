// Package plaintext undoes what editors, shells and Windows do to the text of settings
// and files. It is never for a message's body, which is kept byte for byte.
package plaintext

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = '\ufeff'

// Trim returns a value without the spaces, line ends and byte-order marks around it.
func Trim(value string) string {
	return strings.TrimFunc(value, func(r rune) bool { return unicode.IsSpace(r) || r == byteOrderMark })
}

// Keyword returns one of a fixed set of words as Cubby spells it.
func Keyword(value string) string { return strings.ToLower(Trim(value)) }

// Decode returns UTF-8 or UTF-16 text as UTF-8 with no byte-order mark. UTF-16 that has no
// mark must start with an ASCII character, as JSON and PEM do. The error names a line.
func Decode(data []byte) (text []byte, err error) {
	switch {
	case len(data) < 2:
		text = data
	case bytes.HasPrefix(data, []byte("\xff\xfe")), data[0] != 0 && data[1] == 0:
		text, err = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), data[0] == 0:
		text, err = fromUTF16(data, binary.BigEndian)
	default:
		text = data
	}
	return bytes.TrimLeft(text, string(byteOrderMark)), err
}

// DecodeLines is [Decode] for a format in which no line end is part of a value. It makes each
// a plain one, and drops the byte-order marks that joining files leaves after them.
func DecodeLines(data []byte) ([]byte, error) {
	text, err := Decode(data)
	for _, lineEnd := range []string{"\r\n", "\r", "\n" + string(byteOrderMark)} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), []byte("\n"))
		}
	}
	return text, err
}

// fromUTF16 refuses broken text, which the usual decoders would patch up.
func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(data)/2)
	for len(data) >= 2 {
		r, size := rune(order.Uint16(data)), 2
		if utf16.IsSurrogate(r) && len(data) >= 4 {
			r, size = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))), 4
		}
		if r == 0 || utf16.IsSurrogate(r) || (size == 4 && r == utf8.RuneError) {
			break
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	if len(data) > 0 {
		line, _ := Place(text, len(text))
		return nil, fmt.Errorf("line %d: the text is neither UTF-8 nor whole UTF-16; save it as UTF-8", line)
	}
	return text, nil
}

// Place returns where a byte of text is, counting lines and characters from 1.
func Place(text []byte, offset int) (line, column int) {
	before := text[:min(offset, len(text))]
	return 1 + bytes.Count(before, []byte("\n")), 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
}
