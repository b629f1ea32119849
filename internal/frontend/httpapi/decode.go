package httpapi

import (
	"bytes"
	"errors"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// decoding adds to the library's defaults, which already refuse repeated keys,
// invalid UTF-8, lone surrogates and trailing text, and match names exactly.
var decoding = json.JoinOptions(
	json.RejectUnknownMembers(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		boundedList[wire.BatchMessage](broker.MaxBatch),
		boundedList[string](2*broker.MaxSubscriptions), // leaves the exact limits to the broker
		boundedList[wire.RulePatch](broker.MaxBatch),
		boundedList[wire.Grant](broker.MaxBatch),
		boundedList[wire.Duration](broker.MaxBatch),
		json.UnmarshalFromFunc(decodeProperties),
	)),
)

// decode reads a request's body, whatever content type it came with.
func decode(data []byte, mayBeEmpty bool, into any) error {
	text, err := plaintext.DecodeLines(data)
	if err != nil {
		return fault.New(wire.MalformedJSON, "%v", err)
	}
	switch string(bytes.TrimSpace(text)) {
	case "":
		if mayBeEmpty {
			return nil
		}
		return fault.New(wire.MalformedJSON, "the request body is empty; send a JSON object")
	case "null":
		return fault.New(fault.InvalidArgument, "the request body must be an object")
	}
	if err := checkCensus(text); err != nil {
		return err
	}
	if batch, ok := into.(*wire.SendBatch); ok {
		err = decodeBatch(text, batch)
	} else {
		err = json.Unmarshal(text, into, decoding)
	}
	if err != nil {
		return explainWithLine(err, text)
	}
	return nil
}

// decodeBatch also takes the messages as a file has them: in a bare list, or one after another.
func decodeBatch(text []byte, batch *wire.SendBatch) error {
	if jsontext.Value(text).Kind() == '[' {
		return json.Unmarshal(text, &batch.Messages, decoding)
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(text))
	hasMore := func() bool { return len(bytes.TrimLeft(text[dec.InputOffset():], " \t\r\n")) > 0 }
	if err := json.UnmarshalDecode(dec, batch, decoding); err != nil || !hasMore() {
		return err
	}
	if batch.Messages != nil {
		return json.Unmarshal(text, batch, decoding) // which refuses what follows
	}
	*batch = wire.SendBatch{Messages: []wire.BatchMessage{batch.BatchMessage}}
	for hasMore() {
		if len(batch.Messages) == broker.MaxBatch {
			return listTooLong(broker.MaxBatch)
		}
		batch.Messages = append(batch.Messages, wire.BatchMessage{})
		if err := decodeItem(dec, &batch.Messages[len(batch.Messages)-1], decoding); err != nil {
			return err
		}
	}
	return nil
}

func listTooLong(most int) error {
	return fault.New(fault.RequestTooLarge, "a list has more than %d items; split the request", most)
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
				return listTooLong(most)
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

// decodeItem refuses the null that would otherwise turn into an empty value.
func decodeItem[T any](dec *jsontext.Decoder, item *T, options ...json.Options) error {
	isNull := dec.PeekKind() == 'n'
	if err := json.UnmarshalDecode(dec, item, options...); err != nil || !isNull {
		return err
	}
	return &json.SemanticError{ByteOffset: dec.InputOffset(), JSONPointer: dec.StackPointer(), GoType: reflect.TypeFor[T]()}
}
