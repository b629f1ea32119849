package grpccodec

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A census counts the parts of a message that take far more memory than they do bytes.
type census struct{ items, objects int }

// check refuses an encoding of v that has more than c.
func (c *census) check(data []byte, v any) error {
	message, ok := v.(protoreflect.ProtoMessage)
	if !ok || len(data) <= min(c.items, 2*c.objects) {
		return nil
	}
	var found census
	switch wellFormed := found.count(data, message.ProtoReflect().Descriptor()); {
	case !wellFormed:
		return errors.New("the request is not a well-formed message")
	case found.objects > c.objects:
		return fmt.Errorf("the request has more than %d objects; split it", c.objects)
	case found.items > c.items:
		return fmt.Errorf("the request's lists have more than %d items; split it", c.items)
	default:
		return nil
	}
}

// count goes no deeper than the schema does, and none of Cubby's refers to itself.
func (c *census) count(data []byte, schema protoreflect.MessageDescriptor) (wellFormed bool) {
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return false
		}
		var content []byte
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			content, _ = protowire.ConsumeBytes(data[tag:])
		}
		switch field := schema.Fields().ByNumber(number); {
		case field == nil:
		case field.Kind() == protoreflect.MessageKind && !field.IsMap():
			if c.objects++; !c.count(content, field.Message()) {
				return false
			}
		case field.IsPacked() && kind == protowire.BytesType:
			for _, b := range content {
				c.items += int(^b >> 7) // the last byte of a number
			}
		case field.Cardinality() == protoreflect.Repeated:
			c.items++
		}
		data = data[size:]
	}
	return true
}
