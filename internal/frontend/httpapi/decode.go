package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// decoding adds to the library's defaults, which already refuse repeated keys,
// invalid UTF-8, lone surrogates and trailing text, and match names exactly.
var decoding = json.JoinOptions(
	json.RejectUnknownMembers(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		boundedList[wire.BatchMessage](broker.MaxBatch),
		boundedList[string](2*broker.MaxSubscriptions), // leaves the exact limits to the broker
		boundedList[wire.RulePatch](broker.MaxBatch),
		json.UnmarshalFromFunc(decodeProperties),
		json.UnmarshalFromFunc(decodeRules),
	)),
)

// decode reads one JSON object, whatever content type it came with.
func decode(data []byte, mayBeEmpty bool, into any) error {
	data, err := toUTF8(data)
	if err != nil {
		return err
	}
	switch string(bytes.TrimSpace(data)) {
	case "":
		if mayBeEmpty {
			return nil
		}
		return fault.New(wire.MalformedJSON, "the request body is empty; send a JSON object")
	case "null":
		return fault.New(fault.InvalidArgument, "the request body must be an object")
	}
	if err := checkCensus(data); err != nil {
		return err
	}
	if err := json.Unmarshal(data, into, decoding); err != nil {
		return explain(err, data)
	}
	return nil
}

// boundedList stops reading a list that is too long, since three bytes of JSON
// can become a hundred in memory. It also refuses null as an item.
func boundedList[T any](most int) *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(dec *jsontext.Decoder, list *[]T) error {
		if dec.PeekKind() != '[' {
			return errors.ErrUnsupported // leaves the value to the library
		}
		if _, err := dec.ReadToken(); err != nil {
			return err
		}
		*list = []T{}
		for n := 0; dec.PeekKind() != ']'; n++ {
			if n == most {
				return fault.New(fault.RequestTooLarge, "a list has more than %d items; split the request", most)
			}
			*list = slices.Grow(*list, 1)[:n+1]
			if err := decodeItem(dec, &(*list)[n]); err != nil {
				return err
			}
		}
		_, err := dec.ReadToken()
		return err
	})
}

// decodeProperties is to properties what boundedList is to lists.
func decodeProperties(dec *jsontext.Decoder, properties *map[string]string) error {
	if dec.PeekKind() != '{' {
		return errors.ErrUnsupported
	}
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	*properties = map[string]string{}
	for dec.PeekKind() != '}' {
		if len(*properties) > 2*broker.MaxProperties {
			return fault.New(fault.PropertiesTooLarge, "a message has more than %d properties", broker.MaxProperties)
		}
		var key, value string
		if err := json.UnmarshalDecode(dec, &key); err != nil {
			return err
		}
		if err := decodeItem(dec, &value); err != nil {
			return err
		}
		(*properties)[key] = value
	}
	_, err := dec.ReadToken()
	return err
}

// decodeRules stands in for the setting's own decoder, which would let unknown fields pass.
func decodeRules(dec *jsontext.Decoder, rules *wire.Setting[[]wire.RulePatch]) error {
	rules.Given = true
	return json.UnmarshalDecode(dec, &rules.Value)
}

// decodeItem refuses the null that would otherwise turn into an empty value.
func decodeItem[T any](dec *jsontext.Decoder, item *T) error {
	isNull := dec.PeekKind() == 'n'
	if err := json.UnmarshalDecode(dec, item); err != nil || !isNull {
		return err
	}
	return &json.SemanticError{JSONPointer: dec.StackPointer(), GoType: reflect.TypeFor[T]()}
}

// toUTF8 honours a byte-order mark, which Windows tools put before JSON.
func toUTF8(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return fromUTF16(data, binary.BigEndian)
	default:
		return bytes.TrimPrefix(data, []byte("\ufeff")), nil
	}
}

// fromUTF16 refuses broken text, where the usual decoders would patch it up.
func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	text := make([]byte, 0, len(data)/2)
	for at := 2; at < len(data); at += 2 {
		if at+2 > len(data) {
			return nil, fault.New(wire.MalformedJSON, "the UTF-16 request body ends in half a character")
		}
		char := rune(order.Uint16(data[at:]))
		if utf16.IsSurrogate(char) {
			var second rune
			if at+4 <= len(data) {
				second = rune(order.Uint16(data[at+2:]))
			}
			if char = utf16.DecodeRune(char, second); char == utf8.RuneError {
				return nil, fault.New(wire.MalformedJSON, "the UTF-16 request body has a lone surrogate at byte %d", at)
			}
			at += 2
		}
		text = utf8.AppendRune(text, char)
	}
	return text, nil
}

// explain words a decoding error in the sender's terms rather than Go's.
func explain(err error, data []byte) error {
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return refusal
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return explainSyntax(syntax, data)
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := fieldName(meaning.JSONPointer)
	if errors.Is(err, json.ErrUnknownName) {
		return fault.New(wire.UnknownField, "unknown field %s; the fields are %s", field, strings.Join(jsonNames(meaning.GoType), ", "))
	}
	wanted := meaning.GoType
	if inner, ok := errors.AsType[*stdjson.UnmarshalTypeError](err); ok {
		wanted = inner.Type // inside a wire.Setting
	} else if _, isBase64 := errors.AsType[base64.CorruptInputError](err); meaning.Err != nil && !isBase64 && !isInteger(wanted) && wanted != reflect.TypeFor[time.Time]() {
		return fault.New(fault.InvalidArgument, "%s: %v", field, meaning.Err)
	}
	return fault.New(fault.InvalidArgument, "%s must be %s", field, shapeOf(wanted))
}

func explainSyntax(err *jsontext.SyntacticError, data []byte) error {
	before := data[:min(int(err.ByteOffset), len(data))]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	cause := fmt.Sprint(err.Err)
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		cause = fieldName(err.JSONPointer) + " is given twice"
	case bytes.IndexByte(data[:min(2, len(data))], 0) >= 0:
		cause = "it looks like UTF-16 without a byte-order mark; send UTF-8"
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause = "it ends too soon"
	case !utf8.Valid(data):
		cause += "; send UTF-8, and other bytes as body_base64"
	}
	return fault.New(wire.MalformedJSON, "malformed JSON at line %d, column %d: %s", line, column, cause)
}

// fieldName quotes the way to a field, such as "messages.2.body".
func fieldName(pointer jsontext.Pointer) string {
	if pointer == "" {
		return "the request body"
	}
	return fmt.Sprintf("%.100q", strings.Join(slices.Collect(pointer.Tokens()), "."))
}

// jsonNames lists the fields of a wire struct.
func jsonNames(object reflect.Type) []string {
	var names []string
	for _, field := range reflect.VisibleFields(object) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func isInteger(t reflect.Type) bool {
	return t != reflect.TypeFor[wire.Duration]() && (reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint())
}

func shapeOf(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return shapeOf(t.Elem())
	case t == reflect.TypeFor[wire.Duration]():
		return `a duration in quotes, such as "30s"`
	case t == reflect.TypeFor[time.Time]():
		return `an RFC 3339 time with its zone, such as "2026-01-02T15:04:05Z"`
	case t == reflect.TypeFor[wire.Filter]():
		// A bare string could be either, and a wrong guess would settle messages unread.
		return `an object that names its language: {"tags":"paid || shipped"} or {"sql":"amount > 100"}`
	case t == reflect.TypeFor[[]byte]():
		return "a string in standard base64, with padding"
	case t.Kind() == reflect.Uint64:
		return "a whole number from 0 up, with no quotes or decimal point"
	case isInteger(t):
		return "a whole number, with no quotes or decimal point"
	case t.Kind() == reflect.Float64:
		return "a number, with no quotes or unit"
	case t.Kind() == reflect.Bool:
		return "true or false, without quotes"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}
