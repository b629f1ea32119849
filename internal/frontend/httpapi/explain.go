package httpapi

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// explainWithLine is explain for a whole body. In one of several lines, it says where a wrong field is.
func explainWithLine(err error, text []byte) error {
	refusal := explain(err, text)
	meaning, ok := errors.AsType[*json.SemanticError](err)
	if !ok || !bytes.Contains(bytes.TrimSpace(text), []byte("\n")) {
		return refusal
	}
	line, _ := plaintext.Place(text, int(meaning.ByteOffset))
	return fault.New(fault.CodeOf(refusal), "line %d: %v", line, refusal)
}

// explain words a decoding error in the sender's terms rather than Go's.
func explain(err error, text []byte) error {
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		return refusal
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line, column := plaintext.Place(text, int(syntax.ByteOffset))
		return fault.New(wire.MalformedJSON, "malformed JSON at line %d, column %d: %s", line, column, plaintext.JSONFault(text, syntax))
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := "the request body"
	if meaning.JSONPointer != "" {
		field = plaintext.JSONField(meaning.JSONPointer)
	}
	if errors.Is(err, json.ErrUnknownName) {
		return fault.New(wire.UnknownField, "unknown field %s; the fields are %s", field, strings.Join(jsonNames(meaning.GoType), ", "))
	}
	wanted := meaning.GoType
	// Only Cubby's own types word a cause for people.
	if hasCause := wanted == reflect.TypeFor[wire.Duration]() || wanted == reflect.TypeFor[wire.Position](); hasCause && meaning.Err != nil {
		return fault.New(fault.InvalidArgument, "%s: %v", field, meaning.Err)
	}
	return fault.New(fault.InvalidArgument, "%s must be %s", field, shapeOf(wanted))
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
