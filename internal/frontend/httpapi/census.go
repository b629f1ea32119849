package httpapi

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
)

// checkCensus refuses JSON that would take far more memory than it does bytes. It leaves
// what is malformed to the decoder, which stops at the same place.
func checkCensus(data []byte) error {
	// Only a body with that much punctuation, perhaps within strings, is read twice.
	if bytes.Count(data, []byte("{")) <= broker.MaxObjects && bytes.Count(data, []byte(",")) < broker.MaxItems/2 {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	for items, objects := 0, 0; ; {
		within, before := dec.StackIndex(dec.StackDepth())
		token, err := dec.ReadToken()
		if err != nil {
			return nil
		}
		switch kind := token.Kind(); {
		case kind == '{':
			objects++
		case within == '[' && kind != ']', within == '{' && before%2 == 1:
			items++
		}
		switch {
		case objects > broker.MaxObjects:
			return fault.New(fault.RequestTooLarge, "the request has more than %d objects; split it", broker.MaxObjects)
		case items > broker.MaxItems:
			return fault.New(fault.RequestTooLarge, "the request's lists have more than %d items; split it", broker.MaxItems)
		}
	}
}
