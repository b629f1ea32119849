package mqtt

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// maxReasonBytes keeps a reason string from being longer than anyone would read.
const maxReasonBytes = 1024

func refuse(reason packet.Reason, format string, args ...any) error {
	return &packet.Error{Reason: reason, Text: fmt.Sprintf(format, args...)}
}

// reasonFor returns the code for a refused publish or subscription. badName is the one that
// the packet has for a name that will not do.
func reasonFor(err error, badName packet.Reason) packet.Reason {
	if own, ok := errors.AsType[*packet.Error](err); ok {
		return own.Reason
	}
	switch code := fault.CodeOf(err); {
	case err == nil:
		return packet.Success
	case code == fault.InvalidTopic, code == fault.InvalidMailbox, code == fault.InvalidGroup, code == fault.InvalidLane,
		code == fault.WrongType, code.Kind() == fault.KindNotFound:
		return badName
	case code.Kind() == fault.KindDenied:
		return packet.NotAuthorized
	case code.Kind() == fault.KindExhausted, code == fault.DiskFull:
		return packet.QuotaExceeded
	case code == fault.Internal:
		return packet.UnspecifiedError
	default:
		return packet.ImplementationSpecificError
	}
}

// reasonToLeave returns the code for a CONNACK or a DISCONNECT that err has caused.
func reasonToLeave(err error) packet.Reason {
	switch code := fault.CodeOf(err); {
	case code == fault.Replaced:
		return packet.SessionTakenOver
	case isPassing(err), code == fault.ConsumerNotFound:
		return packet.ServerBusy
	default:
		return reasonFor(err, packet.TopicNameInvalid)
	}
}

// explain returns the properties that word err, if the client can take them. Only a CONNACK
// and a DISCONNECT have them when it has asked for none.
func (c *conn) explain(err error, isFinal bool) packet.Properties {
	if err == nil || c.terse && !isFinal {
		return packet.Properties{}
	}
	text := err.Error()
	if own, ok := errors.AsType[*packet.Error](err); ok {
		text = own.Text
	}
	return packet.Properties{ReasonString: clip(text, min(maxReasonBytes, c.maxPacket/2-16))}
}

// clip returns at most so many bytes of text, as a string that MQTT allows.
func clip(text string, most int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:max(min(len(text), most), 0)], "\x00", ""), "")
}
