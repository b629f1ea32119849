// Package wire declares the bodies of the HTTP API, for the server and for its
// clients. The types work with encoding/json. Their doc tags are the
// descriptions in the OpenAPI document.
//
// A request is named for its verb or ends in Patch; a reply is a noun.
package wire

import (
	"encoding/json"
	"reflect"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/patch"
)

// A Duration travels as a string such as "500ms", "60m" or "7d".
type Duration time.Duration

func (d Duration) String() string { return duration.Format(time.Duration(d)) }

// MarshalText writes d as [duration.Format] does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON refuses null, which in a list would otherwise pass for 0s.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var text string
	if data[0] != '"' || json.Unmarshal(data, &text) != nil {
		return &jsonv2.SemanticError{GoType: reflect.TypeFor[Duration]()}
	}
	return d.UnmarshalText([]byte(text))
}

// UnmarshalText reads what [duration.Parse] does.
func (d *Duration) UnmarshalText(text []byte) error {
	span, err := duration.Parse(string(text))
	*d = Duration(span)
	return err
}

// A Setting is one field of a PUT. The zero Setting is left out, which keeps
// the stored value; one that is Given with no Value is null, which resets it.
type Setting[T any] patch.Field[T]

// Set returns the Setting that stores value.
func Set[T any](value T) Setting[T] { return Setting[T](patch.Set(value)) }

// Field returns s in the broker's terms.
func (s Setting[T]) Field() patch.Field[T] { return patch.Field[T](s) }

// MarshalJSON writes the value, or null.
func (s Setting[T]) MarshalJSON() ([]byte, error) { return json.Marshal(s.Value) }

// UnmarshalJSON reads a value, or null.
func (s *Setting[T]) UnmarshalJSON(data []byte) error {
	*s = Setting[T]{Given: true}
	return json.Unmarshal(data, &s.Value)
}

// UnmarshalJSONFrom is what the server uses. It hands the decoder on, so that a misspelt
// field inside a setting is refused like any other.
func (s *Setting[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*s = Setting[T]{Given: true}
	return jsonv2.UnmarshalDecode(dec, &s.Value)
}

// Page ends every list but that of messages.
type Page struct {
	Next *string `json:"next" doc:"Pass it as after to get the next page. Null on the last page."`
}

// Health is the reply of /healthz and /readyz.
type Health struct {
	Status string `json:"status" enum:"ok" doc:"Always ok; a failed check is a problem."`
}
